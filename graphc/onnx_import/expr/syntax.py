"""The spec in the making: a graph of expressions, of which `printer` later names some.

An expression belongs to the innermost block that was open when it was made. Serial numbers record
that, so making one needs no reference to a block.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from graphc_schema.diagnostics.specs.limits import LONGEST_FORMULA
from graphc_schema.ops.definition import spell
from graphc_schema.spec.expressions.operators import COMPARISON, OR, POWER, PRECEDENCE, SIGN
from graphc_schema.types import Array, Size
from graphc_schema.types.sizes import Condition

ATOM = POWER + 1
"""The precedence of what never needs parentheses."""

SPLICED = "list"
"""The kind of a list of operands, which is part of its call and never has a name."""
next_serial = itertools.count().__next__


class Slot(NamedTuple):
    """A part of an expression. One that binds less tightly than `least` gets parentheses."""

    expr: Expr
    least: int = 0


Piece: TypeAlias = str | Slot


@dataclass(eq=False)
class Expr:
    """A `floating` expression is a literal or a size: it is written out wherever it is used."""

    pieces: Sequence[Piece] = ()
    precedence: int = ATOM
    floating: bool = False
    hint: str = ""
    """What to call it, if it needs a name."""
    kind: str = "value"
    """What to call it if there is no hint."""
    serial: int = field(default_factory=next_serial)
    wants_node: bool = False
    """Whether it gets a name even if one short line would hold it."""

    def parts(self) -> list[Expr]:
        """The expressions that are evaluated where this one is."""
        return [piece.expr for piece in self.pieces if isinstance(piece, Slot)]


class Name(Expr):
    """An input, a variable, or one of a loop's own names."""


@dataclass(eq=False, kw_only=True)
class Stored(Expr):
    """A tensor in the file beside the spec."""

    array: Array


class Weight(Stored):
    """A parameter. Two are never the same one, even if their values are."""


class Kept(Expr):
    """Stands among a block's assertions for a site that checks something. The site must stay even
    if nothing but the shapes of its results is used."""


def kept(result: Expr) -> Kept:
    return Kept([Slot(result)], floating=True)


class Block(NamedTuple):
    """The expressions made since serial number `first`, as far as the results need them."""

    first: int
    outputs: Mapping[str, Expr]
    assertions: Sequence[Expr] = ()


@dataclass(eq=False, kw_only=True)
class LoopExpr(Expr):
    body: Block
    times: Expr | None
    index: Name
    scans: Mapping[Name, Expr]
    carries: Mapping[Name, Expr]
    next: Mapping[Name, Expr]
    stacks: Mapping[Name, Expr]
    while_: Name | None
    until: Expr | None
    reverse: bool

    def parts(self) -> list[Expr]:
        return [*filter(None, [self.times]), *self.scans.values(), *self.carries.values()]


@dataclass(eq=False, kw_only=True)
class IfExpr(Expr):
    condition: Expr
    then: Block
    otherwise: Block

    def parts(self) -> list[Expr]:
        return [self.condition]


@dataclass(eq=False)
class Function:
    """A graph that reads nothing around it but sizes, params and stored tensors."""

    hint: str
    inputs: Sequence[Name]
    body: Block


@dataclass(eq=False, kw_only=True)
class CallExpr(Expr):
    callee: Function
    arguments: Mapping[Name, Expr]


def text(spelling: str) -> Expr:
    return Expr([spelling], SIGN if spelling.startswith("-") else ATOM, floating=True)


def spelling(value: object) -> Expr:
    """Of a size, a condition on sizes, or a plain value."""
    if isinstance(value, Size) and isinstance(value.formula, tuple):
        return Expr([str(value)], PRECEDENCE.get(value.formula[0], ATOM), floating=True)
    if isinstance(value, Condition):
        return Expr([str(value)], OR, floating=True)
    return listed(map(spelling, value)) if isinstance(value, list | tuple) else text(spell(value))


def written_out(part: Slot) -> str | None:
    """As one line that can stand anywhere. None if it is too long, or reads a name or a site."""
    line = ""
    for piece in part.expr.pieces:
        more = piece if isinstance(piece, str) else written_out(piece)
        if more is None or len(line := line + more) > LONGEST_FORMULA // 2:
            return None
    return f"({line})" if part.expr.precedence < part.least else line or None


def joined(items: Iterable[Sequence[Piece]]) -> list[Piece]:
    return [piece for item in items for piece in (", ", *item)][1:]


def listed(items: Iterable[Expr]) -> Expr:
    return Expr(["[", *joined([Slot(item)] for item in items), "]"], floating=True)


def called(
    name: str, *arguments: Expr, keywords: Mapping[str, Expr] = {}, floating: bool = False
) -> Expr:
    items: list[Sequence[Piece]] = [[Slot(argument)] for argument in arguments]
    items += [[f"{key}=", Slot(value)] for key, value in keywords.items()]
    return Expr([f"{name}(", *joined(items), ")"], floating=floating, kind=name)


def infix(symbol: str, left: Expr, right: Expr, *, floating: bool = False) -> Expr:
    level = PRECEDENCE[symbol]
    least_on_left = level + 1 if level in (COMPARISON, POWER) else level
    return Expr([Slot(left, least_on_left), f" {symbol} ", Slot(right, level + 1)], level, floating)


def suffixed(base: Expr, *suffix: Piece, floating: bool = False) -> Expr:
    return Expr([Slot(base, ATOM), *suffix], floating=floating)
