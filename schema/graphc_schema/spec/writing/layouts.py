"""How the entries of one mapping or list lie in a text, and where others would go."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Final, NamedTuple

from graphc_schema.spec.origin import Key, Origin
from graphc_schema.spec.writing.text import as_flow_item, as_json_text, as_yaml

MERGE: Final = -1
"""Stands for `<<` among a mapping's keys."""

_BETWEEN_ENTRIES = re.compile(r"(?:[\s,]|#.*)*")
_REST_OF_LINE = re.compile(".*")
_REMARK = re.compile(r"[ \t]+#.*")


class Edit(NamedTuple):
    start: int
    end: int
    text: str


def applied(edits: Iterable[Edit], text: str, start: int, end: int) -> str:
    """That stretch of the text, with the edits, which lie within it."""
    parts: list[str] = []
    for edit in sorted(edits):
        parts += text[start : edit.start], edit.text
        start = edit.end
    return "".join(parts) + text[start:end]


class Part(NamedTuple):
    """An entry to be: its old key and the edits to it, or else its text."""

    was: Key | None
    edits: Sequence[Edit] = ()
    text: str = ""


class _Entry(NamedTuple):
    """From its key or its dash to the end of its value."""

    start: int
    end: int
    origin: Origin


class Layout(ABC):
    def __init__(self, origin: Origin) -> None:
        source, at, _ = self._span = origin.span
        self._text = source.text
        self.has_brackets = self._text[at] in "[{"
        self.entries: dict[Key, _Entry] = {}
        """Those that are written here, in their order."""
        at += self.has_brackets
        for key, child in _own_children(origin):
            start = _past(_BETWEEN_ENTRIES, self._text, at)
            at = start + len(self._text[start : child.written.end].rstrip())
            self.entries[key] = _Entry(start, at, child)
        self._first = next(iter(self.entries.values()))
        self._before_first = self._text[self._line_start(self._first.start) : self._first.start]

    def _line_start(self, at: int) -> int:
        return self._text.rfind("\n", 0, at) + 1

    @abstractmethod
    def text_of(self, key: Key, value: object) -> str:
        """Of a new entry. The key of a list's is its index."""

    @abstractmethod
    def replacing(self, was: Key, text: str) -> Edit: ...

    @abstractmethod
    def arranged(self, parts: Sequence[Part]) -> Edit: ...


def _own_children(origin: Origin) -> list[tuple[Key, Origin]]:
    if not origin.merge:
        return list(origin.children.items())
    merged = {child for part in origin.merged for child in part.children.values()}
    own = [(key, child) for key, child in origin.children.items() if child not in merged]
    return sorted([*own, (MERGE, origin.merge)], key=lambda entry: entry[1].key.start)


def _past(pattern: re.Pattern[str], text: str, at: int) -> int:
    return found.end() if (found := pattern.match(text, at)) else at


class Block(Layout):
    """An entry owns the comments directly above it, and the rest of its last line."""

    @property
    def _new_line(self) -> str:
        return "\n" + " " * len(self._before_first)

    def text_of(self, key: Key, value: object) -> str:
        # Beside a mapping, a number does not make its list a row.
        text = as_yaml({key: value}) if isinstance(key, str) else as_yaml([value, {}])[:-5]
        return re.sub(r"\n(?!\n)", self._new_line, text[:-1])

    def replacing(self, was: Key, text: str) -> Edit:
        start, end, origin = self.entries[was]
        after_key = origin.key.end if isinstance(was, str) else start
        remark = _REMARK.search(self._text, after_key, origin.written.start)
        remark = remark or _REMARK.match(self._text, end)
        first, line_break, others = text.partition("\n")
        text = first + (remark[0] if remark else "") + line_break + others
        return Edit(start, _past(_REST_OF_LINE, self._text, end), text)

    def arranged(self, parts: Sequence[Part]) -> Edit:
        extents = {key: self._extent(entry) for key, entry in self.entries.items()}
        kept, start = {part.was for part in parts}, min(extents.values())[0]
        gaps: dict[Key | None, str] = {}
        at, orphans, usual = start, "", self._new_line
        for key, (first, last) in extents.items():
            gap, at = self._text[at:first] or usual, last
            usual = usual if "#" in gap else gap
            if key in kept:
                gaps[key], orphans = orphans + gap, ""
            else:
                orphans += gap.rstrip()
        text = "".join(
            usual + part.text
            if part.was is None
            else gaps[part.was] + applied(part.edits, self._text, *extents[part.was])
            for part in parts
        )
        return Edit(start, at, text.lstrip() + orphans)

    def _extent(self, entry: _Entry) -> tuple[int, int]:
        start, column = entry.start, len(self._before_first)
        # The comments that open a file are the file's.
        is_first = entry is self._first and _past(_BETWEEN_ENTRIES, self._text, 0) == start
        while not is_first and start > column:
            above = self._line_start(start - column - 1)
            is_alone = not self._text[start - column : start].strip()
            if not (is_alone and self._text.startswith(" " * column + "#", above)):
                break
            start = above + column
        return start, _past(_REST_OF_LINE, self._text, entry.end)


class Flow(Layout):
    """An entry owns the comments that follow it. Lines break at the same counts of entries."""

    @property
    def _space(self) -> str:
        """Before an entry that is new."""
        return " " if self._before_first.strip() else "\n" + self._before_first

    def text_of(self, key: Key, value: object) -> str:
        return as_flow_item({key: value})[1:-1] if isinstance(key, str) else as_flow_item(value)

    def replacing(self, was: Key, text: str) -> Edit:
        return Edit(self.entries[was].start, self.entries[was].end, text)

    def arranged(self, parts: Sequence[Part]) -> Edit:
        entries, closer = list(self.entries.values()), self._span.end - 1
        ends = [*(entry.start for entry in entries[1:]), closer]
        gaps = [self._text[entry.end : end] for entry, end in zip(entries, ends, strict=True)]
        remarks: dict[Key | None, str] = {
            key: re.sub(r"^([^#]*?),", r"\1", gap).rstrip()
            for key, gap in zip(self.entries, gaps, strict=True)
        }
        *spaces, last_space = (gap[len(gap.rstrip()) :] for gap in gaps)
        spaces += [self._space] * len(parts)
        spaces[len(parts) - 1 :] = [last_space]
        commas = [","] * (len(parts) - 1) + ["," * gaps[-1].lstrip().startswith(",")]
        text = []
        for part, comma, space in zip(parts, commas, spaces, strict=True):
            entry = None if part.was is None else self.entries[part.was]
            own = applied(part.edits, self._text, entry.start, entry.end) if entry else part.text
            if (remark := remarks.get(part.was, "")) and "\n" not in space:
                space = "\n" + " " * len(self._before_first)
            text += [own, " " * own.endswith(":"), comma, remark, space]
        return Edit(self._first.start, closer, "".join(text))


class Json(Flow):
    def text_of(self, key: Key, value: object) -> str:
        step = re.search(r"\n([ \t]*)", self._text) if "\n" in self._space else None
        text = as_json_text(value, step and step[1]).replace("\n", self._space)
        return f"{as_json_text(key)}: {text}" if isinstance(key, str) else text
