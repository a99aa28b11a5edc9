"""What `vmap` makes of each op. Most just take one more leading axis, as their axis map tells."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from itertools import takewhile
from typing import Any

from graphc.transforms.batching.rows import Batch, Rule, Value, first_true
from graphc_schema.composites.terms import Term, counter
from graphc_schema.ops import collectives, indexing, networks, reductions
from graphc_schema.ops.attributes import Widths
from graphc_schema.ops.checks import ASSERT
from graphc_schema.ops.creation import IOTA, RANDOM_BITS
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.elementwise import SENSITIVITY
from graphc_schema.ops.indexing import Pattern, along, index_position
from graphc_schema.ops.linear.products import MATMUL
from graphc_schema.ops.shaping import PAD, RESHAPE
from graphc_schema.types import Dim, DType, FixedShape, Shape, product


def by_axes(batch: Batch, *operands: Value | None, **attrs: Any) -> Sequence[Term]:
    axes, rows = batch.op.axes, batch.rows
    leading = {*takewhile(lambda label: label not in axes.whole, axes.result)}
    labels = iter(axes.operands)

    def lifted(x: Value) -> Term:
        own = next(labels)
        if axes.broadcasts:
            return x.ranked(len(own) + len(leading.difference(own)))
        return x.spread(rows) if own else x.term

    terms = [lifted(x) if x else None for x in operands]
    shifted = {name: _shifted(name, value, rows) for name, value in attrs.items()}
    return batch.build.apply_all(batch.op.definition, *terms, **shifted)


def _shifted(name: str, value: Any, rows: Dim) -> Any:
    """An attribute, for operands with one more axis."""
    match name:
        case "axis":
            return value + 1 if isinstance(value, int) else [at + 1 for at in value]
        case "axes":
            return [0, *(at + 1 for at in value)]
        case "shape":
            return rows, *value
        case "widths":
            return (0, 0), *value
    return value


def _row_by_row(batch: Batch, *operands: Value | None, **attrs: Any) -> Sequence[Term]:
    def row(at: Term) -> Sequence[Term]:
        own = (x and (x.term.apply(indexing.TAKE, at) if x.is_mapped else x.term) for x in operands)
        return batch.build.apply_all(batch.op.definition, *own, **attrs)

    return batch.build.loop(batch.rows, [], row)


def _result_shape(batch: Batch) -> Shape:
    return batch.rows, *batch.op.output.info.shape


def _flattening(batch: Batch, x: Value, axis: int | None, **attrs: Any) -> Term | Sequence[Term]:
    if axis is not None:
        return by_axes(batch, x, axis=axis, **attrs)
    flat = x.term.reshape((batch.rows, product(x.shape)))
    return flat.apply(batch.op.definition, axis=1, **attrs).reshape(_result_shape(batch))


def _pad(batch: Batch, x: Value, value: Value, widths: Widths) -> Term | Sequence[Term]:
    if not value.is_mapped:
        return by_axes(batch, x, value, widths=widths)
    runs = ((before, size, 1) for (before, _), size in zip(widths, x.shape, strict=True))
    filled = value.ranked(len(x.shape)).broadcast_to(_result_shape(batch))
    return filled.apply(indexing.SCATTER, x.term, pattern=[(0, batch.rows, 1), *runs])


class _Selection:
    """An index expression for all rows. As in numpy, its result may have the axes in another
    `order` than one row's with the rows in front, which is the `usual` order."""

    def __init__(
        self, batch: Batch, has_rows: bool, indices: Sequence[Value], pattern: Pattern
    ) -> None:
        rank = max((len(index.shape) for index in indices), default=0)
        self.indices, self.pattern = [index.ranked(rank) for index in indices], pattern
        sliced: list[Hashable] = [at for at, run in enumerate(pattern) if run]
        indexed: list[Hashable] = [*range(-rank, 0)]
        self.usual = ["row", *self._joined(sliced, indexed)]
        if any(index.is_mapped for index in indices):
            indexed.insert(0, "row")
            if has_rows:
                self.indices.insert(0, counter(batch.build, batch.rows, 0, rank + 1))
                self.pattern = None, *pattern
        else:
            sliced.insert(0, "row")
            self.pattern = (0, batch.rows, 1), *pattern
        self.order = self._joined(sliced, indexed)

    def _joined(self, sliced: Sequence[Hashable], indexed: Sequence[Hashable]) -> list[Hashable]:
        at = index_position(self.pattern)
        return [*sliced[:at], *indexed, *sliced[at:]]


def _gather(batch: Batch, x: Value, *indices: Value, pattern: Pattern) -> Term:
    new = _Selection(batch, x.is_mapped, indices, pattern)
    definition = indexing.GATHER if indices else indexing.SLICE
    selected = x.term.apply(definition, *new.indices, pattern=new.pattern)
    return selected.transpose([new.order.index(label) for label in new.usual])


def _scattering(definition: OpDef) -> Rule:
    def rule(batch: Batch, x: Value, value: Value, *indices: Value, pattern: Pattern) -> Term:
        new = _Selection(batch, True, indices, pattern)
        written = value.ranked(len(new.usual) - 1)
        written = written.reshape((1,) * (len(new.usual) - written.info.rank) + written.shape)
        written = written.transpose([new.usual.index(label) for label in new.order])
        return x.spread(batch.rows).apply(definition, written, *new.indices, pattern=new.pattern)

    return rule


def _only(x: Value, axis: int) -> Pattern:
    return along(x.term.info.with_shape(x.shape), axis, None)


def _windows(batch: Batch, starts: Term, size: Dim, length: Dim) -> Value:
    """The positions in each row's window. The first that is out of range, or else any, is taken by
    the op itself, so that it fails in the same words."""

    def from_front(start: Term) -> Term:
        wide = start.cast(DType.I64)
        return wide if start.dtype.is_unsigned else wide.unless(wide < 0, wide + length)

    firsts = from_front(starts)
    suspect = first_true((firsts < 0) | (firsts > length - size))
    start = starts.apply(PAD, 0, widths=[(0, 1)]).apply(indexing.TAKE, suspect)
    window = batch.build(IOTA, length=length).apply(indexing.DYNAMIC_SLICE, start, size=size)
    return Value(firsts.reshape((batch.rows, 1)) + (window - from_front(start)), True)


def _dynamic_slice(
    batch: Batch, x: Value, start: Value, size: Dim, axis: int
) -> Term | Sequence[Term]:
    if not start.is_mapped:
        return by_axes(batch, x, start, size=size, axis=axis)
    positions = _windows(batch, start.term, size, x.shape[axis])
    return _gather(batch, x, positions, pattern=_only(x, axis))


def _dynamic_update(
    batch: Batch, x: Value, update: Value, start: Value, axis: int
) -> Term | Sequence[Term]:
    if not start.is_mapped:
        return by_axes(batch, x, update, start, axis=axis)
    positions = _windows(batch, start.term, update.shape[axis], x.shape[axis])
    return RULES[indexing.SCATTER](batch, x, update, positions, pattern=_only(x, axis))


def _matmul(batch: Batch, x: Value, y: Value) -> Term:
    """Where one side is shared, the rows of the other make one large product with it."""
    if not y.is_mapped and len(y.shape) <= 2:
        flat = x.term.reshape((product(x.term.shape[:-1]), x.shape[-1]))
        return (flat @ y.term).reshape(_result_shape(batch))
    if not x.is_mapped and len(x.shape) <= 2 and len(y.shape) == 1:
        return y.term @ (x.term.mT if len(x.shape) == 2 else x.term)
    if len(x.shape) == len(y.shape) == 1 and x.term.dtype in (DType.F32, DType.F64):
        return (x.term * y.term).apply(reductions.SUM, axis=1)
    if len(y.shape) == 1:
        y = y._replace(term=y.term.reshape((*y.term.shape, 1)))
    rank = max(2, len(x.shape), len(y.shape))
    return (x.ranked(rank) @ y.ranked(rank)).reshape(_result_shape(batch))


def _as_images(batch: Batch, x: Value, *others: Value | None, **attrs: Any) -> Term:
    images = x.term.reshape((batch.rows * x.shape[0], *x.shape[1:]))
    terms = (other and other.term for other in others)
    return batch.build(batch.op.definition, images, *terms, **attrs).reshape(_result_shape(batch))


def _conv(
    batch: Batch, x: Value, w: Value, bias: Value | None, groups: int, **attrs: FixedShape
) -> Term | Sequence[Term]:
    rows = batch.rows
    if not (w.is_mapped or (bias and bias.is_mapped)):
        return _as_images(batch, x, w, bias, groups=groups, **attrs)
    if not isinstance(rows, int) or not rows:
        return _row_by_row(batch, x, w, bias, groups=groups, **attrs)
    # Each row becomes its own groups of channels.
    images, channels, *sizes = x.shape
    inputs = x.spread(rows).swapped(0, 1).reshape((images, rows * channels, *sizes))
    filters = w.spread(rows).reshape((rows * w.shape[0], *w.shape[1:]))
    biases = bias and bias.spread(rows).reshape(filters.shape[:1])
    joined = batch.build(networks.CONV, inputs, filters, biases, groups=rows * groups, **attrs)
    return joined.reshape((images, rows, *batch.op.output.info.shape[1:])).swapped(0, 1)


def _assert(batch: Batch, condition: Value, text: str) -> Sequence[Term]:
    return batch.build.apply_all(ASSERT, condition.term.apply(reductions.ALL_OF), text=text)


RULES: dict[OpDef, Rule] = {
    RESHAPE: lambda batch, x, shape: x.term.reshape(_result_shape(batch)),
    **dict.fromkeys((reductions.ARGMAX, reductions.ARGMIN, reductions.CUMSUM), _flattening),
    PAD: _pad,
    SENSITIVITY: by_axes,
    indexing.SLICE: _gather,
    indexing.GATHER: _gather,
    indexing.TAKE: lambda batch, x, i, axis: _gather(batch, x, i, pattern=_only(x, axis)),
    **{op: _scattering(op) for op in (indexing.SCATTER, indexing.SCATTER_ADD)},
    indexing.DYNAMIC_SLICE: _dynamic_slice,
    indexing.DYNAMIC_UPDATE: _dynamic_update,
    MATMUL: _matmul,
    networks.CONV: _conv,
    networks.MAX_POOL: _as_images,
    networks.AVG_POOL: _as_images,
    RANDOM_BITS: lambda batch, seed, shape: seed.ranked(1).apply(RANDOM_BITS, shape=shape),
    collectives.ALL_GATHER: lambda batch, x, **attrs: x.term.apply(
        collectives.ALL_GATHER, **attrs
    ).swapped(0, 1),
    collectives.REDUCE_SCATTER: lambda batch, x, **attrs: (
        x.term.swapped(0, 1).apply(collectives.REDUCE_SCATTER, **attrs).swapped(0, 1)
    ),
    ASSERT: _assert,
}
"""For the ops that need more than their axis map."""
