"""Compares two trees of named parts. What only follows from a new name is no change."""

from __future__ import annotations

import re
from collections import ChainMap, defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher, get_close_matches
from functools import cached_property
from typing import TypeAlias

from graphc.tools.diff.changes import Change
from graphc_schema.diagnostics.span import Span
from graphc_schema.ops import OPS, SPEC_OPS
from graphc_schema.spec.vocabulary import FUNCTIONS

_VALUES = {"param", "size", "input", "constant", "variable", "node", "carry", "scan", "import"}
_CALLABLES = {"graph", "import"}
_BUILT_IN = {*OPS, *SPEC_OPS, *FUNCTIONS}
_NAMED_FREELY = _VALUES | _CALLABLES | {"output", "stack"}
# A string, or a dotted name that is no field, keyword or key.
_WORD = re.compile(r""""[^"]*"|'[^']*'|(?<![\w.])([^\W\d][\w.]*+)(?!=[^=]|: )(\(?)""")
_NUMBERING = re.compile(r"(?<=[^\W\d])\d+\b")
_MOST_WITHOUT_RENUMBERING = 2
_MOST_COMPARED = 400
_LONGEST_COMPARED = 400
_LEAST_LIKENESS = 0.8


@dataclass(eq=False)
class Part:
    """A definition, which is an `expression` or else has `parts`. One without a `kind` is a key of
    the language, such as `times`."""

    kind: str
    name: str
    expression: str = ""
    span: Span | None = None
    parts: Sequence[Part] = ()
    is_ordered: bool = False
    """Whether its place among those of its kind matters."""

    @cached_property
    def text(self) -> str:
        inner = (": ".join(filter(None, [x.name or x.kind, x.text])) for x in self.parts)
        return f"{{{', '.join(inner)}}}" if self.parts else self.expression


_Pairs: TypeAlias = dict[Part, Part]
_Pairing: TypeAlias = Callable[[Sequence[Part], Sequence[Part]], _Pairs]


def structure_changes(old: Sequence[Part], new: Sequence[Part]) -> list[Change]:
    return _Scope("", ChainMap()).changes(old, new)


def _by(key: Callable[[Part], Hashable]) -> _Pairing:
    def pair(old: Sequence[Part], new: Sequence[Part]) -> _Pairs:
        waiting: dict[Hashable, deque[Part]] = defaultdict(deque)
        for part in new:
            waiting[part.kind, key(part)].append(part)
        return {x: found.popleft() for x in old if (found := waiting[x.kind, key(x)])}

    return pair


def _without_names(part: Part) -> str:
    def blank(word: re.Match[str]) -> str:
        return word[0] if not word[1] or (word[2] and word[1] in _BUILT_IN) else "_"

    return _WORD.sub(blank, part.text)


def _renumbered(old: Sequence[Part], new: Sequence[Part]) -> _Pairs:
    """An exporter numbers its nodes, so that a new one shifts the names of all that follow."""
    ours, theirs = (
        [_NUMBERING.sub("", f"{x.kind} {x.name} {x.text}") for x in xs] for xs in (old, new)
    )
    runs = SequenceMatcher(None, ours, theirs, autojunk=False).get_matching_blocks()
    return {old[run.a + at]: new[run.b + at] for run in runs for at in range(run.size)}


def _similar(old: Sequence[Part], new: Sequence[Part]) -> _Pairs:
    """Those that were both renamed and edited a little."""
    pairs: _Pairs = {}
    for part in old if len(old) * len(new) <= _MOST_COMPARED else ():
        free = (x for x in new if x.kind == part.kind and x not in pairs.values())
        texts = {x.text[:_LONGEST_COMPARED]: x for x in free}
        for text in get_close_matches(part.text[:_LONGEST_COMPARED], texts, 1, _LEAST_LIKENESS):
            pairs[part] = texts[text]
    return pairs


_BY_NAME = _by(lambda x: (x.name, x.text)), _by(lambda x: x.name), _by(_without_names), _similar


def _paired(old: Sequence[Part], new: Sequence[Part], steps: Sequence[_Pairing]) -> _Pairs:
    """Each step pairs some of what those before it have left."""
    pairs: _Pairs = {}
    for step in steps:
        taken = set(pairs.values())
        pairs |= step([x for x in old if x not in pairs], [x for x in new if x not in taken])
    return pairs


def _edits(changes: Sequence[Change]) -> int:
    return sum(change.action != "renamed" for change in changes)


@dataclass
class _Scope:
    """`names` has the new name for each old one in sight. That of a graph ends in `(`."""

    path: str
    names: ChainMap[str, str]

    def changes(self, old: Sequence[Part], new: Sequence[Part]) -> list[Change]:
        pairs = _paired(old, new, _BY_NAME)
        changes = list(self._changes(old, new, pairs))
        if _edits(changes) <= _MOST_WITHOUT_RENUMBERING:
            return changes
        shifted = _paired(old, new, (_renumbered, *_BY_NAME))
        if shifted == pairs:
            return changes
        return min(changes, list(self._changes(old, new, shifted)), key=_edits)

    def _changes(self, old: Sequence[Part], new: Sequence[Part], pairs: _Pairs) -> Iterator[Change]:
        names = self.names.new_child(dict(_new_names(old, pairs)))
        # Another `next` or `while` is no new name for the old one.
        pairs = {
            before: after
            for before, after in pairs.items()
            if before.kind in _NAMED_FREELY
            or after.name in (before.name, _translated(before.name, names))
        }
        former = {after: before for before, after in pairs.items()}
        yield from (self._change(part, None) for part in old if part not in pairs)
        for part in new:
            if (before := former.get(part)) is None:
                yield self._change(None, part)
                continue
            change = self._change(before, part)
            is_nested = bool(before.parts and part.parts)
            if not is_nested and (renamed := _translated(before.text, names)) != part.text:
                yield change if before.text != part.text else change._replace(old=renamed)
            elif change.former_name and part.kind in _NAMED_FREELY:
                yield change._replace(old=part.text)
            if is_nested:
                yield from _Scope(self._path_of(part), names).changes(before.parts, part.parts)
        for kind in dict.fromkeys(part.kind for part in new if part.is_ordered):
            after = [x.name for x in new if x.kind == kind and x in former]
            if after != (kept := [pairs[x].name for x in old if x.kind == kind and x in pairs]):
                name = self._path_of(Part("", f"{kind}s"))
                yield Change("order of", name, ", ".join(kept), ", ".join(after))

    def _path_of(self, part: Part) -> str:
        return "/".join(filter(None, [self.path, part.name]))

    def _change(self, old: Part | None, new: Part | None) -> Change:
        part = new or old
        assert part
        span = part.span if part.span and part.span.end else None
        return Change(
            part.kind or "key",
            self._path_of(part),
            old.text if old else None,
            new.text if new else None,
            former_name=old.name if old and old.name != part.name else None,
            file=span and span.file,
            line=span and span.line,
        )


def _new_names(old: Sequence[Part], pairs: _Pairs) -> Iterator[tuple[str, str]]:
    """A name that stays is among them, since it hides an outer one."""
    for part in old:
        # A node may unpack its value into several.
        names = part.name.split(", "), pairs.get(part, part).name.split(", ")
        for before, after in zip(*names, strict=False):
            if part.kind in _VALUES:
                yield before, after
            if part.kind in _CALLABLES:
                yield f"{before}(", after


def _translated(text: str, names: Mapping[str, str]) -> str:
    def renamed(word: re.Match[str]) -> str:
        known = word[1] or ""
        while known and known + word[2] not in names:
            known = known.rpartition(".")[0]
        return names[known + word[2]] + word[0][len(known) :] if known else word[0]

    return _WORD.sub(renamed, text)
