"""The words of an expression, and the rule for names."""

import keyword
import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import TypeAlias

from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.span import Source, Span
from graphc_schema.diagnostics.specs.limits import MAX_NESTING, nested_too_deeply
from graphc_schema.diagnostics.specs.naming import invalid_name
from graphc_schema.diagnostics.specs.reading import is_stray, not_in_language, stray_character
from graphc_schema.spec.expressions.syntax import NamePath
from graphc_schema.spec.origin import Locator
from graphc_schema.types import DTYPE_NAMES

Token: TypeAlias = tuple[str, str, int, int]
"""Its kind, its text, and where it starts and ends. An operator's or a keyword's kind is its
text."""

WORD_VALUES: dict[str, object] = {
    "true": True,
    "false": False,
    "null": None,
    "True": True,
    "False": False,
    "None": None,
    **{name: str(dtype) for name, dtype in DTYPE_NAMES.items()},
}
_LONGEST_REMEMBERED = 200
_KEYWORDS = frozenset(keyword.kwlist) - WORD_VALUES.keys()
_TOKEN = re.compile(
    r"""[ \t\n\r]*(?:
      (?P<word>(?:[A-Za-z_]|[^\x00-\x7f])(?:[0-9A-Za-z_]+|[^\x00-\x7f])*+)
    | (?P<number>0[xXoObB]\w+
        | (?:[0-9][0-9_]*(?:\.(?![A-DF-Za-df-z_])[0-9_]*)?|\.[0-9][0-9_]*)(?:[eE][-+]?[0-9]+)?)
    | (?P<string>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
    | (?P<comment>\#[^\n]*)
    | (?P<symbol>\.\.\.|\*\*|//|<<|>>|[<>=!:]=|&&|\|\||[^ \t\n\r])
    )""",
    re.VERBOSE | re.DOTALL,
)


def tokenize(text: str, locate: Locator) -> Sequence[Token]:
    return (len(text) <= _LONGEST_REMEMBERED and _remembered(text)) or _scan(text, locate)


@lru_cache(maxsize=8192)
def _remembered(text: str) -> Sequence[Token] | None:
    """An edit moves most expressions and changes few. A mistake is met again, at its true place."""
    try:
        return _scan(text, lambda start, end: Span(Source(""), start, end))
    except Fault:
        return None


def _scan(text: str, locate: Locator) -> Sequence[Token]:
    tokens = []
    for found in _TOKEN.finditer(text.rstrip(" \t\n\r")):
        kind = found.lastgroup or ""
        word, (start, end) = found[kind], found.span(kind)
        if kind == "word" and not word.isascii():
            for offset, char in enumerate(word, start):
                if not (char if offset == start else f"_{char}").isidentifier():
                    raise stray_character(char).at(locate(offset, offset + 1))
            word = normal_name(word)
        if kind == "comment":
            # Folding joins lines, after which a comment would swallow the rest of the expression.
            fault = not_in_language("comments", "put the comment outside the value")
            raise fault.at(locate(start, end))
        tokens.append((word if kind == "symbol" or word in _KEYWORDS else kind, word, start, end))
    last = tokens[-1] if tokens else ("", "", 0, 0)
    return [*tokens, ("end", "", last[2], last[3])]


def normal_name(name: str) -> str:
    """As in Python, two names are one if they have the same NFKC form."""
    return unicodedata.normalize("NFKC", name)


def parse_name(text: str, *, dotted: bool = True) -> NamePath:
    """Splits and checks a name. A field after a dot may also be a number, or a reserved word."""
    if not text.isascii():
        for char in filter(is_stray, text):
            raise stray_character(char)
        text = normal_name(text)
    if text.isidentifier() and text not in WORD_VALUES and text not in _KEYWORDS:
        return (text,)
    first, *fields = text.split(".") if dotted else (text,)
    if first in WORD_VALUES or first in _KEYWORDS:
        reason = "it is a dtype" if first in DTYPE_NAMES else "it is a reserved word"
        raise invalid_name(first, reason).helping("choose another name")
    if not first.isidentifier():
        raise invalid_name(text, "it is not an identifier")
    if len(fields) > MAX_NESTING:
        raise nested_too_deeply("fields")
    for field in fields:
        if not field.isidentifier() and not re.fullmatch("0|[1-9][0-9]{0,17}", field):
            raise invalid_name(text, f"`{field}` is neither an identifier nor a number")
    return (first, *fields)
