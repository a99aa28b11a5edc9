"""The parts of a spec as it was written, less its comments, docs, tests and spacing."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from graphc.compiler.queries.written import Written
from graphc.tools.diff.structure import Part
from graphc.tools.formatting.roles import Role, is_section, uses_in
from graphc.tools.formatting.spacing import respaced, tokens_of, wrong_gaps
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.ops.definition import spell
from graphc_schema.spec import models
from graphc_schema.spec.forms import ArrayValue, Model
from graphc_schema.spec.origin import BARE, Origin, items_of
from graphc_schema.types.arrays import info_of

_NO_PART_OF_THE_PROGRAM = {"doc", "tests", "graphc", "name"}
_NESTED = models.Body | models.LoopNode | models.IfNode | models.SwitchNode
# With nothing beside it, such a key says what the short form does.
_SHORT_FORMS = {models.ExprNode: "expr", models.Input: "type", models.Import: "file"}


def written_parts(written: Written) -> list[Part]:
    return list(_Reader(written).parts(written.model, written.origin))


def _entries(model: Model) -> dict[str, Any]:
    """Those that are not the defaults, by their keys."""
    entries = {}
    for key, field in model.file_keys().items():
        value, default = getattr(model, field), type(model).model_fields[field].default
        if key not in _NO_PART_OF_THE_PROGRAM and (
            type(value) is not type(default) or value != default
        ):
            entries[key] = value
    return entries


class _Reader:
    def __init__(self, written: Written) -> None:
        self._imports = written.imports
        self._spaced: dict[str, str] = {}
        for use in uses_in(written.model, written.origin):
            with suppress(Fault):
                if use.role is not Role.TEXT:
                    self._spaced[use.text] = respaced(
                        use.text, wrong_gaps(use.text, tokens_of(use))
                    )

    def parts(self, model: Model, origin: Origin) -> Iterator[Part]:
        for key, value in _entries(model).items():
            place = origin[key]
            if key == "assert":
                yield from (self._part(key, "", x, place[at]) for at, x in enumerate(value))
            elif key == "cases":
                yield from (self._part("", f"case{at}", x, place[at]) for at, x in enumerate(value))
            elif key == "loop":
                yield from self.parts(value, place)
            elif is_section(model, key, value) or key == "sizes":
                yield from self._section(key.removesuffix("s"), value, place)
            else:
                yield self._part("", key, value, place)

    def _section(self, kind: str, section: Any, origin: Origin) -> Iterator[Part]:
        items = items_of(section, origin)
        if isinstance(section, Mapping) and kind not in ("input", "output"):
            places = {key: at for at, key in enumerate(section)}
            items.sort(key=lambda item: places[item.key])
        for key, value, place in items:
            name = unicodedata.normalize("NFKC", self._text(key))
            bare = name if kind == "output" else ""
            part = self._part(kind, name, bare if value is BARE else value, place)
            part.is_ordered = kind in ("input", "output")
            if kind == "import" and name in self._imports:
                own = Part("", "file", part.expression, part.span)
                part.parts = [own, *written_parts(self._imports[name])]
            yield part

    def _part(self, kind: str, name: str, value: object, origin: Origin) -> Part:
        if isinstance(value, _NESTED):
            return Part(kind, name, "{}", origin.key, list(self.parts(value, origin)))
        return Part(kind, name, self._text(value), origin.key)

    def _text(self, value: object) -> str:
        """As YAML would have it on one line, but for the quotes."""
        match value:
            case str():
                return self._spaced.get(value, value)
            case Model():
                entries = _entries(value)
                if entries.keys() == {short := _SHORT_FORMS.get(type(value), "value")}:
                    return self._text(entries[short])
                return self._text(entries)
            case Mapping():
                return f"{{{', '.join(f'{k}: {self._text(value[k])}' for k in sorted(value))}}}"
            case list() | tuple():
                return f"[{', '.join(map(self._text, value))}]"
            case int() | float() | None:
                return spell(value)
        assert isinstance(value, ArrayValue)
        return str(info_of(value.__array__()))
