"""Builds plain data and its places from the events of a YAML or JSON parser."""

import re
from collections.abc import Iterable
from typing import Any, Final

from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.span import Span
from graphc_schema.diagnostics.specs.limits import (
    MAX_NESTING,
    nested_too_deeply,
)
from graphc_schema.diagnostics.specs.reading import duplicate_key, wrong_form
from graphc_schema.diagnostics.wording import shorten
from graphc_schema.spec.origin import Origin

MERGE: Final = object()
"""The key `<<`."""


MISREAD: Final = object()
"""Stands for a value that could not be read, and has been reported. No model accepts it."""


class _Open:
    """A mapping or a list that is still being filled."""

    __slots__ = ("data", "key", "key_span", "merged", "origin")

    def __init__(self, data: dict[str, Any] | list[Any], origin: Origin) -> None:
        self.data = data
        self.origin = origin
        self.key: Any = None
        self.key_span = origin.span
        self.merged: list[tuple[Any, Origin]] = []


class Assembler:
    def __init__(self) -> None:
        self.faults: list[Fault] = []
        self.root: tuple[Any, Origin] | None = None
        self.wants_key = False
        self._open: list[_Open] = []

    @property
    def depth(self) -> int:
        return len(self._open)

    @property
    def keys(self) -> list[object]:
        """The keys that lead to the value being read."""
        around = self._open[: -1 if self.wants_key else None]
        return [level.key for level in around if isinstance(level.data, dict)]

    def begin(self, data: dict[str, Any] | list[Any], span: Span) -> None:
        if self.wants_key:
            raise wrong_form("a name as the key", "a list or a mapping").at(span)
        if len(self._open) >= MAX_NESTING:
            raise nested_too_deeply("lists and mappings").at(span)
        self._open.append(_Open(data, Origin(span)))
        self.wants_key = isinstance(data, dict)

    def end(self, offset: int) -> tuple[Any, Origin]:
        closed = self._open.pop()
        source, start, _ = closed.origin.span
        closed.origin.key = closed.origin.span = Span(source, start, max(start, offset))
        for data, origin in closed.merged:
            self._merge(closed, data, origin)
        self.add(closed.data, closed.origin)
        return closed.data, closed.origin

    def key(self, key: object, span: Span) -> None:
        top = self._open[-1]
        top.key, top.key_span, self.wants_key = key, span, False

    def add(self, value: Any, origin: Origin) -> None:
        if not self._open:
            self.root, self.wants_key = (value, origin), False
            return
        top = self._open[-1]
        if isinstance(top.data, list):
            origin.key = origin.span
            top.origin.children[len(top.data)] = origin
            top.data.append(value)
            self.wants_key = False
            return
        origin.key, self.wants_key = top.key_span, True
        if top.key is MERGE:
            if top.merged:
                _, first = top.merged[0]
                self.faults.append(duplicate_key("<<", first.key, origin.key).at(origin.key))
            top.merged.append((value, origin))
            top.origin.merge = origin
        elif top.key in top.data:
            first = top.origin[top.key]
            self.faults.append(duplicate_key(top.key, first.key, origin.key).at(origin.key))
            first.rejected += tuple(names_in(value))
        else:
            top.data[top.key] = value
            top.origin.children[top.key] = origin

    def _merge(self, into: _Open, data: Any, origin: Origin) -> None:
        """The mapping's own keys win, and then the earlier of the merged mappings."""
        parts = [(data, origin)]
        if isinstance(data, list):
            parts = [(item, origin[i]) for i, item in enumerate(data)]
        for mapping, place in parts:
            if not isinstance(mapping, dict):
                raise wrong_form("a mapping to merge", describe_data(mapping)).at(origin.key)
            for key in mapping:
                if key not in into.data:
                    into.data[key], into.origin.children[key] = mapping[key], place[key]


def describe_data(value: object) -> str:
    match value:
        case None:
            return "nothing"
        case bool():
            return str(value).lower()
        case int() | float():
            return f"the number {shorten(str(value), 40)}"
        case str():
            return f"the text `{shorten(value, 40)}`"
        case dict():
            return "a mapping"
        case list() | tuple():
            return "a list"
    return f"a value of the type {type(value).__name__}"


def values_in(containers: Iterable[Any]) -> list[Any]:
    """What some mappings and lists hold."""
    return [item for x in containers for item in (x.values() if isinstance(x, dict) else x)]


def copy_data(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: copy_data(item) for key, item in value.items()}
    return [copy_data(item) for item in value] if isinstance(value, list | tuple) else value


def is_ignored(key: object) -> bool:
    return isinstance(key, str) and (key.startswith("x-") or key == "$schema")


def names_in(section: Any) -> list[str]:
    """The names that a section was probably meant to define, however wrong its form."""
    if isinstance(section, list):
        labels = [item.get("name") for item in section if isinstance(item, dict)]
        return [name for item in (*section, *labels) for name in names_in(item)]
    keys = [section] if isinstance(section, str) else section if isinstance(section, dict) else ()
    return [name for key in keys for name in re.findall(r"\w+", str(key))]
