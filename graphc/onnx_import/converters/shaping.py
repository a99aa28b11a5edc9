"""Ops that move elements without changing them."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence
from functools import reduce

from graphc.onnx_import.converters.common import (
    brief,
    ceil_div,
    fixed_dim,
    given_axes,
    positions,
    reshaped,
    scalar,
    transposed,
)
from graphc.onnx_import.expr.demands import broadcast, holds, one_of, surely
from graphc.onnx_import.expr.operations import ops
from graphc.onnx_import.expr.run_values import (
    Integer,
    as_length,
    counted,
    integers,
    lengths,
    sliced,
)
from graphc.onnx_import.expr.subscripts import along
from graphc.onnx_import.expr.syntax import called
from graphc.onnx_import.expr.terms import Term, as_term, computed, names_in
from graphc.onnx_import.nodes import Converter, Node, axis_of
from graphc.onnx_import.refusals import NotFixed
from graphc_schema.types import Dim, DType, Shape, Size, product
from graphc_schema.types.sizes import (
    equal,
    exact_quotient,
    found_in,
    maximum,
    minimum,
    negated,
    sizes_in,
    typical,
)

# Exporters write "to the end" as the greatest value of a 32- or 64-bit integer.
_ENDLESS = 2**31 - 1


def _reshape(node: Node, x: Term, shape: Term) -> Term:
    sizes = integers(shape, "new shape")
    if not node.attr("allowzero"):
        for axis, (size, old) in enumerate(zip(sizes, x.dims, strict=False)):
            # A size of 0 stands for the old one.
            if isinstance(size, Term):
                sizes[axis] = ops.where(ops.equal(size, 0), old, size)
            elif one_of(negated(equal(size, 0)) | equal(old, 0), equal(size, 0)) == 1:
                sizes[axis] = old
    dims = [as_length(size) for size in (sizes if -1 in sizes else _filled_in(x, sizes))]
    if -1 in dims:
        _demand_even_cuts(x.dims, dims)
    return reshaped(x, dims)


def _filled_in(x: Term, sizes: list[Integer]) -> list[Integer]:
    """A size of the run may turn out to be the -1, and then the product of all is negative."""
    if not any(isinstance(size, Term) for size in sizes):
        return sizes
    others = ops.maximum(-reduce(operator.mul, sizes), 1)
    rest = as_term(x.info.size) // others
    return [ops.where(ops.equal(n, -1), rest, n) if isinstance(n, Term) else n for n in sizes]


def _demand_even_cuts(old: Shape, new: Sequence[Dim]) -> None:
    """An axis of `n // k` is meant to be cut from one of `n`. That -1 might take up what is left
    over is an accident, and one that is slow to follow through later nodes."""
    for part in new:
        if isinstance(part, Size) and not any(exact_quotient(whole, part) for whole in old):
            for whole in old:
                count = round(typical(whole) / max(typical(part), 1))
                if count > 1 and whole // count == part:
                    holds(equal(whole % count, 0))


def _flatten(node: Node, x: Term) -> Term:
    axis = node.attr("axis")
    if abs(axis) > x.rank:
        raise ValueError(f"there is no axis {axis} at rank {x.rank}")
    return reshaped(x, [product(x.dims[:axis]), product(x.dims[axis:])])


def _squeeze(node: Node, x: Term, axes: Term | None = None) -> Term:
    if (chosen := given_axes(node, axes)) is not None and (chosen or axes):
        return ops.squeeze(x, brief(chosen)) if chosen else x
    doubtful = [size for size in sizes_in(x.dims) if not surely(negated(equal(size, 1)))]
    if found_in(doubtful):
        raise NotFixed("rank", names_in(doubtful))
    if doubtful and not node.has_readers:
        node.surroundings.make_params(names_in(doubtful))
        return computed(called("squeeze", x.expr), x.info, [x], sizes=doubtful)
    # Which named dimensions are 1 decides the rank, and later nodes are written for one rank.
    units = [at for at, n in enumerate(x.dims) if one_of(negated(equal(n, 1)), equal(n, 1))]
    return ops.squeeze(x, brief(units) if doubtful else None)


def _unsqueeze(node: Node, x: Term, axes: Term | None = None) -> Term:
    result = ops.expand_dims(x, brief(given_axes(node, axes) or []))
    if x.made_by[0] != "expand_dims" or result.made_by[0] != "expand_dims":
        return result
    # Exporters add one axis at a time.
    (_, [source], earlier), added = x.made_by, result.made_by[2]["axis"]
    others = [axis for axis in range(result.rank) if axis not in added]
    return ops.expand_dims(source, sorted([*added, *(others[axis] for axis in earlier["axis"])]))


def _expand(node: Node, x: Term, shape: Term) -> Term:
    """Unlike `broadcast_to`, it also lets a size of 1 in the shape give way."""
    sizes = integers(shape, "shape")
    for axis in range(-min(x.rank, len(sizes)), 0):
        if isinstance(size := sizes[axis], Term) and x.dims[axis] != 1:
            node.require(ops.equal(size, x.dims[axis]) | ops.equal(size, 1))
            sizes[axis] = 1
    dims = broadcast(x.dims, [as_length(size) for size in sizes])
    x = x.fitted_within(dims)
    return x if dims == x.dims else ops.broadcast_to(x, dims)


def _tile(node: Node, x: Term, repeats: Term) -> Term:
    if len(counts := lengths(repeats, "repetition")) != x.rank:
        raise ValueError(f"it needs one repetition for each axis of {x.info}")
    return ops.tile(x, counts)


def _split(node: Node, x: Term, split: Term | None = None) -> list[Term]:
    axis, count = axis_of(node.attr("axis"), x.rank), len(node.output_names)
    sizes = lengths(split, "split") if split else node.attr("split")
    if node.attr("num_outputs", count) != count or (sizes and len(sizes) != count):
        raise ValueError("it has another number of outputs than of parts")
    if not sizes:
        length = x.dims[axis]
        part = ceil_div(length, count)
        sizes = [minimum(part, maximum(length - part * number, 0)) for number in range(count)]
        sizes[0] = part
    if not (holds(equal(sum(sizes), x.dims[axis])) and all(holds(size >= 0) for size in sizes)):
        raise ValueError(f"its parts do not add up to axis {axis} of {x.info}")
    cuts = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return [x[along(axis, slice(None if start == 0 else start, stop))] for start, stop in cuts]


def _slice(node: Node, x: Term, *bounds: Term | None) -> Term:
    starts, ends, axes, steps = (*bounds, None, None, None, None)[:4]
    if starts and ends and (size := _constant_distance(starts, ends)):
        [axis] = given_axes(node, axes) or [0]
        if not steps or integers(steps, "step") == [1]:
            # A range from -1 to 0 is empty, where a window would hold the last element.
            node.require((scalar(starts) >= 0) | (scalar(ends) < 0))
            return ops.dynamic_slice(x, scalar(starts), size, axis=axis)
    firsts = integers(starts, "start") if starts else node.attr("starts")
    lasts = integers(ends, "end") if ends else node.attr("ends")
    strides = integers(steps, "step") if steps else [1] * len(firsts)
    key = [slice(None)] * x.rank
    for axis, first, last, step in zip(
        given_axes(node, axes) or range(len(firsts)), firsts, lasts, strides, strict=True
    ):
        at = axis_of(axis, x.rank)
        if isinstance(step, Term) or found_in(step):
            x = ops.take(x, _picked(x.dims[at], *map(as_term, (first, last, step))), axis=at)
        elif isinstance(first, Term) or isinstance(last, Term):
            x = sliced(x, at, _bounds(x.dims[at], first, last, fixed_dim(step, "step")))
        else:
            key[at] = _bounds(x.dims[at], first, last, fixed_dim(step, "step"))
    return x[tuple(key)]


def _picked(length: Dim, start: Term, stop: Term, step: Term) -> Term:
    """The positions of a slice whose direction only a run knows."""
    back = (step < 0).cast(DType.I64)
    first, last = (ops.where(at < 0, at + length, at) for at in (start, stop))
    return counted(ops.clip(first, 0, length - back), ops.clip(last, -back, length - back), step)


def _constant_distance(start: Term, end: Term) -> int | None:
    """The size of a window that moves at run time, such as `[i : i + 1]`."""
    if start.is_static or start.dims != (1,):
        return None
    (base, first), (other, last) = _as_offset(start), _as_offset(end)
    return last - first if base is other and last > first else None


def _as_offset(term: Term) -> tuple[Term, int]:
    offset = 0
    while True:
        op, operands, _ = term.made_by
        fixed = [x for x in operands if x.is_fixed and x.info.size == 1]
        if op == "add" and fixed:
            offset += fixed[0].integers("offset")[0]
            term = operands[operands[0] is fixed[0]]
        elif op in ("reshape", "expand_dims", "squeeze"):
            [term] = operands
        else:
            return term, offset


def _bounds(length: Dim, start: Integer, stop: Integer, step: int) -> slice:
    if step == 0:
        raise ValueError("a step is 0")
    if step > 0:
        to_end = stop == length or (
            isinstance(stop, int) and stop >= (length if isinstance(length, int) else _ENDLESS)
        )
        return slice(
            None if start == 0 else start, None if to_end else stop, None if step == 1 else step
        )
    # Going backwards from before the first element, ONNX still takes that one, and Python none.
    if start != -1:
        start = ops.maximum(start, -length) if isinstance(start, Term) else maximum(start, -length)
    to_front = isinstance(stop, int) and stop <= -_ENDLESS
    return slice(None if start == -1 else start, None if to_front else stop, step)


def _trilu(node: Node, x: Term, k: Term | None = None) -> Term:
    is_upper = node.attr("upper")
    if k is None or k.has_formulas:
        return (ops.triu if is_upper else ops.tril)(x, k.sizes("diagonal")[0] if k else 0)
    diagonal = ops.arange(x.dims[-1]) - positions(x.dims[-2], 0, 2)
    return ops.where(diagonal >= scalar(k) if is_upper else diagonal <= scalar(k), x, 0)


def _is_depth_first(node: Node) -> bool:
    return node.choice("mode", ("DCR", "CRD"), "DCR") == "DCR"


def _share(size: Dim, parts: int) -> Dim:
    if not holds(equal(size % parts, 0)):
        raise ValueError(f"{size} does not divide into {parts} equal parts")
    return size // parts


def _depth_to_space(node: Node, x: Term) -> Term:
    (batch, channels, height, width), block = x.dims, node.attr("blocksize")
    depth = _share(channels, block**2)
    if _is_depth_first(node):
        parts, order = [block, block, depth], [0, 3, 4, 1, 5, 2]
    else:
        parts, order = [depth, block, block], [0, 1, 4, 2, 5, 3]
    spread = ops.transpose(ops.reshape(x, [batch, *parts, height, width]), order)
    return ops.reshape(spread, [batch, depth, height * block, width * block])


def _space_to_depth(node: Node, x: Term) -> Term:
    (batch, channels, height, width), block = x.dims, node.attr("blocksize")
    rows, columns = _share(height, block), _share(width, block)
    blocks = ops.reshape(x, [batch, channels, rows, block, columns, block])
    order = [0, 3, 5, 1, 2, 4] if _is_depth_first(node) else [0, 1, 3, 5, 2, 4]
    dims = [batch, channels * block**2, rows, columns]
    return ops.reshape(ops.transpose(blocks, order), dims)


def _transpose(node: Node, x: Term) -> Term:
    return transposed(x, node.attr("perm", range(x.rank)[::-1]))


def _concat(node: Node, *parts: Term) -> Term:
    axis = node.attr("axis")
    # As ONNX Runtime does, this passes over an empty part whatever its other sizes are.
    kept = [part for part in parts if part.dims[axis : axis + 1 or None] != (0,)] or parts[:1]
    return ops.concat(kept, axis=axis) if len(kept) > 1 else kept[0]


CONVERTERS: dict[str, Converter] = {
    "Reshape": _reshape,
    "Flatten": _flatten,
    "Squeeze": _squeeze,
    "Unsqueeze": _unsqueeze,
    "Transpose": _transpose,
    "Expand": _expand,
    "Tile": _tile,
    "Concat": _concat,
    "Split": _split,
    "Slice": _slice,
    "Trilu": _trilu,
    "DepthToSpace": _depth_to_space,
    "SpaceToDepth": _space_to_depth,
}
