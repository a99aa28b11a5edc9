"""Declaring names, and checking the ones that expressions mention."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from graphc.compiler.ordering import dependencies_first
from graphc.compiler.report import Report
from graphc.compiler.resolve.hints import unknown_call, unknown_constant, unknown_value
from graphc.compiler.tree import Alias, Definition, Entry, FileData, GraphTree, Kind, Namespace
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.span import Span
from graphc_schema.diagnostics.specs.naming import (
    name_taken,
    not_a_graph,
    unknown_callable,
    unknown_field,
    unknown_keyword,
    unknown_member,
)
from graphc_schema.diagnostics.specs.sizing import undeclared_dimension
from graphc_schema.diagnostics.wording import suggest
from graphc_schema.ops import SPEC_OPS
from graphc_schema.spec.expressions.syntax import (
    Call,
    Expr,
    GraphName,
    Keyword,
    Name,
    NamePath,
    Parsed,
    Select,
    Subscript,
    path_of,
    spelling,
)
from graphc_schema.spec.expressions.tokens import parse_name
from graphc_schema.spec.vocabulary import (
    BUILTIN_VALUES,
    FUNCTIONS,
    TORCH_KEYWORDS,
    builtin_keywords,
)

_RECORD_SUFFIXES = ("T", "at")
_READING_THEIR_TEXT = ("after", "vmap")
"""Built-ins whose arguments are resolved in a way of their own, and so cannot be passed."""
_MOST_SUGGESTIONS = 200


class Names:
    """The resolver's view of one namespace. `current` is the definition being resolved in it."""

    def __init__(self, parent: Names | None, report: Report) -> None:
        self.parent = parent
        self.report = report
        self.namespace: Namespace = Namespace(parent.namespace if parent else None)
        self.current: Definition | None = None
        self.loop_body: Names | None = None
        """For the names of a loop's index and carries, those of its body."""
        self.rule_of: Definition | None = None
        """For the names of a `gradient`, its graph, which it may call."""
        self._lost: set[str] = set()
        self.called: set[str] = set()
        """The graphs and imports of this scope that are called, or whose constants are read."""
        self.mentions: list[Expr] = []
        self.calls: list[Call] = []
        self.words: set[str] = set()
        """What its text says, the wrong names too. A word, such as a dtype, is no expression."""
        self.labelled: list[tuple[str, Sequence[Entry]]] = []
        """Its expressions that have a label and no name, after what they are."""
        self.file: FileNames = parent.file if parent else FileNames()
        self.file.scopes.append(self)

    def outwards(self) -> Iterator[Names]:
        names: Names | None = self
        while names:
            yield names
            names = names.parent

    def owner_of(self, name: str) -> Names | None:
        """The innermost scope that has a value of this name."""
        self.words.add(name)
        return next((names for names in self.outwards() if name in names.namespace.values), None)

    def child(self) -> Names:
        return Names(self, self.report)

    def add(
        self, kind: Kind, span: Span, paths: Sequence[NamePath] = (), content: Any = None
    ) -> Definition:
        definition = Definition(kind, paths, span, content)
        self.namespace.definitions.append(definition)
        return definition

    def declare(
        self, kind: Kind, key: str, span: Span, beside: Names | None = None
    ) -> Definition | None:
        """None for a key that is no name, or is taken here or in `beside`."""
        definition = Definition(kind, (), span)
        try:
            parts = key.rstrip(", ").split(",") if kind is Kind.NODE and "," in key else [key]
            definition.paths = [parse_name(part.strip(" ")) for part in parts]
            for path in definition.paths:
                if beside and (rival := beside.namespace.values.get(path[0])):
                    raise _clash(path[:1], rival, definition)
                self._insert(path, definition)
        except Fault as fault:
            self.report.add(fault.at(span))
            definition.is_broken = True
            for name in re.findall(r"\w+", key):
                self.lose(name)
            return None
        self.namespace.definitions.append(definition)
        return definition

    def lose(self, name: str) -> None:
        """Notes a name whose definition was wrong. Its uses then get no message of their own."""
        self.file.excused.add(name)
        self._lost.add(name)

    def _insert(self, path: NamePath, definition: Definition) -> None:
        members, record = self.namespace.values, None
        for length, part in enumerate(path, 1):
            member = members.get(part)
            if member and (length == len(path) or member.members is None):
                # Which of the two a use means is anyone's guess.
                member.is_broken = True
                raise _clash(path[:length], member, definition)
            if member is None and length < len(path):
                member = self.add(Kind.RECORD, definition.span, [path[:length]])
                member.members = {}
            member = members[part] = member or definition
            if record:
                record.dependencies[member] = member.span
            if member.members is not None:
                members, record = member.members, member

    def mistakes_in(self, parsed: Parsed) -> list[Span]:
        """Records what an expression depends on, and gives the places of the names that are
        wrong."""
        mentions, mistakes = parsed.mentions, []
        if passed := [graph for call in parsed.calls for graph in self._passed_in(call)]:
            places = {graph.span for graph, _ in passed}
            mentions = [mention for mention in mentions if mention.span not in places]
            mistakes = [
                graph.span for graph, taker in passed if not self._check_passed(graph, taker)
            ]
        self.mentions += mentions
        mistakes += [mention.span for mention in mentions if not self._check_value(mention)]
        return mistakes + [call.callee_span for call in parsed.calls if not self._check_call(call)]

    def _passed_in(self, call: Call) -> Iterator[tuple[Expr, str]]:
        """The arguments that must be graphs, each with what takes it. The names among them become
        a `GraphName` in the call."""
        callee, kind = call.callee, call.kind
        if callee == ("vmap",) and call.arguments and not self._owner_of_callee("vmap", kind):
            mapped = call.arguments[0] = _as_graph_name(call.arguments[0])
            yield mapped, "the first argument of `vmap`"
            callee, kind = mapped.path if isinstance(mapped, GraphName) else callee, None
        if not call.keywords:
            return
        graph = self.find_graph(callee, kind)
        for at, keyword in enumerate(call.keywords):
            if graph and keyword.name in graph.keywords():
                is_graph = keyword.name in graph.keywords("graph")
            else:
                # Only the build knows what a graph argument takes. A value's name means the value.
                path = path_of(keyword.value)
                is_graph = bool(graph and path and self._is_only_callable(path[0]))
            if is_graph or isinstance(keyword.value, GraphName):
                call.keywords[at] = keyword._replace(value=_as_graph_name(keyword.value))
                yield call.keywords[at].value, f"`{keyword.name}` of `{'.'.join(callee)}`"

    def _is_callable(self, name: str) -> bool:
        return bool(self._owner_of_callee(name)) or name in SPEC_OPS or name in FUNCTIONS

    def _is_only_callable(self, name: str) -> bool:
        return self._is_callable(name) and not self.namespace.owner_of(name)

    def _check_passed(self, graph: Expr, taker: str) -> bool:
        if isinstance(graph, GraphName):
            name = graph.path[0]
            is_value = not self._is_callable(name) and self.namespace.owner_of(name)
            if not is_value and (name not in _READING_THEIR_TEXT or self._owner_of_callee(name)):
                return self._check_call(Call(graph.span, graph.path, graph.span, [], [], "passed"))
        text = ".".join(graph.path) if isinstance(graph, GraphName) else graph.span.text_on_one_line
        self.report.add(not_a_graph(text, taker).at(graph.span))
        return False

    def _check_value(self, mention: Expr) -> bool:
        (name, span), *fields = spelling(mention)
        names: Names | None = self
        while names and name not in names.namespace.values:
            if name in names._lost:
                return False
            names = names.parent
        if _is_dotted(mention) and self._reads_import(name, fields[0][0], span):
            return True
        if names is None:
            return name in BUILTIN_VALUES or self._unknown_value(mention)
        definition = names.namespace.values[name]
        if definition.members is not None and name in names._lost:
            return False
        for field, field_span in fields:
            if definition.members is None or (
                field in _RECORD_SUFFIXES and field not in definition.members
            ):
                break
            if field not in definition.members:
                if field not in self.file.excused:
                    self.report.add(unknown_field(field, definition.members).at(field_span))
                return False
            definition = definition.members[field]
        names.depend_on(definition, span)
        if loop := names.loop_body:
            reader = names.current or loop.current
            if reader:
                reader.loop_reads |= {name}
        return True

    def _reads_import(self, name: str, field: str, span: Span) -> bool:
        """Whether `name.field` is a constant of an import."""
        if (alias := self.namespace.find_alias(name)) is None or field not in alias.file.readable:
            return False
        alias.read[field] = alias.file.readable[field]
        *_, importer = self.outwards()
        importer.called.add(name)
        importer._use_alias(alias, dependencies_first(alias.read[field]), span)
        return True

    def _use_alias(self, alias: Alias, reads: Iterable[Definition], span: Span) -> None:
        self.depend_on(alias.definition, span)
        alias.is_called_with_state |= not set(alias.file.state).isdisjoint(reads)

    def depend_on(self, definition: Definition, mention: Span) -> None:
        definition.is_used = True
        if self.current:
            self.current.dependencies.setdefault(definition, mention)

    def _unknown_value(self, mention: Expr) -> bool:
        (name, span), *fields = spelling(mention)
        *_, outermost = self.namespace.outwards()
        if _is_dotted(mention) and (file := outermost.imports.get(name)):
            field, field_span = fields[0]
            self.report.add(unknown_constant(name, file, field).at(field_span))
        elif name not in self.file.excused:
            self.file.unknown.append((self, name, span))
        return False

    def find_graph(self, path: NamePath, kind: str | None = None) -> GraphTree | None:
        """The graph that a call means, if the spec has one of that name."""
        owner = self._owner_of_callee(path[0], kind)
        return owner.namespace.find_graph(path) if owner else None

    def _owner_of_callee(self, name: str, kind: str | None = None) -> Names | None:
        names = None if kind == "op" else self
        while names and not names.namespace.has_callable(name):
            names = names.parent
        return names

    def _check_call(self, call: Call) -> bool:
        self.calls.append(call)
        name, owner = ".".join(call.callee), self._owner_of_callee(call.callee[0], call.kind)
        if owner is None:
            return self._check_builtin(name, call)
        owner.called.add(call.callee[0])
        graph = owner.namespace.find_graph(call.callee)
        if graph is None:
            self._report_unknown_member(owner.namespace, call)
            return False
        if call.callee[0] in owner.namespace.graphs and graph.definition is not self.rule_of:
            owner.depend_on(graph.definition, call.callee_span)
        elif alias := owner.namespace.aliases.get(call.callee[0]):
            is_main = graph is alias.file.main
            reads = alias.file.state if is_main else dependencies_first([graph.definition])
            owner._use_alias(alias, reads, call.callee_span)
        enclosing = [names.current for names in self.outwards() if names.current]
        self.file.calls.append((enclosing, graph.definition))
        if graph.is_incomplete or graph.is_argument:
            return graph.is_argument
        keywords = (k for k in call.keywords if not graph.is_selected_by(k.name))
        return all([self._check_keyword(name, k, graph.keywords(k.role)) for k in keywords])

    def _report_unknown_member(self, owner: Namespace, call: Call) -> None:
        first, member = call.callee[0], ".".join(call.callee[1:])
        if file := owner.imports.get(first):
            offered = sorted(file.main.body.graphs if member[:1] == "_" else file.public_graphs)
            fault = unknown_member(member, "graph", f"`{first}`", offered)
            self.report.add(fault.at(call.callee_span))
        elif first in owner.graphs:
            fault = unknown_callable(".".join(call.callee), owner.graphs)
            self.report.add(fault.at(call.callee_span))

    def _check_builtin(self, name: str, call: Call) -> bool:
        if name == "after" and call.kind != "graph":
            self._note_resumption(call)
        if call.kind != "graph" and (name in SPEC_OPS or name in FUNCTIONS):
            if not call.keywords:
                return True
            known = builtin_keywords(name)
            return known is None or all(
                [self._check_keyword(name, keyword, known) for keyword in call.keywords]
            )
        if call.callee[0] not in self.file.excused:
            self.report.add(unknown_call(call, self.namespace).at(call.callee_span))
        return False

    def _check_keyword(self, callee: str, keyword: Keyword, known: Collection[str]) -> bool:
        if keyword.name in known:
            return True
        fault = unknown_keyword(callee, keyword.name, known)
        if (meant := TORCH_KEYWORDS.get(keyword.name)) and meant in known:
            fault = fault.helping(suggest([meant]))
        self.report.add(fault.at(keyword.span))
        return False

    def _note_resumption(self, call: Call) -> None:
        path = path_of(call.arguments[0]) if call.arguments else None
        owner = self.owner_of(path[0]) if path else None
        if path and owner and (node := owner.namespace.find(path)):
            for names in self.outwards():
                if names.current:
                    names.current.resumes += (node,)


class FileNames:
    """What can only be said once a whole file has been seen."""

    def __init__(self) -> None:
        self.folder = Path()
        """Where the file's paths start."""
        self.mention: Callable[[Path], None] = lambda path: None
        """Is told of each file of data that it names."""
        self.stored: list[FileData] = []
        self.scopes: list[Names] = []
        self.excused: set[str] = set()
        """Names whose definitions were lost to a mistake that has been reported."""
        self.labels: set[str] = set()
        self.dimensions: set[Span] = set()
        self.unknown: list[tuple[Names, str, Span]] = []
        self.calls: list[tuple[list[Definition], Definition]] = []
        """For each call of a graph: the definitions that it stands in, and the graph's."""

    def report_unknown_names(self, report: Report) -> None:
        defined = {name: d for names in self.scopes for name, d in names.namespace.values.items()}
        for count, (names, name, span) in enumerate(self.unknown):
            compare = count < _MOST_SUGGESTIONS
            fault = unknown_value(
                name, names.namespace, defined.get(name), name in self.labels, compare
            )
            if span in self.dimensions and not fault.diagnostic.help:
                fault = fault.helping(undeclared_dimension(name))
            report.add(fault.at(span))


def _is_dotted(mention: Expr) -> bool:
    """Whether a dot follows its first name."""
    while isinstance(mention, Select | Subscript) and not isinstance(mention.base, Name):
        mention = mention.base
    return isinstance(mention, Select)


def _as_graph_name(argument: Expr) -> Expr:
    return GraphName(argument.span, path) if (path := path_of(argument)) else argument


def _clash(path: NamePath, one: Definition, other: Definition) -> Fault:
    first, second = sorted((one, other), key=lambda definition: definition.span.start)
    return name_taken(".".join(path), first.kind, first.span).at(second.span)
