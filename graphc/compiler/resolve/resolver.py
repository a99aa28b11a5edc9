"""The first phase: reads a spec and its imports, and checks every name in them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeAlias

from graphc.compiler.ordering import sort_namespace
from graphc.compiler.report import Report
from graphc.compiler.resolve.aliases import (
    declare_alias,
    find_clashes,
    resolve_params,
)
from graphc.compiler.resolve.leaves import resolve_settings
from graphc.compiler.resolve.lints import find_unused
from graphc.compiler.resolve.names import Names
from graphc.compiler.resolve.nodes import declare_graph
from graphc.compiler.resolve.tests import resolve_tests
from graphc.compiler.tree import (
    Alias,
    Definition,
    ExternalName,
    Kind,
    SpecFile,
)
from graphc.sources.files import Files, is_model
from graphc.sources.standard_library import FOLDER, SCHEME, read_library
from graphc_schema.diagnostics.errors import SpecError
from graphc_schema.diagnostics.span import Source, Span
from graphc_schema.diagnostics.specs.files import import_cycle
from graphc_schema.diagnostics.specs.limits import MAX_NESTING, nested_too_deeply
from graphc_schema.diagnostics.specs.lints import unused
from graphc_schema.diagnostics.specs.naming import name_taken
from graphc_schema.spec import models
from graphc_schema.spec.assembly import names_in
from graphc_schema.spec.expressions.tokens import normal_name, parse_name
from graphc_schema.spec.origin import Document, Origin, PathOrigin, items_of
from graphc_schema.spec.readers.reader import read_document
from graphc_schema.spec.validation import validate
from graphc_schema.types import DType

ModelReader: TypeAlias = Callable[[Path, Report], SpecFile | None]
"""Converts an ONNX model and resolves the result, which takes the whole compiler to check."""


class Import(NamedTuple):
    """`span` is that of the path, and `name` that of the imported source."""

    key: Span
    span: Span
    name: str


class Resolver:
    """Each method gives None where a mistake leaves nothing to go on with."""

    def __init__(self, files: Files, report: Report, read_model: ModelReader) -> None:
        self._files = files
        self._report = report
        self._read_model = read_model
        self._resolved: dict[str, SpecFile | None] = {}
        self._importers: dict[str, str] = {}
        self.imports: list[Import] = []
        """Those of every file. Each comes just before those that it leads to."""
        self.scopes: list[Names] = []
        """Those of the file that was resolved last, which is the outermost."""

    def resolve_path(self, path: Path) -> SpecFile | None:
        key = self._files.identity(path)
        if key in self._importers:
            files = list(self._importers.values())[list(self._importers).index(key) :]
            raise import_cycle([*files, files[0]])
        if len(self._importers) >= MAX_NESTING:
            raise nested_too_deeply("imports")
        if key not in self._resolved:
            if is_model(path):
                self._resolved[key] = self._read_model(path, self._report)
            else:
                document = self.read(self._files.source(path))
                self._resolved[key] = document and self.resolve_file(document, path)
        return self._resolved[key]

    def resolve_file(self, document: Document, path: Path) -> SpecFile | None:
        self._importers[self._files.identity(path)] = str(path)
        file = self.resolve_document(document, path.stem, path.parent)
        self._importers.popitem()
        return file

    def resolve_library(self, address: str) -> SpecFile | None:
        """A part of graphc itself, so `--root` does not apply."""
        if address not in self._resolved:
            source, name = read_library(address), address.removeprefix(SCHEME)
            self._resolved[address] = self.resolve_text(source, name, FOLDER)
        return self._resolved[address]

    def resolve_text(self, source: Source, name: str, folder: Path) -> SpecFile | None:
        document = self.read(source)
        return document and self.resolve_document(document, name, folder)

    def read(self, source: Source) -> Document | None:
        try:
            return read_document(source)
        except SpecError as error:
            self._report.add(error)
            return None

    def resolve_document(self, document: Document, name: str, folder: Path) -> SpecFile | None:
        from_file = not isinstance(document.origin, PathOrigin)
        spec, origin, faults = validate(document, from_file=from_file)
        for fault in faults:
            self._report.add(fault)
        if spec is None:
            return None
        names = Names(None, self._report)
        names.file.folder, names.file.mention = folder, self._files.mention
        names.file.excused.update(origin.rejected, origin["imports"].rejected)
        names.file.labels = set(names_in(spec.outputs))
        imports, set_params = self._import_all(names, spec, origin["imports"])
        self.scopes, name = names.file.scopes, spec.name or name
        whole = Definition(Kind.GRAPH, [(name,)], origin.span)
        main, finish = declare_graph(names, whole, spec, origin)
        finish()
        for resolve in set_params:
            resolve()
        file = SpecFile(name, folder, main, (spec, origin))
        file.float_dtype = DType.parse(spec.float_) if spec.float_ else None
        file.target_is_broken = "target" in origin.rejected or bool(origin["target"].rejected)
        if spec.target:
            file.chip = spec.target.chip
            for at, written in enumerate(spec.target.remote):
                file.remote[normal_name(written)] = origin["target"]["remote"][at].span
            names.current = names.add(Kind.TARGET, origin["target"].key)
            names.current.content = resolve_settings(names, spec.target, origin["target"])
        if spec.external_names:
            file.external_names = _external_names(spec.external_names, origin["external_names"])
        file.tests = list(resolve_tests(names, spec.tests, origin["tests"], file))
        file.stored = names.file.stored
        main.definition.acts |= any(definition.acts for definition in main.body.definitions)
        main.variables = [
            d
            for d in main.body.definitions
            if d.kind is Kind.VARIABLE
            and (not isinstance(d.content, Alias) or d.content.owns_variables)
        ]
        main.constants = [d for d in main.body.definitions if d.kind is Kind.CONSTANT]
        for fault in find_clashes(names):
            self._report.add(fault)
        names.file.report_unknown_names(self._report)
        for scope in names.file.scopes:
            sort_namespace(scope.namespace, self._report)
        for fault in find_unused(names.file, is_library=bool(spec.graphs) and not spec.outputs):
            self._report.add(fault)
        for alias, span in imports.items():
            is_read = alias in main.body.aliases and main.body.aliases[alias].owns_variables
            if alias not in names.called and not is_read and not alias.startswith("_"):
                self._report.add(unused("import", alias).at(span))
        return file

    def _import_all(
        self, names: Names, spec: models.Spec, origin: Origin
    ) -> tuple[dict[str, Span], list[Callable[[], None]]]:
        """The place of each. The functions resolve their params, once the file has its names."""
        spans: dict[str, Span] = {}
        set_params: list[Callable[[], None]] = []
        for key, written, place in items_of(spec.imports, origin):
            with self._report.catching(place.key):
                [alias] = parse_name(key, dotted=False)
                if alias in spans:
                    raise name_taken(alias, "an import", spans[alias])
                spans[alias], names.namespace.imports[alias] = place.key, None
                model = models.Import(file=written) if isinstance(written, str) else written
                path, file = place.span if isinstance(written, str) else place["file"].span, None
                with self._report.catching(path):
                    file = self._import(model.file, place.key, path, names.file.folder)
                names.namespace.imports[alias] = file
                if file is None:
                    # It may be meant as the record of its variables.
                    names.file.excused.add(alias)
                elif model.params or file.state or file.readable:
                    own = declare_alias(names, alias, file, place.key)
                    set_params.append(partial(resolve_params, names, own, model, place["params"]))
        return spans, set_params

    def _import(self, written: str, key: Span, span: Span, folder: Path) -> SpecFile | None:
        is_library = written.startswith(SCHEME)
        path = None if is_library else self._files.locate(written, folder)
        self.imports.append(Import(key, span, str(path or written)))
        return self.resolve_path(path) if path else self.resolve_library(written)


def _external_names(model: models.ExternalNames, origin: Origin) -> list[ExternalName]:
    return [
        ExternalName(noun, normal_name(own), external, place.key)
        for noun in ("input", "output", "variable")
        for own, external, place in items_of(getattr(model, f"{noun}s"), origin[f"{noun}s"])
    ]
