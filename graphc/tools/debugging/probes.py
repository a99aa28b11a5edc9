"""Adds an op for each watched value, which keeps the value alive and hands it to the observer."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from graphc.compiler.queries.outline import NamedValue, Outline
from graphc.tools.debugging.paths import Paths, split_scope, steps_into
from graphc_schema.diagnostics.errors import InputError
from graphc_schema.diagnostics.runs.debugging import nothing_to_watch
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.module import Ir
from graphc_schema.ir.op import Op
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.definition import Arity, OpDef, Operand, Trait
from graphc_schema.types import Array

PROBE = OpDef(
    "probe",
    (Operand("value", shared=False, arity=Arity.REST),),
    lambda *infos, **attrs: (),
    "",
    traits={Trait.SIDE_EFFECT},
)


class Probe(NamedTuple):
    """One array of a named value: a field of it, if it is a record."""

    named: NamedValue
    source: Tensor | Array

    @property
    def operands(self) -> list[Tensor]:
        return [t for t in [self.source] if isinstance(t, Tensor) and not t.is_constant]

    def known_value(self) -> Array:
        return self.source.data if isinstance(self.source, Tensor) else self.source


def add_probes(ir: Ir, outline: Outline, paths: Paths) -> None:
    """Leaves the lists of consumers out of order, until a pass copies the program."""
    unmatched = {pending.given for pending in paths.start}
    chosen: dict[Graph, dict[str, Probe]] = defaultdict(dict)
    queue, seen = [(ir.main, paths.start)], {(ir.main, paths.start)}
    for graph, pending in queue:
        for probe in _probes_of(outline, graph):
            if matching := paths.naming(pending, probe.named.scope, probe.named.path):
                unmatched.difference_update(matching)
                chosen[graph][probe.named.scope + probe.named.path] = probe
        for op in graph.ops:
            for callee in op.called_graphs:
                inner = callee, paths.after(pending, steps_into(op, callee, paths.numbers))
                if inner not in seen:
                    seen.add(inner)
                    queue.append(inner)
    if unmatched:
        known = _short_paths(ir, outline)
        raise InputError(nothing_to_watch(path, known).diagnostic for path in sorted(unmatched))
    for graph, probes in chosen.items():
        positions: dict[Op, float] = {op: index + 0.5 for index, op in enumerate(graph.ops)}
        for probe in probes.values():
            op = graph.append_op(PROBE, probe.operands, {"probe": probe}, [])
            positions[op] = probe.named.position
        graph.ops.sort(key=positions.__getitem__)


def _probes_of(outline: Outline, graph: Graph) -> Iterator[Probe]:
    for named in outline.get(graph, ()):
        if isinstance(named.value, Tensor):
            yield Probe(named, named.value)
        elif not isinstance(named.value, str):
            array = np.array(named.value)
            yield Probe(named, array.astype(float) if array.dtype == object else array)


def _short_paths(ir: Ir, outline: Outline) -> list[str]:
    """What to suggest: each name alone, and after the node that holds it."""
    holders: dict[Graph, set[str]] = defaultdict(set)
    for graph in ir.graphs:
        for op in graph.ops:
            for callee in op.called_graphs:
                holders[callee].update(split_scope(op.name)[0][-1:])
    found: dict[str, None] = {}
    for graph in ir.graphs:
        for named in outline.get(graph, ()):
            around = split_scope(named.scope)[0][-1:] or sorted(holders[graph])
            found |= dict.fromkeys([*(f"{node}.{named.name}" for node in around), named.name])
    return list(found)
