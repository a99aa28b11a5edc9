"""Adds a tap for each watched value: an op that keeps it alive, and hands it to the observer."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from graphc.compiler.queries.outline import NamedValue, Outline, Reading
from graphc.tools.debugging.paths import Paths, split_nesting, steps_into
from graphc_schema.diagnostics.errors import InputError
from graphc_schema.diagnostics.runs.debugging import nothing_to_watch
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.module import Ir
from graphc_schema.ir.provenance import Label
from graphc_schema.ir.rewriter import Copy, Rewriter
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.definition import Arity, OpDef, Operand, Trait
from graphc_schema.types import Array, Number

TAP = OpDef(
    "tap",
    (Operand("value", shared=False, arity=Arity.REST),),
    lambda *infos, **attrs: (),
    "",
    traits={Trait.SIDE_EFFECT},
)


class Tap(NamedTuple):
    """One array of a named value: a field of it, if it is a record."""

    named: NamedValue
    source: Tensor | Array | None
    """None for numbers that the sizes decide."""

    @property
    def operands(self) -> list[Tensor]:
        return [t for t in [self.source] if isinstance(t, Tensor) and not t.is_constant]

    def known_value(self, sizes: Mapping[str, int]) -> Array | None:
        if read := self.named.read:
            return None if (numbers := read.at(sizes)) is None else _as_array(numbers)
        return self.source.data if isinstance(self.source, Tensor) else self.source


def with_taps(ir: Ir, outline: Outline, paths: Paths) -> Ir:
    unmatched = {pending.given for pending in paths.start}
    chosen: dict[Graph, dict[Label, Tap]] = defaultdict(dict)
    queue, seen = [(ir.main, paths.start)], {(ir.main, paths.start)}
    for graph, pending in queue:
        for tap in _taps_of(outline, graph):
            if matching := paths.naming(pending, tap.named.label):
                unmatched.difference_update(matching)
                chosen[graph][tap.named.label] = tap
        for op in graph.ops:
            for callee in op.called_graphs:
                inner = callee, paths.after(pending, steps_into(op, callee, paths.numbers))
                if inner not in seen:
                    seen.add(inner)
                    queue.append(inner)
    if unmatched:
        known = _short_paths(ir, outline)
        raise InputError(nothing_to_watch(path, known).diagnostic for path in sorted(unmatched))
    return _Tapper(ir, chosen).run()


class _Tapper(Rewriter):
    def __init__(self, source: Ir, taps: Mapping[Graph, Mapping[Label, Tap]]) -> None:
        super().__init__(source)
        self._taps = taps

    def rewrite_ops(self, copy: Copy) -> None:
        due: dict[int, list[Tap]] = defaultdict(list)
        for tap in self._taps.get(copy.source, {}).values():
            due[tap.named.position].append(tap)
        for position, op in enumerate([*copy.source.ops, None]):
            for tap in due[position]:
                # Naming its sizes keeps the ops that find them.
                sizes = [self.source.sizes[x] for x in (tap.named.read or Reading(None)).names]
                copy.target.append_op(TAP, copy.all(tap.operands), {"tap": tap, "sizes": sizes}, [])
            if op:
                self.visit(op, copy)


def _taps_of(outline: Outline, graph: Graph) -> Iterator[Tap]:
    for named in outline.get(graph, ()):
        if isinstance(named.value, Tensor):
            yield Tap(named, named.value)
        elif not isinstance(named.value, str):
            yield Tap(named, _as_array(named.value))
        elif named.read:
            yield Tap(named, None)


def _as_array(numbers: Number | list[Number]) -> Array:
    array = np.array(numbers)
    return array.astype(float) if array.dtype == object else array


def _short_paths(ir: Ir, outline: Outline) -> list[str]:
    """What to suggest: each name alone, and after the node that holds it."""
    holders: dict[Graph, set[str]] = defaultdict(set)
    for graph in ir.graphs:
        for op in graph.ops:
            for callee in op.called_graphs:
                holders[callee].update(split_nesting((*op.node.nesting, op.node.path))[0][-1:])
    found: dict[str, None] = {}
    for graph in ir.graphs:
        for named in outline.get(graph, ()):
            around = split_nesting(named.label.nesting)[0][-1:] or sorted(holders[graph])
            found |= dict.fromkeys([*(f"{node}.{named.name}" for node in around), named.name])
    return list(found)
