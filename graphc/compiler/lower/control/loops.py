"""`loop`, as a Loop op."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial
from typing import cast

from graphc.compiler.lower.coercion import conform, evaluate_condition, to_tensor, to_tensors
from graphc.compiler.lower.context import Context, Frame
from graphc.compiler.lower.control.loop_parts import (
    LoopInputs,
    evaluate_entries,
    evaluate_loop_inputs,
    next_carries,
    note_trip,
)
from graphc.compiler.lower.control.resizing import Resizing
from graphc.compiler.lower.control.unrolling import unroll
from graphc.compiler.lower.data_sizes import find_before, new_size
from graphc.compiler.lower.state import IN_LOOP
from graphc.compiler.report import Poisoned
from graphc.compiler.static.values import POISON, Record, Value, available, tensors_in, with_tensors
from graphc.compiler.tree import Entry, LoopTree
from graphc_schema.diagnostics.specs.control import changes_type
from graphc_schema.diagnostics.specs.sizing import ragged_rows
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.provenance import Role
from graphc_schema.ir.sites import Resized, TripResults, start_body
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.elementwise import ADD, LESS, LOGICAL_AND, LOGICAL_NOT
from graphc_schema.ops.shaping import FLIP, RESHAPE
from graphc_schema.spec.expressions.syntax import Expr
from graphc_schema.types import BOOL_SCALAR, INDEX_SCALAR, Size, TensorInfo
from graphc_schema.types.sizes import found_in


def evaluate_loop(cx: Context, loop: LoopTree) -> Value:
    """A loop with a mistake still has its fields, so that a wrong one is reported too."""
    inputs = evaluate_loop_inputs(cx, loop)
    result = cx.attempt(partial(unroll if loop.unroll else _add_loop, cx, loop, inputs), loop.span)
    names = [entry.path[0] for entry in (*loop.carries, *loop.stacks)]
    names += filter(None, [loop.index_name])
    return Record(dict.fromkeys(names, POISON)) if result is POISON and names else available(result)


def _add_loop(
    cx: Context, loop: LoopTree, inputs: LoopInputs, resizing: Resizing | None = None
) -> Value:
    resizing = Resizing(cx, inputs.carries) if resizing is None else resizing
    frame = cx.part(Role.BODY, IN_LOOP)
    graph, span = frame.graph, loop.span
    iteration, running = start_body(graph, loop.index_name or "iteration")
    bound = None if isinstance(inputs.trips, Tensor) else inputs.trips
    cx.build.trip_numbers[iteration] = None if bound is None else bound - 1
    carries = _as_inputs(graph, inputs.carries, resizing.types())
    if loop.index_name:
        graph.add_input("trips", INDEX_SCALAR)
    header = _header(cx, frame, loop, iteration, carries)
    body = header.enter(loop.body, frame)
    rows_of = (x.info.with_shape(x.info.shape[1:]) for _, x in tensors_in(inputs.scans))
    body.values = _as_inputs(graph, inputs.scans, rows_of)
    condition = _While(cx, loop, inputs) if loop.while_ else None
    note_trip(header, body, loop)
    body.define_all()

    def same_type(entry: Entry, value: Value, old: Value) -> Value:
        mismatch = partial(changes_type, "carry")
        return conform(body, value, old, entry.value.span, mismatch, entry.name, may_resize=True)

    following, rows, going_on = body.attempt_all(
        lambda: next_carries(body, loop, carries, same_type),
        lambda: evaluate_entries(body, loop.stacks, to_tensors),
        lambda: _until(body, loop),
    )
    if not inputs.whole:
        raise Poisoned
    assert isinstance(following, Record)
    if resizing.learns_from(carries, following):
        return _add_loop(cx, loop, inputs, resizing)
    resized = resizing.resized(following)
    _check_rows(cx, loop, graph, rows, resized)
    carried = [tensor for _, tensor in tensors_in(following)]
    count = (
        body.emit(ADD, [iteration, frame.literal([1], INDEX_SCALAR)], span).output
        if loop.index_name or condition
        else iteration
    )
    assert going_on is None or isinstance(going_on, Tensor)
    if condition:
        again = _While(cx, loop, inputs._replace(carries=following)) if resized else condition
        going_on = again.test(body, count, carried, going_on)
    counts, stacked = [count] * bool(loop.index_name), [tensor for _, tensor in tensors_in(rows)]
    for tensor in TripResults(going_on or running, carried + counts, stacked).flat():
        graph.add_output(frame.use(tensor))

    if loop.recompute:
        cx.build.transforms_for(span).recomputed.add(graph)

    outer, zero = cx.frame, cx.frame.literal([0], INDEX_SCALAR)
    initial = [tensor for _, tensor in tensors_in(inputs.carries)]
    is_open = bound is None and bool(stacked)
    site = outer.graph.loop(
        graph,
        trips=outer.use(inputs.trips) if isinstance(inputs.trips, Tensor) else inputs.trips,
        condition=condition.test_first(cx, zero, initial) if condition else None,
        carried=[*map(outer.use, initial), *[zero] * bool(loop.index_name)],
        scanned=[outer.use(tensor) for _, tensor in tensors_in(inputs.scans)],
        fixed=outer.captures_of(frame),
        reverse=loop.reverse and not is_open,
        length=cast(Size, new_size(cx, f"trips({cx.node})")) if is_open else None,
        resized=resized,
    )
    outputs = iter(cx.placed(site.op, span).outputs)
    result = cast(Record, with_tensors(inputs.carries, outputs))
    if loop.index_name:
        result.fields[loop.index_name] = next(outputs)
    if loop.reverse and is_open:
        outputs = iter([cx.emit(FLIP, [stack], span, axis=0).output for stack in outputs])
    result.fields |= cast(Record, with_tensors(rows, outputs)).fields
    return result


def _check_rows(
    cx: Context, loop: LoopTree, body: Graph, rows: Value, resized: Sequence[Resized]
) -> None:
    changing = found_in([each.size for each in resized])
    for name, row in tensors_in(rows):
        found = found_in(row.info.shape)
        if found & changing or (found and not find_before(cx, body, row.info.shape, loop.span)):
            raise ragged_rows(f"the stack `{name}`", row.info).at(loop.stack_span)


def _as_inputs(graph: Graph, record: Record, infos: Iterable[TensorInfo]) -> Record:
    pairs = zip(tensors_in(record), infos, strict=True)
    inputs = [graph.add_input(name, info) for (name, _), info in pairs]
    return cast(Record, with_tensors(record, iter(inputs)))


def _header(cx: Context, frame: Frame, loop: LoopTree, index: Tensor, carries: Record) -> Context:
    header = cx.enter(loop.header, frame)
    header.values = Record(carries.fields | ({loop.index_name: index} if loop.index_name else {}))
    return header


def _until(cx: Context, loop: LoopTree) -> Tensor | None:
    """Whether `until` lets the loop go on."""
    if loop.until is None:
        return None
    return cx.emit(LOGICAL_NOT, [_scalar_condition(cx, loop.until)], loop.until.span).output


def _scalar_condition(cx: Context, expr: Expr) -> Tensor:
    condition = to_tensor(cx, evaluate_condition(cx, expr), expr.span)
    return (
        cx.emit(RESHAPE, [condition], expr.span, shape=()).output
        if condition.info.shape
        else condition
    )


class _While:
    """A loop's `while`, as a graph. The parent calls it for the first trip, and the body for the
    next."""

    def __init__(self, cx: Context, loop: LoopTree, inputs: LoopInputs) -> None:
        assert loop.while_ is not None
        self._expr, self._trips = loop.while_, inputs.trips
        frame = self._frame = cx.part(Role.WHILE, IN_LOOP)
        index = frame.graph.add_input(loop.index_name or "iteration", INDEX_SCALAR)
        infos = (x.info for _, x in tensors_in(inputs.carries))
        header = _header(cx, frame, loop, index, _as_inputs(frame.graph, inputs.carries, infos))
        self._result = header.attempt(lambda: _scalar_condition(header, self._expr))
        if isinstance(self._result, Tensor):
            frame.graph.add_output(frame.use(self._result))

    def test_first(self, cx: Context, zero: Tensor, carries: Sequence[Tensor]) -> Tensor:
        if isinstance(self._trips, int) and self._trips > 0:
            return self._call(cx, [zero, *carries])
        return self.test(cx, zero, carries, None)

    def test(
        self, cx: Context, index: Tensor, carries: Sequence[Tensor], going_on: Tensor | None
    ) -> Tensor:
        """Whether trip `index` is made. A condition that can fail, such as `xs[i] > 0`, is not
        computed for a trip that `times` or `until` has ruled out."""
        available(self._result)
        span, arguments = self._expr.span, [index, *carries]
        can_fail = any(
            op.site or op.requirements or op.may_fail_within or op.is_collective
            for op in self._frame.graph.ops
        )
        if can_fail and self._trips is not None:
            within = cx.emit(LESS, [index, to_tensor(cx, self._trips, span)], span).output
            going_on = self._both(cx, going_on, within)
        if not can_fail or going_on is None:
            return self._both(cx, going_on, self._call(cx, arguments))
        derive = cx.build.ir.derive_graph
        tested, skipped = (
            cx.moved(Frame(cx.build, derive(self._frame.graph, role), known=cx.frame.known))
            for role in (Role.TESTED, Role.SKIPPED)
        )
        tested.frame.graph.add_output(self._call(tested, arguments))
        skipped.frame.graph.add_output(skipped.frame.literal([False], BOOL_SCALAR))
        return cx.add_if(going_on, tested.frame, skipped.frame, span).outputs[0]

    def _call(self, cx: Context, arguments: Sequence[Tensor]) -> Tensor:
        frame = cx.frame
        site = frame.graph.call(
            self._frame.graph, [*map(frame.use, arguments)], frame.captures_of(self._frame)
        )
        return cx.placed(site.op, self._expr.span).output

    def _both(self, cx: Context, first: Tensor | None, second: Tensor) -> Tensor:
        return cx.emit(LOGICAL_AND, [first, second], self._expr.span).output if first else second
