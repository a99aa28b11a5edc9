"""Graphs for all rows at once, and the calls, branches and loops in them.

Where rows go their own ways, a graph still runs on all of them, but only if one needs it. Each row
that does not is replaced by one that does. So it cannot fail, run for ever or spoil a gradient.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial

from graphc.transforms.batching.rows import Batch, Value, first_true
from graphc.transforms.batching.rules import RULES, by_axes
from graphc.transforms.copying import copy_op
from graphc.transforms.flow import mask_of
from graphc.transforms.rules import RULED
from graphc.transforms.rules.cotangents import zeros
from graphc.transforms.state import Transforms
from graphc_schema.composites import EXPANSIONS, expand
from graphc_schema.composites.terms import Builder, Term
from graphc_schema.diagnostics.specs.control import collective_for_some_rows
from graphc_schema.diagnostics.specs.sizing import ragged_rows
from graphc_schema.ir.findings import Findings
from graphc_schema.ir.graph import Graph, callees_first
from graphc_schema.ir.op import Op
from graphc_schema.ir.provenance import Role
from graphc_schema.ir.rewriter import Copy
from graphc_schema.ir.sites import CallSite, IfSite, LoopInputs, LoopSite, Site, start_body
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.elementwise import STOP_GRADIENT
from graphc_schema.ops.finding import FIND
from graphc_schema.ops.indexing import TAKE
from graphc_schema.ops.reductions import ANY_OF, SUM
from graphc_schema.types import Dim
from graphc_schema.types.sizes import found_in


def call_on_rows(
    build: Builder,
    callee: Graph,
    arguments: Sequence[Term],
    mapped: Sequence[bool],
    rows: Dim,
    shared: Transforms,
) -> Sequence[Term]:
    """Gives each of the callee's outputs with a first axis of `rows`, which the `mapped` arguments
    have too."""
    values = [*map(Value, arguments, mapped)]
    with suppress(_Ragged):
        return _Mapper(shared, rows, build.origin).call(build, callee, values)
    found = Findings().found_within(callee)
    for output in (y for y in callee.outputs if found_in(y.info.shape) & found):
        raise ragged_rows("the result of `vmap`", output.info)

    def row(at: Term) -> Sequence[Term]:
        return build.call(
            callee, [x.term.apply(TAKE, at) if x.is_mapped else x.term for x in values]
        )

    return build.loop(rows, [], row)


class _Ragged(Exception):
    """The rows find sizes of their own, and so must take turns."""


class _Mapper:
    """`place` is for the ops that stand in for none."""

    def __init__(self, shared: Transforms, rows: Dim, place: Op) -> None:
        self._shared, self._rows, self._place = shared, rows, place

    def call(self, build: Builder, callee: Graph, arguments: Sequence[Value]) -> Sequence[Term]:
        graph = self._graph(callee, arguments, [True] * len(callee.outputs))
        return build.call(graph, [x.term for x in arguments])

    def _graph(self, graph: Graph, inputs: Iterable[Value], outputs: Iterable[bool]) -> Graph:
        """Takes such inputs. The flags say which of its outputs have the first axis."""
        key = graph, tuple(x.is_mapped for x in inputs), tuple(outputs)
        return self._shared.once((*key, Role.ROWS, self._rows), partial(self._derive, *key))

    def _derive(self, graph: Graph, inputs: Sequence[bool], outputs: Sequence[bool]) -> Graph:
        shared, copy = self._shared, self._shared.derive(graph, Role.ROWS)
        mapped = {x for x, is_mapped in zip(graph.inputs, inputs, strict=True) if is_mapped}
        for x in graph.inputs:
            info = x.info.with_shape((self._rows, *x.info.shape)) if x in mapped else x.info
            copy.mapping[x] = copy.target.add_input_like(x, info)
        self._map_ops(copy, mapped)
        build = Builder(copy.target, self._place, {})
        for y, has_rows in zip(graph.outputs, outputs, strict=True):
            value = Value(Term(build, copy[y]), y in mapped)
            copy.target.add_output((value.spread(self._rows) if has_rows else value.term).tensor)
        if graph in shared.stated:
            way_back = partial(self._way_back, graph, copy.target, inputs)
            shared.state_rule(copy.target, way_back, shared.flow.of_graph(graph))
        shared.note_copy(copy)
        return copy.target

    def _way_back(
        self,
        row: Graph,
        graph: Graph,
        mapped: Sequence[bool],
        seeded: tuple[int, ...],
        wanted: tuple[int, ...],
    ) -> Graph:
        """A stated rule holds for each row. What the rows share gets the sum."""
        back = graph.ir.derive_graph(graph, Role.BACKWARD)
        build = Builder(back, self._place, {})
        given = [*graph.inputs, *graph.outputs, *(graph.outputs[at] for at in seeded)]
        flags = [*mapped, *[True] * (len(given) - len(mapped))]
        values = [*map(Value, (Term(build, back.add_input_like(x)) for x in given), flags)]
        parts = self.call(build, self._shared.way_back(row, seeded, wanted), values)
        pairs = zip(wanted, parts, strict=True)
        back.outputs = build.tensors(g if mapped[at] else g.apply(SUM, axis=0) for at, g in pairs)
        return back

    def _map_ops(self, copy: Copy, mapped: set[Tensor]) -> None:
        for op in copy.source.ops:
            self._shared.count_op()
            if not any(given := [x in mapped for x in op.operands]):
                copy.bind(op.outputs, copy_op(op, copy))
                continue
            build = Builder(copy.target, op, {})
            operands = [Value(Term(build, copy[x]), x in mapped) if x else None for x in op.inputs]
            flags = self._shared.reads.reached_results(op, given)
            first = len(copy.target.ops)
            results = self._map_op(Batch(build, op, self._rows), operands, flags)
            copy.bind(
                op.outputs, build.tensors([results] if isinstance(results, Term) else results)
            )
            mapped.update(y for y, flag in zip(op.outputs, flags, strict=True) if flag)
            for new in copy.target.ops[first:]:
                new.node = op.node

    def _map_op(
        self, batch: Batch, operands: Sequence[Value | None], flags: Sequence[bool]
    ) -> Term | Sequence[Term]:
        op, build, given = batch.op, batch.build, [x for x in operands if x]
        match site := op.site:
            case CallSite():
                return build.call(self._graph(site.callee, given, flags), [x.term for x in given])
            case IfSite():
                return self._choice(build, site, given, flags)
            case LoopSite():
                return self._loop(build, site, given, flags)
        if op.definition is FIND:
            raise _Ragged
        if rule := RULES.get(op.definition):
            return rule(batch, *operands, **op.attrs)
        # A composite with a derivative of its own stays whole, for a gradient that may follow.
        if op.definition not in EXPANSIONS or op.definition in RULED or op.is_elementwise:
            return by_axes(batch, *operands, **op.attrs)
        return self._expanded(batch, given)

    def _expanded(self, batch: Batch, operands: Sequence[Value]) -> list[Term]:
        op, target = batch.op, batch.build.graph
        draft = Graph(target.ir, op.graph.id, op.graph.origin)
        inputs = [x and draft.add_input_like(x) for x in op.inputs]
        results = expand(op, draft, inputs, {op.definition: EXPANSIONS[op.definition]})
        copy = Copy(draft, target)
        copy.bind(draft.inputs, (x.term.tensor for x in operands))
        mapped = {own for own, x in zip(draft.inputs, operands, strict=True) if x.is_mapped}
        self._map_ops(copy, mapped)
        return [Value(Term(batch.build, copy[y]), y in mapped).spread(batch.rows) for y in results]

    def _choice(
        self, build: Builder, site: IfSite, given: Sequence[Value], flags: Sequence[bool]
    ) -> Sequence[Term]:
        condition, *arguments = site.group_inputs(given)
        if not condition.is_mapped:
            then, otherwise = map(self._graph, site.called_graphs, arguments, [flags] * 2)
            first, second = (build.tensors(x.term for x in own) for own in arguments)
            test = condition.term.tensor
            return build.results(build.graph.conditional(test, then, otherwise, first, second))

        _refuse_collectives(site)
        if Findings().found_by(site.op):
            raise _Ragged

        def side(graph: Graph, own: Sequence[Value], taken: Term) -> Sequence[Term]:
            if not graph.ops:
                return self.call(build, graph, own)
            infos = [y.info.with_shape((self._rows, *y.info.shape)) for y in graph.outputs]
            return build.choose(
                taken.apply(ANY_OF),
                lambda: self.call(build, graph, [*map(_replacing(taken), own)]),
                lambda: [zeros(build, info) for info in infos],
            )

        taken = condition.term.reshape([self._rows])
        sides = map(side, site.called_graphs, arguments, [taken, ~taken])
        return [_where(taken, *pair) for pair in zip(*sides, strict=True)]

    def _loop(
        self, build: Builder, site: LoopSite, given: Sequence[Value], flags: Sequence[bool]
    ) -> Sequence[Term]:
        rows, loop = self._rows, site.group_inputs(given)
        of_carries, of_stacks = site.group_outputs(flags)
        carried = [
            Value(x.spread(rows), True) if flag else x
            for x, flag in zip(loop.carried, of_carries, strict=True)
        ]
        scanned = [
            x._replace(term=x.term.swapped(0, 1)) if x.is_mapped else x for x in loop.scanned
        ]
        inputs = [*(Value(x.term, False) for x in loop[:2]), *carried, *scanned, *loop.fixed]
        ends = site.group_results(self._shared.reads.of_graph(site.body)).condition
        if (
            loop.trips.is_mapped
            or loop.condition.is_mapped
            or ends & mask_of(x.is_mapped for x in inputs)
        ):
            results = self._own_trips(build, site, site.group_inputs([*loop[:2], *inputs[2:]]))
        else:
            body = self._graph(site.body, inputs, [False, *flags])
            new = site.rebuilt([body], build.tensors(x.term for x in inputs))
            results = build.results(build.graph.add_site(new))
        finals, stacks = site.group_outputs(results)
        pairs = zip(stacks, of_stacks, strict=True)
        return [*finals, *(stack.swapped(0, 1) if flag else stack for stack, flag in pairs)]

    def _own_trips(self, build: Builder, site: LoopSite, loop: LoopInputs[Value]) -> Sequence[Term]:
        """The loop goes on while any row does. It also carries which rows those are."""
        _refuse_collectives(site)
        has_slack = not site.length or site.length.sizes.found[str(site.length)].has_slack
        if site.resized or not has_slack:
            raise _Ragged
        body = self._shared.derive(site.body, Role.ROWS).target
        inner = Builder(body, site.op, {})

        def taking(values: Iterable[Value], dropped: int = 0) -> list[Value]:
            infos = ((x, x.term.info.with_shape(x.term.shape[dropped:])) for x in values)
            added = ((x, body.add_input_like(x.term.tensor, info)) for x, info in infos)
            return [x._replace(term=Term(inner, tensor)) for x, tensor in added]

        starts = loop.condition.spread(self._rows)
        limits = [loop.trips] * loop.trips.is_mapped
        starts = starts & (loop.trips.term > 0) if limits else starts
        index, running = (Term(inner, tensor) for tensor in start_body(body))
        active = Term(inner, body.add_input("active", starts.info))
        carried, scanned = taking(loop.carried), taking(loop.scanned, dropped=1)
        fixed, own_limits = taking(loop.fixed), taking(limits)
        arguments = map(_replacing(active), (*carried, *scanned, *fixed))
        trip = site.group_results(
            self.call(inner, site.body, [Value(index, False), Value(running, False), *arguments])
        )
        again = active & trip.condition
        for limit in own_limits:
            again &= index + 1 < limit.term
        kept = (_where(active, new, x.term) for new, x in zip(trip.carried, carried, strict=True))
        stacked = (_where(active, row, row.like(0)) for row in trip.stacked)
        body.outputs = inner.tensors([again.apply(ANY_OF), again, *kept, *stacked])
        new = build.graph.loop(
            body,
            None if limits else loop.trips.term.tensor,
            starts.apply(ANY_OF).tensor,
            build.tensors([starts, *(x.term for x in loop.carried)]),
            build.tensors(x.term for x in loop.scanned),
            build.tensors(x.term for x in (*loop.fixed, *limits)),
            reverse=site.reverse,
            length=site.length,
        )
        return build.results(new)[1:]


def _refuse_collectives(site: Site) -> None:
    for op in (op for graph in callees_first(*site.called_graphs) for op in graph.ops):
        if op.is_collective:
            raise collective_for_some_rows(op.definition.name, site.op.span).at(op.span)


def _where(flags: Term, chosen: Term, other: Term) -> Term:
    return other.unless(Value(flags, True).ranked(chosen.info.rank - 1), chosen)


def _replacing(needed: Term) -> Callable[[Value], Value]:
    """Gives each row that is not needed the value of the first that is. There must be one."""
    first = first_true(needed)

    def replaced(x: Value) -> Value:
        if not x.is_mapped:
            return x
        stand_in = x.term.apply(TAKE, first)
        stand_in = stand_in.apply(STOP_GRADIENT) if stand_in.dtype.is_float else stand_in
        return Value(_where(needed, x.term, stand_in), True)

    return replaced
