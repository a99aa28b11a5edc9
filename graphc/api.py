"""The functions that make programs from files, text and Python data."""

from __future__ import annotations

import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from graphc.compilation import Compilation
from graphc.program import Program, program_of
from graphc_runtime.files.root import check_inside
from graphc_schema.diagnostics.errors import SpecError
from graphc_schema.diagnostics.problem import raising
from graphc_schema.diagnostics.span import whole_file
from graphc_schema.diagnostics.specs.files import params_are_fixed

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from onnx import ModelProto

    from graphc.authoring.spec import Spec
    from graphc.compiler.queries.resolved import ResolvedSpec, StrPath

Params: TypeAlias = Mapping[str, object] | None


def load(
    path: StrPath, params: Params = None, *, optimize: bool = True, root: StrPath | None = None
) -> Program:
    """Builds a `.yaml` or `.json` spec or an `.onnx` model, or opens a `.gcir` file. Raises
    `SpecError`.

    `params` sets params, and pins sizes. A `.gcir` file has only sizes left to pin.
    `root` refuses `hf://` and every file outside that folder. A build is cached, and serves
    again until anything that it depends on changes.
    """
    if is_compiled(path):
        return _with_weights(load_lazily(path, params, optimize=optimize, root=root))
    from graphc.caching.builds import CachedSpec

    return _with_weights(Program(CachedSpec(path, root, params or {}).compile(optimize)))


def load_lazily(
    path: StrPath, params: Params = None, *, optimize: bool = True, root: StrPath | None = None
) -> Program:
    """As `load`, for a tool that may need no more of the weights than their types. The cache would
    read them, so it is left out."""
    if is_compiled(path):
        program = _load_compiled(Path(path), params or {}, optimize, root)
    else:
        spec = _frontend().from_path(path, root, params or {})
        program = program_of(spec, params or {}, optimize)
    program.compilation.path = Path(path)
    return program


def loads(
    text: str, params: Params = None, *, optimize: bool = True, root: StrPath | None = None
) -> Program:
    """Builds a spec from YAML or JSON text. Its file paths start at the working directory."""
    return _with_weights(program_of(_frontend().from_text(text, root), params or {}, optimize))


def compile(
    spec: Spec | Mapping[str, Any],
    params: Params = None,
    *,
    optimize: bool = True,
    root: StrPath | None = None,
) -> Program:
    """Builds a spec that was made in Python. Its tensor sources may be numpy arrays."""
    return _with_weights(program_of(_frontend().from_data(spec, root), params or {}, optimize))


def from_onnx(
    model: ModelProto | StrPath,
    params: Mapping[str, int] | None = None,
    *,
    freeze: Mapping[str, ArrayLike] | None = None,
    root: StrPath | None = None,
) -> Spec:
    """The spec of an ONNX model, with its weights as arrays. Raises `SpecError`.

    A named dimension becomes a size, or a param if `params` gives it a value. `freeze` makes
    constants of inputs and of named dimensions.
    """
    from graphc.authoring.spec import Spec
    from graphc.compiler.queries.models import import_model
    from graphc.sources.files import Files

    imported = import_model(model, params or {}, freeze or {}, Files(root))
    return Spec.model_validate(imported.with_arrays())


def is_compiled(path: StrPath) -> bool:
    return Path(path).suffix.lower() == ".gcir"


def _with_weights(program: Program) -> Program:
    program.compilation.read_weights()
    return program


def _frontend() -> type[ResolvedSpec]:
    # Running a `.gcir` file imports neither the compiler nor pydantic.
    from graphc.compiler.queries.resolved import ResolvedSpec

    return ResolvedSpec


def _load_compiled(
    path: Path, params: Mapping[str, object], optimize: bool, root: StrPath | None
) -> Program:
    from graphc_schema.ir.formats.gcir import load_gcir

    with raising(SpecError, whole_file(str(path))):
        check_inside(path, root)
        ir = load_gcir(path)
        sizes = {unicodedata.normalize("NFKC", str(key)): value for key, value in params.items()}
        if others := [name for name in sizes if name not in ir.sizes]:
            raise params_are_fixed(path, others, list(ir.sizes))
        return Program(Compilation.pinning(ir, sizes, optimize) if sizes else ir)
