"""Reads the start of an expression, which the parser would refuse."""

from __future__ import annotations

import re
from typing import NamedTuple

from graphc_schema.spec.expressions.syntax import NamePath

_PIECE = re.compile(
    r"""(?P<string>"[^"]*"|'[^']*')|(?P<quote>["'])|(?P<keyword>\w+)\s*=(?!=)|\w+|\S"""
)


class Unfinished(NamedTuple):
    base: str | None = None
    """What stands before the dot, if the next word is a field."""
    callee: NamePath | None = None
    """Whose argument the next word starts."""
    keywords: frozenset[str] = frozenset()
    """Those that the callee has been given."""


class _Level:
    """The inside of one pair of brackets. `operand` is where its last chain of names, calls and
    subscripts starts."""

    def __init__(self, callee: str | None = None) -> None:
        self.callee = callee
        self.keywords: set[str] = set()
        self.operand: int | None = None


def read_unfinished(text: str) -> Unfinished | None:
    """None where no name can follow: in a string, or after a number's point."""
    levels, last = [_Level()], ""
    for piece in _PIECE.finditer(text):
        level, word = levels[-1], piece[0]
        if piece["quote"]:
            return None
        if piece["keyword"]:
            level.keywords.add(piece["keyword"])
            level.operand = None
        elif word in "([":
            called = None if level.operand is None else text[level.operand : piece.start()]
            level.operand = piece.start() if level.operand is None else level.operand
            levels.append(_Level(called if word == "(" else None))
        elif word in ")]":
            levels = levels[:-1] or levels
        elif word in ("and", "or", "not", "if", "else") or not re.match(r"[\w.]", word):
            level.operand = None
        elif word != "." and last != ".":
            level.operand = piece.start()
        last = word
    level = levels[-1]
    if last == ".":
        base = "" if level.operand is None else text[level.operand : text.rindex(".")].strip()
        return Unfinished(base) if base and not base[0].isdigit() else None
    if last in ("(", ",") and level.callee:
        return Unfinished(None, tuple(level.callee.strip().split(".")), frozenset(level.keywords))
    return Unfinished()
