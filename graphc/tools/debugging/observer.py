"""An interpreter that knows which calls, branches and trips it is inside of."""

from __future__ import annotations

import copy
import itertools
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from graphc.tools.debugging.non_finite import check_given, check_results
from graphc.tools.debugging.paths import Parts, Paths, Pending, key_of, split_nesting, steps_into
from graphc.tools.debugging.taps import TAP, Tap
from graphc_runtime.semantics.interpreter import Interpreter, interpreters_of
from graphc_runtime.semantics.kernels.collectives import CURRENT_REPLICA
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.module import Ir
from graphc_schema.ir.op import Op
from graphc_schema.ir.places import located
from graphc_schema.ir.sites import CallSite, IfSite, LoopSite, Site
from graphc_schema.ops.finding import FIND
from graphc_schema.types import Array


class Watched(NamedTuple):
    """A value as it was computed. `trips` has the trip of each loop around it, from the outermost.
    `replica` is None in a program that has only one."""

    path: str
    trips: tuple[int, ...]
    value: Array
    replica: int | None = None


@dataclass
class Cost:
    seconds: float = 0.0
    count: int = 0


class Observation(NamedTuple):
    """What to look for, and where to leave it."""

    paths: Paths
    on_value: Callable[[Watched], object]
    check_nan: bool
    costs: dict[Op, Cost]


class _Place(NamedTuple):
    nodes: Parts
    trips: tuple[int, ...]
    pending: frozenset[Pending]


class ObservedProgram:
    def __init__(self, ir: Ir, observation: Observation) -> None:
        self._ir = ir
        self._observation = observation
        self._plain_for = interpreters_of(ir)
        self._keyed = {op for graph in ir.graphs for op in _needing_keys(graph)}

    def run(self, arguments: Sequence[Array]) -> Sequence[Array]:
        ir, observation = self._ir, self._observation
        if observation.check_nan:
            for tensor, array in zip([*ir.main.inputs, *ir.variables], arguments, strict=True):
                check_given(tensor, array)
        replica = CURRENT_REPLICA.get().index if ir.target.replicas > 1 else None
        observer = _Observer(observation, self._plain_for(arguments), self._keyed, replica)
        return observer.run_main(ir, arguments)

    def close(self) -> None:
        pass


class _Observer(Interpreter):
    """Leaves all but sites to a plain interpreter, so that a composite counts as one op."""

    def __init__(
        self, observation: Observation, plain: Interpreter, keyed: set[Op], replica: int | None
    ) -> None:
        super().__init__(plain.sizes)
        self._observation = observation
        self._plain = copy.copy(plain)
        self._keyed = keyed
        self._replica = replica
        self._place = _Place((), (), observation.paths.start)
        self._latest: dict[str, tuple[tuple[int, ...], Array]] = {}

    def run_op(self, op: Op, operands: Sequence[Array]) -> Sequence[Array]:
        if op.definition is TAP:
            self._report(op.attrs["tap"], operands)
            return []
        is_own = op.site or op.definition is FIND
        try:
            return super().run_op(op, operands) if is_own else self._measure(op, operands)
        except Fault as fault:
            raise fault.noting(*_unrolled_trips(op)) from None

    def _measure(self, op: Op, operands: Sequence[Array]) -> Sequence[Array]:
        self._plain.sizes = self.sizes
        self._plain.step_for(op)
        start = time.perf_counter()
        results = self._plain.run_op(op, operands)
        seconds = time.perf_counter() - start
        cost = self._observation.costs.setdefault(op, Cost())
        cost.seconds += seconds
        cost.count += 1
        if self._observation.check_nan:
            try:
                check_results(op, operands, results)
            except Fault as fault:
                raise located(fault, op) from None
        return results

    def run_callee(self, site: Site, callee: Graph, arguments: Sequence[Array]) -> list[Array]:
        trip = [int(arguments[0])] if isinstance(site, LoopSite) else []
        outer = self._place
        if self._observation.paths.start:
            self._place = self._place_in(site, callee, trip)
        try:
            return super().run_callee(site, callee, arguments)
        except Fault as fault:
            where = f" at {site.op.span}" if site.op.span else ""
            raise fault.noting(*(f"in trip {n} of the loop{where}" for n in trip)) from None
        finally:
            self._place = outer

    def _place_in(self, site: Site, callee: Graph, trip: list[int]) -> _Place:
        op, outer = site.op, self._place
        nodes, unrolled = split_nesting((*op.node.nesting, op.node.path))
        if op in self._keyed:
            nodes += (key_of(op, callee),)
        pending = self._observation.paths.after(
            outer.pending, steps_into(op, callee, map(str, trip))
        )
        return _Place(
            (*outer.nodes, *filter(None, nodes)), (*outer.trips, *unrolled, *trip), pending
        )

    def _report(self, tap: Tap, operands: Sequence[Array]) -> None:
        """A graph has the taps of all the places that call it."""
        place, label = self._place, tap.named.label
        if self._observation.paths.naming(place.pending, label):
            nodes, unrolled = split_nesting(label.nesting)
            path = ".".join((*place.nodes, *nodes, label.path))
            trips = place.trips + unrolled
            value = operands[0] if operands else tap.known_value(self.sizes)
            if value is not None and not self._is_repeat(path, trips, value):
                self._observation.on_value(Watched(path, trips, np.array(value), self._replica))

    def _is_repeat(self, path: str, trips: tuple[int, ...], value: Array) -> bool:
        """A graph's output has the same path as the field of the record that its call gives."""
        latest, self._latest[path] = self._latest.get(path), (trips, value)
        return latest is not None and latest[0] == trips and latest[1] is value


def _needing_keys(graph: Graph) -> list[Op]:
    """The sites whose node does not say which graph is meant: branches, and calls as in
    `f(g(x))`."""
    calls = {s.op: key_of(s.op, s.callee) for s in graph.sites if isinstance(s, CallSite)}
    counts = Counter(node for node, _ in {(op.node, key) for op, key in calls.items()})
    branches = [site.op for site in graph.sites if isinstance(site, IfSite)]
    return branches + [op for op in calls if counts[op.node] > 1]


def _unrolled_trips(op: Op) -> list[str]:
    pairs = itertools.pairwise(op.node.nesting)
    trips = [(trip, loop) for loop, trip in pairs if isinstance(trip, int)]
    return [f"in trip {trip} of the unrolled loop `{loop}`" for trip, loop in reversed(trips)]
