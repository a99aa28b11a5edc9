"""The paths that name a value inside calls, loops and branches.

A path is matched a step at a time, from the main graph inwards, so a graph that is reached in very
many ways is still searched only a few times.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from graphc_schema.ir.graph import Graph
from graphc_schema.ir.op import Op
from graphc_schema.ir.provenance import ARMS, Label, Nesting
from graphc_schema.ir.sites import CallSite, IfSite, LoopSite

Parts: TypeAlias = tuple[str, ...]
Step: TypeAlias = Sequence[Parts]
"""The ways to spell one step inwards. An empty one lets a path leave the step out."""


class Pending(NamedTuple):
    """What is left of a path, as it was `given`, after the steps so far."""

    given: str
    rest: Parts


def parts_of(path: str) -> Parts:
    """Names are compared as in a spec, after NFKC."""
    return tuple(re.split("[./]", unicodedata.normalize("NFKC", path))) if path else ()


class Paths:
    """A path may start in any scope, unless a slash before it ties it to the main graph."""

    def __init__(self, given: Iterable[str]) -> None:
        self.start = frozenset(Pending(path, parts_of(path.removeprefix("/"))) for path in given)
        self._floating = frozenset(p for p in self.start if not p.given.startswith("/"))

    @property
    def numbers(self) -> list[str]:
        """Every trip that a path might name."""
        return [part for pending in self.start for part in pending.rest if part.isdigit()]

    def after(self, pending: frozenset[Pending], steps: Iterable[Step]) -> frozenset[Pending]:
        for step in steps:
            pending = self._floating.union(
                Pending(given, rest[len(spelling) :])
                for given, rest in pending
                for spelling in step
                if rest[: len(spelling)] == spelling
            )
        return pending

    def naming(self, pending: frozenset[Pending], label: Label) -> list[str]:
        """The paths that end at a value, or at a record that it is a field of."""
        parts = parts_of(label.path)
        ending = self.after(pending, steps_of(label.nesting))
        return [given for given, rest in ending if rest and parts[: len(rest)] == rest]


def steps_of(nesting: Nesting) -> Iterator[Step]:
    for part in nesting:
        yield [(str(part),), ()] if isinstance(part, int) else [parts_of(part)]


def steps_into(op: Op, callee: Graph, trips: Iterable[str]) -> Iterator[Step]:
    """From an op's graph to a graph that it calls, in one of the given trips."""
    node, key = parts_of(op.node.path), parts_of(key_of(op, callee))
    yield from steps_of(op.node.nesting)
    yield [node, node + key, *[key] * isinstance(op.site, CallSite)]
    if isinstance(op.site, LoopSite):
        yield [(), *((trip,) for trip in trips)]


def key_of(op: Op, callee: Graph) -> str:
    """What the spec calls the graph: its own name, `body`, or the branch's key."""
    origin = callee.origin
    if isinstance(op.site, IfSite):
        return origin.keys[-1] if origin.role in ARMS else ""
    # What `grad` makes of a graph goes by the same name.
    return "body" if isinstance(op.site, LoopSite) else str(origin.forward)


def split_nesting(nesting: Nesting) -> tuple[Parts, tuple[int, ...]]:
    """The nodes, and the unrolled trips."""
    nodes = tuple(part for part in nesting if isinstance(part, str) and part)
    return nodes, tuple(part for part in nesting if isinstance(part, int))
