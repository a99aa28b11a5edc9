"""Builds a graph for one use, and shares it among the uses that would build it alike."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from graphc.compiler.lower.call_stack import OpenCall
from graphc.compiler.lower.calls.arguments import Arguments
from graphc.compiler.lower.calls.callees import Callee
from graphc.compiler.lower.coercion import conform
from graphc.compiler.lower.context import Build, Context, Instance, Variants, pointing_at
from graphc.compiler.lower.results import evaluate_outputs
from graphc.compiler.lower.state import apply_updates, outer_updates
from graphc.compiler.report import Poisoned
from graphc.compiler.static.growth import LimitReached
from graphc.compiler.static.values import (
    Record,
    Value,
    select_path,
    signature,
    tensors_in,
    with_tensors,
)
from graphc.compiler.tree import Definition, Entry, GraphTree
from graphc_schema.diagnostics.calls import is_in_library
from graphc_schema.diagnostics.span import Span
from graphc_schema.diagnostics.specs.control import changes_type
from graphc_schema.diagnostics.specs.limits import MAX_NESTING, nested_too_deeply
from graphc_schema.diagnostics.specs.naming import recursion
from graphc_schema.ir.op import Placement
from graphc_schema.ir.provenance import Origin
from graphc_schema.ir.tensor import Tensor
from graphc_schema.spec.expressions.syntax import NamePath
from graphc_schema.types import Array


class Feedback(NamedTuple):
    """An output that `repeat` feeds back: to one input, or spread over several as its fields."""

    output: Entry
    inputs: Sequence[Definition]
    is_spread: bool

    def paths(self) -> list[NamePath]:
        """Where each input's value is in the output's."""
        return [d.paths[0][len(self.output.path) :] if self.is_spread else () for d in self.inputs]

    def gather(self, values: Iterator[Value]) -> Value:
        """The output's value, from the next values, which are its inputs'."""
        if not self.is_spread:
            return next(values)
        record = Record()
        for path in self.paths():
            record.put(path, next(values))
        return record


class Use(NamedTuple):
    """With `conform_results`, the results are the next values of the inputs that are fed back."""

    arguments: Arguments
    placement: Placement
    span: Span
    feedback: Sequence[Feedback] = ()
    conform_results: bool = False

    def tensors(self) -> list[Tensor]:
        return [t for given in self.arguments.inputs.values() for _, t in tensors_in(given.value)]

    def carried(self) -> list[Definition]:
        """The leading inputs that `repeat` feeds back, which are never static."""
        return [definition for feedback in self.feedback for definition in feedback.inputs]

    def varying(self) -> int:
        """How many of the tensors belong to carried inputs."""
        return sum(len(tensors_in(self.arguments.inputs[d].value)) for d in self.carried())


def instantiate(cx: Context, callee: Callee, use: Use) -> Instance:
    build, (inputs, params, graphs, variables) = cx.build, use.arguments
    identity = callee.identity, *(graph.identity for graph in graphs.values())
    key = (
        identity,
        use.placement,
        use.conform_results,
        cx.frame.known,
        tuple(map(build.statics.open_value, use.tensors())) if build.ir.sizes else (),
        tuple((definition, signature(given.value)) for definition, given in inputs.items()),
        tuple((definition, signature(value)) for definition, value in params.items()),
        tuple((definition, *tensors_in(given.value)) for definition, given in variables.items()),
    )
    variants, tensors, varying = (
        callee.home.instances.setdefault(key, {}),
        use.tensors(),
        use.varying(),
    )
    for shaping, by_values in variants.items():
        values = _fingerprint(
            None if i < varying else build.statics.known(tensors[i]) for i in shaping
        )
        if values in by_values:
            instance = _usable(build, by_values[values])
            build.shared.add(instance.frame.graph)
            return instance
    build.growth.add_graph(use.span)
    if callee.passing or graphs:
        _refuse_recursion(build.calls, identity, callee.name)
    if len(build.calls) >= MAX_NESTING:
        raise LimitReached(nested_too_deeply("calls").at(use.span))
    in_library = is_in_library(callee.graph.definition.span)
    frame = cx.frame.subgraph(Origin(callee.name, in_library=in_library))
    inner = Context(frame, callee.graph.body, callee.home, use.placement)
    formals = _declare_inputs(inner, use)
    build.statics.links.update(zip(formals[varying:], tensors[varying:], strict=True))
    passed = [graph.passing for graph in graphs.values() if graph.passing]
    build.calls.append(OpenCall(callee.name, use.span, callee.passing, passed, identity))
    findings = build.findings
    try:
        built = _build_body(inner, callee, use, formals)
        if callee.graph.recompute:
            build.transforms_for(use.span).recomputed.add(frame.graph)
        if callee.graph.gradient:
            # The rule may call its own graph, and what it reads of the arguments shapes that too.
            build.calls[-1] = build.calls[-1]._replace(identity=None)
            shaping, values = _remember(build, variants, formals, built)
            try:
                _add_gradient(inner, callee.graph, use, built)
            finally:
                del variants[shaping][values]
    except Poisoned:
        built = None
    finally:
        build.calls.pop()
    # The sizes that it has found are those of this use's arguments.
    if built is None or build.findings == findings:
        _remember(build, variants, formals, built)
    return _usable(build, built)


def _remember(
    build: Build, variants: Variants, formals: Sequence[Tensor], built: Instance | None
) -> tuple[tuple[int, ...], Hashable]:
    known = build.statics.consulted
    consulted = {i: known[t] for i, t in enumerate(formals) if t in known}
    shaping, values = tuple(consulted), _fingerprint(consulted.values())
    variants.setdefault(shaping, {})[values] = built
    return shaping, values


def _add_gradient(inner: Context, graph: GraphTree, use: Use, built: Instance) -> None:
    # Most specs need not import the rules of every op.
    from graphc.compiler.lower.calls.gradient import add_gradient

    results, fed = built.results, iter(built.results)
    if use.conform_results:
        results = [feedback.gather(fed) for feedback in use.feedback]
    inner.attempt_all(partial(add_gradient, inner, graph, results))


def _refuse_recursion(calls: Sequence[OpenCall], identity: Hashable, name: str) -> None:
    """The resolver sees every circle but that of a graph which is passed to itself."""
    for at, call in enumerate(calls):
        if call.identity == identity:
            raise recursion([name, *(inner.callee for inner in calls[at + 1 :])])


def _usable(build: Build, instance: Instance | None) -> Instance:
    if instance is None:
        raise Poisoned
    build.static_choices += instance.has_static_choice
    return instance


def _fingerprint(values: Iterable[Array | None]) -> Hashable:
    return tuple(None if value is None else value.tobytes() for value in values)


def _declare_inputs(inner: Context, use: Use) -> list[Tensor]:
    formals: list[Tensor] = []
    for definition, value in use.arguments.params.items():
        inner.values.put(definition.paths[0], value)
    for definition, given in use.arguments.inputs.items():
        own = [
            inner.frame.graph.add_input(name, t.info)
            for name, t in tensors_in(given.value, definition.name)
        ]
        for tensor in own:
            tensor.span = definition.span
        inner.values.put(definition.paths[0], with_tensors(given.value, iter(own)))
        formals += own
    for definition, given in use.arguments.variables.items():
        inner.values.put(definition.paths[0], given.value)
    inner.graphs = use.arguments.graphs
    inner.given = {
        definition: given.expr.span for definition, given in use.arguments.inputs.items()
    }
    return formals


def _build_body(inner: Context, callee: Callee, use: Use, formals: Sequence[Tensor]) -> Instance:
    build, frame, graph = inner.build, inner.frame, callee.graph
    choices = build.static_choices
    for entry in graph.updates:
        if entry.path and not graph.variables:
            build.variable_of.update(
                (t, t) for _, t in tensors_in(select_path(inner.values, entry.path, entry.span))
            )
    inner.define_all()
    results = inner.attempt(lambda: _results(inner, graph, use), use.span)
    apply_updates(inner, graph.updates, "variable" if graph.variables else "by-reference input")
    if not isinstance(results, list):
        raise Poisoned
    for _, tensor in tensors_in(results):
        frame.graph.add_output(frame.use(tensor))
    references = [index for index, tensor in enumerate(formals) if tensor in build.variable_of]
    for update in [
        *(frame.updates[formals[index]] for index in references),
        *outer_updates(frame).values(),
    ]:
        frame.graph.add_update(frame.use(update.before), frame.use(update.after))
    return Instance(frame, results, references, build.static_choices > choices)


def _results(inner: Context, graph: GraphTree, use: Use) -> Value:
    values = evaluate_outputs(inner, graph.outputs)
    if not use.conform_results:
        return values
    fed: list[Value] = []
    for value, feedback in zip(values, use.feedback, strict=True):
        span = feedback.output.value.span
        like = feedback.gather(use.arguments.inputs[d].value for d in feedback.inputs)
        name = feedback.output.name if feedback.is_spread else feedback.inputs[0].name
        with pointing_at(span):
            value = conform(inner, value, like, span, partial(changes_type, "repeated input"), name)
        fed += [select_path(value, path, span) for path in feedback.paths()]
    return fed
