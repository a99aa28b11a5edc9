"""`einsum` and its special cases, as batched matrix products, and products of vectors."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from graphc_schema.composites.terms import Builder, Expansion, Term, counter, in_f32
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.einsum_notation import Labels, parse_contraction
from graphc_schema.ops.indexing import GATHER
from graphc_schema.ops.linear.products import CROSS, EINSUM, MATMUL, TENSORDOT, VECDOT
from graphc_schema.ops.reductions import SUM
from graphc_schema.ops.shaping import MOVEAXIS, ROLL
from graphc_schema.types import Dim, DType, FixedShape, product


class _Labelled(NamedTuple):
    term: Term
    labels: Labels

    def sizes(self, labels: Iterable[str]) -> list[Dim]:
        return [self.term.shape[self.labels.index(label)] for label in labels]

    def arranged(self, labels: Sequence[str]) -> Term:
        return self.term.transpose([self.labels.index(label) for label in labels])

    def keeping(self, needed: Collection[str]) -> "_Labelled":
        """Sums over the axes whose labels are not needed."""
        axis = tuple(index for index, label in enumerate(self.labels) if label not in needed)
        if not axis:
            return self
        total = self.term.apply(SUM, axis=axis).cast(self.term.dtype)
        return _Labelled(total, tuple(label for label in self.labels if label in needed))


def _distinct(build: Builder, term: Term, labels: Labels, sizes: Mapping[str, Dim]) -> _Labelled:
    """Gives each label one axis of its full size, by taking diagonals and broadcasting."""
    distinct = tuple(dict.fromkeys(labels))
    if len(distinct) < len(labels):
        positions = [
            counter(build, size, distinct.index(label), len(distinct))
            for label, size in zip(labels, term.shape, strict=True)
        ]
        term = build(GATHER, term, *positions, pattern=(None,) * len(labels))
    return _Labelled(term.broadcast_to(tuple(sizes[label] for label in distinct)), distinct)


def _contract(left: _Labelled, right: _Labelled, needed: set[str]) -> _Labelled:
    left, right = left.keeping({*needed, *right.labels}), right.keeping({*needed, *left.labels})
    common = [label for label in left.labels if label in right.labels]
    batch = [label for label in common if label in needed]
    summed = [label for label in common if label not in needed]
    rows = [label for label in left.labels if label not in common]
    columns = [label for label in right.labels if label not in common]

    def matrices(operand: _Labelled, first: list[str], second: list[str]) -> Term:
        shape = (
            *operand.sizes(batch),
            product(operand.sizes(first)),
            product(operand.sizes(second)),
        )
        return operand.arranged(batch + first + second).reshape(shape)

    one, other = matrices(left, rows, summed), matrices(right, summed, columns)
    result = one.apply(MATMUL, other) if summed else one * other
    shape = left.sizes(batch + rows) + right.sizes(columns)
    return _Labelled(result.reshape(shape), tuple(batch + rows + columns))


def _einsum(build: Builder, *operands: Term, equation: str) -> Term:
    inputs, output, sizes = parse_contraction(equation, [term.info for term in operands])
    dtype = operands[0].dtype
    result, *rest = (
        _distinct(build, term.cast(DType.F32 if dtype.is_half else dtype), labels, sizes)
        for term, labels in zip(operands, inputs, strict=True)
    )
    for index, operand in enumerate(rest):
        result = _contract(result, operand, set(output).union(*inputs[index + 2 :]))
    return result.keeping(output).arranged(output).cast(dtype)


@in_f32
def _tensordot(build: Builder, x: Term, y: Term, axes: tuple[FixedShape, FixedShape]) -> Term:
    found = TENSORDOT.axes(x.shape, y.shape, axes)
    left, right, result = (tuple(map(str, labels)) for labels in (*found.operands, found.result))
    return _contract(_Labelled(x, left), _Labelled(y, right), set(result)).arranged(result)


def _as_rows(x: Term, axis: int) -> Term:
    return x.apply(MOVEAXIS, source=axis, destination=-1)


@in_f32
def _vecdot(build: Builder, x: Term, y: Term, axis: int) -> Term:
    return (_as_rows(x, axis) * _as_rows(y, axis)).apply(SUM, axis=-1)


@in_f32
def _cross(build: Builder, x: Term, y: Term, axis: int) -> Term:
    def following(vectors: Term) -> Term:
        return vectors.apply(ROLL, shift=-1, axis=-1)

    x, y = _as_rows(x, axis), _as_rows(y, axis)
    rows = following(x * following(y) - following(x) * y)
    return rows.apply(MOVEAXIS, source=-1, destination=axis)


EXPANSIONS: dict[OpDef, Expansion] = {
    EINSUM: _einsum,
    TENSORDOT: _tensordot,
    VECDOT: _vecdot,
    CROSS: _cross,
}
