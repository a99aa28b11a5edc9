"""Parses each expression once, however edits to the text around it move it."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from operator import itemgetter
from typing import Any, cast

from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.span import Source, Span
from graphc_schema.spec.expressions.parser import parse_expression
from graphc_schema.spec.expressions.syntax import Parsed
from graphc_schema.spec.origin import Locator

# A stencil takes up to 200 bytes for each character.
_MOST_CHARACTERS = 300_000
# A longer text may be a sum whose tree is too deep to walk.
_LONGEST_REMEMBERED = 2_000
_VARIES = object()


class Parses:
    """Forgets those that have gone unused the longest, once their texts are too many characters."""

    def __init__(self, most_characters: int = _MOST_CHARACTERS) -> None:
        self._stencils: OrderedDict[str, _Stencil] = OrderedDict()
        self._room = most_characters

    def parse(self, text: str, locate: Locator) -> Parsed:
        """As `parse_expression`."""
        stencil = self._stencil_of(text)
        return stencil.at(locate) if stencil else parse_expression(text, locate)

    def _stencil_of(self, text: str) -> _Stencil | None:
        if stencil := self._stencils.get(text):
            self._stencils.move_to_end(text)
        elif len(text) <= _LONGEST_REMEMBERED:
            # The parser will meet a mistake again, at its true place.
            with suppress(Fault):
                parsed = parse_expression(text, partial(Span, Source("")))
                stencil = self._stencils[text] = _Stencil(parsed)
                self._room -= len(text)
            while self._room < 0:
                self._room += len(self._stencils.popitem(last=False)[0])
        return stencil


class _Stencil:
    """The steps that make the same parse with other spans. Each part has a slot in one row, after
    the parts that it holds. One that holds no span is shared by all the copies."""

    def __init__(self, parsed: Parsed) -> None:
        self._row: list[Any] = []
        self._spans: list[tuple[int, int, int]] = []
        self._containers: list[tuple[int, Callable[[Any], Any], Callable[[Any], Any]]] = []
        self._add(parsed, {})

    def at(self, locate: Locator) -> Parsed:
        row = self._row.copy()
        for slot, start, end in self._spans:
            row[slot] = locate(start, end)
        for slot, make, pick_items in self._containers:
            row[slot] = make(pick_items(row))
        return cast(Parsed, row[-1])

    def _add(self, part: object, slots: dict[int, int]) -> int:
        """`slots` are by identity, since a mention holds the very call that the tree does."""
        if id(part) in slots:
            return slots[id(part)]
        held = part if isinstance(part, tuple | list) and not isinstance(part, Span) else ()
        items = [self._add(item, slots) for item in held]
        slot = slots[id(part)] = len(self._row)
        if isinstance(part, Span):
            self._spans.append((slot, part.start, part.end))
            part = _VARIES
        elif any(self._row[item] is _VARIES for item in items):
            self._containers.append((slot, _maker(type(part)), _picker(items)))
            part = _VARIES
        self._row.append(part)
        return slot


def _maker(kind: type) -> Callable[[Iterable[object]], object]:
    """A named tuple's own constructor is written in Python, and takes twice as long."""
    return partial(tuple.__new__, kind) if issubclass(kind, tuple) else kind


def _picker(slots: Sequence[int]) -> Callable[[list[Any]], Sequence[Any]]:
    first, *others = slots
    return itemgetter(first, *others) if others else itemgetter(slice(first, first + 1))
