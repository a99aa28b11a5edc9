"""Dimensions that are written differently: a guard may make them equal, and else some sizes show
that they are not."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence

from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.specs.sizing import (
    DECIDED_BY_DATA,
    LOST_AXIS,
    equal_by_luck,
    failing_for,
    is_explained,
)
from graphc_schema.ops.definition import Attrs, Misfit, OpDef, Trait
from graphc_schema.types import Dim, Shape, Size, TensorInfo
from graphc_schema.types.sizes import (
    Condition,
    Truth,
    equal,
    equal_shapes,
    found_in,
    implies,
    replaced,
    sizes_in,
)
from graphc_schema.types.sizes.proofs import refuted, witness


def agree(first: Shape, second: Shape, known: Truth) -> bool:
    return len(first) == len(second) and implies(known, equal_shapes(first, second))


def differ_by_data(first: TensorInfo, second: TensorInfo) -> bool:
    """Whether they differ, and only on axes where data decides the size of one."""
    pairs = [pair for pair in zip(first.shape, second.shape, strict=False) if pair[0] != pair[1]]
    is_alike = first.dtype is second.dtype and first.rank == second.rank
    return is_alike and bool(pairs) and all(map(found_in, pairs))


def disagreeing(fault: Fault, first: Shape, second: Shape, known: Truth) -> Fault:
    """The fault of two shapes that should be one, with a witness if that depends on sizes."""
    same = equal_shapes(first, second)
    return fault if implies(known, same) else refuted(fault, known, same)


def merged_dims(dims: Iterable[Dim], known: Truth) -> dict[Size, Dim]:
    """For each size that a guard makes equal to a number or to an earlier size, that one."""
    kept: list[Dim] = []
    merged = {}
    for dim in sorted(dict.fromkeys([1, *dims]), key=lambda dim: isinstance(dim, Size)):
        twins = [other for other in kept if implies(known, equal(dim, other))]
        if twins and isinstance(dim, Size):
            merged[dim] = twins[0]
        else:
            kept.append(dim)
    return merged


class Refusal:
    """An op on some types, which its rule has refused."""

    def __init__(self, definition: OpDef, infos: Sequence[TensorInfo | None], attrs: Attrs) -> None:
        self._definition, self._infos, self._attrs = definition, infos, attrs
        shapes = [info.shape for info in infos if info]
        listed = [dim for value in attrs.values() if isinstance(value, list) for dim in value]
        numbers = [dim for dim in listed if type(dim) is int]
        self.dims = [*dict.fromkeys([*itertools.chain(*shapes), *sizes_in(attrs), *numbers])]

    def explained(self, fault: Fault, known: Truth) -> Fault:
        """With sizes at which the pinned op fails too, if the fault lies in its shapes."""
        sizes = sizes_in(self.dims)
        if not sizes or isinstance(fault, Misfit) or is_explained(fault):
            return fault
        if found_in(sizes):
            return fault.helping(DECIDED_BY_DATA) if any(self._culprits()) else fault
        for first, second in self._culprits():
            if isinstance(same := equal(first, second), Condition):
                # Pinned, an axis that happens to be 1 would broadcast.
                for claim in (same | equal(first, 1) | equal(second, 1), same):
                    found = witness(known, claim) if isinstance(claim, Condition) else None
                    if found and self._fails_for(found):
                        fault = refuted(fault, known, same, found)
                        return fault.helping(LOST_AXIS) if self._lacks_last_axes() else fault
                return fault.helping(equal_by_luck(first, second))
        around = known.margins if isinstance(known, Condition) else ()
        for found in filter(None, sizes[0].sizes.examples(around)):
            if self._fails_for(found):
                return failing_for(fault, found, None)
        return fault

    def _lacks_last_axes(self) -> bool:
        """As the mean does in `x - mean(x, axis=1)`, where an assertion would hide the mistake."""
        shapes = sorted((info.shape for info in self._infos if info and info.shape), key=len)
        is_elementwise = Trait.ELEMENTWISE in self._definition.traits
        return is_elementwise and all(shapes[-1][: len(shape)] == shape for shape in shapes)

    def _culprits(self) -> Iterator[tuple[Dim, Dim]]:
        """The pairs whose being one would satisfy the rule."""
        for first, second in itertools.permutations(self.dims, 2):
            if isinstance(first, Size) and second != 1 and not self._fails({first: second}):
                yield first, second

    def _fails_for(self, values: Mapping[str, int]) -> bool:
        return self._fails({size: size.at(values) for size in sizes_in(self.dims)})

    def _fails(self, changes: Mapping[Size, Dim]) -> bool:
        try:
            infos = [x and x.with_shape(replaced(x.shape, changes)) for x in self._infos]
            self._definition.infer(infos, replaced(self._attrs, changes))
        except Fault:
            return True
        return False
