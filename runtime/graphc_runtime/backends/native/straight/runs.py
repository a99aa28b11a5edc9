"""A run of statements, traced one after another and then written as the cheapest code."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from graphc_runtime.backends.native.kernels.buffers import Buffer
from graphc_runtime.backends.native.kernels.elements import Names
from graphc_runtime.backends.native.kernels.kernel import Machine
from graphc_runtime.backends.native.kernels.values import Node
from graphc_runtime.backends.native.straight.code import Origin, StraightCode
from graphc_runtime.backends.native.straight.packs import Packs
from graphc_runtime.backends.native.straight.steps import Check, Steps
from graphc_runtime.backends.native.straight.tracing import Trace, Untraceable
from graphc_schema.types import FixedShape

# Whether vectors pay for short rows shows only later, in how their elements are read.
_SHORTEST_ROWS = 1 << 30, 6, 4, 2


class _Stored(NamedTuple):
    turn: int
    results: Sequence[Node]
    shape: FixedShape
    new: Collection[Node]


class Run:
    def __init__(self, machine: Machine, names: Names) -> None:
        self._machine, self._names, self._trace = machine, names, Trace()
        self._origins: list[Origin] = []
        self._turns: dict[Node, int] = {}
        """The number of the statement that makes each."""
        self._stores: list[_Stored] = []
        self._checks: list[tuple[int, Node, Callable[[str], str]]] = []

    def __len__(self) -> int:
        return len(self._turns)

    def add(self, steps: Steps, origin: Origin) -> None:
        """Raises `Untraceable`, and the run then ends before these steps."""
        trace, turn = self._trace, len(self._origins)
        before, stores, checks = (dict(trace.cells), dict(trace.written)), [], []
        try:
            for step in steps():
                if isinstance(step, Check):
                    checks += [(turn, node, step.line) for node in trace.check(step.value)]
                    self._new_nodes(turn)
                else:
                    stores.append(_Stored(turn, *trace.store(step), self._new_nodes(turn)))
        except Untraceable:
            trace.cells, trace.written = before
            raise
        self._origins.append(origin)
        self._stores += stores
        self._checks += checks

    def _new_nodes(self, turn: int) -> set[Node]:
        latest = reversed(self._trace.made.values())
        new = set(itertools.takewhile(lambda node: node not in self._turns, latest))
        self._turns |= dict.fromkeys(new, turn)
        return new

    def code(
        self, is_needed: Callable[[Buffer], bool], undeclared: Collection[Buffer]
    ) -> StraightCode:
        """`undeclared` are the variables that the statements would have declared."""
        lengths = {length for store in self._stores for length in store.shape}
        # Two bounds with no length between them give the same code.
        bounds = {sum(x >= bound for x in lengths): bound for bound in _SHORTEST_ROWS}
        needed = [*filter(is_needed, self._trace.written)]

        def written(shortest_row: int) -> StraightCode:
            packs, turns = Packs(self._machine, shortest_row), dict[Any, int](self._turns)
            for turn, results, shape, new in self._stores:
                turns |= dict.fromkeys(packs.choose(results, shape, new), turn)
            code = StraightCode(self._names, self._trace, packs, self._origins, turns)
            code.write(self._checks, needed, undeclared)
            return code

        return min(map(written, bounds.values()), key=lambda code: code.cycles)
