"""The tree of an expression."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from graphc_schema.diagnostics.span import Span

NamePath: TypeAlias = tuple[str, ...]
"""A dotted name, split at its dots."""


class Constant(NamedTuple):
    """A number, a string, null, `...`, a dtype's name, or nested lists of numbers."""

    span: Span
    value: Any


class Name(NamedTuple):
    span: Span
    id: str


class ListOf(NamedTuple):
    span: Span
    items: Sequence[Expr]


class Select(NamedTuple):
    span: Span
    base: Expr
    field: str
    field_span: Span


class Slice(NamedTuple):
    span: Span
    bounds: tuple[Expr | None, Expr | None, Expr | None]


class Subscript(NamedTuple):
    span: Span
    base: Expr
    items: Sequence[Expr]


class AtUpdate(NamedTuple):
    """`base.at[items].set(value)`, or `.add(value)`."""

    span: Span
    base: Expr
    items: Sequence[Expr]
    adds: bool
    value: Expr


class Unary(NamedTuple):
    span: Span
    symbol: str
    operand: Expr


class Binary(NamedTuple):
    span: Span
    symbol: str
    left: Expr
    right: Expr


class Conditional(NamedTuple):
    span: Span
    condition: Expr
    then: Expr
    otherwise: Expr


class GraphName(NamedTuple):
    """An argument that names a graph or a built-in. It is parsed as a value, and replaced once the
    callee is known."""

    span: Span
    path: NamePath


class Keyword(NamedTuple):
    """`role` is `input`, `param` or `graph` where a long-form node says which it must be."""

    span: Span
    name: str
    value: Expr
    role: str | None = None


class Call(NamedTuple):
    """`kind` is `op` or `graph` where a long-form node says which the callee must be, and `passed`
    for a `GraphName`, which is checked like a call."""

    span: Span
    callee: NamePath
    callee_span: Span
    arguments: list[Expr]
    keywords: list[Keyword]
    kind: str | None = None


class Broken(NamedTuple):
    """Stands for an expression whose mistake has been reported. Its `sound` parts, whose names are
    all known, may have mistakes of their own."""

    span: Span
    sound: Sequence[Expr] = ()


Expr: TypeAlias = (
    Constant
    | Name
    | ListOf
    | Select
    | Slice
    | Subscript
    | AtUpdate
    | Unary
    | Binary
    | Conditional
    | Call
    | GraphName
    | Broken
)


class Parsed(NamedTuple):
    """An expression and what it refers to. `mentions` are its parts that name a value, each with
    all the fields that are spelled out after the name."""

    expr: Expr
    mentions: Sequence[Expr]
    calls: Sequence[Call]


def spelling(expr: Expr) -> list[tuple[str, Span]]:
    """The parts of the dotted name that an expression is, with their places, or else nothing."""
    fields = []
    while not isinstance(expr, Name):
        if isinstance(expr, Select):
            fields.append((expr.field, expr.field_span))
        elif isinstance(expr, Subscript) and (field := literal_field(expr.items)) is not None:
            fields.append((field, expr.span))
        else:
            return []
        expr = expr.base
    return [(expr.id, expr.span), *fields[::-1]]


def path_of(expr: Expr) -> NamePath | None:
    return tuple(part for part, _ in spelling(expr)) or None


def literal_field(items: Sequence[Expr]) -> str | None:
    if len(items) == 1 and isinstance(items[0], Constant) and type(items[0].value) in (int, str):
        return str(items[0].value)
    return None


def parts_outside(expr: Expr, mistakes: Sequence[Span]) -> list[Expr]:
    """The largest parts of an expression that hold none of some places, and are sure to be
    built."""
    sound: list[Expr] = []
    pending = [expr]
    while pending:
        part = pending.pop()
        if not isinstance(part, Slice | GraphName) and not any(
            part.span.start <= span.start < part.span.end for span in mistakes
        ):
            sound.append(part)
            continue
        match part:
            case Call():
                pending += [*part.arguments, *(keyword.value for keyword in part.keywords)]
            case Binary():
                pending += [part.left, part.right]
            case Unary(_, _, inner) | Conditional(_, inner):
                pending.append(inner)
            case ListOf():
                pending += part.items
            case Subscript() | AtUpdate():
                pending += part.items
    return sound
