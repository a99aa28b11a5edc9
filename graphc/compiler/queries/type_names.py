"""How the type of a value is written for a reader."""

from __future__ import annotations

from collections.abc import Iterable

from graphc.compiler.static.values import Computed, Record, Unavailable, Value, as_items, describe
from graphc.compiler.tree import Definition, Kind
from graphc_schema.diagnostics.wording import shorten
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.definition import spell
from graphc_schema.types import Size

_MOST_FIELDS = 8
_DEEPEST = 2


def types_of(values: Iterable[Value]) -> list[str]:
    """Each different one, in the order in which they were built."""
    known = (value for value in values if not isinstance(value, Unavailable))
    return list(dict.fromkeys(_type_of(value, _DEEPEST) for value in known))


def types_of_name(definition: Definition | None, values: Iterable[Value]) -> list[str]:
    """A size that is open shows what it may be, where its value would only repeat its name."""
    values = list(values)
    if definition and definition.kind is Kind.SIZE:
        for value in values:
            if isinstance(value, Size) and definition.name in value.sizes:
                return [str(value.sizes.bounds[definition.name])]
    return types_of(values)


def _type_of(value: Value, depth: int) -> str:
    """What is static and has no type yet is shown as itself."""
    if isinstance(value, Unavailable):
        return "?"
    if isinstance(value, Tensor):
        return str(value.info)
    if isinstance(value, Computed):
        kind = {int: "an integer", float: "a float", bool: "a bool"}[value.kind]
        return f"{kind} that depends on {', '.join(value.names)}"
    if (items := as_items(value)) is not None:
        parts = [_type_of(item, depth - 1) for item in items[:_MOST_FIELDS]] if depth else []
        return f"[{_joined(parts, len(items))}]"
    if isinstance(value, Record):
        names = value.names()[:_MOST_FIELDS] if depth else []
        parts = [f"{name}: {_type_of(value.fields[name], depth - 1)}" for name in names]
        return f"{{{_joined(parts, len(value.fields))}}}"
    return shorten(spell(value), 40) if isinstance(value, str) else describe(value)


def _joined(parts: list[str], count: int) -> str:
    return ", ".join(parts + ["..."] * (count > len(parts)))
