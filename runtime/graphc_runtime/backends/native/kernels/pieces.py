"""Formulas that are one thing before some index of an axis, and another from there on, as a roll or
a padding is. No loop chooses between them: a store is cut into boxes, each on one side."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import cast

from graphc_runtime.backends.native.kernels.formulas import EITHER_SIDE
from graphc_runtime.backends.native.kernels.values import (
    Apply,
    Load,
    Node,
    Value,
    nodes_in,
    operands_of,
)
from graphc_schema.types import FixedShape


def joined(parts: Sequence[Value], axis: int) -> Value:
    """Of fixed shapes. Only static slices, transposes and elementwise ops may be applied to it."""
    first, *others = parts
    if not others:
        return first
    rest, length = joined(others, axis), cast(int, first.shape[axis])
    total = length + rest.shape[axis]
    strides = tuple(int(at == axis) for at in range(first.rank))
    sides = first.sliced(axis, 0, total), rest.sliced(axis, -length, total)
    node = Apply(EITHER_SIDE, first.dtype, (Load(None, strides, -length), *(x.node for x in sides)))
    return Value(node, sides[0].shape)


def _seams_in(root: Node) -> list[Apply]:
    return [x for x in nodes_in(root) if isinstance(x, Apply) and x.definition is EITHER_SIDE]


def is_in_pieces(value: Value) -> bool:
    return isinstance(value.node, Apply) and bool(_seams_in(value.node))


def _crossing(seam: Apply, shape: FixedShape) -> tuple[int, int] | None:
    """The axis and the index at which the side changes."""
    position = cast(Load, seam.operands[0])
    for axis, step in enumerate(cast(FixedShape, position.strides)):
        if step:
            index = -(position.offset // step) if step > 0 else position.offset // -step + 1
            return (axis, index) if 0 < index < shape[axis] else None
    return None


def count_of_boxes(value: Value) -> int:
    """At most."""
    cuts = defaultdict(set)
    for seam in _seams_in(value.node):
        if crossing := _crossing(seam, cast(FixedShape, value.shape)):
            cuts[crossing[0]].add(crossing[1])
    return math.prod(len(indices) + 1 for indices in cuts.values())


def boxes(target: Value, source: Value) -> Iterator[tuple[Value, Value]]:
    """Parts of both, in which the source has no pieces."""
    shape, new = cast(FixedShape, source.shape), dict[Node, Node]()
    for node in nodes_in(source.node):
        new[node] = node
        if isinstance(node, Apply):
            operands = tuple(new[x] for x in node.operands)
            new[node] = Apply(node.definition, node.dtype, operands, node.origin)
            if node.definition is EITHER_SIDE and not _crossing(node, shape):
                new[node] = operands[1 if cast(Load, operands[0]).offset < 0 else 2]
        elif isinstance(node, Load) and operands_of(node):
            new[node] = node._replace(lookup=new[operands_of(node)[0]])
    source = Value(new[source.node], shape)
    if not (seams := _seams_in(source.node)):
        yield target, source
        return
    axis, index = cast(tuple[int, int], _crossing(seams[-1], shape))
    for run in (0, index), (index, shape[axis] - index):
        yield from boxes(target.sliced(axis, *run), source.sliced(axis, *run))


def in_one_piece(value: Value) -> Value:
    """Of a value that has one element."""
    return next(boxes(value, value))[1] if is_in_pieces(value) else value
