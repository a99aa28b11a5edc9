"""Where each value of a spec was written. The models hold no positions; this tree mirrors them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Final, NamedTuple, TypeAlias

from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.span import Source, Span, whole_file

Key: TypeAlias = str | int
Locator: TypeAlias = Callable[[int, int], Span]
"""Gives the place of some characters of a string value."""

BARE: Final = object()
"""The value of a name that stands alone in a section's list."""
_HEX_DIGITS = {"x": 2, "u": 4, "U": 8}


class Origin:
    """The place of one value. `style` is a scalar's quote or block indicator. `rejected` are the
    keys of entries that were wrong, and have been reported and taken out."""

    __slots__ = ("alias", "children", "key", "merge", "rejected", "span", "style")

    def __init__(self, span: Span, style: str = "") -> None:
        self.span = span
        self.key = span
        self.style = style
        self.children: dict[Key, Origin] = {}
        self.rejected: tuple[str, ...] = ()
        self.alias: Span | None = None
        """The `*name` that stands for the value at `span`."""
        self.merge: Origin | None = None
        """The value of a mapping's `<<`."""

    @property
    def written(self) -> Span:
        return self.alias or self.span

    @property
    def merged(self) -> list[Origin]:
        """The mappings that `<<` names."""
        if self.merge is None:
            return []
        return list(self.merge.children.values()) if 0 in self.merge.children else [self.merge]

    def __getitem__(self, key: Key) -> Origin:
        """A value that the file leaves out is placed at the mapping that could have held it."""
        return self.children.get(key) or Origin(self.key)

    def unshared(self) -> Origin:
        """A copy in which the uses of an alias are separate, and so can be changed."""
        twin = Origin(self.span, self.style)
        twin.key, twin.rejected = self.key, self.rejected
        twin.children = {key: child.unshared() for key, child in self.children.items()}
        return twin

    def locator(self, text: str) -> Locator:
        source, first, last = self.span
        is_bare = last - first == len(text) and not self.style
        if is_bare or source.text[first + 1 : last - 1] == text:
            at = first if is_bare else first + 1
            # Each part of each expression gets one, and `Span(...)` takes twice as long.
            return lambda start, end: tuple.__new__(Span, (source, at + start, at + end))
        offsets = _align(text, source.text, first, last, self.style)
        return lambda start, end: Span(
            source, offsets[start], max(offsets[start], offsets[end - 1]) + 1
        )


class PathOrigin(Origin):
    """The place of a value that was made in Python: its path, and a string's own text."""

    __slots__ = ("_path",)

    def __init__(self, name: str, path: str = "") -> None:
        super().__init__(whole_file(f"{name} {path}" if path else name))
        self._path = name, path

    def __getitem__(self, key: Key) -> Origin:
        if key not in self.children:
            name, path = self._path
            step = f"[{key}]" if isinstance(key, int) else f".{key}" if path else key
            self.children[key] = PathOrigin(name, path + step)
        return self.children[key]

    def unshared(self) -> Origin:
        return self

    def locator(self, text: str) -> Locator:
        return partial(Span, Source(self.span.file, text))


def _align(value: str, written: str, at: int, end: int, style: str) -> list[int]:
    """The offset in the file of each character of a quoted, escaped or folded scalar."""
    if style in ("|", ">"):
        at = written.find("\n", at, end) + 1 or end
    elif style:
        at = written.find(style, at, end) + 1 or at
    offsets = []
    for char in value:
        while at < end and not char.isspace() and written[at].isspace():
            at += 1
        if style == '"' and written.startswith("\\\n", at):
            at += 2
            while at < end and written[at] in " \t":
                at += 1
        offsets.append(min(at, end - 1))
        if at >= end:
            continue
        if style == '"' and written[at] == "\\":
            at += 2 + _HEX_DIGITS.get(written[at + 1], 0)
            at += 6 * (ord(char) > 0xFFFF and written.startswith("\\u", at - 6))
        elif written[at] == char or written[at].isspace():
            at += 2 if style == char == "'" else 1
    return [*offsets, max(0, min(at, end - 1))]


class Document(NamedTuple):
    """Plain data, its places, and the problems that did not stop it from being read."""

    data: Any
    origin: Origin
    faults: Sequence[Fault] = ()


class Item(NamedTuple):
    key: str
    value: Any
    origin: Origin


def items_of(section: Mapping[str, Any] | Sequence[Any], origin: Origin) -> list[Item]:
    """A list's entries in their order, and a mapping's sorted, so that its order cannot matter."""
    if isinstance(section, Mapping):
        return [Item(key, section[key], origin[key]) for key in sorted(section)]
    items = []
    for index, entry in enumerate(section):
        place = origin[index]
        items += [Item(entry, BARE, place)] if isinstance(entry, str) else items_of(entry, place)
    return items
