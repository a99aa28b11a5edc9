"""Finds the value that is being typed, in a text that YAML may not be able to read yet."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from graphc.tools.lsp.mending import mend, read
from graphc_schema.diagnostics.span import Source, Span
from graphc_schema.spec.assembly import copy_data
from graphc_schema.spec.origin import Document, Key, Origin

MARK = "graphc_cursor_"
"""Put in place of the word at the cursor, to find that again in the data."""

_PIECE = re.compile(r"""[()\[\]{}"']|:(?= )|(?<!\S)(?:-(?= )|\#)|(?<="):""")
_CLOSERS = {"[": "]", "{": "}"}


class Cursor(NamedTuple):
    """`keys` lead to a string of the document, which has `before` ahead of the cursor's word."""

    document: Document
    keys: tuple[Key, ...]
    before: str

    def document_with(self, expression: Source) -> Document:
        """The document, with this text in place of the string."""
        data, root = copy_data(self.document.data), self.document.origin.unshared()
        holder, origin = data, root
        for key in self.keys[:-1]:
            holder, origin = holder[key], origin[key]
        last, place = self.keys[-1], Origin(Span(expression, 0, len(expression.text)))
        place.key = origin[last].key
        holder[last], origin.children[last] = expression.text, place
        return Document(data, root)


def word_around(text: str, offset: int) -> tuple[int, int]:
    start = end = offset
    while start and f"_{text[start - 1]}".isidentifier():
        start -= 1
    while end < len(text) and f"_{text[end]}".isidentifier():
        end += 1
    return start, end


def find_cursor(source: Source, start: int, end: int) -> Cursor | None:
    """For the word between two offsets. None in a key or a comment."""
    text, line_start = source.text, source.text.rfind("\n", 0, start) + 1
    marked = Source(source.name, text[:start] + MARK + text[end:])
    if not isinstance(document := read(marked), int) and (cursor := _marked_in(document)):
        return cursor
    # The value itself may be what YAML cannot read. Then the mark alone stands for it.
    if (value := _open_value(text[line_start:start])) is None:
        return _marked_in(mend(marked)) if isinstance(document, int) else None
    at, closers = value
    line_end = text.find("\n", start) if "\n" in text[start:] else len(text)
    comma = "," * text[start:line_end].rstrip().endswith(",")
    head, tail = text[: line_start + at], text[line_end:]
    is_json = source.name.lower().endswith(".json")
    word = f'"{MARK}"' if is_json else MARK
    cut = Source(source.name, f"{head} {word}{closers}{comma * is_json}{tail}")
    cursor = _marked_in(mend(cut))
    before = text[line_start + at : start].lstrip()
    return cursor and cursor._replace(before=before[before.startswith(("'", '"')) :])


def _open_value(line: str) -> tuple[int, str] | None:
    """Where the last value on the start of a line begins, and what closes the mappings and lists
    around it."""
    found, quote = None, ""
    brackets: list[str] = []
    for piece in _PIECE.finditer(line):
        mark = piece[0]
        if quote or mark in "\"'":
            quote = "" if mark == quote else quote or mark
        elif mark == "#":
            return None
        elif mark in "([{":
            brackets.append(mark)
        elif mark in ")]}":
            brackets = brackets[:-1]
        elif (mark == "-" and not line[: piece.start()].strip(" -")) or (
            mark == ":" and "(" not in brackets and (brackets[-1:] == ["{"] or not brackets)
        ):
            found = piece.end(), "".join(_CLOSERS[bracket] for bracket in reversed(brackets))
    return found


def _marked_in(document: Document | None) -> Cursor | None:
    for keys, text in _strings(document.data, ()) if document else ():
        if document and keys and MARK in text:
            return Cursor(document, keys, text.partition(MARK)[0])
    return None


def _strings(data: Any, keys: tuple[Key, ...]) -> Iterator[tuple[tuple[Key, ...], str]]:
    if isinstance(data, str):
        yield keys, data
    elif isinstance(data, dict | list):
        for key, item in data.items() if isinstance(data, dict) else enumerate(data):
            yield from _strings(item, (*keys, key))
