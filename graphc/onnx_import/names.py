"""Turns a model's names, which are any text, into identifiers."""

from __future__ import annotations

import keyword
import re
import unicodedata
from collections.abc import Iterable

from graphc_runtime.names import Namer as _PlainNamer
from graphc_schema.spec.expressions.syntax import NamePath
from graphc_schema.spec.expressions.tokens import WORD_VALUES
from graphc_schema.spec.vocabulary import BUILTIN_VALUES

_LONGEST = 56
_RESERVED = frozenset({*keyword.kwlist, *WORD_VALUES, *BUILTIN_VALUES, "T", "at"})
_MOST_PARTS = 16
_NUMBER = re.compile("0|[1-9][0-9]{0,17}")
_GENERATED = re.compile(
    r"(onnx::\w+|_?val|_?[tv]|tensor|initializer|const\w*|ortshared\w*|/.*_output)?_*\d+|", re.I
)


def identifier(name: str, fallback: str) -> str:
    """`fallback` leads a name that would start with a digit, or be empty."""
    if not (name.isascii() and name.isidentifier()):
        name = re.sub(r"_output_0$|:0$|^onnx::", "", name)
        name = re.sub(r"[^a-z0-9]+", "_", unicodedata.normalize("NFKD", name).lower()).strip("_")
    if len(name) > _LONGEST:
        name = name[-_LONGEST:].partition("_")[2] or name[-_LONGEST:]
    return name if name.isidentifier() else f"{fallback}_{name}".rstrip("_")


def snake_case(name: str) -> str:
    words = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])|(?<=[A-Z]{2})(?=[A-Z][a-z])", "_", name)
    return identifier(words.lower(), "graph")


class Namer(_PlainNamer):
    """Hands out identifiers that differ from each other and from the language's words."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        super().__init__(str, [*taken, *_RESERVED])

    def fresh(self, hint: str, fallback: str = "value") -> str:
        return super().fresh(identifier(hint, fallback))


def is_generated(name: str) -> bool:
    """Whether an exporter made it up, so that it tells nothing."""
    return bool(_GENERATED.fullmatch(name))


def parts_of(name: str) -> NamePath:
    """PyTorch nests names with dots, and TensorFlow with slashes."""
    plain = re.sub(r"_output_0$|:0$", "", name)
    return tuple(filter(None, re.split("[./]", plain, maxsplit=_MOST_PARTS)))


def selection(path: NamePath) -> str:
    """As an expression spells it, such as `weights.layer[0].bias`."""
    return path[0] + "".join(f"[{x}]" if x.isdigit() else f".{x}" for x in path[1:])


class Fields:
    """Hands out the paths of a record's tensors. Of a tensor and a record that want one name, the
    record gets it if it is among the `expected`."""

    def __init__(self, expected: Iterable[NamePath] = ()) -> None:
        self._namer, self._numbers = Namer(), set[str]()
        self._records: dict[str, tuple[str, Fields]] = {}
        for path in expected:
            self._record(path[:-1])

    def fresh(self, path: NamePath) -> NamePath:
        above, record = self._record(path[:-1])
        return *above, record._field(path[-1] if path else "")

    def _record(self, path: NamePath) -> tuple[list[str], Fields]:
        names, record = [], self
        for part in path:
            if part not in record._records:
                record._records[part] = record._field(part), Fields()
            name, record = record._records[part]
            names.append(name)
        return names, record

    def _field(self, part: str) -> str:
        if _NUMBER.fullmatch(part) and part not in self._numbers:
            self._numbers.add(part)
            return part
        return self._namer.fresh(part, "tensor")


def labels_for(names: Iterable[str], fallback: str = "result") -> list[str]:
    namer = Namer()
    return [namer.fresh(name, fallback) for name in names]
