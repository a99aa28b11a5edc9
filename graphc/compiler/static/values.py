"""What an expression can be at build time.

A value is an IR tensor, a weak number, a string, null, a list, a record, or unavailable. A weak
number is Python's, or is *open*: the sizes of a run decide it.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import EllipsisType
from typing import Any, NamedTuple, NoReturn, TypeAlias

from graphc.compiler.report import Poisoned
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.span import Span
from graphc_schema.diagnostics.specs.naming import unknown_field
from graphc_schema.diagnostics.specs.typing_rules import wrong_value
from graphc_schema.diagnostics.wording import counted, listing, shorten
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.definition import Attrs, OpDef, spell
from graphc_schema.spec.expressions.syntax import NamePath
from graphc_schema.types import Number, Size
from graphc_schema.types.sizes import Condition


class Record:
    """Values under field names. An `ordered` one holds results that can be used by position."""

    __slots__ = ("fields", "ordered")

    def __init__(self, fields: dict[str, Value] | None = None, ordered: bool = False) -> None:
        self.fields = fields or {}
        self.ordered = ordered

    def names(self) -> list[str]:
        return list(self.fields) if self.ordered else sorted(self.fields, key=field_order)

    def as_list(self) -> list[Value] | None:
        """The items, if the fields are 0 to n."""
        names = [str(number) for number in range(len(self.fields))]
        is_list = names and self.fields.keys() == set(names)
        return [self.fields[name] for name in names] if is_list else None

    def select(self, name: str) -> Value:
        if name not in self.fields:
            raise unknown_field(name, self.names())
        return available(self.fields[name])

    def get(self, path: NamePath, otherwise: Value = None) -> Value:
        value: Value = self
        for name in path:
            if not isinstance(value, Record) or name not in value.fields:
                return otherwise
            value = value.fields[name]
        return value

    def put(self, path: NamePath, value: Value) -> None:
        record = self
        for name in path[:-1]:
            inner = record.fields.setdefault(name, Record())
            assert isinstance(inner, Record)
            record = inner
        record.fields[path[-1]] = value


class Unavailable(NamedTuple):
    """A value that could not be computed. Using it raises `fault`, or nothing new if that has been
    reported. With a `stand_in` of its kind, it is a weak number that fails only when it is
    needed."""

    fault: Fault | None = None
    stand_in: Number | None = None

    def refuse(self) -> NoReturn:
        raise self.fault or Poisoned()


POISON = Unavailable()


@dataclass(frozen=True, eq=False)
class Computed:
    """An open number that no proof can follow, such as `sqrt(n)`. A run computes it."""

    definition: OpDef
    operands: Sequence[Any]
    attrs: Attrs
    kind: type
    span: Span

    @cached_property
    def names(self) -> list[str]:
        """The sizes that it is made of."""
        return [*dict.fromkeys(name for x in self.operands for name in getattr(x, "names", ()))]

    def __repr__(self) -> str:
        return f"`{shorten(self.span.text, 40)}`"


Open: TypeAlias = Size | Condition | Computed

Value: TypeAlias = (
    "Tensor | Number | Open | str | EllipsisType | list[Value] | Record | Unavailable | None"
)


def stand_in(value: Any) -> Any:
    """A number of the kind of a weak one that has no value yet. Anything else stands for itself."""
    if isinstance(value, Unavailable):
        return value.stand_in
    if isinstance(value, Computed):
        return value.kind(1)
    return 1 if isinstance(value, Size) else isinstance(value, Condition) or value


def available(value: Value) -> Value:
    if isinstance(value, Unavailable) and value.stand_in is None:
        value.refuse()
    return value


def select_path(value: Value, path: NamePath, span: Span) -> Value:
    for name in path:
        if not isinstance(value, Record):
            raise wrong_value(f"a record with the field `{name}`", describe(value)).at(span)
        if name not in value.fields:
            raise unknown_field(name, value.names()).at(span)
        value = available(value.fields[name])
    return value


def is_weak_number(value: Value) -> bool:
    return isinstance(value, int | float) or isinstance(stand_in(value), int | float)


def field_order(name: str) -> tuple[bool, int, str]:
    is_number = name.isascii() and name.isdigit()
    return not is_number, len(name) if is_number else 0, name


def as_items(value: Value) -> list[Value] | None:
    if isinstance(value, Record):
        return value.as_list()
    return value if isinstance(value, list) else None


def holds_records(value: Value) -> bool:
    """Whether it is a record or a list of records, and so cannot stand for one tensor."""
    return isinstance(value, Record) or (
        isinstance(value, list) and any(isinstance(item, Record) for item in value)
    )


def children(value: Value) -> list[tuple[str, Value]] | None:
    if isinstance(value, Record):
        return [(name, value.fields[name]) for name in value.names()]
    if isinstance(value, list):
        return [(str(index), item) for index, item in enumerate(value)]
    return None


def walk(value: Value, name: str = "") -> Iterator[tuple[str, Value]]:
    """Each leaf under lists and records, with its dotted name."""
    parts = children(value)
    if parts is None:
        yield name, value
    for field, part in parts or ():
        yield from walk(part, f"{name}.{field}" if name else field)


def tensors_in(value: Value, name: str = "") -> list[tuple[str, Tensor]]:
    if isinstance(value, Tensor):
        return [(name, value)]
    return [(path, leaf) for path, leaf in walk(value, name) if isinstance(leaf, Tensor)]


def map_fields(value: Value, change: Callable[[Value], Value]) -> Value:
    """Applies a function to whatever is not a record, in the order of `walk`."""
    if isinstance(value, Record):
        fields = {name: map_fields(value.fields[name], change) for name in value.names()}
        return Record(fields, value.ordered)
    return change(value)


def with_tensors(value: Value, tensors: Iterator[Value]) -> Value:
    """The same structure, with its tensors replaced in the order of `walk`."""
    if isinstance(value, Tensor):
        return next(tensors)
    if isinstance(value, list):
        return [with_tensors(item, tensors) for item in value]
    if isinstance(value, Record):
        return map_fields(value, lambda field: with_tensors(field, tensors))
    return value


def signature(value: Value) -> Hashable:
    """Equal for two values that a graph would be built alike for."""
    if isinstance(value, Tensor):
        return value.info
    if isinstance(value, Unavailable | Open):
        return value
    parts = children(value)
    if parts is None:
        return repr(value)
    kind = value.ordered if isinstance(value, Record) else None
    return kind, tuple([(name, signature(part)) for name, part in parts])


def describe(value: Value) -> str:
    match value:
        case Tensor():
            return str(value.info)
        case Record():
            return f"a record of {listing(value.names())}" if value.fields else "no result"
        case list():
            return f"a list of {counted(len(value), 'item')}"
        case Unavailable():
            return "a number"
        case str():
            return f"the string {shorten(spell(value), 40)}"
        case EllipsisType():
            return "`...`"
    return spell(value)
