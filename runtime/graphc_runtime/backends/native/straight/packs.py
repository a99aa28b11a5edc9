"""Chooses, for each store, between scalars and vectors along one of its axes.

A vector is the tuple of the nodes in its first lanes. The choice goes by what the operands already
are, so the rows of a matrix or the directions of a Jacobian stay in their lanes from op to op.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple, TypeAlias, cast

from graphc_runtime.backends.native.kernels.formulas import formula_for
from graphc_runtime.backends.native.kernels.kernel import Machine
from graphc_runtime.backends.native.kernels.values import Apply, Literal, Load, Node
from graphc_schema.types import DType, FixedShape

Lanes: TypeAlias = tuple[Node, ...]

COST_OF_A_SHUFFLE = 2
_COST_OF_A_LOAD = 0.5


class Mixed(NamedTuple):
    """For each lane, which of the sources has it, and where. A source that is not computed is one
    scalar for all lanes, or literals, or adjacent elements of memory."""

    sources: Sequence[Lanes]
    picks: Sequence[tuple[int, int]]

    @property
    def shuffles(self) -> int:
        is_in_place = all(lane == at for at, (_, lane) in enumerate(self.picks))
        return max(len(self.sources) - 1, not is_in_place)


Plans: TypeAlias = dict[Lanes, Mixed | None]
"""None for a vector that one instruction computes from its operands' vectors."""


def operands_of_lanes(lanes: Lanes) -> Iterator[Lanes]:
    return zip(*(cast(Apply, node).operands for node in lanes), strict=True)


class Packs:
    def __init__(self, machine: Machine, shortest_row: int) -> None:
        self.machine, self._shortest_row = machine, shortest_row
        self.plans: Plans = {}
        self.homes: dict[Node, tuple[Lanes, int]] = {}
        """The vector and the lane in which a float is computed."""

    def choose(self, results: Sequence[Node], shape: FixedShape, new: Collection[Node]) -> Plans:
        """Gives the vectors that it adds. The `new` nodes are those that only this store has."""
        dtype = results[0].dtype
        best = _Estimate(self, new, dtype)
        # Equal elements, as in the first steps of a Jacobian, are soon followed by different ones.
        lowest = sum(map(best.scalar, results)) * len(results) / len({*results})
        for axis, length in enumerate(shape if dtype.is_float and lowest else ()):
            if length < self._shortest_row:
                continue
            trial, lanes = _Estimate(self, new, dtype), self.machine.lanes(dtype.itemsize)
            step = math.prod(shape[axis + 1 :])
            starts = (at for at in range(len(results)) if not at // step % length)
            rows = [tuple(results[at : at + length * step : step]) for at in starts]
            cost = sum(
                trial.result(row[at : at + lanes]) for row in rows for at in range(0, length, lanes)
            )
            # Of equal ways, that along the last axis can be stored as it is.
            if cost < lowest or (cost == lowest and best.plans):
                best, lowest = trial, cost
        self.plans |= best.plans
        for vector, plan in best.plans.items():
            for lane, node in enumerate(vector if plan is None else ()):
                if node in new and node.dtype.is_float:
                    self.homes.setdefault(node, (vector, lane))
        return best.plans

    def mixed(self, lanes: Lanes) -> Mixed:
        if is_adjacent(lanes):
            return Mixed([lanes], [(0, at) for at in range(len(lanes))])
        zero = Literal(lanes[0].dtype, 0)
        literals = tuple(node if isinstance(node, Literal) else zero for node in lanes)
        sources: dict[Lanes, int] = {}
        picks = []
        for at, node in enumerate(lanes):
            alone = literals if isinstance(node, Literal) else (node,)
            source, lane = self.homes.get(node, (alone, at))
            picks.append((sources.setdefault(source, len(sources)), lane))
        return Mixed(list(sources), picks)


def is_adjacent(lanes: Lanes) -> bool:
    """Whether one instruction can load them."""
    first = lanes[0]
    if not isinstance(first, Load) or len(lanes) < 2 or not first.dtype.is_float:
        return False
    return all(node == first._replace(offset=first.offset + at) for at, node in enumerate(lanes))


class _Estimate:
    """The cost of one way to compute a store, in which nothing is counted twice."""

    def __init__(self, packs: Packs, new: Collection[Node], dtype: DType) -> None:
        self._packs, self._new, self._dtype = packs, new, dtype
        self._counted: set[Node | Lanes] = set()
        self.plans: Plans = {}

    def _is_first(self, thing: Node | Lanes) -> bool:
        count = len(self._counted)
        self._counted.add(thing)
        return len(self._counted) > count

    def scalar(self, node: Node) -> float:
        if not self._is_first(node) or isinstance(node, Literal):
            return 0
        if isinstance(node, Load):
            return _COST_OF_A_LOAD
        if node not in self._new:
            return COST_OF_A_SHUFFLE * (node in self._packs.homes)
        return formula_for(node).cost + sum(map(self.scalar, node.operands))

    def result(self, lanes: Lanes) -> float:
        """What is only copied stays as it is."""
        if self._is_one_instruction(lanes):
            return self._vector(lanes)
        return sum(self.scalar(node) for node in lanes if node in self._new)

    def _vector(self, lanes: Lanes) -> float:
        if lanes in self._packs.plans or lanes in self.plans:
            return 0
        if self._is_one_instruction(lanes):
            self.plans[lanes] = None
            own = formula_for(cast(Apply, lanes[0])).cost
            return own + sum(map(self._vector, operands_of_lanes(lanes)))
        mixed = self.plans[lanes] = self._packs.mixed(lanes)
        return COST_OF_A_SHUFFLE * mixed.shuffles + sum(map(self._source, mixed.sources))

    def _source(self, lanes: Lanes) -> float:
        if self._packs.plans.get(lanes, True) is None or not self._is_first(lanes):
            return 0
        if isinstance(lanes[0], Apply):
            return 1 + self.scalar(lanes[0])
        return _COST_OF_A_LOAD

    def _is_one_instruction(self, lanes: Lanes) -> bool:
        first = lanes[0]
        if (
            not isinstance(first, Apply)
            or len({*lanes}) < 2
            or not any(x in self._new for x in lanes)
        ):
            return False
        dtypes = [x.dtype for x in (first, *first.operands)]
        if not {*dtypes} <= {self._dtype, DType.BOOL} or not (formula := formula_for(first)).vector:
            return False
        return all(
            isinstance(node, Apply)
            and node.definition is first.definition
            and [x.dtype for x in (node, *node.operands)] == dtypes
            and formula_for(node) == formula
            for node in lanes
        )
