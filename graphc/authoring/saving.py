"""Writes a spec so that it is the same program from its new folder."""

from __future__ import annotations

import io
import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from graphc.authoring.originals import Keys, Original, plain_data
from graphc.sources.files import HUB_SCHEME
from graphc.sources.standard_library import SCHEME
from graphc_runtime.feeds import array_of
from graphc_runtime.files.tensors import write_safetensors
from graphc_schema.atomic import check_writable, failures_to_write, write_atomically
from graphc_schema.diagnostics.errors import InputError, SpecError
from graphc_schema.diagnostics.problem import raising
from graphc_schema.diagnostics.span import Source, whole_file
from graphc_schema.diagnostics.specs.files import cannot_write
from graphc_schema.ir.tensor import Data
from graphc_schema.spec import models
from graphc_schema.spec.origin import Origin, items_of
from graphc_schema.spec.readers.reader import is_json
from graphc_schema.spec.readers.text import SPEC_SUFFIXES, identity
from graphc_schema.spec.tensors import GAP, FileSource, ValueSource
from graphc_schema.spec.writing.editing import edited
from graphc_schema.spec.writing.text import as_file_text, encoded_like
from graphc_schema.types import Array
from graphc_schema.types.arrays import shortest_numbers

_MOST_ELEMENTS_IN_TEXT = 64
_WEIGHT_FILE = object()
"""Stands for its name, which depends on all that goes into it."""


def save(spec: models.Spec, original: Original, path: Path) -> None:
    if path.suffix.lower() not in SPEC_SUFFIXES:
        raise _refusal(path, "the name of a spec ends in `.yaml`, `.yml` or `.json`")
    check_writable(path)
    paths, arrays = _Paths(spec, original.folder, path), _Arrays()
    data = plain_data(spec, lambda value, keys: arrays.as_source(paths.moved(value, keys), keys))
    weights, stored = arrays.file_beside(path)
    data = plain_data(data, lambda value, _: weights.name if value is _WEIGHT_FILE else value)
    contents = _contents(data, original, path)
    with write_atomically(path) as stream:
        stream.write(contents)
        if stored:
            with write_atomically(weights) as weight_stream:
                weight_stream.write(stored)


def _refusal(path: Path, reason: str) -> InputError:
    return InputError(cannot_write(path, reason).diagnostics)


def _contents(data: dict[str, Any], original: Original, path: Path) -> bytes:
    if original.path:
        source, data = original.source(), original.completing(data)
        if is_json(source) == is_json(Source(str(path))):
            text, old = edited(Source(str(path), source.text), data), original.contents
            return old if text == source.text else encoded_like(old, text)
    return as_file_text(data, path).encode()


class _Paths:
    def __init__(self, spec: models.Spec, old_folder: str, path: Path) -> None:
        self._old, self._new, self._path = old_folder, identity(path.parent), path
        params = items_of(spec.params, Origin(whole_file("")))
        self._params = {name: value for name, value, _ in params}

    def moved(self, value: Any, keys: Keys) -> Any:
        if isinstance(value, FileSource | models.Import):
            return value.model_copy(update={"file": self._from_new_folder(value.file)})
        is_import = isinstance(value, str) and keys[:-1] == ("imports",)
        return self._from_new_folder(value) if is_import else value

    def _from_new_folder(self, written: str) -> str:
        filled = GAP.sub(lambda gap: str(self._params.get(gap[1], gap[0])), written)
        if identity(Path(self._old, filled)) == identity(self._path):
            raise _refusal(self._path, "the spec imports it")
        if self._old == self._new or filled.startswith((SCHEME, HUB_SCHEME, os.sep)):
            return written
        moved = Path(os.path.relpath(Path(self._old, written), self._new)).as_posix()
        if GAP.findall(moved) != GAP.findall(written):
            raise _refusal(self._path, f"it would read `{{...}}` in `{moved}` as a param")
        return moved


class _Arrays:
    """A small array is written out, and the others share a file."""

    def __init__(self) -> None:
        self._stored: dict[str, Array] = {}

    def as_source(self, value: Any, keys: Keys) -> Any:
        source = value if isinstance(value, ValueSource) else None
        given = source.value if source else value
        if not hasattr(given, "__array__"):
            return value
        with raising(SpecError, whole_file(f"<spec> {'.'.join(keys)}")):
            data = Data.of(array_of(given))
        rest = plain_data(source.model_copy(update={"value": None})) if source else {}
        # A literal is converted to a declared type as an array is, and a file's tensor is not.
        if rest.get("type", str(data.info)) != str(data.info):
            return {**rest, "value": data.array.tolist()}
        if 0 < data.array.size <= _MOST_ELEMENTS_IN_TEXT:
            numbers = shortest_numbers(data.array.tolist(), data.info.dtype)
            return {"type": str(data.info), **rest, "value": numbers}
        name = keys[-2] if keys[-1] == "default" else keys[-1]
        key = next(key for key in _numbered(name) if key not in self._stored)
        self._stored[key] = data.array
        return {"file": _WEIGHT_FILE, "key": key, **rest}

    def file_beside(self, path: Path) -> tuple[Path, bytes]:
        """And what is to be written there. None is replaced, since other specs may read it."""
        if not self._stored:
            return path, b""
        names = _numbered(re.sub("[{}]", "_", path.stem))
        with failures_to_write(path, OSError):
            write_safetensors(stream := io.BytesIO(), self._stored)
            contents = stream.getvalue()
            while os.path.lexists(file := path.with_name(f"{next(names)}.safetensors")):
                if _holds(file, contents):
                    return file, b""
        return file, contents


def _holds(file: Path, contents: bytes) -> bool:
    return file.is_file() and file.stat().st_size == len(contents) and file.read_bytes() == contents


def _numbered(name: str) -> Iterator[str]:
    return itertools.chain([name], (f"{name}_{number}" for number in itertools.count(2)))
