"""What a run says of a watched value or of a failure, on any back end."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from graphc.tools.debugging.paths import Parts, Paths, Pending, key_of, split_nesting, steps_into
from graphc.tools.debugging.taps import Tap
from graphc_runtime.semantics.kernels.collectives import CURRENT_REPLICA
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.module import Ir
from graphc_schema.ir.op import Op
from graphc_schema.ir.sites import CallSite, IfSite, Site
from graphc_schema.types import Array


class Watched(NamedTuple):
    """A value as it was computed. `trips` has the trip of each loop around it, from the outermost.
    `replica` is None in a program that has only one."""

    path: str
    trips: tuple[int, ...]
    value: Array
    replica: int | None = None


class Observation(NamedTuple):
    """What to look for, and where to leave it."""

    paths: Paths
    on_value: Callable[[Watched], object]
    check_nan: bool


class Place(NamedTuple):
    nodes: Parts
    trips: tuple[int, ...]
    pending: frozenset[Pending]


class Places:
    """The ways into a program's graphs."""

    def __init__(self, ir: Ir, paths: Paths) -> None:
        self._paths = paths
        self._keyed = {op for graph in ir.graphs for op in _needing_keys(graph)}
        self.outermost = Place((), (), paths.start)

    def inside(self, outer: Place, site: Site, callee: Graph, trip: Sequence[int]) -> Place:
        """`trip` is empty unless the site is a loop."""
        op = site.op
        nodes, unrolled = split_nesting((*op.node.nesting, op.node.path))
        if op in self._keyed:
            nodes += (key_of(op, callee),)
        pending = self._paths.after(outer.pending, steps_into(op, callee, map(str, trip)))
        return Place(
            (*outer.nodes, *filter(None, nodes)), (*outer.trips, *unrolled, *trip), pending
        )


class Reporter:
    """For one run of one replica."""

    def __init__(self, ir: Ir, observation: Observation) -> None:
        self._observation = observation
        self._replica = CURRENT_REPLICA.get().index if ir.target.replicas > 1 else None
        self._latest: dict[str, tuple[tuple[int, ...], tuple[int, ...], bytes]] = {}

    def report(
        self, tap: Tap, place: Place, operands: Sequence[Array], sizes: Mapping[str, int]
    ) -> None:
        """A graph has the taps of all the places that call it."""
        label = tap.named.label
        if self._observation.paths.naming(place.pending, label):
            nodes, unrolled = split_nesting(label.nesting)
            path = ".".join((*place.nodes, *nodes, label.path))
            trips = place.trips + unrolled
            value = operands[0] if operands else tap.known_value(sizes)
            if value is not None and not self._is_repeat(path, trips, value):
                self._observation.on_value(Watched(path, trips, np.array(value), self._replica))

    def _is_repeat(self, path: str, trips: tuple[int, ...], value: Array) -> bool:
        """A graph's output has the same path as the field of the record that its call gives."""
        latest, self._latest[path] = self._latest.get(path), (trips, value.shape, value.tobytes())
        return latest == self._latest[path]


def in_trip(fault: Fault, site: Site, trip: Sequence[int]) -> Fault:
    where = f" at {site.op.span}" if site.op.span else ""
    return fault.noting(*(f"in trip {n} of the loop{where}" for n in trip))


def in_unrolled_trips(fault: Fault, op: Op) -> Fault:
    pairs = itertools.pairwise(op.node.nesting)
    trips = [(trip, loop) for loop, trip in pairs if isinstance(trip, int)]
    return fault.noting(*(f"in trip {n} of the unrolled loop `{loop}`" for n, loop in trips[::-1]))


def _needing_keys(graph: Graph) -> list[Op]:
    """The sites whose node does not say which graph is meant: branches, and calls as in
    `f(g(x))`."""
    calls = {s.op: key_of(s.op, s.callee) for s in graph.sites if isinstance(s, CallSite)}
    counts = Counter(node for node, _ in {(op.node, key) for op, key in calls.items()})
    branches = [site.op for site in graph.sites if isinstance(site, IfSite)]
    return branches + [op for op in calls if counts[op.node] > 1]
