"""Changes a YAML or JSON text to read as other data, and keeps its comments and its layout.

A value that is the same keeps its text, and an entry that moves or goes takes its own comments
along. An alias or a merge stays for as long as it gives the right value.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from graphc_schema.diagnostics.errors import InputError, SpecError
from graphc_schema.diagnostics.span import Source, Span
from graphc_schema.diagnostics.specs.files import cannot_write
from graphc_schema.spec.origin import Key, Origin
from graphc_schema.spec.readers.reader import is_json, read_document
from graphc_schema.spec.writing.layouts import MERGE, Block, Edit, Flow, Json, Layout, Part, applied
from graphc_schema.spec.writing.matching import is_same, predecessors
from graphc_schema.spec.writing.text import as_block_item, as_flow_item, as_json_text, for_json

_GONE = object()


class _Wanted(NamedTuple):
    """An entry of the new data, and the key of the old one that it was."""

    was: Key | None
    key: Key
    value: Any


def edited(source: Source, data: dict[str, Any]) -> str:
    """Raises `InputError` rather than give a text that reads as anything else."""
    old, origin, _ = read_document(source)
    data = for_json(data) if is_json(source) else data
    if is_same(old, data):
        return source.text
    edits = _Editor(is_json(source)).edits(old, origin, data, in_flow=False)
    text = applied(edits or [], source.text, 0, len(source.text))
    with suppress(SpecError):
        new, _, faults = read_document(Source(source.name, text))
        if is_same(new, data) and not faults:
            return text
    fault = cannot_write(source.name, "the changes do not fit the way that it is written")
    raise InputError(fault.helping("write it without `|+`, `?` and anchors on keys").diagnostics)


class _Editor:
    def __init__(self, is_json: bool) -> None:
        self._is_json = is_json
        self._values: dict[Span, Any] = {}
        """What each value so far has become, for the aliases of those that have an anchor."""

    def edits(self, old: Any, origin: Origin, new: Any, in_flow: bool) -> list[Edit] | None:
        """None if the value must be written anew, with its key."""
        span = origin.span
        edits: list[Edit] | None = None
        if origin.alias:
            return [] if is_same(self._values.get(span, _GONE), new) else None
        if is_same(old, new) and not (_is_filled(old) and re.search(r"[&*]\w", span.text)):
            edits = []
        elif _is_filled(old) and _is_filled(new) and type(old) is type(new):
            edits = self._collection(old, origin, new, in_flow)
        elif not _is_filled(old) and (text := self._scalar(origin, new, in_flow)):
            edits = [Edit(span.start, span.end, text)]
        if edits is not None:
            self._values[span] = new
        return edits

    def _scalar(self, old: Origin, new: Any, in_flow: bool) -> str | None:
        """What can stand in the very place of the old one, in the same quotes."""
        if old.style in ("|", ">") or not old.span.text or _is_filled(new):
            return None
        if isinstance(new, str) and not new.isprintable():
            return None
        if self._is_json or (isinstance(new, str) and old.style == '"'):
            return as_json_text(new)
        if isinstance(new, str) and old.style == "'":
            return "'" + new.replace("'", "''") + "'"
        return as_flow_item(new) if in_flow else as_block_item(new)

    def _collection(self, old: Any, origin: Origin, new: Any, in_flow: bool) -> list[Edit] | None:
        is_flow = in_flow or origin.span.source.text[origin.span.start] in "[{"
        layout = (Json if self._is_json else Flow if is_flow else Block)(origin)
        if isinstance(old, list):
            wanted = list(map(_Wanted, predecessors(old, new), range(len(new)), new))
        else:
            wanted = self._wanted_in_mapping(list(layout.entries), origin, new)
        has_same_entries = [entry.was for entry in wanted] == list(layout.entries)
        if is_flow and not layout.has_brackets and not has_same_entries:
            return None
        parts = [self._part(old, layout, entry) for entry in wanted]
        if has_same_entries:
            return [edit for part in parts for edit in part.edits]
        return [layout.arranged(parts)]

    def _wanted_in_mapping(
        self, keys: Sequence[Key], origin: Origin, new: dict[Any, Any]
    ) -> list[_Wanted]:
        """The order of a mapping means nothing, so it stays, and new keys go last."""
        merged, written = self._merged(origin, new), set(keys)
        kept = (key for key in keys if key in new or (key == MERGE and merged))
        added = (x for x in new if x not in written and not is_same(merged.get(x, _GONE), new[x]))
        return [
            *(_Wanted(key, key, new.get(key)) for key in kept),
            *(_Wanted(None, key, new[key]) for key in added),
        ]

    def _merged(self, origin: Origin, new: dict[str, Any]) -> dict[str, Any]:
        """What `<<` brings in now, or nothing if it cannot stay."""
        merged: dict[str, Any] = {}
        for part in origin.merged:
            if not isinstance(mapping := self._values.get(part.span), dict):
                return {}
            merged = mapping | merged
        return merged if merged.keys() <= new.keys() else {}

    def _part(self, old: Any, layout: Layout, wanted: _Wanted) -> Part:
        was, key, value = wanted
        if was is None:
            return Part(None, text=layout.text_of(key, value))
        if was == MERGE:
            return Part(was)
        edits = self.edits(old[was], layout.entries[was].origin, value, isinstance(layout, Flow))
        if edits is None:
            edits = [layout.replacing(was, layout.text_of(key, value))]
        return Part(was, edits)


def _is_filled(data: object) -> bool:
    return isinstance(data, dict | list) and bool(data)
