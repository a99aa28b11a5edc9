"""Has compiled code call back, and say by which calls, branches and trips it has come.

A graph gains inputs for its *route*: a number for each site on the way to it, and after that of a
loop its trip. They are scalars, so they cost a run next to nothing, and inlining keeps them.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple, TypeAlias

from graphc.tools.debugging.taps import TAP
from graphc_runtime.analysis.effects import Search
from graphc_runtime.backends.native.host.callbacks import CALL_BACK
from graphc_schema.ir.graph import Graph, callees_first
from graphc_schema.ir.module import Ir
from graphc_schema.ir.op import Op
from graphc_schema.ir.rewriter import Copy, Rewriter
from graphc_schema.ir.sites import CallSite, IfSite, LoopSite, Site
from graphc_schema.ir.tensor import Tensor
from graphc_schema.types import INDEX_SCALAR, Array, DType

_NO_SITE = -1


class Step(NamedTuple):
    site: Site
    callee: Graph
    trip: Sequence[int] = ()


Route: TypeAlias = Sequence[Step]
Visit: TypeAlias = Callable[[Op, Route, Sequence[Array], Mapping[str, int]], None]
"""Takes an op of the program as it was, with its operands and then its results, and the sizes."""


def with_call_backs(ir: Ir, visit: Visit, *, checks_results: bool) -> Ir:
    """It visits each tap and, if it `checks_results`, each op with one that is not finite."""
    return _Router(ir, visit, checks_results).run()


class _Router(Rewriter):
    def __init__(self, source: Ir, visit: Visit, checks_results: bool) -> None:
        super().__init__(source)
        self._visit, self._checks_results = visit, checks_results
        self._calls_back = Search(lambda op: op.definition is TAP or self._checked(op)).within
        self._steps: list[Step] = []
        self._routed: dict[tuple[Graph, bool], Graph] = {}
        depths: dict[Graph, int] = {}
        for graph in callees_first(source.main):
            ways = ((x, callee) for x in graph.sites for callee in x.called_graphs)
            lengths = (depths[callee] + 1 + isinstance(x, LoopSite) for x, callee in ways)
            depths[graph] = max(lengths, default=0)
        self._length = depths[source.main]
        main = self.result.main
        self._routes = {main: [main.add_scalar(_NO_SITE, DType.I64)] * self._length}

    def _checked(self, op: Op) -> list[Tensor]:
        may_make = self._checks_results and not op.site and not op.is_view
        return [x for x in op.outputs if may_make and x.info.dtype.is_float]

    def visit(self, op: Op, copy: Copy) -> None:
        if op.definition is TAP:
            self._call_back(op, copy.target, self._routes[copy.target], copy.all(op.operands))
            return
        super().visit(op, copy)
        if checked := self._checked(op):
            self._check(op, copy, copy.all(checked))

    def _call_back(
        self, op: Op, graph: Graph, route: Sequence[Tensor], values: Sequence[Tensor]
    ) -> None:
        attrs = {"function": partial(self._arrive, op), "sizes": op.attrs.get("sizes", ())}
        graph.append_op(CALL_BACK, [*route, *values], attrs, [])

    def _arrive(self, op: Op, arrays: Sequence[Array], sizes: Mapping[str, int]) -> None:
        numbers, route = map(int, arrays[: self._length]), []
        for number in numbers:
            if number != _NO_SITE:
                step = self._steps[number]
                is_loop = isinstance(step.site, LoopSite)
                route.append(step._replace(trip=[next(numbers)]) if is_loop else step)
        self._visit(op, route, arrays[self._length :], sizes)

    def _check(self, op: Op, copy: Copy, results: Sequence[Tensor]) -> None:
        graph = copy.target

        def computed(name: str, *operands: Tensor) -> Tensor:
            return graph.add_op(name, operands).output

        tests = (computed("all", computed("isfinite", x)) for x in results)
        is_finite = reduce(partial(computed, "logical_and"), tests)
        given = [*self._routes[graph], *copy.all([*op.operands, *op.outputs])]
        nothing, report = (
            self.result.create_graph(self.result.fresh_graph_id(name)) for name in ("fine", "check")
        )
        inputs = [*map(report.add_input_like, given)]
        self._call_back(op, report, inputs[: self._length], inputs[self._length :])
        graph.add_site(IfSite(is_finite, nothing, report, (), (*given,)))

    def copy_site(self, site: Site, copy: Copy) -> Site:
        if not self._calls_back(site.op):
            return super().copy_site(site, copy)
        graphs = [self._routed_copy(site, graph) for graph in site.called_graphs]
        new = site.rebuilt(graphs, copy.all(site.inputs))
        first, *other = (self._route_into(Step(site, x), copy.target) for x in site.called_graphs)
        match new:
            case CallSite():
                return replace(new, arguments=new.arguments + first)
            case LoopSite():
                return replace(new, fixed=new.fixed + first)
            case IfSite():
                return replace(
                    new, then_inputs=new.then_inputs + first, else_inputs=new.else_inputs + other[0]
                )

    def _route_into(self, step: Step, graph: Graph) -> tuple[Tensor, ...]:
        self._steps.append(step)
        return *self._routes[graph][1:], graph.add_scalar(len(self._steps) - 1, DType.I64)

    def _routed_copy(self, site: Site, graph: Graph) -> Graph:
        if (key := (graph, isinstance(site, LoopSite))) not in self._routed:
            copy = self.begin_subgraph(graph, graph.inputs)
            route = [copy.target.add_input("route", INDEX_SCALAR) for _ in range(self._length)]
            if isinstance(site, LoopSite):
                route = [*route[1:], copy[site.parts.iteration]]
            self._routes[copy.target] = route
            self.rewrite_ops(copy)
            self._routed[key] = copy.add_outputs(graph.outputs)
        return self._routed[key]
