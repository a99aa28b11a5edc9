"""Resolves the entries of `tests`."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from graphc.compiler.ordering import dependencies_first
from graphc.compiler.resolve.calls import graph_name
from graphc.compiler.resolve.leaves import resolve_source
from graphc.compiler.resolve.names import Names
from graphc.compiler.tree import (
    Definition,
    FileData,
    Kind,
    NamedData,
    SpecFile,
    TestedGraph,
    TestTree,
)
from graphc_runtime.files.addresses import TABLE_SUFFIXES
from graphc_schema.diagnostics.runs.running import MAX_CASES, keys_at_odds, matrix_too_large
from graphc_schema.diagnostics.specs.naming import unknown_member
from graphc_schema.diagnostics.specs.reading import missing_key, wrong_form
from graphc_schema.spec.expressions.syntax import Call, Keyword, Parsed
from graphc_schema.spec.expressions.tokens import normal_name
from graphc_schema.spec.origin import Item, Origin, items_of
from graphc_schema.spec.tensors import FileSource, TensorSource
from graphc_schema.spec.tests import Test

_GIVEN_KINDS = (Kind.INPUT, Kind.NODE, Kind.CONSTANT, Kind.VARIABLE)
_NOUNS = {
    "params": "param",
    "matrix": "param",
    "inputs": "input",
    "expect": "output",
    "variables": "variable",
}


def resolve_tests(
    names: Names, tests: Sequence[Test], origin: Origin, file: SpecFile
) -> Iterator[TestTree]:
    """One whose `graph` is wrong is left out, since nothing else can be said of it."""
    for number, test in enumerate(tests):
        resolver = _TestResolver(names, test, origin[number], file)
        if test.graph is None or resolver.find_graph(test.graph):
            yield resolver.tree(number)


class _TestResolver:
    def __init__(self, names: Names, test: Test, origin: Origin, file: SpecFile) -> None:
        self._names = self._scope = names
        self._test, self._origin, self._main = test, origin, file.main
        self._subject: TestedGraph | None = None

    def find_graph(self, written: str) -> bool:
        names, origin = self._names, self._origin
        span, path = graph_name(written, origin["graph"])
        passed = [
            Keyword(place.key, normal_name(key), graph_name(value, place), "graph")
            for key, value, place in items_of(self._test.graphs, origin["graphs"])
        ]
        call = Call(span, path, span, [], passed, "graph")
        names.current = needs = Definition(Kind.RESULTS, (), span)
        # The build of the program still types a graph that only tests call.
        uncalled = [
            g.definition for g in self._main.body.graphs.values() if not g.definition.is_used
        ]
        is_wrong = names.mistakes_in(Parsed(call, (), [call]))
        for definition in uncalled:
            definition.is_used = False
        if is_wrong or (graph := names.find_graph(path)) is None:
            return False
        if graph.is_argument or graph.body.parent is None:
            found = "a graph argument" if graph.is_argument else "a whole spec"
            fix = None if graph.is_argument else f"name one of its graphs, as in `{written}.NAME`"
            names.report.add(wrong_form("a graph", found, fix).at(span))
            return False
        self._scope = names.child()
        roots = (param.paths[0][0] for param in graph.params)
        self._scope.namespace.values = {root: graph.body.values[root] for root in roots}
        self._subject = TestedGraph(call, graph, self._scope.namespace, needs)
        return True

    def tree(self, number: int) -> TestTree:
        test, origin = self._test, self._origin
        self._check_keys()
        params = {key: value for key, value, _ in self._checked("params")}
        matrix = {}
        for key, values, place in self._checked("matrix"):
            matrix[key] = values
            if key in params:
                fault = keys_at_odds("params", "matrix", f"both set `{key}`")
                self._names.report.add(fault.at(place.key))
        if (cases := math.prod(map(len, matrix.values()))) > MAX_CASES:
            self._names.report.add(matrix_too_large(cases).at(origin["matrix"].key))
            matrix = {}
        return TestTree(
            name=test.name or f"test {number + 1}",
            number=number,
            span=origin["name"].span,
            subject=self._subject,
            params=params,
            matrix=matrix,
            inputs=self._data("inputs"),
            runs=test.runs,
            expect=self._data("expect"),
            variables=self._data("variables"),
            fails=[test.fails] if isinstance(test.fails, str) else test.fails or (),
            fails_span=origin["fails"].span,
            rtol=test.rtol,
            atol=test.atol,
        )

    def _check_keys(self) -> None:
        test, origin, report = self._test, self._origin, self._names.report
        for key in ("expect", "variables"):
            if test.fails and getattr(test, key):
                fault = keys_at_odds("fails", key, "a run that fails has no results")
                report.add(fault.at(origin[key].key))
        if test.graphs and test.graph is None:
            fault = missing_key("graph", "a test with `graphs`", "The graph that takes them.")
            report.add(fault.at(origin["graphs"].key))

    def _known(self, noun: str) -> list[str]:
        """The params, inputs, outputs or variables that the test may name."""
        main, subject = self._main, self._subject
        graph = subject.graph if subject else main
        if noun == "output":
            return [entry.name for entry in graph.outputs.entries]
        if noun == "param":
            return [*{param.name: None for param in (*graph.params, *main.params)}]
        if subject is None and noun == "input":
            return [definition.name for definition in main.inputs]
        if subject is None:
            known = [d.name for d in main.body.definitions if d.kind is Kind.VARIABLE]
            return known + [
                x for x, a in main.body.aliases.items() if a.file.state and not a.record
            ]
        captured = dependencies_first(subject.needs.dependencies)
        if noun == "input":
            found = [*graph.inputs, *(d for d in captured if d.kind in _GIVEN_KINDS)]
        else:
            found = [*filter(graph.updates_input, graph.inputs)]
            found += [d for d in captured if d.kind is Kind.VARIABLE]
        known = [".".join(path) for definition in found for path in definition.paths]
        known += [
            d.content.name for d in captured if d.kind is Kind.IMPORT and d.content.file.state
        ]
        return [*dict.fromkeys(known)]

    def _checked(self, section: str) -> Iterator[Item]:
        if not (written := getattr(self._test, section)):
            return
        noun, names, subject = _NOUNS[section], self._names, self._subject
        known = self._known(noun)
        roots = {name.partition(".")[0] for name in known} | names.file.excused
        owner = f"`{'.'.join(subject.call.callee)}`" if subject else "the spec"
        for item in items_of(written, self._origin[section]):
            key = normal_name(item.key)
            if key.partition(".")[0] in roots:
                yield item._replace(key=key)
            elif not (self._main.is_incomplete or self._known("output") == ["outputs"]):
                names.report.add(unknown_member(key, noun, owner, known).at(item.origin.key))

    def _data(self, section: str) -> list[NamedData]:
        written, origin = getattr(self._test, section), self._origin[section]
        if not isinstance(written, FileSource):
            return [self._entry(section, *item) for item in self._checked(section)]
        is_table = written.file.lower().endswith(TABLE_SUFFIXES)
        if not (is_table or written.file.lower().endswith(".npy")):
            return [self._entry(section, "", written, origin)]
        noun = _NOUNS[section]
        if len(known := self._known(noun)) == 1:
            return [self._entry(section, known[0], written, origin)]
        if known and is_table and written.column is None and written.columns is None:
            columns = {name: written.model_copy(update={"column": name}) for name in known}
            return [self._entry(section, name, source, origin) for name, source in columns.items()]
        fix = f"say which {noun} it is, as in `{section}: {{NAME: {{file: ...}}}}`"
        fault = wrong_form("a file of tensors by name", "one that gives a single tensor", fix)
        self._names.report.add(fault.at(origin["file"].span))
        return []

    def _entry(
        self, section: str, name: str, source: TensorSource | None, place: Origin
    ) -> NamedData:
        needs = Definition(Kind.RESULTS, (), place.key)
        self._names.current = self._scope.current = needs
        data = None if source is None else resolve_source(self._scope, source, place)
        if isinstance(data, FileData):
            data = data._replace(heading=name)
            if section != "inputs":
                self._names.file.stored.pop()
        return NamedData(name, place.key, data, needs)
