"""The compiler's two phases, behind one object."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

from graphc.compiler.lower.calls.arguments import infer_params
from graphc.compiler.lower.outline import Outline
from graphc.compiler.params import checked_params
from graphc.compiler.pipeline import count_replicas, lower
from graphc.compiler.report import Report
from graphc.compiler.resolve.resolver import Resolver
from graphc.compiler.sources import standard_library
from graphc.compiler.sources.files import Files
from graphc.compiler.test_data import params_for
from graphc.compiler.tree import SpecFile, TestTree
from graphc_schema.diagnostics.diagnostic import Diagnostic
from graphc_schema.diagnostics.errors import InputError, SpecError
from graphc_schema.diagnostics.problem import raising
from graphc_schema.diagnostics.span import whole_file
from graphc_schema.ir.module import Ir
from graphc_schema.ir.tensor import StreamMode
from graphc_schema.ops.definition import spell
from graphc_schema.python_limits import collection_paused, deep_recursion
from graphc_schema.spec.expressions.syntax import Constant, Expr, path_of
from graphc_schema.spec.origin import Document, PathOrigin
from graphc_schema.spec.readers.text import source_of
from graphc_schema.types import Shape

StrPath: TypeAlias = str | os.PathLike[str]


class ResolvedSpec:
    """A spec whose names have been checked, which can be built for any params."""

    def __init__(
        self,
        resolve: Callable[[Resolver, Files], SpecFile | None],
        name: str,
        root: StrPath | None,
        params: Mapping[str, object] = {},
    ) -> None:
        self.files = Files(None if root is None else Path(root))
        self._report, self._file = Report(), None
        self._replicas: dict[str, int] = {}
        with deep_recursion(), collection_paused(), self._report.catching(whole_file(name)):
            self._file = resolve(Resolver(self.files, self._report, params), self.files)

    @staticmethod
    def from_path(
        path: StrPath, root: StrPath | None = None, params: Mapping[str, object] = {}
    ) -> ResolvedSpec:
        """An ONNX model is converted for the `params` that it will first be built with."""
        address = os.fspath(path)
        if address.startswith(standard_library.SCHEME) and not os.path.lexists(address):
            return ResolvedSpec(
                lambda resolver, _: resolver.resolve_library(address), address, root
            )
        return ResolvedSpec(
            lambda resolver, files: resolver.resolve_path(files.admit(Path(path))),
            str(path),
            root,
            params,
        )

    @staticmethod
    def from_text(text: str, root: StrPath | None = None) -> ResolvedSpec:
        source = source_of("<text>", text)
        return ResolvedSpec(
            lambda resolver, _: resolver.resolve_source(source, "main", Path()), source.name, root
        )

    @staticmethod
    def from_data(spec: object, root: StrPath | None = None, name: str = "<spec>") -> ResolvedSpec:
        document = Document(dict(spec) if isinstance(spec, Mapping) else spec, PathOrigin(name))
        return ResolvedSpec(
            lambda resolver, _: resolver.resolve_document(
                document, "main", Path(), from_file=False
            ),
            name,
            root,
        )

    @property
    def file(self) -> SpecFile:
        """Raises `SpecError` for a spec that could not be read."""
        if self._file is None:
            raise SpecError(self._report.diagnostics)
        return self._file

    @property
    def has_errors(self) -> bool:
        return self._report.has_errors

    def check(self, params: Mapping[str, object]) -> list[Diagnostic]:
        """For these params, and then for those of each test, until one build fails."""
        report = self._lower(params)[1]
        if report.has_errors:
            return report.diagnostics
        return (
            self.errors_of_tests(params, lambda own: self._lower(own)[1].diagnostics)
            or report.diagnostics
        )

    def errors_of_tests(
        self,
        params: Mapping[str, object],
        check: Callable[[Mapping[str, object]], list[Diagnostic]],
    ) -> list[Diagnostic]:
        """What `check` finds for the first test that fails it, among those with other params."""
        defaults = {param.name: param.content for param in self.file.main.params}
        built = {repr(defaults | checked_params(self.file.main, params))}
        for test in self.file.tests:
            own = {**params, **test.params}
            # What is wrong with a test's data is for `graphc test` to say.
            with suppress(SpecError, InputError):
                own = dict(params_for(self, test, own))
            if (key := repr(defaults | own)) not in built:
                built.add(key)
                if errors := [found for found in check(own) if found.severity == "error"]:
                    return [_for_test(found, test, own) for found in errors]
        return []

    @property
    def param_names(self) -> set[str]:
        return {param.name for param in self._file.main.params} if self._file else set()

    def build(
        self, params: Mapping[str, object], outline: Outline | None = None
    ) -> tuple[Ir, list[Diagnostic]]:
        """The IR and the warnings. Raises `SpecError`."""
        ir, report = self._lower(params, outline)
        report.raise_errors()
        assert ir is not None
        return ir, report.diagnostics

    def _lower(
        self, params: Mapping[str, object], outline: Outline | None = None
    ) -> tuple[Ir | None, Report]:
        report = self._report.copy()
        if self._file:
            with (
                deep_recursion(),
                collection_paused(),
                report.catching(whole_file(self._file.main.definition.span.file)),
            ):
                return lower(
                    self._file,
                    checked_params(self._file.main, params),
                    self.files,
                    report,
                    outline=outline,
                ), report
        return None, report

    def infer_params(
        self, shapes: Mapping[str, Shape], given: Mapping[str, object]
    ) -> dict[str, int]:
        """The params that the shapes of some inputs decide, but for the given ones."""
        with raising(InputError):
            own = {external: name for name, external in self.file.external("input").items()}
            rowed = self._inputs_with_replica_axis(given)
            shapes = {own.get(name, name): shape for name, shape in shapes.items()}
            shapes = {name: shape[name in rowed :] for name, shape in shapes.items()}
            return infer_params(self.file.main, shapes, given)

    def _inputs_with_replica_axis(self, params: Mapping[str, object]) -> set[str]:
        main, key = self.file.main, repr(params)
        if key not in self._replicas:
            with raising(SpecError):
                self._replicas[key] = count_replicas(
                    self.file, checked_params(main, params), self.files
                )
        if self._replicas[key] == 1:
            return set()
        return {d.name for d in main.inputs if d.content.stream == StreamMode.REPLICATE}

    def input_ranks(self, params: Mapping[str, object]) -> dict[str, int | None]:
        """The rank of each input, where it shows before the spec is typed."""
        main = self.file.main
        with raising(SpecError):
            values = {param.name: param.content for param in main.params} | checked_params(
                main, params
            )

        def rank(dim: Expr) -> int:
            value = (
                dim.value if isinstance(dim, Constant) else values.get(".".join(path_of(dim) or ()))
            )
            return len(value) if isinstance(value, list) else 1

        external, rowed = self.file.external("input"), self._inputs_with_replica_axis(params)
        types = {d.name: d.content.type for d in main.inputs}
        return {
            external.get(name, name): sum(map(rank, declared.dims), int(name in rowed))
            if declared
            else None
            for name, declared in types.items()
        }


def _for_test(found: Diagnostic, test: TestTree, params: Mapping[str, object]) -> Diagnostic:
    values = ", ".join(f"{name} = {spell(value)}" for name, value in params.items())
    note = f"with the params of the test `{test.name}`: {values}"
    span = found.span if found.span and found.span.end else test.span
    return replace(found, span=span, notes=(*found.notes, note))
