"""Turns a model's names, which are any text, into identifiers."""

import keyword
import re
import unicodedata
from collections.abc import Iterable

from graphc_runtime.names import Namer as _PlainNamer
from graphc_schema.spec.expressions.tokens import WORD_VALUES
from graphc_schema.spec.vocabulary import BUILTIN_VALUES

_LONGEST = 56
_RESERVED = frozenset({*keyword.kwlist, *WORD_VALUES, *BUILTIN_VALUES, "T", "at"})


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


def labels_for(names: Iterable[str], fallback: str = "result") -> list[str]:
    namer = Namer()
    return [namer.fresh(name, fallback) for name in names]
