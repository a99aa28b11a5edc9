"""The value of each name of a spec, by the graph of the IR that it was built in."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias, cast

from graphc.compiler.lower.outline import Outliner
from graphc.compiler.static.values import Open, Unavailable, Value, children, describe, walk
from graphc.compiler.static.weak import weak_at
from graphc_schema.diagnostics.span import Span
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.provenance import Label
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.definition import spell
from graphc_schema.types import Number

Shown: TypeAlias = Tensor | Number | list[Number] | str
"""What is neither a tensor nor numbers is put in words."""


class Reading(NamedTuple):
    """Numbers that sizes decide."""

    value: Value

    @property
    def names(self) -> list[str]:
        return [name for _, x in walk(self.value) if isinstance(x, Open) for name in x.names]

    def at(self, sizes: Mapping[str, int]) -> Number | list[Number] | None:
        """None if they have no value there."""
        items = [weak_at(item, sizes) for _, item in walk(self.value)]
        numbers = [item for item in items if isinstance(item, int | float)]
        if len(numbers) < len(items):
            return None
        return numbers if isinstance(self.value, list) else numbers[0]


class NamedValue(NamedTuple):
    """The `label`'s path is `name`, and then the fields that lead to the value if that is a record.
    The value is there once the graph has run `position` ops."""

    name: str
    label: Label
    kind: str
    value: Shown
    position: int
    span: Span | None
    read: Reading | None = None


Outline: TypeAlias = Mapping[Graph, Sequence[NamedValue]]


def outline_of(record: Outliner) -> Outline:
    return {
        graph: [
            NamedValue(
                label.path, label._replace(path=path), kind.name.lower(), leaf, position, span, read
            )
            for label, kind, value, position, span in names.values()
            for path, leaf, read in _leaves(value, label.path)
        ]
        for graph, names in record.names.items()
    }


def _leaves(value: Value, path: str) -> Iterator[tuple[str, Shown, Reading | None]]:
    items = value if isinstance(value, list) else [value]
    if isinstance(value, Tensor) or all(isinstance(item, int | float) for item in items):
        yield path, cast(Shown, value), None
    elif all(isinstance(item, int | float | Open) for item in items):
        yield path, spell(value), Reading(value)
    elif parts := children(value):
        for field, part in parts:
            yield from _leaves(part, f"{path}.{field}")
    elif isinstance(value, Unavailable):
        yield path, "not computed", None
    else:
        yield path, spell(value) if isinstance(value, str) else describe(value), None
