"""Which inputs of an op each of its results depends on, also through the graphs that it calls."""

from __future__ import annotations

import operator
from collections.abc import Callable, Container, Iterable, Iterator
from functools import reduce
from itertools import compress
from typing import TypeAlias

from graphc.transforms.rules import FLAT
from graphc_schema.ir.findings import Findings
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.op import Op
from graphc_schema.ir.sites import CallSite, IfSite, LoopSite
from graphc_schema.ir.tensor import Tensor

Mask: TypeAlias = int
"""A set of positions, as one bit for each."""


def positions_in(mask: Mask) -> Iterator[int]:
    while mask:
        yield (mask & -mask).bit_length() - 1
        mask &= mask - 1


def union(masks: Iterable[Mask]) -> Mask:
    return reduce(operator.or_, masks, 0)


def mask_of(flags: Iterable[object]) -> Mask:
    return union(1 << at for at, flag in enumerate(flags) if flag)


def _bits(op: Op) -> list[Mask]:
    return [1 << at for at in range(len(op.inputs))]


class Flow:
    """With `gradients`, only the ways count along which a gradient can pass."""

    def __init__(self, *, gradients: bool) -> None:
        self._gradients = gradients
        self._graphs: dict[Graph, list[Mask]] = {}

    def sources(self, op: Op) -> list[Mask]:
        """For each result, the operands that it depends on."""
        match site := op.site:
            case None:
                return [self._direct(op, result) for result in op.outputs]
            case CallSite():
                return self.of_graph(site.callee)
            case IfSite():
                pairs = zip(*map(self.of_graph, site.called_graphs), strict=True)
                first, second = (site.argument_indices(branch).start for branch in (0, 1))
                condition, _, _ = site.group_inputs(_bits(op))
                own = 0 if self._gradients else condition
                return [own | then << first | otherwise << second for then, otherwise in pairs]
            case LoopSite():
                return self._through_trips(site)

    def _direct(self, op: Op, result: Tensor) -> Mask:
        if not self._gradients:
            return (1 << len(op.operands)) - 1
        if not result.info.dtype.is_float or op.definition in FLAT:
            return 0
        return mask_of(x.info.dtype.is_float for x in op.operands)

    def of_graph(self, graph: Graph) -> list[Mask]:
        """For each output of a finished graph, the inputs that it depends on."""
        if graph not in self._graphs:
            self._graphs[graph] = self.of_tensors(graph, graph.outputs)
        return self._graphs[graph]

    def of_tensors(
        self, graph: Graph, tensors: Iterable[Tensor], cut: Iterable[Tensor] = ()
    ) -> list[Mask]:
        """For each, the graph's inputs that it depends on other than by way of the `cut`."""
        masks = dict.fromkeys(cut, 0) | {tensor: 1 << at for at, tensor in enumerate(graph.inputs)}
        for op in graph.ops:
            operands = [masks.get(tensor, 0) for tensor in op.operands]
            for result, mask in zip(op.outputs, self.sources(op), strict=True):
                masks.setdefault(result, union(operands[at] for at in positions_in(mask)))
        return [masks.get(tensor, 0) for tensor in tensors]

    def state(self, graph: Graph, masks: list[Mask]) -> None:
        """For a graph with a gradient rule, whose ops do not tell."""
        self._graphs[graph] = masks

    def _through_trips(self, site: LoopSite) -> list[Mask]:
        given = site.group_inputs(_bits(site.op))
        trip = site.group_results(self.of_graph(site.body))
        always = 0 if self._gradients else given.trips | given.condition | trip.condition
        # Without a trip, a carry's result is its initial value.
        finals = list(map(operator.or_, given.carried, trip.carried))
        carries = dict(zip(site.carry_inputs, finals, strict=True))

        def closed(mask: Mask) -> Mask:
            while (wider := mask | union(carries.get(at, 0) for at in positions_in(mask))) != mask:
                mask = wider
            return mask

        return [closed(mask | always) for mask in (*finals, *trip.stacked)]

    def reached_results(self, op: Op, operands: Iterable[bool]) -> list[bool]:
        """For each result, whether it depends on one of the flagged operands."""
        if not (given := mask_of(operands)):
            return [False] * len(op.outputs)
        return [bool(mask & given) for mask in self.sources(op)]

    def reached(
        self,
        ops: Iterable[Op],
        starts: Iterable[Tensor],
        origin: Callable[[Tensor], Tensor] = lambda t: t,
    ) -> set[Tensor]:
        """The starts, and the results of the ops that depend on them. `origin` gives the tensor
        that an operand stands for."""
        found = set(starts)
        for op in ops:
            flags = self.reached_results(op, (origin(x) in found for x in op.operands))
            found.update(compress(op.outputs, flags))
        return found


def ops_to_repeat(graph: Graph, ends: Iterable[Tensor], given: Container[Tensor] = ()) -> list[Op]:
    """Those that the tensors need beside what is given, and those that find a size."""

    def producer(tensor: Tensor) -> Op | None:
        return None if tensor in given else tensor.producer

    findings = Findings()
    finders = [op for op in graph.ops if findings.found_by(op)] if graph.ir.sizes.found else []
    needed = ops_behind([*ends, *(x for op in finders for x in op.operands)], producer)
    return sorted({*needed, *finders}, key=lambda op: op.id)


def ops_behind(
    ends: Iterable[Tensor], producer: Callable[[Tensor], Op | None] = lambda t: t.producer
) -> list[Op]:
    """In order, the ops that the tensors need. `producer` gives None where the search stops."""
    found: set[Op] = set()
    pending = list(ends)
    while pending:
        if (op := producer(pending.pop())) and op not in found:
            found.add(op)
            pending += op.operands
    return sorted(found, key=lambda op: op.id)
