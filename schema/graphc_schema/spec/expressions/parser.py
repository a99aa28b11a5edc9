"""Parses an expression: a subset of Python's syntax, with Python's precedence.

Python's own parser is not used. It stops at a few hundred terms, warns through a global switch,
and words its errors for another language.
"""

import itertools
import re
from collections.abc import Callable
from typing import Any

from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.span import Span
from graphc_schema.diagnostics.specs.limits import MAX_NESTING, nested_too_deeply
from graphc_schema.diagnostics.specs.reading import bad_expression, not_in_language
from graphc_schema.diagnostics.wording import shorten
from graphc_schema.spec.expressions.operators import COMPARISON, NOT, OR, POWER, PRECEDENCE, SIGN
from graphc_schema.spec.expressions.syntax import (
    AtUpdate,
    Binary,
    Call,
    Conditional,
    Constant,
    Expr,
    Keyword,
    ListOf,
    Name,
    Parsed,
    Select,
    Slice,
    Subscript,
    Unary,
    literal_field,
    path_of,
)
from graphc_schema.spec.expressions.tokens import WORD_VALUES, tokenize
from graphc_schema.spec.origin import Locator
from graphc_schema.types import DTYPE_NAMES
from graphc_schema.types.number_text import read_float_text, read_integer_text

_FOREIGN = {
    "lambda": ("`lambda`", "define a graph under `graphs`"),
    "for": ("comprehensions", "use a `loop` with `stack`, and `unroll: true` if need be"),
    "in": ("`in`", "compare, as in `any(x == [1, 2])`"),
    "is": ("`is`", "compare with `==`"),
    "!": ("`!`", "write `not x`"),
    "&&": ("`&&`", "write `and`"),
    "||": ("`||`", "write `or`"),
    "?": ("`?`", "write `a if c else b`"),
    ":=": ("`:=`", "give the value a node of its own"),
    "=": ("`=` outside a call", "compare with `==`"),
    "{": ("braces", "make a record with `record(a=x, b=y)`"),
    "*": ("unpacking with `*`", "pass the list itself"),
}
_ESCAPES = {"n": "\n", "t": "\t", "\\": "\\", "'": "'", '"': '"'}


def parse_expression(text: str, locate: Locator) -> Parsed:
    return _Parser(text, locate).whole()


class _Parser:
    def __init__(self, text: str, locate: Locator) -> None:
        self._tokens = iter(tokenize(text, locate))
        self._locate = locate
        self._mentions: list[Expr] = []
        self._calls: list[Call] = []
        self._depth = 0
        self._end = 0
        self._kind, self._text, self._start, self._stop = next(self._tokens)

    def _advance(self) -> None:
        self._end = self._stop
        self._kind, self._text, self._start, self._stop = next(self._tokens)

    def _accept(self, kind: str) -> bool:
        if self._kind != kind:
            return False
        self._advance()
        return True

    def _expect(self, kind: str) -> None:
        if not self._accept(kind):
            raise self._unexpected(f"`{kind}`")

    def _here(self) -> Span:
        return self._locate(self._start, self._stop)

    def _since(self, start: int) -> Span:
        return self._locate(start, self._end)

    def _unexpected(self, expected: str) -> Fault:
        if self._kind in _FOREIGN:
            fault = not_in_language(*_FOREIGN[self._kind])
        elif self._kind in ("'", '"'):
            fault = bad_expression("this string is never closed")
        elif self._kind == "end":
            fault = bad_expression(f"it ends where {expected} should follow")
        else:
            fault = bad_expression(f"expected {expected}, found `{shorten(self._text, 30)}`")
        return fault.at(self._here())

    def whole(self) -> Parsed:
        expr = self._expression()
        if self._kind == ",":
            fix = "remove it; a list takes brackets, and a decimal a point, as in `[0.5, 2]`"
            fault = bad_expression("a comma stands outside any brackets", fix)
            raise fault.at(self._here())
        if self._kind != "end":
            raise self._unexpected("an operator")
        return Parsed(expr, self._mentions, self._calls)

    def _deeper(self) -> None:
        self._depth += 1
        if self._depth > MAX_NESTING + 1:
            raise nested_too_deeply("brackets and operators").at(self._here())

    def _expression(self) -> Expr:
        self._deeper()
        start = self._start
        expr = self._operation(OR)
        if self._accept("if"):
            condition = self._operation(OR)
            self._expect("else")
            otherwise = self._expression()
            expr = Conditional(self._since(start), condition, expr, otherwise)
        self._depth -= 1
        return expr

    def _operation(self, least: int) -> Expr:
        start, symbol = self._start, self._kind
        left: Expr
        if symbol in ("-", "+", "~") or (symbol == "not" and least <= NOT):
            self._advance()
            operand = self._nested(NOT if symbol == "not" else SIGN)
            left = Unary(self._since(start), symbol, operand)
        else:
            left = self._postfix()
        while (level := PRECEDENCE.get(symbol := self._kind, 0)) >= least:
            self._advance()
            right = self._nested(SIGN) if level == POWER else self._operation(level + 1)
            left = Binary(self._since(start), symbol, left, right)
            if level == COMPARISON == PRECEDENCE.get(self._kind):
                fault = not_in_language("chained comparisons", "write `a < b and b < c`")
                raise fault.at(self._locate(start, self._stop))
        return left

    def _nested(self, least: int) -> Expr:
        self._deeper()
        expr = self._operation(least)
        self._depth -= 1
        return expr

    def _postfix(self) -> Expr:
        start, depth = self._start, self._depth
        if is_mentioned := self._kind == "word" and self._text not in WORD_VALUES:
            expr: Expr = Name(self._locate(start, self._stop), self._text)
            self._mentions.append(expr)
            self._advance()
        else:
            expr = self._atom()
        field: str | None
        while self._kind in (".", "[", "("):
            if self._kind == "(":
                expr, field = self._call(expr, start, is_mentioned), None
            elif self._accept("["):
                items = self._items(self._index, "]")
                if not items:
                    raise bad_expression("the brackets hold no index").at(self._since(start))
                expr, field = Subscript(self._since(start), expr, items), literal_field(items)
            else:
                expr = self._field(expr, start)
                field = expr.field
            # The fields spelled after a name narrow what the expression depends on.
            if is_mentioned := is_mentioned and field is not None:
                self._mentions[-1] = expr
            if self._kind in (".", "[", "("):
                self._deeper()
        if self._kind == "number" and self._text.startswith(".") and self._start == self._end:
            fault = not_in_language("numbers after a dot", f"write `[{self._text[1:]}]`")
            raise fault.at(self._here())
        self._depth = depth
        return expr

    def _field(self, base: Expr, start: int) -> Select:
        self._advance()
        name, span = self._text, self._here()
        if not name.isidentifier():
            raise self._unexpected("a field's name")
        self._advance()
        return Select(self._since(start), base, name, span)

    def _atom(self) -> Expr:
        kind, text, start = self._kind, self._text, self._start
        if kind not in ("word", "number", "string", "...", "[", "("):
            raise self._unexpected("a value")
        self._advance()
        if kind == "[":
            items = self._items(self._expression, "]")
            return ListOf(self._since(start), items)
        if kind == "(":
            return self._parenthesised(start)
        try:
            return Constant(self._since(start), _value_of(kind, text))
        except Fault as fault:
            raise fault.at(self._since(start)) from None

    def _parenthesised(self, start: int) -> Expr:
        """A tuple, as numpy users write a shape, is a list."""
        items = []
        if self._kind != ")":
            items.append(self._expression())
            if self._accept(")"):
                return items[0]
            if not self._accept(","):
                raise self._unexpected("`)`")
        items += self._items(self._expression, ")")
        return ListOf(self._since(start), items)

    def _items(self, parse: Callable[[], Any], closer: str) -> list[Any]:
        items, opened = [], self._end
        while not self._accept(closer):
            items.append(parse())
            if self._kind == "end":
                fault = bad_expression("this bracket is never closed", f"add `{closer}`")
                raise fault.at(self._locate(opened - 1, opened))
            if not self._accept(",") and self._kind != closer:
                raise self._unexpected(f"`,` or `{closer}`")
        return items

    def _index(self) -> Expr:
        start = self._start
        bounds = [None if self._kind == ":" else self._expression()]
        while len(bounds) < 3 and self._accept(":"):
            bounds.append(None if self._kind in (":", ",", "]") else self._expression())
        if len(bounds) == 1 and bounds[0] is not None:
            return bounds[0]
        first, stop, step, *_ = *bounds, None, None
        return Slice(self._since(start), (first, stop, step))

    def _call(self, callee: Expr, start: int, is_mentioned: bool) -> Expr:
        match callee:
            case Select(_, Subscript(_, Select(_, base, "at"), items), "set" | "add" as method):
                self._advance()
                value = self._expression()
                self._accept(",")
                self._expect(")")
                return AtUpdate(self._since(start), base, items, method == "add", value)
            case Select(_, Subscript(_, Select(_, _, "at")), method, span):
                raise not_in_language(f"`.at[...].{method}`", "use `.set` or `.add`").at(span)
        path = path_of(callee)
        if path is None or not is_mentioned:
            if isinstance(callee, Select):
                fix = f"call the op, as in `{callee.field}(x, ...)`"
                raise not_in_language("methods", fix).at(callee.field_span)
            fault = bad_expression("only an op or a graph can be called").at(callee.span)
            if isinstance(callee, Constant) and callee.value in DTYPE_NAMES:
                raise fault.helping(f"write `cast(x, {callee.value})`")
            raise fault
        self._mentions.pop()
        self._advance()
        given = self._items(self._argument, ")")
        arguments = list(itertools.takewhile(lambda item: not isinstance(item, Keyword), given))
        keywords = given[len(arguments) :]
        for item in keywords:
            if not isinstance(item, Keyword):
                raise bad_expression("an argument by position follows one by name").at(item.span)
        call = Call(self._since(start), path, callee.span, arguments, keywords)
        self._calls.append(call)
        return call

    def _argument(self) -> Expr | Keyword:
        is_word, expr = self._kind == "word", self._expression()
        if is_word and isinstance(expr, Name) and self._accept("="):
            self._mentions.pop()
            return Keyword(expr.span, expr.id, self._expression())
        return expr


def _value_of(kind: str, text: str) -> object:
    if kind == "word":
        return WORD_VALUES[text]
    if kind == "string":
        return re.sub(r"\\(.)", _unescape, text[1:-1].replace("\n", " "))
    if kind == "...":
        return ...
    try:
        if text[:2].lower() in ("0x", "0o", "0b"):
            return read_integer_text(text, 0)
        return read_integer_text(text) if text.replace("_", "").isdigit() else read_float_text(text)
    except Fault:
        raise
    except ValueError:
        raise bad_expression(f"`{shorten(text, 30)}` is not a number") from None


def _unescape(found: re.Match[str]) -> str:
    if found[1] not in _ESCAPES:
        raise bad_expression(f"`{found[0]}` is not an escape", "write `\\\\` for a backslash")
    return _ESCAPES[found[1]]
