"""ONNX models as specs. The importer writes one, and the compiler checks it."""

from __future__ import annotations

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from graphc.compiler.pipeline import lower
from graphc.compiler.report import Report
from graphc.compiler.resolve.resolver import Resolver
from graphc.compiler.tree import SpecFile
from graphc.sources.files import Files
from graphc_runtime.extras import require_extra
from graphc_schema.diagnostics.diagnostic import Diagnostic
from graphc_schema.diagnostics.errors import BackendError, SpecError
from graphc_schema.diagnostics.problem import raising
from graphc_schema.diagnostics.span import whole_file
from graphc_schema.spec.origin import Document, PathOrigin

if TYPE_CHECKING:
    from onnx import ModelProto

    from graphc.onnx_import.conversion import Imported


def import_model(
    model: ModelProto | str | PathLike[str],
    params: Mapping[str, object] = {},
    freeze: Mapping[str, Any] = {},
    files: Files | None = None,
) -> Imported:
    """Raises `SpecError`, with every part of the model that cannot be imported."""
    try:
        require_extra("onnx", "onnx", "reading an ONNX model")
    except BackendError as error:
        raise SpecError(error.diagnostics) from None
    from graphc.onnx_import.model.request import Request
    from graphc.onnx_import.search import convert_model

    source = Path(model) if isinstance(model, str | PathLike) else model
    with raising(SpecError, whole_file(str(source) if isinstance(source, Path) else "<model>")):
        request = Request(source, params, freeze, (files or Files()).model)
    return convert_model(request, _errors_in)


def resolve_model(
    path: Path, report: Report, sizes: Mapping[str, object] = {}, files: Files | None = None
) -> SpecFile | None:
    try:
        return _resolve(import_model(path, sizes, files=files), str(path), report)
    except SpecError as error:
        report.add(error)
        return None


def _resolve(imported: Imported, name: str, report: Report) -> SpecFile | None:
    # A model states all its types, whatever its importer prefers.
    spec = {**imported.with_arrays(), "float": "f32"}
    document, path = Document(spec, PathOrigin(name)), Path(name)
    resolver = Resolver(Files(), report, resolve_model)
    return resolver.resolve_document(document, path.stem, path.parent)


def _errors_in(imported: Imported, name: str) -> list[Diagnostic]:
    report = Report()
    with report.compiling(whole_file(name)):
        if file := _resolve(imported, name, report):
            lower(file, {}, Files(), report)
    return report.diagnostics if report.has_errors else []
