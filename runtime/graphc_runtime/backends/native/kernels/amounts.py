"""Counts, costs and choices that may depend on the sizes of a run.

They compute like integers, and are integers wherever the sizes do not matter, so one piece of code
decides for a fixed shape now and for an open one in C. Unlike dimensions they are never proved
equal, which keeps them cheap. As a condition, an amount holds if it is above 0.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache, reduce
from typing import NamedTuple, NoReturn, TypeAlias

from graphc_schema.types import Dim, Size
from graphc_schema.types.sizes import typical

# The length of what a loop leaves over, or of a rare branch, may be 0 at typical sizes.
_LEAST_LIKELY = 64
_MOST_REMEMBERED = 1024


class Operation(NamedTuple):
    """`function` is its name in C."""

    compute: Callable[..., int]
    function: str


ADD = Operation(operator.add, "size_plus")
SUBTRACT = Operation(operator.sub, "size_minus")
MULTIPLY = Operation(operator.mul, "size_times")
DIVIDE = Operation(lambda x, y: x // max(y, 1), "size_over")
GREATER = Operation(lambda x, y: int(x > y), "size_above")
LEAST = Operation(min, "size_least")
MOST = Operation(max, "size_most")
CHOOSE = Operation(lambda test, x, y: x if test > 0 else y, "size_choice")


class Room(NamedTuple):
    """How large the host lets a size be that data decides."""

    name: str


@dataclass(frozen=True, eq=False, repr=False)
class Measure:
    """An amount that only a run knows: a size, or an operation on other amounts. It lies between
    `low` and `high`."""

    source: Size | Room | Operation
    operands: tuple[Amount, ...]
    low: int
    high: int
    likely: int
    found: frozenset[str] = field(init=False)
    """The sizes in it that data decides."""

    def __post_init__(self) -> None:
        own = self.source.found if isinstance(self.source, Size) else frozenset()
        inner = [x.found for x in self.operands if isinstance(x, Measure) and x.found]
        object.__setattr__(self, "found", own.union(*inner) if inner else own)

    def __add__(self, other: Amount | Dim) -> Amount:
        return self if other == 0 else applied(ADD, self, other)

    def __sub__(self, other: Amount | Dim) -> Amount:
        return self if other == 0 else applied(SUBTRACT, self, other)

    def __rsub__(self, other: Dim) -> Amount:
        return applied(SUBTRACT, other, self)

    def __mul__(self, other: Amount | Dim) -> Amount:
        return self if other == 1 else applied(MULTIPLY, self, other)

    def __floordiv__(self, other: Amount | Dim) -> Amount:
        """A divisor below 1 counts as 1."""
        return self if other == 1 else applied(DIVIDE, self, other)

    def __rfloordiv__(self, other: Dim) -> Amount:
        return applied(DIVIDE, other, self)

    def __gt__(self, other: Amount | Dim) -> Amount:
        return applied(GREATER, self, other)

    def __lt__(self, other: Amount | Dim) -> Amount:
        return applied(GREATER, other, self)

    def __ge__(self, other: Amount | Dim) -> Amount:
        return self > amount(other) - 1

    def __le__(self, other: Amount | Dim) -> Amount:
        return self < amount(other) + 1

    __radd__, __rmul__ = __add__, __mul__

    def __bool__(self) -> NoReturn:
        raise TypeError("only a run knows this amount")


Amount: TypeAlias = int | Measure


def amount(value: Amount | Dim) -> Amount:
    return _of_size(value) if isinstance(value, Size) else value


@lru_cache(_MOST_REMEMBERED)
def _of_size(size: Size) -> Measure:
    low, high = size.interval
    usual = typical(size)
    return Measure(size, (), low, high, usual if usual > 1 else max(1, min(high, _LEAST_LIKELY)))


def _ends(value: Amount) -> tuple[int, int]:
    return (value.low, value.high) if isinstance(value, Measure) else (value, value)


def applied(operation: Operation, *given: Amount | Dim) -> Amount:
    """Each operation is monotonic in each operand, so its extremes lie at the corners."""
    operands = tuple(map(amount, given))
    corners = [*itertools.starmap(operation.compute, itertools.product(*map(_ends, operands)))]
    if min(corners) == max(corners):
        return corners[0]
    usual = operation.compute(*map(likely, operands))
    return Measure(operation, operands, min(corners), max(corners), usual)


def likely(value: Amount | Dim) -> int:
    """For the choices that are made once for all runs."""
    known = amount(value)
    return known.likely if isinstance(known, Measure) else known


def supposing(value: Amount, sizes: Mapping[Size, int]) -> int:
    """The likely amount, if some dimensions had other lengths."""
    if isinstance(value, int) or not sizes:
        return likely(value)
    if isinstance(value.source, Room):
        return value.likely
    if isinstance(value.source, Size):
        return sizes.get(value.source, value.likely)
    return value.source.compute(*(supposing(operand, sizes) for operand in value.operands))


def surely(condition: Amount | Dim) -> bool:
    return _ends(amount(condition))[0] > 0


def possibly(condition: Amount | Dim) -> bool:
    return _ends(amount(condition))[1] > 0


def least(*values: Amount | Dim) -> Amount:
    """Of conditions, it holds where they all do."""

    def lesser(x: Amount, y: Amount) -> Amount:
        (low, high), (other_low, other_high) = _ends(x), _ends(y)
        return x if high <= other_low else y if other_high <= low else applied(LEAST, x, y)

    return reduce(lesser, map(amount, values))


def most(*values: Amount | Dim) -> Amount:
    """Of conditions, it holds where any does."""

    def greater(x: Amount, y: Amount) -> Amount:
        (low, high), (other_low, other_high) = _ends(x), _ends(y)
        return x if low >= other_high else y if other_low >= high else applied(MOST, x, y)

    return reduce(greater, map(amount, values))


def choose(condition: Amount | Dim, then: Amount | Dim, otherwise: Amount | Dim) -> Amount:
    if surely(condition) or not possibly(condition):
        return amount(then if surely(condition) else otherwise)
    return applied(CHOOSE, condition, then, otherwise)


def unless(condition: Amount | Dim) -> Amount:
    return choose(condition, 0, 1)


def times(values: Iterable[Amount | Dim]) -> Amount:
    result: Amount = 1
    for value in values:
        result *= amount(value)
    return result


def total(values: Iterable[Amount]) -> Amount:
    result: Amount = 0
    for value in sorted(values, key=lambda value: isinstance(value, Measure)):
        result += value
    return result


def pieces(whole: Amount | Dim, size: Amount) -> Amount:
    """How many of that size it takes to hold the whole."""
    return (amount(whole) + (size - 1)) // size


def count_of_pieces(whole: Dim, size: Dim) -> Dim:
    """As `pieces`, for a dimension."""
    return (whole - 1) // size + 1


def has_elements(shape: Iterable[Dim]) -> Amount:
    return least(1, *(dim for dim in shape if not surely(dim)))
