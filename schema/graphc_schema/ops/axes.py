"""How the axes of an op's operands map to those of its results, in labels as in einsum."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from graphc_schema.types import Dim, TensorInfo

Labels: TypeAlias = Sequence[Hashable]
Dims: TypeAlias = Sequence[Dim]


class AxisMap(NamedTuple):
    """A label for each axis of the operands that are present, and of the first result. Any
    other result has the kept labels at the same axes. Unless it is `whole`, a label that stands

    - in the result is *kept*: a slice of the result along it follows from the same slice of the
      operands that have it. If none has it, the result repeats along it.
    - in one operand alone is *reduced*, and in several operands alone is *contracted*."""

    operands: Sequence[Labels]
    result: Labels
    whole: Collection[Hashable] = ()
    """The labels along which the op cannot be cut: it indexes, joins, orders or resizes them."""
    sizes: Mapping[Hashable, Any] = {}
    """The result's sizes that are not simply the operands'. None leaves one to the type rule,
    which finds it from the attributes and the axes of that label."""
    broadcasts: bool = False
    """Whether an operand's axis of size 1 stands for any size."""

    def sizes_of(self, label: Hashable, shapes: Sequence[Dims]) -> list[Any]:
        pairs = zip(self.operands, shapes, strict=True)
        return [shape[labels.index(label)] for labels, shape in pairs if label in labels]

    def cut(self, axis: int, shapes: Sequence[Dims]) -> list[int | None] | None:
        """For a slice of the result along `axis`, the axis to slice in each operand that has one.
        None if the axis is not kept."""
        label = self.result[axis]
        if label in self.whole:
            return None
        found = [labels.index(label) if label in labels else None for labels in self.operands]
        pairs = zip(found, shapes, strict=True)
        return [None if at is None or shape[at] == 1 else at for at, shape in pairs]


def part_attrs(
    attrs: Mapping[str, Any], axis: int, rank: int, cut: Sequence[int | None], size: Dim
) -> dict[str, Any]:
    """The attributes for a slice of `size` along `axis` of a result of `rank`. Two of them repeat
    sizes: `shape` the last of the result's, and `pattern` those of the first operand."""
    part = dict(attrs)
    if "shape" in part:
        sizes = enumerate(part["shape"], rank - len(part["shape"]))
        part["shape"] = [size if at == axis else old for at, old in sizes]
    if "pattern" in part:
        runs = enumerate(part["pattern"])
        part["pattern"] = [(0, size, 1) if at == cut[0] else old for at, old in runs]
    return part


def typed_by(axes: Callable[..., AxisMap]) -> Callable[..., TensorInfo]:
    """The type rule of an op that keeps its dtype, does not broadcast, and cannot be misused."""

    def rule(*operands: TensorInfo, **attrs: Any) -> TensorInfo:
        shapes = [operand.shape for operand in operands]
        found = axes(*shapes, **attrs)
        return operands[0].with_shape(
            found.sizes[label] if label in found.sizes else found.sizes_of(label, shapes)[0]
            for label in found.result
        )

    return rule


def aligned(shape: Dims, labels: Labels) -> Labels:
    """The last labels, as numpy's broadcasting gives them to a shape."""
    return labels[len(labels) - len(shape) :]


def broadcasting(*operands: Dims, **attrs: object) -> AxisMap:
    result = range(max(map(len, operands), default=0))
    return AxisMap([aligned(shape, result) for shape in operands], result, broadcasts=True)


def repeating(*operands: Dims, shape: Dims, **attrs: object) -> AxisMap:
    result = range(len(shape))
    return AxisMap([aligned(x, result) for x in operands], result, (), dict(enumerate(shape)), True)


def making(*operands: Dims, shape: Sequence[Dim | None] = (), **attrs: object) -> AxisMap:
    """Each element depends on its position, and on all of the operands."""
    own = [[(number, at) for at in range(len(x))] for number, x in enumerate(operands)]
    result = range(len(shape))
    return AxisMap(own, result, set(result).union(*own), dict(enumerate(shape)))


def mixing(x: Dims, whole: Collection[int], *others: Labels) -> AxisMap:
    """The result has the axes of `x`, labelled by number, and keeps all but `whole`."""
    return AxisMap([range(len(x)), *others], range(len(x)), whole)


def mixing_axis(x: Dims, axis: int, **attrs: object) -> AxisMap:
    return mixing(x, [axis])


def resizing(x: Dims, sizes: Mapping[Any, Any], *others: Labels) -> AxisMap:
    return mixing(x, sizes.keys(), *others)._replace(sizes=sizes)


def inserting(sizes: Mapping[int, Any], *operands: Dims) -> AxisMap:
    """The result has new axes, of these sizes by position, among those that the operands share."""
    result = range(len(operands[0]) + len(sizes))
    kept = [at for at in result if at not in sizes]
    return AxisMap([kept] * len(operands), result, sizes.keys(), dict(sizes.items()))
