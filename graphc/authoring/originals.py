"""What a spec's file has beyond its model: comments, ignored keys, and the place of each value."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

from graphc_schema.diagnostics.errors import SpecError
from graphc_schema.diagnostics.problem import raising
from graphc_schema.diagnostics.span import Source, whole_file
from graphc_schema.spec import models
from graphc_schema.spec.forms import Model
from graphc_schema.spec.origin import Document, Key, Origin, PathOrigin
from graphc_schema.spec.readers.reader import read_document
from graphc_schema.spec.readers.text import decoded, identity, read_contents, source_of
from graphc_schema.spec.validation import validate
from graphc_schema.spec.writing.matching import is_same, predecessors

Keys: TypeAlias = tuple[str, ...]
"""Those of the mappings that lead to a value."""


@dataclass(frozen=True)
class Original:
    """A file as it was read, or none. It plays no part in whether two specs are equal."""

    given: Path | None = field(default=None, compare=False)
    real_folder: str = field(default="", compare=False)
    contents: bytes = field(default=b"", compare=False)

    @staticmethod
    def read(path: Path) -> Original:
        with raising(SpecError, whole_file(str(path))):
            return Original(path, identity(path.parent), read_contents(path))

    @property
    def path(self) -> Path | None:
        """As it was given, unless the working directory has changed since."""
        if self.given is None or identity(self.given.parent) == self.real_folder:
            return self.given
        return Path(self.real_folder, self.given.name)

    @property
    def folder(self) -> str:
        """Where the spec's relative paths start."""
        return self.real_folder or identity(os.curdir)

    def source(self) -> Source:
        path = self.path
        assert path
        with raising(SpecError):
            return source_of(str(path), decoded(self.contents, path))

    def document(self) -> Document:
        return read_document(self.source())

    def placing(self, data: dict[str, Any], in_python: PathOrigin) -> Document:
        """The changed data of its model, with the places that are still true."""
        document = self.document()
        old = plain_data(checked(document))
        if is_same(old, data):
            return document
        return Document(data, _placed(old, document.origin, data, in_python))

    def completing(self, data: dict[str, Any]) -> Any:
        """The changed data of its model, with all that the model dropped or respelled."""
        document = self.document()
        return _completed(plain_data(checked(document)), document.data, data)


def checked(document: Document) -> models.Spec:
    spec, _, faults = validate(document, from_file=not isinstance(document.origin, PathOrigin))
    if spec is None or faults:
        raise SpecError(fault.diagnostic for fault in faults)
    return spec


def plain_data(
    value: Any, replace: Callable[[Any, Keys], Any] = lambda value, keys: value, keys: Keys = ()
) -> Any:
    """Unlike pydantic's dump, this sees a section that was absent and has been filled in place, and
    takes dicts where models belong. `replace` is asked about each value."""
    value = replace(value, keys)
    if isinstance(value, Model):
        value = dict(_given_fields(value))
    if isinstance(value, dict):
        return {key: plain_data(item, replace, (*keys, key)) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain_data(item, replace, keys) for item in value]
    return value


def _given_fields(model: Model) -> Iterator[tuple[str, Any]]:
    keys, fields = {name: key for key, name in model.file_keys().items()}, type(model).model_fields
    # `model_copy` takes any key, and validation should hear of a wrong one.
    for name, value in sorted(vars(model).items(), key=lambda item: _rank(item[0])):
        is_given = name in model.model_fields_set or not is_same(value, fields[name].default)
        if is_given and value is not None:
            yield keys.get(name, name), value


_FIRST = (
    *("graphc", "name", "doc", "float_", "imports", "target", "params", "sizes"),
    *("expr", "op", "call", "repeat", "loop", "if_", "switch", "file", "times", "scan", "carry"),
    *("inputs", "constants", "variables", "graphs", "nodes", "assert_", "updates", "outputs"),
)


def _rank(field_name: str) -> int:
    """The order in which people write the keys."""
    return _FIRST.index(field_name) if field_name in _FIRST else len(_FIRST)


def _counterparts(old: Any, new: Any) -> list[tuple[Key, Key]]:
    """The old key and the new one of each entry that both have."""
    if isinstance(old, dict) and isinstance(new, dict):
        return [(key, key) for key in new if key in old]
    if isinstance(old, list) and isinstance(new, list):
        return [(was, key) for key, was in enumerate(predecessors(old, new)) if was is not None]
    return []


def _placed(old: Any, in_file: Origin, new: Any, in_python: Origin) -> Origin:
    if is_same(old, new):
        return in_file
    for was, key in _counterparts(old, new):
        in_python.children[key] = _placed(old[was], in_file[was], new[key], in_python[key])
    return in_python


def _completed(old: Any, written: Any, new: Any) -> Any:
    if is_same(old, new):
        return written
    for was, key in _counterparts(old, new):
        new[key] = _completed(old[was], written[was], new[key])
    if isinstance(old, dict) and isinstance(new, dict):
        whole = {key: value for key, value in written.items() if key in new or key not in old}
        return whole | new
    return new
