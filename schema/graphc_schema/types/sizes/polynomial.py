"""Polynomials with integer coefficients, in a form that is the same however they were written."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import TypeAlias

Monomial: TypeAlias = tuple[str, ...]
"""Its variables in order, each as often as its power. The empty one is 1."""


class Polynomial:
    __slots__ = ("_hash", "terms")

    def __init__(self, terms: Iterable[tuple[Monomial, int]] = ()) -> None:
        sums: dict[Monomial, int] = {}
        for monomial, factor in terms:
            sums[monomial] = sums.get(monomial, 0) + factor
        self.terms = {monomial: factor for monomial, factor in sums.items() if factor}
        self._hash = 0

    @staticmethod
    def of(value: Polynomial | int | str) -> Polynomial:
        """A string is a variable."""
        if isinstance(value, Polynomial):
            return value
        return Polynomial([((value,), 1) if isinstance(value, str) else ((), int(value))])

    @property
    def constant(self) -> int:
        return self.terms.get((), 0)

    @property
    def degree(self) -> int:
        return max(map(len, self.terms), default=0)

    @property
    def variables(self) -> list[str]:
        return sorted({variable for monomial in self.terms for variable in monomial})

    @property
    def multiplied(self) -> set[str]:
        """The variables that stand in a product of variables."""
        return {variable for monomial in self.terms if len(monomial) > 1 for variable in monomial}

    def factor_of(self, variable: str) -> int:
        """The coefficient of the variable where it stands alone."""
        return self.terms.get((variable,), 0)

    def at(self, values: Mapping[str, int]) -> int:
        """A variable with no value is 0."""
        return sum(
            factor * math.prod([values.get(variable, 0) for variable in monomial])
            for monomial, factor in self.terms.items()
        )

    def substituted(self, variable: str, value: Polynomial) -> Polynomial:
        if not any(variable in monomial for monomial in self.terms):
            return self
        terms: list[tuple[Monomial, int]] = []
        for monomial, factor in self.terms.items():
            term = Polynomial([(tuple([other for other in monomial if other != variable]), factor)])
            for _ in range(monomial.count(variable)):
                term *= value
            terms += term.terms.items()
        return Polynomial(terms)

    def divided(self, divisor: Polynomial) -> tuple[Polynomial, Polynomial]:
        """A quotient, and the remainder whose leading term the divisor's does not divide."""
        (lead, scale), quotient, rest = divisor._leading(), Polynomial(), self
        while rest.terms:
            monomial, factor = rest._leading()
            left = list(monomial)
            for variable in lead:
                if variable not in left or factor % scale:
                    return quotient, rest
                left.remove(variable)
            step = Polynomial([(tuple(left), factor // scale)])
            quotient, rest = quotient + step, rest - step * divisor
        return quotient, rest

    def _leading(self) -> tuple[Monomial, int]:
        return min(self.terms.items(), key=by_degree)

    def __add__(self, other: Polynomial | int) -> Polynomial:
        return Polynomial([*self.terms.items(), *Polynomial.of(other).terms.items()])

    def __sub__(self, other: Polynomial | int) -> Polynomial:
        return self + -other

    def __neg__(self) -> Polynomial:
        return Polynomial([(monomial, -factor) for monomial, factor in self.terms.items()])

    def __mul__(self, other: Polynomial | int) -> Polynomial:
        theirs = Polynomial.of(other).terms.items()
        return Polynomial(
            (tuple(sorted(left + right)), first * second)
            for left, first in self.terms.items()
            for right, second in theirs
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Polynomial) and self.terms == other.terms

    def __hash__(self) -> int:
        self._hash = self._hash or hash(frozenset(self.terms.items()))
        return self._hash

    def __repr__(self) -> str:
        return f"Polynomial({sorted(self.terms.items(), key=by_degree)})"


def by_degree(term: tuple[Monomial, int]) -> tuple[int, Monomial]:
    """The key that puts the leading term first."""
    return -len(term[0]), term[0]
