"""A size as a plain tree, which is what gets printed, stored and turned into code."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias, TypeVar

Formula: TypeAlias = "int | str | tuple[str, Formula, Formula]"
"""A number, a size's name, or one of the `OPERATORS` with its operands. `//` and `%` round down,
their dividend may be negative, and their divisor is positive."""

OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": operator.floordiv,
    "%": operator.mod,
    "minimum": min,
    "maximum": max,
}

_T = TypeVar("_T")
_SUM, _PRODUCT, _WHOLE = range(3)


def fold_formula(
    formula: Formula, leaf: Callable[[int | str], _T], apply: Callable[[str, _T, _T], _T]
) -> _T:
    if isinstance(formula, int | str):
        return leaf(formula)
    symbol, left, right = formula
    return apply(symbol, fold_formula(left, leaf, apply), fold_formula(right, leaf, apply))


def formula_at(
    formula: Formula, sizes: Mapping[str, int], check: Callable[[int], None] = lambda value: None
) -> int:
    """`check` sees the result of each step."""

    def apply(symbol: str, left: int, right: int) -> int:
        result: int = OPERATORS[symbol](left, right)
        check(result)
        return result

    return fold_formula(formula, lambda leaf: sizes[leaf] if isinstance(leaf, str) else leaf, apply)


def spelled(formula: Formula) -> str:
    """As a spec would write it."""
    return fold_formula(formula, lambda leaf: (str(leaf), _WHOLE), _spell)[0]


def _spell(symbol: str, left: tuple[str, int], right: tuple[str, int]) -> tuple[str, int]:
    if symbol.isalpha():
        return f"{symbol}({left[0]}, {right[0]})", _WHOLE
    if symbol == "*" and left[0] == "-1" and right[1] == _WHOLE:
        return f"-{right[0]}", _PRODUCT
    level = _SUM if symbol in "+-" else _PRODUCT
    first = f"({left[0]})" if left[1] < level else left[0]
    second = f"({right[0]})" if right[1] <= level else right[0]
    return f"{first} {symbol} {second}", level
