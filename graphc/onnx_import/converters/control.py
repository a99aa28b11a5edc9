"""If, Loop and Scan, as the spec's own control flow."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import cast

import onnx

from graphc.onnx_import.converters.common import moved, reshaped, scalar
from graphc.onnx_import.expr.blocks import Loop, Results
from graphc.onnx_import.expr.demands import guarded, one_of, surely
from graphc.onnx_import.expr.operations import ops
from graphc.onnx_import.expr.resizing import Axes, ResizingLoop, resizing_branch
from graphc.onnx_import.expr.run_values import is_of_the_run
from graphc.onnx_import.expr.syntax import kept
from graphc.onnx_import.expr.terms import Term, constant, sized
from graphc.onnx_import.names import labels_for
from graphc.onnx_import.nodes import Converter, Node
from graphc.onnx_import.refusals import Malformed, NotFixed, Unsupported
from graphc_schema.ir.graph import UNBOUNDED
from graphc_schema.types import DType
from graphc_schema.types.sizes import Condition, Truth, maximum, negated


def _if(node: Node, condition: Term) -> Sequence[Term]:
    graphs = node.attr("then_branch"), node.attr("else_branch")
    around, condition = node.surroundings, _condition(condition)
    if any(len(graph.output) != len(node.output_names) for graph in graphs):
        raise Malformed("it has another number of outputs than its branches")

    if not condition.has_formulas:
        then, otherwise = (around.convert_subgraph(graph, []) for graph in graphs)
        pairs = zip(then.terms, otherwise.terms, strict=True)
        if is_of_the_run(condition) or all(one.dims == other.dims for one, other in pairs):
            return _branched(node, condition, None, then, otherwise)
    guard = _truth(condition)
    sides = [guard, negated(guard)]
    if isinstance(guard, Condition) and not any(map(surely, sides)):
        arms = {}
        for at, graph in enumerate(graphs):
            with around.tentatively(), guarded(sides[at]):
                arms[at] = around.convert_subgraph(graph, [])
        ranks = {tuple(term.rank for term in arm.terms) for arm in arms.values()}
        if len(ranks) > 1 and guard.found:
            raise NotFixed("rank", guard.names)
        if len(arms) == 2 and (len(ranks) == 1 or not node.has_readers):
            around.make_params(guard.names if len(ranks) > 1 else ())
            around.count_guard()
            return _branched(node, condition, guard, *arms.values())
        # Only one branch can be had.
        choices = [*arms] or [0, 1]
        side = choices[one_of(*(sides[at] for at in choices)) or 0]
    else:
        side = int(not surely(guard))
    taken = around.convert_subgraph(graphs[side], [])
    around.assertions += taken.assertions
    return taken.terms


def _branched(
    node: Node, condition: Term, guard: Condition | None, then: Results, otherwise: Results
) -> list[Term]:
    if [term.dtype for term in then.terms] != [term.dtype for term in otherwise.terms]:
        raise Malformed("its branches give different element types")
    outputs = resizing_branch(condition, guard, then, otherwise, labels_for(node.output_names))
    if then.assertions or otherwise.assertions:
        node.surroundings.assertions.append(kept(outputs[0].expr))
    return outputs


def _condition(term: Term) -> Term:
    if term.dtype is not DType.BOOL:
        raise Malformed(f"its condition is {term.info}")
    return scalar(term)


def _truth(condition: Term) -> Truth:
    if condition.weak and condition.items is not None:
        return cast(Truth, condition.items.item())
    return condition.cast(DType.I64).sizes("condition")[0] > 0


def _keep_checks(node: Node, loop: ResizingLoop, output: Term) -> None:
    if loop.asserts:
        node.surroundings.assertions.append(kept(output.expr))


def _is_true(condition: Term) -> bool:
    return condition.is_fixed and bool(condition.fixed("condition").all())


def _as_declared(value: Term, declared: onnx.ValueInfoProto) -> Term:
    """A body may take its trip number and its condition as tensors of one element."""
    return reshaped(value, [1] * len(declared.type.tensor_type.shape.dim))


def _names(values: Iterable[onnx.ValueInfoProto], terms: Iterable[Term]) -> list[tuple[str, Term]]:
    return [(value.name, term) for value, term in zip(values, terms, strict=True)]


def _loop(
    node: Node, times: Term | None = None, start: Term | None = None, *initial: Term
) -> list[Term | None]:
    body, count = node.attr("body"), len(initial)
    if times is None and start is None:
        raise Unsupported("it has neither a trip count nor a condition, so it never ends")
    times, start = times and scalar(times), start and _condition(start)
    has_stacks = len(node.output_names) > count
    if times and not is_of_the_run(times) and (times.has_formulas or has_stacks):
        times = sized(maximum(times.sizes("trip count")[0], 0))
    if start and times and times.is_fixed and times.integers("trip count") == [UNBOUNDED]:
        times = None
    wanted = [at for at in range(count, len(node.output_names)) if node.wants(at)]
    changing: Axes = frozenset()
    limit: Term | None = None
    # The body is converted again for as long as it shows more of what kind of loop this is.
    while True:
        carries = _names(body.input[2:], initial)
        is_guarded = start is not None and not _is_true(start)
        if start and is_guarded:
            carries.append(("running", start))
        loop = ResizingLoop(carries, changing, times=times, index=body.input[0].name)
        # No trip is made on a false condition, so the body sees a true one.
        own = [*map(_as_declared, (loop.index, constant(True)), body.input), *loop.carries[:count]]
        results = node.surroundings.convert_subgraph(body, own, [loop.index])
        going_on, *values = results.terms
        # By the standard, a loop that is given no condition ignores its body's.
        going_on = constant(True) if start is None else _condition(going_on)
        if changing != (changing := loop.changed_by(values[:count])):
            continue
        if not (wanted and start and times and (is_guarded or not _is_true(going_on))):
            break
        # With `times`, a stack would also have rows for the trips that are not made.
        limit, times, start = times, None, _both(start, ops.greater(times, 0))
    if limit:
        going_on = _both(going_on, loop.index + 1 < limit)
    runs_on = is_guarded or (_is_true(going_on) and times is not None)
    outputs = loop.close(
        [*values[:count], *[going_on] * is_guarded],
        [(node.output_names[at], values[at]) for at in wanted],
        while_=loop.carries[-1] if is_guarded else None,
        until=None if runs_on else ops.logical_not(going_on),
        assertions=results.assertions,
    )
    _keep_checks(node, loop, outputs[0])
    stacks = dict(zip(wanted, outputs[len(carries) :], strict=True))
    return [*outputs[:count], *(stacks.get(at) for at in range(count, len(values)))]


def _both(first: Term, second: Term) -> Term:
    return second if _is_true(first) else first if _is_true(second) else first & second


def _scan(node: Node, *inputs: Term | None) -> list[Term]:
    if node.version < 9:
        return _batched_scan(node, *inputs)
    tensors = list(filter(None, inputs))
    scans = node.attr("num_scan_inputs")
    count, stacks = len(tensors) - scans, len(node.output_names) - len(tensors) + scans
    axes = node.attr("scan_input_axes", [0] * scans)
    outputs = _scanned(
        node,
        tensors[:count],
        [moved(x, axis, 0) for x, axis in zip(tensors[count:], axes, strict=True)],
        node.attr("scan_input_directions", [0] * scans),
        node.attr("scan_output_directions", [0] * stacks),
    )
    places = zip(outputs[count:], node.attr("scan_output_axes", [0] * stacks), strict=True)
    return [*outputs[:count], *(moved(stack, 0, axis) for stack, axis in places)]


def _scanned(
    node: Node,
    initial: Sequence[Term],
    scans: Sequence[Term],
    read_backwards: Sequence[int],
    filled_backwards: Sequence[int],
    *outer_trips: Term,
) -> list[Term]:
    body, count, reverse = node.attr("body"), len(initial), all(read_backwards)

    def oriented(tensors: Sequence[Term], backwards: Sequence[int]) -> list[Term]:
        pairs = zip(tensors, backwards, strict=True)
        return [x if bool(flag) == reverse else ops.flip(x, 0) for x, flag in pairs]

    rows = _names(body.input[count:], oriented(scans, read_backwards))
    changing: Axes = frozenset()
    while True:
        loop = ResizingLoop(_names(body.input[:count], initial), changing, rows, reverse=reverse)
        trips = [*outer_trips, loop.index]
        results = node.surroundings.convert_subgraph(body, [*loop.carries, *loop.rows], trips)
        if changing == (changing := loop.changed_by(results.terms[:count])):
            break
    stacks = list(zip(node.output_names[count:], results.terms[count:], strict=True))
    outputs = loop.close(results.terms[:count], stacks, assertions=results.assertions)
    _keep_checks(node, loop, outputs[0])
    return [*outputs[:count], *oriented(outputs[count:], filled_backwards)]


def _batched_scan(node: Node, lengths: Term | None, *inputs: Term | None) -> list[Term]:
    """In opset 8, everything has a batch axis in front, and each of its rows is scanned."""
    if lengths:
        raise Unsupported("it scans sequences of different lengths")
    scans = node.attr("num_scan_inputs")
    batch = Loop(scans=[("example", x) for x in filter(None, inputs)])
    count = len(batch.rows) - scans
    directions = node.attr("directions", [0] * scans)
    forwards = [0] * (len(node.output_names) - count)
    around, earlier = node.surroundings, len(node.surroundings.assertions)
    rows = _scanned(node, batch.rows[:count], batch.rows[count:], directions, forwards, batch.index)
    inner, around.assertions = around.assertions[earlier:], around.assertions[:earlier]
    outputs = batch.close([], list(zip(node.output_names, rows, strict=True)), assertions=inner)
    around.assertions += [kept(outputs[0].expr)] * bool(inner)
    return outputs


CONVERTERS: dict[str, Converter] = {"If": _if, "Loop": _loop, "Scan": _scan}
