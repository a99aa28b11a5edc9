"""The test of one graph. It runs a program of its own, which builds what the graph captures and
then calls it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

from graphc.compiler.lower.calls.arguments import infer_params, sizing_params
from graphc.compiler.ordering import dependencies_first
from graphc.compiler.params import checked_params
from graphc.compiler.pipeline import count_replicas
from graphc.compiler.queries.spec_tests.data import DataReader, Params
from graphc.compiler.queries.spec_tests.programs import SpecTest, declared_ranks
from graphc.compiler.tree import (
    Definition,
    Entry,
    Given,
    GraphTree,
    Kind,
    NamedData,
    Outputs,
    SpecFile,
    StandIn,
    TestedCall,
    TestedGraph,
)
from graphc_schema.diagnostics.diagnostic import Diagnostic
from graphc_schema.diagnostics.errors import InputError, SpecError
from graphc_schema.diagnostics.problem import raising
from graphc_schema.diagnostics.runs.running import size_not_decided
from graphc_schema.ir.tensor import StreamMode
from graphc_schema.spec.expressions.syntax import Name
from graphc_schema.types import TensorInfo

_RESULTS = "(the graph)"


class _Arguments(NamedTuple):
    """The graph's own params, the spec's, and what stands for inputs and captured names."""

    own: Mapping[str, Any]
    outer: Params
    given: Given


class GraphTest(SpecTest):
    """Its sizes are pinned by its data."""

    @cached_property
    def _subject(self) -> TestedGraph:
        assert self._tree.subject
        return self._tree.subject

    @cached_property
    def _settled(self) -> dict[str, _Arguments]:
        return {}

    def params_with(self, others: Params) -> Params:
        """The graph's own hide the spec's, and are a part of its `program`."""
        arguments = self._arguments(others)
        self._settled[repr(arguments.outer)] = arguments
        return arguments.outer

    def variant(self, params: Params) -> str:
        (own, _, given), call = self._arguments(params), self._subject.call
        passed = [(keyword.name, keyword.value[1:]) for keyword in call.keywords]
        return repr((call.callee, passed, own, given))

    def explained(self, error: Diagnostic, params: Params) -> Diagnostic:
        given = self._arguments(params).given
        types = [
            f"`{name}` as {part if isinstance(part, TensorInfo) else 'a weak value'}"
            for name, part in given.items()
            if not self._is_typed(name)
        ]
        note = f"the test `{self.name}` gives {', '.join(types)}, by how the data is written"
        return replace(error, notes=(*error.notes, note)) if types else error

    def _reader(self, params: Params, decided: Mapping[str, object] = {}) -> DataReader:
        own = self._arguments(params).own
        return super()._reader(params, decided).within(self._subject, own)

    def _fed(self, params: Params) -> Sequence[NamedData]:
        given = self._arguments(params).given
        weak = [name for name, part in given.items() if not isinstance(part, TensorInfo)]
        return [entry for entry in self._tree.inputs if entry.name not in weak]

    def _arguments(self, others: Params) -> _Arguments:
        """Data that is written with a param, like `ones([n])`, waits for the rest to decide it."""
        if settled := self._settled.get(repr(others)):
            return settled
        graph, main = self._subject.graph, self._main
        names = {param.name for param in graph.params}
        with raising(SpecError, self.span):
            own = checked_params(graph, {k: x for k, x in self.params.items() if k in names})
        outer = {**others, **{k: x for k, x in self.params.items() if k not in names}}
        stated = found = _Arguments(own, outer, {})
        pending, ranks = list(self._tree.inputs), {**declared_ranks(main), **declared_ranks(graph)}
        while pending:
            unset = {p for p in graph.params if p.name not in found.own}
            unset |= {p for p in main.params if p.name not in found.outer}
            ready = [e for e in pending if unset.isdisjoint(dependencies_first([e.needs]))]
            ready = ready or pending[:1]
            pending = [entry for entry in pending if entry not in ready]
            reader = DataReader(self._file, self._files, found.outer)
            given = reader.within(self._subject, found.own).arguments(
                ready, self._is_typed, self._weak_names, ranks
            )
            found = self._inferred(
                stated._replace(given={**found.given, **self._row_of(given, outer)})
            )
        return found

    def _is_typed(self, name: str) -> bool:
        """Whether the spec says what type the data is converted to."""
        for definition in (*self._subject.graph.inputs, *self._main.inputs, *self._main.variables):
            if f"{name}.".startswith(f"{definition.name}."):
                return definition.kind is Kind.VARIABLE or definition.content.type is not None
        return False

    @cached_property
    def _weak_names(self) -> list[str]:
        """As in a call, an untyped input takes a number as it is. So does a node."""
        graph = self._subject.graph
        captured = self._captured([entry.name for entry in self._tree.inputs])
        inputs = {d.name for d in captured if d.kind is Kind.INPUT}
        own = [d for d in graph.inputs if not (d.content.type or graph.updates_input(d))]
        nodes = [d for d in captured if d.kind is Kind.NODE and self._is_visible(d)]
        return [".".join(path) for d in (*own, *nodes) for path in d.paths if d.name not in inputs]

    def _row_of(self, given: Given, params: Params) -> Given:
        """Data has a row for each replica, and the program is that of one."""
        with raising(SpecError):
            if count_replicas(self._file, checked_params(self._main, params), self._files) == 1:
                return given
        shared = [d.name for d in self._main.inputs if d.content.stream == StreamMode.BROADCAST]
        shared = [d.name for d in self._captured(list(given)) if d.name in shared]
        return {
            name: x.with_shape(x.shape[name not in shared :]) if isinstance(x, TensorInfo) else x
            for name, x in given.items()
        }

    def _inferred(self, stated: _Arguments) -> _Arguments:
        """With the params and sizes that the shapes decide."""
        (own, outer, given), graph, main = stated, self._subject.graph, self._main
        shapes = {name: x.shape for name, x in given.items() if isinstance(x, TensorInfo)}
        captured = [d for d in self._captured(list(given)) if d.kind is Kind.INPUT]
        is_inside = graph.body.parent is main.body
        visible = [p for p in main.params if is_inside and p.paths[0][0] not in graph.body.values]
        with raising(InputError):
            own = {**infer_params(graph, shapes, own), **own}
            outer = {**infer_params(replace(main, inputs=captured), shapes, outer), **outer}
            outer = {**infer_params(replace(graph, params=visible), shapes, outer), **outer}
        return _Arguments(own, outer, given)

    def _is_visible(self, captured: Definition) -> bool:
        """The graph's own input of the same name is what a test would mean."""
        own = {d.paths[0][0] for d in self._subject.graph.inputs}
        return all(path[0] not in own for path in captured.paths)

    def _replaced(self, definition: Definition, given: Sequence[str]) -> list[str]:
        """Those of its names that the test gives values for. An input or a variable takes its
        value as it is."""
        if definition.kind not in (Kind.NODE, Kind.CONSTANT):
            return []
        names = [".".join(path) for path in definition.paths] * self._is_visible(definition)
        return [x for x in names if any(f"{key}.".startswith(f"{x}.") for key in given)]

    def _is_dropped(self, definition: Definition, given: Sequence[str]) -> bool:
        """A node that unpacks is still built for the names that are not replaced."""
        return 0 < len(self._replaced(definition, given)) == len(definition.paths)

    def _captured(self, given: Sequence[str]) -> list[Definition]:
        """What must be built for the graph, in order. What the test replaces needs nothing."""
        definitions = self._main.body.definitions
        needed = {
            *self._subject.needs.dependencies,
            *(d for d in definitions if d.kind is Kind.TARGET),
        }
        for definition in reversed(definitions):
            if definition in needed and not self._is_dropped(definition, given):
                needed.update(definition.dependencies)
        return [definition for definition in definitions if definition in needed]

    def program(self, params: Params) -> SpecFile:
        (own, _, given), main, file = self._arguments(params), self._main, self._file
        (call, graph, _, _), captured = self._subject, self._captured(list(given))
        inputs = [d for d in main.inputs if d in captured]
        for size in (d for d in main.sizes if d in captured and d.name not in params):
            if not any(size.name in sizing_params(main, d) for d in (*inputs, *graph.inputs)):
                raise InputError(size_not_decided(size.name, []).diagnostics)
        span = call.span
        node = Definition(Kind.NODE, [(_RESULTS,)], span, TestedCall(span, call, own, given))
        body = copy(main.body)
        body.values = {**body.values, _RESULTS: node}
        body.definitions = [*(x for d in captured for x in self._definitions(d, given)), node]
        results = [Entry((), span, Name(span, _RESULTS))] if graph.outputs.entries else []
        caller = GraphTree(
            main.definition,
            body,
            [d for d in main.params if d.kind is Kind.PARAM or d in captured or d.name in params],
            inputs,
            main.graph_arguments,
            outputs=Outputs(results, ordered=True),
        )
        return replace(file, main=caller, remote={}, external_names=[], tests=[])

    def _definitions(self, captured: Definition, given: Given) -> list[Definition]:
        """A graph that nothing calls would be typed for its defaults, which is not this test's."""
        if captured.kind is Kind.GRAPH and captured not in self._main.graph_arguments:
            return []
        span = captured.span
        stand_ins = [
            Definition(Kind.NODE, [(*name.split("."),)], span, StandIn(span, name, given))
            for name in self._replaced(captured, list(given))
        ]
        return stand_ins if self._is_dropped(captured, list(given)) else [captured, *stand_ins]
