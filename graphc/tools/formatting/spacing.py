"""The canonical spacing, as what belongs in each gap between two tokens.

It is PEP 8's, except that a slice's colon never has spaces, which YAML would take for a mapping.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from graphc.tools.formatting.roles import Role, Use
from graphc_schema.spec.expressions.parser import parse_expression
from graphc_schema.spec.expressions.tokens import Token, tokenize
from graphc_schema.spec.expressions.type_text import split_type

_VALUE_ENDS = frozenset({"word", "number", "string", "...", ")", "]"})
_TIGHT_AFTER = frozenset({"(", "[", ".", ":", "=", "sign"})
_TIGHT_BEFORE = frozenset({")", "]", ",", ".", ":", "="})


class Gap(NamedTuple):
    """The characters from `start` up to `end` should be `wanted`."""

    start: int
    end: int
    wanted: str


def tokens_of(use: Use) -> Sequence[Token]:
    """Raises the fault of an expression or a type that does not parse."""
    text, origin, role = use
    if role is Role.TEXT:
        return [("text", text, 0, len(text))]
    if role is Role.UNPACKING:
        parts = re.finditer(r",|[^, ](?:[^,]*[^, ])?", text)
        return [("," if part[0] == "," else "word", part[0], *part.span()) for part in parts]
    locate = origin.locator(text)
    if role is not Role.TYPE:
        parse_expression(text, locate)
    elif (declared := split_type(text, origin)).sizes:
        parse_expression(declared.sizes, declared.locate_sizes)
    return tokenize(text, locate)[:-1]


def wrong_gaps(text: str, tokens: Sequence[Token]) -> list[Gap]:
    return [gap for gap in _gaps(text, tokens) if text[gap.start : gap.end] != gap.wanted]


def respaced(text: str, gaps: Sequence[Gap]) -> str:
    """The gaps are in order."""
    parts, at = [], 0
    for start, end, wanted in gaps:
        parts += [text[at:start], wanted]
        at = end
    return "".join([*parts, text[at:]])


def _gaps(text: str, tokens: Sequence[Token]) -> Iterator[Gap]:
    before, at = "(", 0
    for kind, _, start, end in tokens:
        yield Gap(at, start, " " if _is_spaced(before, kind) else "")
        if before == ".":
            # A field may be a reserved word.
            kind = "word"
        elif kind in ("-", "+", "~") and before not in _VALUE_ENDS:
            kind = "sign"
        before, at = kind, end
    yield Gap(at, len(text), "")


def _is_spaced(before: str, after: str) -> bool:
    # A number would take a dot for its own.
    if (before, after) in ((",", ":"), ("number", ".")):
        return True
    if before in _TIGHT_AFTER or after in _TIGHT_BEFORE:
        return False
    return not (after in ("(", "[") and before in _VALUE_ENDS)
