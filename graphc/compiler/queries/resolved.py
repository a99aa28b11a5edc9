"""What can be asked of a whole spec. It is resolved once, and lowered for each question."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Mapping
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from graphc.authoring.spec import document_of, file_of
from graphc.compiler.lower.calls.arguments import infer_params, sizing_params
from graphc.compiler.lower.outline import Outliner
from graphc.compiler.params import checked_params
from graphc.compiler.pipeline import count_replicas, lower
from graphc.compiler.queries.models import resolve_model
from graphc.compiler.queries.outline import Outline, outline_of
from graphc.compiler.queries.spec_tests import GraphTest, Params, SpecTest, cases_of
from graphc.compiler.queries.written import Written, written_form
from graphc.compiler.report import Report
from graphc.compiler.resolve.resolver import Resolver
from graphc.compiler.tree import SpecFile
from graphc.sources import standard_library
from graphc.sources.files import Files, is_model, portable_name
from graphc_schema.diagnostics.diagnostic import Diagnostic
from graphc_schema.diagnostics.errors import InputError, SpecError
from graphc_schema.diagnostics.problem import raising
from graphc_schema.diagnostics.span import Source, whole_file
from graphc_schema.ir.module import Ir
from graphc_schema.ir.tensor import StreamMode
from graphc_schema.ops.definition import spell
from graphc_schema.spec.expressions.syntax import Constant, Expr, path_of
from graphc_schema.spec.readers.text import source_of
from graphc_schema.types import Dim, PartialShape

if TYPE_CHECKING:
    from graphc.transforms.state import Transforms

StrPath: TypeAlias = str | os.PathLike[str]


class ResolvedSpec:
    """A spec whose names have been checked, which can be built for any params."""

    def __init__(
        self,
        resolve: Callable[[Resolver, Files], SpecFile | None],
        name: str,
        files: Files,
        model_sizes: Mapping[str, object] = {},
    ) -> None:
        self._files = files
        self._report, self._resolved = Report(), None
        self._replicas: dict[str, int] = {}
        read_model = partial(resolve_model, sizes=model_sizes, files=files)
        with self._report.compiling(whole_file(name)):
            self._resolved = resolve(Resolver(self._files, self._report, read_model), self._files)

    @staticmethod
    def from_path(
        path: StrPath, root: StrPath | None = None, params: Mapping[str, object] = {}
    ) -> ResolvedSpec:
        """An ONNX model is converted for the `params` that it will first be built with."""
        return ResolvedSpec.from_files(path, Files(root), params)

    @staticmethod
    def from_files(path: StrPath, files: Files, params: Mapping[str, object]) -> ResolvedSpec:
        address = os.fspath(path)
        if address.startswith(standard_library.SCHEME) and not os.path.lexists(address):
            return ResolvedSpec(
                lambda resolver, _: resolver.resolve_library(address), address, files
            )
        return ResolvedSpec(
            lambda resolver, files: resolver.resolve_path(files.admit(Path(path))),
            str(path),
            files,
            params if is_model(Path(path)) else {},
        )

    @staticmethod
    def from_text(text: str, root: StrPath | None = None) -> ResolvedSpec:
        source = source_of("<text>", text)
        return ResolvedSpec(
            lambda resolver, _: resolver.resolve_text(source, "main", Path()),
            source.name,
            Files(root),
        )

    @staticmethod
    def from_data(spec: object, root: StrPath | None = None) -> ResolvedSpec:
        def resolve(resolver: Resolver, files: Files) -> SpecFile | None:
            if path := file_of(spec):
                return resolver.resolve_file(document_of(spec), files.admit(path))
            return resolver.resolve_document(document_of(spec), "main", Path())

        return ResolvedSpec(resolve, "<spec>", Files(root))

    @property
    def _file(self) -> SpecFile:
        """Raises `SpecError` for a spec that could not be read."""
        if self._resolved is None:
            raise SpecError(self._report.diagnostics)
        return self._resolved

    @property
    def has_errors(self) -> bool:
        return self._report.has_errors

    @property
    def param_names(self) -> set[str]:
        """All that a caller can set, so the sizes too."""
        return {param.name for param in self._file.main.params} if self._resolved else set()

    @property
    def size_names(self) -> set[str]:
        return {size.name for size in self._file.main.sizes}

    @property
    def doc(self) -> str:
        return self._file.main.doc or ""

    @property
    def docs(self) -> dict[str, str]:
        """Of the sizes and inputs, by the names that callers use."""
        main, external = self._file.main, self._file.external("input")
        return {external.get(x.name, x.name): x.doc for x in (*main.sizes, *main.inputs) if x.doc}

    @property
    def written(self) -> Written:
        return written_form(self._file, self._files)

    def pinned_sizes(self, params: Params) -> dict[str, int]:
        """Among params for which the spec builds."""
        checked = checked_params(self._file.main, params)
        return {name: value for name, value in checked.items() if name in self.size_names}

    @cached_property
    def tests(self) -> list[SpecTest]:
        """A test with a matrix is one for each case."""
        return [
            (GraphTest if case.subject else SpecTest)(case, self._file, self._files, self._infer)
            for test in self._file.tests
            for case in cases_of(test)
        ]

    def tested_by(self, test: SpecTest, params: Params) -> ResolvedSpec:
        """What to build for a test, with the params that it has asked for."""
        tested = copy(self)
        tested._resolved = test.program(params)
        return tested

    @property
    def source(self) -> Source:
        """The text that was read."""
        return self._file.main.definition.span.source

    @property
    def sources(self) -> list[Path]:
        """The spec, its imports, and the weights that builds have asked for."""
        return self._files.admitted

    @property
    def has_local_weights(self) -> bool:
        return self._files.has_local_tensors

    def portable_name(self, source: str) -> str:
        return portable_name(source, self._file.folder)

    def check(self, params: Params) -> list[Diagnostic]:
        """For these params, and then for those of each test, until one build fails."""
        report = self._lower(params)[1]
        if report.has_errors:
            return report.diagnostics
        errors = self.errors_of_tests(
            params, lambda spec, own: spec._lower(own)[1].diagnostics, proves_sizes=True
        )
        return errors or report.diagnostics

    def errors_of_tests(
        self,
        params: Params,
        check: Callable[[ResolvedSpec, Params], list[Diagnostic]],
        *,
        proves_sizes: bool = False,
    ) -> list[Diagnostic]:
        """What `check` finds for the first test that fails it and does not mean to, among those
        that need another build. If it `proves_sizes`, what passed with a size open has passed for
        a test that pins it."""
        built = {("", self.build_key(checked_params(self._file.main, params)))}
        for test in self.tests:
            own: Params = {**params, **test.params}
            try:
                own = test.params_with(params)
                tested, variant = self.tested_by(test, own), test.variant(own)
                pins = self.size_names.difference(params) if proves_sizes else set()
            except (SpecError, InputError):
                # What is wrong with a test's data is for `graphc test` to say.
                if test.is_of_graph:
                    continue
                tested, variant, pins = self, "", set()
            unpinned = {name: value for name, value in own.items() if name not in pins}
            if built.isdisjoint((variant, self.build_key(x)) for x in (own, unpinned)):
                errors = [found for found in check(tested, own) if found.severity == "error"]
                if not errors:
                    built.add((variant, self.build_key(own)))
                elif not test.expects(errors):
                    return [_for_test(found, test, own) for found in errors]
        return []

    def tests_by_build(self, params: Params) -> list[list[SpecTest]]:
        """The tests, in groups that one build serves."""
        groups: dict[object, list[SpecTest]] = {}
        for test in self.tests:
            try:
                own = test.params_with(params)
                groups.setdefault((test.variant(own), self.build_key(own)), []).append(test)
            except (SpecError, InputError):
                groups[test] = [test]
        return list(groups.values())

    def build_key(self, params: Params) -> str:
        """The same for params that give the same program."""
        return repr(self._with_defaults(params))

    def _with_defaults(self, params: Params) -> dict[str, object]:
        return {param.name: param.default for param in self._file.main.params} | dict(params)

    def build(self, params: Params, record: Outliner | None = None) -> tuple[Ir, list[Diagnostic]]:
        """The IR and the warnings. Raises `SpecError`."""
        ir, report = self._lower(params, record)
        report.raise_errors()
        assert ir is not None
        return ir, report.diagnostics

    def build_with_rules(self, params: Params) -> tuple[Ir, Transforms]:
        """A new IR of params that have been built before, and what its derivatives need."""
        from graphc.transforms.state import Transforms

        shared, file, report = Transforms(), self._file, self._report.copy()
        ir = lower(file, checked_params(file.main, params), self._files, report, None, shared)
        report.raise_errors()
        return ir, shared

    def outline(self, params: Params, captures_all: bool) -> tuple[Ir, Outline]:
        """A new IR, whose ops are named after their nodes. With `captures_all`, each graph can
        read every tensor that it has a name for."""
        record = Outliner(captures_all=captures_all)
        return self.build(params, record)[0], outline_of(record)

    def _lower(self, params: Params, record: Outliner | None = None) -> tuple[Ir | None, Report]:
        ir, report = None, self._report.copy()
        if file := self._resolved:
            with report.compiling(whole_file(file.main.definition.span.file)):
                ir = lower(file, checked_params(file.main, params), self._files, report, record)
        return ir, report

    @property
    def sizing_params(self) -> dict[str, list[str | None]]:
        """As the IR will have them, but known before a build."""
        main, external, sizes = self._file.main, self._file.external("input"), self.size_names
        found = {
            external.get(d.name, d.name): [
                None if x in sizes else x for x in sizing_params(main, d)
            ]
            for d in main.inputs
        }
        return {name: params for name, params in found.items() if any(params)}

    def infer_params(self, shapes: Mapping[str, PartialShape], given: Params) -> dict[str, Dim]:
        """The params that the shapes of some inputs decide, but for the given ones. Sizes stay
        open."""
        return self._infer(shapes, given, self.size_names)

    def _infer(
        self, shapes: Mapping[str, PartialShape], given: Params, left_open: Collection[str] = ()
    ) -> dict[str, Dim]:
        with raising(InputError):
            own = {external: name for name, external in self._file.external("input").items()}
            rowed = self._split_inputs(given)
            shapes = {own.get(name, name): shape for name, shape in shapes.items()}
            shapes = {name: shape[name in rowed :] for name, shape in shapes.items()}
            return infer_params(self._file.main, shapes, [*given, *left_open])

    def input_replicas(self, params: Params) -> dict[str, int]:
        """The inputs that are fed with a row for each replica, and how many that is."""
        external = self._file.external("input")
        return {external.get(name, name): n for name, n in self._split_inputs(params).items()}

    def _split_inputs(self, params: Params) -> dict[str, int]:
        main, key = self._file.main, repr(params)
        if key not in self._replicas:
            with raising(SpecError):
                checked = checked_params(main, params)
                self._replicas[key] = count_replicas(self._file, checked, self._files)
        if (count := self._replicas[key]) == 1:
            return {}
        return {d.name: count for d in main.inputs if d.content.stream == StreamMode.REPLICATE}

    def input_ranks(self, params: Params) -> dict[str, int | None]:
        """The rank of each input, where it shows before the spec is typed."""
        main = self._file.main
        with raising(SpecError):
            values = self._with_defaults(checked_params(main, params))

        def rank(dim: Expr) -> int:
            name = ".".join(path_of(dim) or ())
            value = dim.value if isinstance(dim, Constant) else values.get(name)
            return len(value) if isinstance(value, list) else 1

        external, rowed = self._file.external("input"), self._split_inputs(params)
        ranks: dict[str, int | None] = {}
        for d in main.inputs:
            count = d.content.type and sum(map(rank, d.content.type.dims), int(d.name in rowed))
            ranks[external.get(d.name, d.name)] = count
        return ranks


def _for_test(found: Diagnostic, test: SpecTest, params: Params) -> Diagnostic:
    values = ", ".join(f"{name} = {spell(x)}" for name, x in {**params, **test.params}.items())
    notes = [f"with the params of the test `{test.name}`: {values}"] if values else []
    span = found.span if found.span and found.span.end else test.span
    return test.explained(replace(found, span=span, notes=(*found.notes, *notes)), params)
