"""Holds a build to the limits on its size: ops, specialised graphs, lists and records."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from graphc.compiler.static.values import Record, Value
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.span import Span
from graphc_schema.diagnostics.specs.limits import (
    MAX_GRAPHS,
    MAX_NESTING,
    MAX_OPS,
    nested_too_deeply,
    over_static_budget,
    too_many_graphs,
    too_many_ops,
)

_LARGEST_COLLECTION = 2_000_000
_OPS_TO_JUDGE_BY = 8_000


class LimitReached(Exception):
    """Ends the build at once: whatever follows would meet the same limit."""

    def __init__(self, fault: Fault) -> None:
        self.fault = fault


@dataclass
class _Unrolling:
    ops_before: int
    trips: int
    span: Span
    begun: int = 0


class Growth:
    def __init__(self) -> None:
        self._ops = 0
        self._graphs = 0
        self._loops: list[_Unrolling] = []
        self._extents: dict[int, tuple[object, int, int]] = {}

    def add_op(self, span: Span) -> None:
        self._ops += 1
        if self._ops > MAX_OPS:
            raise LimitReached(too_many_ops().at(span))

    def add_graph(self, span: Span) -> None:
        self._graphs += 1
        if self._graphs > MAX_GRAPHS:
            raise LimitReached(too_many_graphs().at(span))

    @contextmanager
    def unrolling(self, trips: int, nodes: int, span: Span) -> Iterator[Iterator[int]]:
        """The trip numbers. A trip counts as an op for each node, even if all of them are weak."""
        loop = _Unrolling(self._ops, trips, span)
        if trips > MAX_OPS:
            raise LimitReached(too_many_ops().at(span))

        def numbers() -> Iterator[int]:
            for loop.begun in range(1, trips + 1):
                least = self._ops + max(1, nodes)
                yield loop.begun - 1
                self._ops = max(self._ops, least)
                self._check_forecast()

        self._loops.append(loop)
        try:
            yield numbers()
        finally:
            self._loops.pop()

    def _check_forecast(self) -> None:
        """Building a million ops only to refuse them would take a minute. So each loop that is
        being unrolled is taken to go on as it began."""
        if self._ops - self._loops[0].ops_before < _OPS_TO_JUDGE_BY:
            return
        forecast = self._ops
        for loop in reversed(self._loops):
            forecast = loop.ops_before + (forecast - loop.ops_before) * loop.trips // loop.begun
            if forecast > MAX_OPS:
                raise LimitReached(too_many_ops().at(loop.span))

    def measured(self, collection: list[Value] | Record) -> Value:
        """Refuses a list or a record that grows without bound, by holding others many times."""
        size, depth = self._extent(collection)
        if depth > MAX_NESTING:
            raise nested_too_deeply("lists and records")
        if size > _LARGEST_COLLECTION:
            raise over_static_budget(f"a list or a record of {size:,} values")
        return collection

    def _extent(self, collection: list[Value] | Record) -> tuple[int, int]:
        if id(collection) in self._extents:
            return self._extents[id(collection)][1:]
        items = collection if isinstance(collection, list) else collection.fields.values()
        inner = [self._extent(item) for item in items if type(item) is list or type(item) is Record]
        size = len(items) + sum(size for size, _ in inner)
        depth = 1 + max((depth for _, depth in inner), default=0)
        if inner or size > 64:
            self._extents[id(collection)] = collection, size, depth
        return size, depth
