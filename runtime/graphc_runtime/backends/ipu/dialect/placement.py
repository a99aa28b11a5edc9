"""Gives every node an IPU, a pipeline stage and an execution phase, or no node any."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from graphc_runtime.backends.onnx.draft import Block, Node, Value
from graphc_schema.ir.graph import Graph, callees_first
from graphc_schema.ir.module import Ir
from graphc_schema.ir.op import UNPLACED, Op, Placement

_ATTRIBUTES = "__ipu_number", "__pipeline_stage", "__execution_phase"
_FIRST_IPU = Placement(ipu=0)


class Sites:
    """What lies within each site of a program. `placements` are those of all its other ops."""

    def __init__(self, ir: Ir) -> None:
        self._placements: dict[Graph, set[Placement]] = {}
        self._heights: dict[Graph, int] = {}
        for graph in callees_first(ir.main):
            self._placements[graph] = {place for op in graph.ops for place in self._within(op)}
            inner = (self._heights[g] + 1 for site in graph.sites for g in site.called_graphs)
            self._heights[graph] = max(inner, default=0)
        self.placements = {place.inside(_FIRST_IPU) for place in self._placements[ir.main]}
        self.has_several_ipus = ir.target.ipus > 1 or any(place.ipu for place in self.placements)

    def _within(self, op: Op) -> set[Placement]:
        inner = {place for graph in op.called_graphs for place in self._placements[graph]}
        return {place.inside(op.placement) for place in inner} or {op.placement}

    def spread(self, op: Op) -> set[Placement]:
        return {place.inside(_FIRST_IPU) for place in self._within(op)}

    def height(self, graph: Graph) -> int:
        """How many levels of subgraphs it has."""
        return self._heights[graph]

    def placement(self, op: Op | None) -> Placement:
        """A site is where all its ops are, if they agree."""
        if op is None or not op.site:
            return op.placement if op else UNPLACED
        columns = (set(numbers) for numbers in zip(*self.spread(op), strict=True))
        agreed = Placement(*(numbers.pop() if len(numbers) == 1 else None for numbers in columns))
        return agreed.inside(op.placement)


def ipus_of(nodes: Sequence[Node], sites: Sites) -> list[int]:
    ipus: list[int] = []
    for node, before in zip(nodes, sources_of(nodes), strict=True):
        # A node that only hands a result on stays where that is.
        own = sites.placement(node.origin).ipu or 0
        ipus.append(ipus[before[0]] if before and not node.origin else own)
    return ipus


def place(main: Block, sites: Sites) -> Block:
    """With the stages and phases of the spec."""
    sources, ipus = list(sources_of(main.nodes)), ipus_of(main.nodes, sites)
    own = [sites.placement(node.origin) for node in main.nodes]
    stage_ipus = {
        p.pipeline_stage: p.ipu or 0 for p in sites.placements if p.pipeline_stage is not None
    }
    phase_ipus = {p.execution_phase: 0 for p in sites.placements if p.execution_phase is not None}
    stages = _number([p.pipeline_stage for p in own], ipus, sources, stage_ipus)
    phases = _number([p.execution_phase for p in own], [0] * len(own), sources, phase_ipus)
    stages = _without_gaps(stages)
    placements = list(map(Placement, ipus, stages.of_nodes, phases.of_nodes))
    return settled(main, placements, sites, stages.of_given, phases.of_given)


def settled(
    main: Block,
    placements: Sequence[Placement],
    sites: Sites,
    stages: Mapping[int | None, int] = {},
    phases: Mapping[int | None, int] = {},
) -> Block:
    """An inner node has the stage and the phase of its site, unless those of its op have a number
    here. A callee is copied for each placement that it is called with."""
    placed: dict[tuple[Block, Placement], Block] = {}

    def settle(node: Node, placement: Placement) -> Node:
        attrs = {
            name: within(value, placement) if isinstance(value, Block) else value
            for name, value in node.attrs.items()
        }
        shown = placement if sites.has_several_ipus else placement._replace(ipu=None)
        pairs = zip(_ATTRIBUTES, shown, strict=False)
        return node._replace(attrs=attrs, settings={k: n for k, n in pairs if n is not None})

    def renumbered(node: Node) -> Placement:
        ipu, stage, phase, _ = sites.placement(node.origin)
        return Placement(ipu, stages.get(stage), phases.get(phase))

    def within(block: Block, outer: Placement) -> Block:
        if (block, outer) not in placed:
            nodes = [settle(node, renumbered(node).inside(outer)) for node in block.nodes]
            placed[block, outer] = replace(block, nodes=nodes)
        return placed[block, outer]

    return replace(main, nodes=list(map(settle, main.nodes, placements)))


def values_read(node: Node) -> list[Value]:
    """Also from inside its subgraphs."""
    readers = [node, *(inner for block in node.subgraphs() for inner in block.nodes)]
    return [value for reader in readers for value in reader.inputs if value]


def sources_of(nodes: Sequence[Node]) -> Iterator[list[int]]:
    """For each node, the earlier ones whose results it reads."""
    makers: dict[Value, int] = {}
    for index, node in enumerate(nodes):
        yield [makers[value] for value in values_read(node) if value in makers]
        makers.update(dict.fromkeys(node.outputs, index))


class _Step(NamedTuple):
    """A stage or a phase: one that the spec gives, or the `extra`-th that is added after that."""

    given: int
    extra: int
    ipu: int


class _Numbers(NamedTuple):
    of_nodes: Sequence[int | None]
    of_given: Mapping[int | None, int]


def _without_gaps(stages: _Numbers) -> _Numbers:
    """PopART refuses a pipeline in which a stage is missing."""
    used = sorted(
        number for number in {*stages.of_nodes, *stages.of_given.values()} if number is not None
    )
    return _Numbers(
        [None if number is None else used.index(number) for number in stages.of_nodes],
        {given: used.index(number) for given, number in stages.of_given.items()},
    )


def _number(
    own: Sequence[int | None],
    ipus: Sequence[int],
    sources: Sequence[Sequence[int]],
    given: Mapping[int, int],
) -> _Numbers:
    """Numbers the nodes so that each number has one IPU, and no value goes backwards. `given` has
    the IPU of each number of the spec. A node without one joins the first that can take it. Failing
    that, it gets a new one, and later numbers move up if they must."""
    if not given:
        return _Numbers([None] * len(own), {})
    steps = sorted(_Step(number, 0, ipu) for number, ipu in given.items())
    latest = [math.inf if number is None else number for number in own]
    for index in reversed(range(len(own))):
        for source in sources[index]:
            latest[source] = min(latest[source], latest[index])
    chosen: list[_Step] = []
    for number, ipu, before, limit in zip(own, ipus, sources, latest, strict=True):
        earliest = max((chosen[source] for source in before), default=_Step(-1, 0, -1))
        usable = [step for step in (earliest, *steps) if step >= earliest and step.ipu == ipu]
        wanted = [step for step in usable if step[:2] == (number, 0)]
        timely = [step for step in usable if step == earliest or step.given <= limit]
        chosen.append([*wanted, *timely, _Step(earliest.given, earliest.extra + 1, ipu)][0])
    numbers, last = {}, -1
    for step in sorted({*steps, *chosen}):
        numbers[step] = last = max(last + 1, step.given)
    return _Numbers([numbers[step] for step in chosen], {s.given: numbers[s] for s in steps})
