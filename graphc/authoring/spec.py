"""The model of a spec as users hold it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import PrivateAttr

from graphc.authoring.originals import Original, checked, plain_data
from graphc_schema.spec import models
from graphc_schema.spec.origin import Document, PathOrigin

# Otherwise pydantic would look for the names in its annotations here.
models.Spec.model_rebuild()


class Spec(models.Spec):
    """A tensor program: the main graph, and what belongs to the file."""

    _original: Original = PrivateAttr(Original())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Reads a YAML or JSON file. Its relative paths go on starting at its folder. Raises
        `SpecError` if its form is wrong; names and types are left to `check`."""
        original = Original.read(Path(path))
        spec = cls.model_validate(plain_data(checked(original.document())))
        spec._original = original
        return spec

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a `.yaml` or `.json` file, atomically, with the comments and the layout of the
        one that was loaded. Relative paths are rewritten to name the same files from there, and
        large arrays go into a new `.safetensors` file. Raises `SpecError` or `InputError`."""
        from graphc.authoring.saving import save

        save(checked(document_of(self)), self._original, Path(path))

    def to_dict(self) -> dict[str, Any]:
        """The spec as a file would hold it."""
        data: dict[str, Any] = plain_data(self)
        return data


def file_of(spec: object) -> Path | None:
    """The one that it was loaded from."""
    return spec._original.path if isinstance(spec, Spec) else None


def document_of(spec: object) -> Document:
    """Of whatever `compile` is given. What is still as its file had it has its place there."""
    origin = PathOrigin("<spec>")
    if not isinstance(spec, Spec):
        return Document(dict(spec) if isinstance(spec, Mapping) else spec, origin)
    data = spec.to_dict()
    return spec._original.placing(data, origin) if file_of(spec) else Document(data, origin)
