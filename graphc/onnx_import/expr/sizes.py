"""Integers that depend on params. Arithmetic on them writes the expression that the spec needs."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import NoReturn, TypeAlias

from graphc.onnx_import.expr.syntax import ATOM, Expr, Slot, called, infix, suffixed, text
from graphc.onnx_import.refusals import FREEZE_DIMENSION, Unsupported
from graphc_schema.spec.expressions.operators import SIGN

Size: TypeAlias = "int | Symbol"

_OPERATIONS: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": operator.floordiv,
    "%": operator.mod,
}
_NEUTRAL_ON_THE_RIGHT = {"+": 0, "-": 0, "*": 1, "//": 1}


def _method(symbol: str, reflected: bool = False) -> Callable[[Symbol, Size], Size]:
    def method(self: Symbol, other: Size) -> Size:
        if not isinstance(other, int | Symbol):
            return NotImplemented
        return _combine(symbol, *((other, self) if reflected else (self, other)))

    return method


@dataclass(frozen=True)
class Symbol:
    """Two symbols are equal if they are written alike. Whatever else would need the value, such
    as `<`, `range` or `if`, refuses the node: the spec must be right for every value."""

    key: Hashable
    expr: Expr = field(compare=False)
    example: int = field(compare=False)
    """The value at the params' defaults."""
    is_natural: bool = field(compare=False, default=True)
    """Whether it is known not to be negative."""
    newest: int = field(compare=False, default=-1)
    """The greatest serial number among the tensors that it mentions."""
    length: int = field(compare=False, default=1)

    __add__, __radd__ = _method("+"), _method("+", reflected=True)
    __sub__, __rsub__ = _method("-"), _method("-", reflected=True)
    __mul__, __rmul__ = _method("*"), _method("*", reflected=True)
    __floordiv__, __rfloordiv__ = _method("//"), _method("//", reflected=True)
    __mod__, __rmod__ = _method("%"), _method("%", reflected=True)

    def __neg__(self) -> Size:
        expr = Expr(["-", Slot(self.expr, ATOM)], SIGN, floating=True)
        return _derived("neg", expr, -self.example, False, self)

    def _refuse(self, *other: object) -> NoReturn:
        raise Unsupported(
            "it needs a fixed size where the model has a named dimension", FREEZE_DIMENSION
        )

    __bool__ = __index__ = __float__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse


def param(name: str, default: int) -> Symbol:
    return Symbol(name, text(name), default)


def dimension_of(tensor: Expr, axis: int, size: int) -> Symbol:
    expr = suffixed(called("shape", tensor, floating=True), f"[{axis}]", floating=True)
    return Symbol((tensor, "shape", axis), expr, size, newest=tensor.serial)


def element_of(tensor: Expr, position: Sequence[int], value: int) -> Symbol:
    """An element of a static `i64` tensor."""
    expr = suffixed(tensor, str(list(position)), floating=True) if position else tensor
    return Symbol((tensor, tuple(position)), expr, value, False, tensor.serial)


def example(size: Size) -> int:
    return size.example if isinstance(size, Symbol) else size


def is_natural(size: Size) -> bool:
    return size.is_natural if isinstance(size, Symbol) else size >= 0


def size_expr(size: Size) -> Expr:
    return size.expr if isinstance(size, Symbol) else text(str(size))


def product(sizes: Iterable[Size]) -> Size:
    sizes = list(sizes)
    factor: Size = math.prod(size for size in sizes if isinstance(size, int))
    symbols: list[Size] = [size for size in sizes if isinstance(size, Symbol)]
    return reduce(operator.mul, [*symbols, factor])


def ceil_div(size: Size, divisor: Size) -> Size:
    """For a positive divisor."""
    return (size + (divisor - 1)) // divisor


def greater_of(one: Size, other: Size) -> Size:
    if other == 0 and is_natural(one):
        return one
    return _extreme("maximum", max, one, other, is_natural(one) or is_natural(other))


def lesser_of(one: Size, other: Size) -> Size:
    return _extreme("minimum", min, one, other, is_natural(one) and is_natural(other))


def choose(left: Size, comparison: str, right: Size, then: Size, otherwise: Size) -> Size:
    """`then if left < right else otherwise`, or the same with `==`."""
    holds = {"<": operator.lt, "==": operator.eq}[comparison](example(left), example(right))
    chosen = then if holds else otherwise
    if (isinstance(left, int) and isinstance(right, int)) or left == right or then == otherwise:
        return chosen
    test = infix(comparison, size_expr(left), size_expr(right), floating=True)
    expr = called("where", test, size_expr(then), size_expr(otherwise), floating=True)
    natural = is_natural(then) and is_natural(otherwise)
    return _derived(comparison, expr, example(chosen), natural, left, right, then, otherwise)


def _extreme(
    name: str, pick: Callable[[int, int], int], one: Size, other: Size, natural: bool
) -> Size:
    value = pick(example(one), example(other))
    if isinstance(one, int) and isinstance(other, int):
        return value
    expr = called(name, size_expr(one), size_expr(other), floating=True)
    return one if one == other else _derived(name, expr, value, natural, one, other)


def _combine(symbol: str, left: Size, right: Size) -> Size:
    if symbol in "+*" and isinstance(left, int):
        left, right = right, left
    if right == _NEUTRAL_ON_THE_RIGHT.get(symbol):
        return left
    if (symbol, right) in (("*", 0), ("%", 1), ("-", left)):
        return 0
    if symbol in "+-" and isinstance(right, int) and right < 0:
        symbol, right = "-" if symbol == "+" else "+", -right
    value = _OPERATIONS[symbol](example(left), example(right))
    expr = infix(symbol, size_expr(left), size_expr(right), floating=True)
    natural = symbol != "-" and is_natural(right) and (symbol == "%" or is_natural(left))
    return _derived(symbol, expr, value, natural, left, right)


def _derived(operation: str, expr: Expr, value: int, natural: bool, *parts: Size) -> Symbol:
    symbols = [part for part in parts if isinstance(part, Symbol)]
    newest = max(symbol.newest for symbol in symbols)
    length = 1 + sum(symbol.length for symbol in symbols)
    return Symbol((operation, *parts), expr, value, natural, newest, length)
