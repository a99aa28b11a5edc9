"""`repeat`, which feeds a graph's outputs back to its first inputs."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import takewhile

from graphc.compiler.lower.calls.callees import Callee, as_graph, find_callee
from graphc.compiler.lower.calls.graphs import operands_of, prepare_use, results_of
from graphc.compiler.lower.calls.instances import Feedback, instantiate
from graphc.compiler.lower.coercion import to_tensors
from graphc.compiler.lower.context import Context, pointing_at
from graphc.compiler.lower.control.loop_parts import evaluate_trips
from graphc.compiler.lower.results import as_result
from graphc.compiler.static.values import Value, signature
from graphc.compiler.tree import Definition, Entry, Repetition
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.specs.control import cannot_repeat
from graphc_schema.diagnostics.specs.naming import positions_without_order, too_few_inputs
from graphc_schema.ir.tensor import Tensor


def evaluate_repetition(cx: Context, node: Repetition) -> Value:
    callee = as_graph(cx, find_callee(cx, node.call.callee), node.call)
    times, use = evaluate_trips(cx, node.times), prepare_use(cx, callee, node.call)
    try:
        use = use._replace(feedback=_feedback(callee))
    except Fault as fault:
        raise callee.blamed(fault, node.call) from None
    inputs = use.arguments.inputs
    for definition in use.carried():
        if definition not in inputs:
            raise too_few_inputs(callee.name, [definition.name]).helping(
                "an input that `repeat` feeds back takes its first value from the node, "
                "not from a default"
            )
        given = inputs[definition]
        with pointing_at(given.expr.span):
            inputs[definition] = given._replace(value=to_tensors(cx, given.value, given.expr.span))
    # Where its results fit as they are, the graph is the one that a plain call would use.
    instance = instantiate(cx, callee, use)
    fed = [inputs[definition].value for definition in use.carried()]
    if signature(instance.results) != signature(fed) or any(f.is_spread for f in use.feedback):
        instance = instantiate(cx, callee, use._replace(conform_results=True))
    trips = cx.frame.use(times) if isinstance(times, Tensor) else times
    site = cx.frame.graph.repeat(instance.frame.graph, trips, operands_of(cx, use, instance))
    cx.placed(site.body.ops[0], node.span)
    last = iter(results_of(cx, callee, use, instance, cx.placed(site.op, node.span)))
    return as_result(callee.graph.outputs, [feedback.gather(last) for feedback in use.feedback])


def _feedback(callee: Callee) -> list[Feedback]:
    graph, name = callee.graph, callee.name
    outputs, open_ = graph.outputs.entries, graph.inputs
    feedback: list[Feedback] = []
    for output in outputs:
        if not open_:
            raise cannot_repeat(name, len(outputs), len(feedback))
        feedback.append(_feed(output, open_))
        open_ = open_[len(feedback[-1].inputs) :]
    if not graph.outputs.ordered:
        raise positions_without_order(f"the outputs of `{name}`", [e.name for e in outputs])
    if outputs and not graph.inputs_ordered and (open_ or len(outputs) > 1):
        raise positions_without_order(f"the inputs of `{name}`", [d.name for d in graph.inputs])
    return feedback


def _feed(output: Entry, inputs: Sequence[Definition]) -> Feedback:
    """An output feeds the next input, or all the dotted ones that come next under its label."""
    fields = list(takewhile(lambda d: d.name.startswith(f"{output.name}."), inputs))
    return Feedback(output, fields or inputs[:1], is_spread=bool(fields))
