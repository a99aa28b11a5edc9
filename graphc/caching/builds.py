"""A spec's file, whose builds come from the cache where they can. That imports no compiler."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any, cast

from graphc.caching.dependencies import Dependencies
from graphc.caching.encoding import decode_build, encode_build
from graphc.compilation import BuildRequest, Compilation, deciding_shapes
from graphc.param_text import ParamText
from graphc.sources.files import Files, portable_name
from graphc_runtime.files.array_memory import from_bytes, to_bytes
from graphc_runtime.files.cache_entries import digest, is_usable, recall, remember
from graphc_runtime.files.fingerprints import this_installation
from graphc_schema.diagnostics.errors import Error, SpecError
from graphc_schema.ir.formats.encoding import Json
from graphc_schema.python_limits import collection_paused
from graphc_schema.types import Array, PartialShape

if TYPE_CHECKING:
    from graphc.compiler.queries.resolved import ResolvedSpec, StrPath

_FOLDER = "programs"
_LIBRARIES = ("onnx", "pydantic", "yaml")
_REASONS_NOT_TO_KEEP = (Error, OSError, MemoryError, RecursionError, TypeError, ValueError)


class CachedSpec:
    """Stands for the `ResolvedSpec`, which is made when something else is asked of it. That reads
    the files as they were at the load."""

    def __init__(self, path: StrPath, root: StrPath | None, params: Mapping[str, object]) -> None:
        self._path, self._params, self._files = path, dict(params), Files(root)
        self._dependencies = Dependencies(self._files)
        self._inputs: Json = {"ranks": {}, "sizing": {}}
        self._request: str | None = None
        """All that was asked for, unless its builds cannot be cached."""
        installation = this_installation("graphc", libraries=_LIBRARIES)
        with suppress(TypeError, ValueError, OSError, RecursionError):
            # A pipe can be read only once.
            if installation and Path(path).is_file() and is_usable(_FOLDER):
                places = os.fspath(path), Path(path).absolute(), self._files.root
                self._request = ascii((installation, places, _exactly([*params.items()])))

    @cached_property
    def _resolved(self) -> ResolvedSpec:
        from graphc.compiler.queries.resolved import ResolvedSpec

        return ResolvedSpec.from_files(self._path, self._files, self._params)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._resolved, name)

    @property
    def sources(self) -> list[Path]:
        return self._files.admitted

    @property
    def has_local_weights(self) -> bool:
        return self._files.has_local_tensors

    def portable_name(self, source: str) -> str:
        return portable_name(source, Path(self._path).parent)

    def outline_of_inputs(self) -> tuple[dict[str, int | None], dict[str, int]]:
        """Their ranks as they are fed, and the replicas of those that have a row for each. Comes
        before a `compile` for some shapes."""
        if found := self._recall("inputs"):
            self._inputs, _ = found
        elif (spec := self._resolved).has_errors:
            raise SpecError(spec.check(self._params))
        else:
            self._inputs = {
                "ranks": spec.input_ranks(self._params),
                "replicas": spec.input_replicas(self._params),
                "sizing": spec.sizing_params,
            }
            with suppress(*_REASONS_NOT_TO_KEEP):
                self._remember("inputs", self._inputs)
        return dict(self._inputs["ranks"]), dict(self._inputs["replicas"])

    def compile(self, optimize: bool, shapes: Mapping[str, PartialShape] = {}) -> Compilation:
        """The inputs' `shapes` set the params that stand alone as their dimensions."""
        compilation = self._compile(optimize, shapes)
        compilation.path = Path(self._path)
        return compilation

    def _compile(self, optimize: bool, shapes: Mapping[str, PartialShape]) -> Compilation:
        case = optimize, deciding_shapes(shapes, self._inputs["ranks"], self._inputs["sizing"])
        spec = cast("ResolvedSpec", self)
        if found := self._recall(case):
            entry, blocks = found
            request = BuildRequest(spec, {**entry["inferred"], **self._params}, optimize)
            return decode_build(entry, blocks, request, self._files)
        inferred = spec.infer_params(shapes, self._params) if shapes else {}
        request = BuildRequest(spec, {**inferred, **self._params}, optimize)
        built = request.compile()
        with suppress(*_REASONS_NOT_TO_KEEP):
            if self._key(case) and (encoded := encode_build(built, self._files)):
                entry, blocks, weights = encoded
                # The first load gives what later ones will, so that all need the same C.
                kept = decode_build(
                    *from_bytes(to_bytes(entry, blocks)), request, self._files, weights
                )
                self._remember(case, entry | {"inferred": inferred}, blocks)
                return kept
        return built

    def _key(self, case: object) -> str | None:
        """None after a failure to read: a build may have passed over it, and may not next time."""
        if self._request is None or self._files.has_failed:
            return None
        return digest(ascii((self._request, case)).encode())

    def _recall(self, case: object) -> tuple[Json, list[Array]] | None:
        if (key := self._key(case)) and (contents := recall(_FOLDER, key)):
            with collection_paused():
                (record, entry), blocks = from_bytes(contents)
            if self._dependencies.hold(record):
                return entry, blocks
        return None

    def _remember(self, case: object, entry: Json, blocks: Sequence[Array] = ()) -> None:
        if key := self._key(case):
            remember(_FOLDER, key, to_bytes([self._dependencies.record(), entry], blocks))


def _exactly(value: Any) -> object:
    """Tells apart 1, 1.0, true and the text of `--set`. Raises `TypeError` for other kinds."""
    kind = type(value).__name__
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple):
        return [_exactly(item) for item in value]
    if type(value) in (bool, int, float, str, ParamText) or isinstance(value, PurePath):
        return kind, value
    raise TypeError
