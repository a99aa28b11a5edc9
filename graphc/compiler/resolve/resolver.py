"""The first phase: reads a spec and its imports, and checks every name in them."""

from __future__ import annotations

import os
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from graphc.compiler.external_names import resolve_external_names
from graphc.compiler.ordering import sort_namespace
from graphc.compiler.report import Report
from graphc.compiler.resolve.leaves import Item, items_of, resolve_settings, resolve_source
from graphc.compiler.resolve.lints import find_unused
from graphc.compiler.resolve.names import Names
from graphc.compiler.resolve.nodes import BodyResolver
from graphc.compiler.sources import standard_library
from graphc.compiler.sources.files import Files
from graphc.compiler.tree import Definition, Kind, NamedData, SpecFile, TestTree
from graphc_schema.diagnostics.errors import SpecError
from graphc_schema.diagnostics.span import Source, Span
from graphc_schema.diagnostics.specs.files import import_cycle
from graphc_schema.diagnostics.specs.limits import MAX_NESTING, nested_too_deeply
from graphc_schema.diagnostics.specs.lints import unused
from graphc_schema.diagnostics.specs.naming import name_taken, unknown_member
from graphc_schema.spec import models
from graphc_schema.spec.assembly import names_in
from graphc_schema.spec.expressions.tokens import parse_name
from graphc_schema.spec.origin import Document, Origin, PathOrigin
from graphc_schema.spec.readers.reader import read_document
from graphc_schema.spec.validation import validate


class Resolver:
    def __init__(
        self, files: Files, report: Report, model_sizes: Mapping[str, object] = {}
    ) -> None:
        """`model_sizes` are the params to convert an ONNX model for, if the spec is one."""
        self._model_sizes = model_sizes
        self._files = files
        self._report = report
        self._resolved: dict[Path | str, SpecFile | None] = {}
        self._importers: dict[Path, str] = {}

    def resolve_path(self, path: Path) -> SpecFile | None:
        """None where a mistake leaves nothing to go on with."""
        identity = Path(os.path.realpath(path))
        if identity in self._importers:
            files = list(self._importers.values())[list(self._importers).index(identity) :]
            raise import_cycle([*files, files[0]])
        if len(self._importers) >= MAX_NESTING:
            raise nested_too_deeply("imports")
        if identity not in self._resolved:
            if path.suffix.lower() == ".onnx":
                self._resolved[identity] = self.resolve_model(path)
                return self._resolved[identity]
            source = self._files.source(path)
            self._importers[identity] = str(path)
            self._resolved[identity] = self.resolve_source(source, path.stem, path.parent)
            del self._importers[identity]
        return self._resolved[identity]

    def resolve_library(self, address: str) -> SpecFile | None:
        """A part of graphc itself, so `--root` does not apply."""
        if address not in self._resolved:
            self._resolved[address] = self.resolve_source(
                standard_library.read_library(address),
                address.removeprefix(standard_library.SCHEME),
                standard_library.FOLDER,
            )
        return self._resolved[address]

    def resolve_model(self, path: Path) -> SpecFile | None:
        from graphc.onnx_import import import_model

        try:
            sizes = {} if self._importers else self._model_sizes
            data = import_model(path, sizes, root=self._files.root).with_arrays()
        except SpecError as error:
            self._report.add(error)
            return None
        document = Document(data, PathOrigin(str(path)))
        return self.resolve_document(document, path.stem, path.parent, from_file=False)

    def resolve_source(self, source: Source, name: str, folder: Path) -> SpecFile | None:
        try:
            document = read_document(source)
        except SpecError as error:
            self._report.add(error)
            return None
        return self.resolve_document(document, name, folder, from_file=True)

    def file_scope(self) -> Names:
        """The outermost scope of a file. Those inside it are of the same class."""
        return Names(None, self._report)

    def resolve_document(
        self, document: Document, name: str, folder: Path, *, from_file: bool
    ) -> SpecFile | None:
        spec, origin, faults = validate(document, from_file=from_file)
        for fault in faults:
            self._report.add(fault)
        if spec is None:
            return None
        names, bodies = self.file_scope(), BodyResolver(folder)
        names.file.excused.update(origin.rejected, origin["imports"].rejected)
        names.file.labels = set(names_in(spec.outputs))
        imports = self._import_all(names, spec, origin["imports"], folder)
        name = spec.name or name
        main, finish = bodies.declare_graph(
            names, Definition(Kind.GRAPH, [(name,)], origin.span), spec, origin
        )
        finish()
        file = SpecFile(
            name,
            folder,
            main,
            target_is_broken="target" in origin.rejected or bool(origin["target"].rejected),
        )
        if spec.target:
            file.chip = spec.target.chip
            names.current = names.add(Kind.TARGET, origin["target"].key)
            names.current.content = resolve_settings(
                names, spec.target, origin["target"], ["ipus", "replicas"]
            )
        if spec.external_names:
            file.external_names = resolve_external_names(
                spec.external_names, origin["external_names"]
            )
        file.tests = [
            _test(names, test, origin["tests"][i], i, file) for i, test in enumerate(spec.tests)
        ]
        main.definition.acts |= any(definition.acts for definition in main.body.definitions)
        names.file.report_unknown_names(self._report)
        for scope in names.file.scopes:
            sort_namespace(scope.namespace, self._report)
        for fault in find_unused(names.file, is_library=bool(spec.graphs) and not spec.outputs):
            self._report.add(fault)
        for alias, span in imports.items():
            if alias not in names.mentioned and not alias.startswith("_"):
                self._report.add(unused("import", alias).at(span))
        return file

    def _import_all(
        self, names: Names, spec: models.Spec, origin: Origin, folder: Path
    ) -> dict[str, Span]:
        spans: dict[str, Span] = {}
        for key, written, place in items_of(spec.imports, origin):
            with self._report.catching(place.key):
                [alias] = parse_name(key, dotted=False)
                if alias in spans:
                    raise name_taken(alias, "an import", spans[alias])
                spans[alias], names.namespace.imports[alias] = place.key, None
                with self._report.catching(place.span):
                    names.namespace.imports[alias] = (
                        self.resolve_library(written)
                        if written.startswith(standard_library.SCHEME)
                        else self.resolve_path(self._files.locate(written, folder))
                    )
        return spans


def _test(names: Names, test: models.Test, origin: Origin, number: int, file: SpecFile) -> TestTree:
    main = file.main
    labels = [entry.name for entry in main.outputs.entries]
    variables = [d.name for d in main.body.definitions if d.kind is Kind.VARIABLE]

    def checked(section: str, noun: str, known: Sequence[str]) -> Iterator[Item]:
        roots = {name.partition(".")[0] for name in known} | names.file.excused
        for item in items_of(getattr(test, section), origin[section]):
            key = unicodedata.normalize("NFKC", item.key)
            if key.partition(".")[0] in roots:
                yield item._replace(key=key)
            elif not (main.is_incomplete or labels == ["outputs"]):
                names.report.add(unknown_member(key, noun, "the spec", known).at(item.origin.key))

    def data(section: str, noun: str, known: Sequence[str]) -> list[NamedData]:
        entries = []
        for key, value, place in checked(section, noun, known):
            names.current = needs = Definition(Kind.RESULTS, (), place.key)
            entries.append(
                NamedData(key, place.key, resolve_source(names, value, place, file.folder), needs)
            )
        return entries

    return TestTree(
        name=test.name or f"test {number + 1}",
        span=origin["name"].span,
        params={
            key: value
            for key, value, _ in checked("params", "param", [d.name for d in main.params])
        },
        inputs=data("inputs", "input", [definition.name for definition in main.inputs]),
        runs=test.runs,
        expect=data("expect", "output", labels),
        variables=data("variables", "variable", variables),
        rtol=test.rtol,
        atol=test.atol,
    )
