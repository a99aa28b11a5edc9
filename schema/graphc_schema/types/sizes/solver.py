"""Finds integers at which some polynomials are all at least 0, or shows that there are none.

Linear systems are decided by Pugh's Omega test (1991). With products no method always ends. Each
product is then taken as one more variable, tied to its factors by products of the inequalities, and
the search branches until that relaxed system has a true solution or none.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeAlias

from graphc_schema.types.sizes.polynomial import Monomial, Polynomial

Model: TypeAlias = dict[str, int]
"""A variable that is missing is 0."""
System: TypeAlias = Sequence[Polynomial]
Bands: TypeAlias = dict[Polynomial, int]
"""For each sum without a constant, the least constant that was added to it."""

_DEEPEST_BRANCH = 24
_FEW_CASES = 4
_WIDEST_LISTED_BAND = 16
_LARGEST_MULTIPLIED_BOUND = 1 << 32


class Undecided(Exception):
    """The work that one question may take has not settled it."""


class Solver:
    """Answers one question, perhaps of several systems. Its limit is on work and not on time, so
    every machine gives the same answer."""

    def __init__(self, most_work: int) -> None:
        self.work, self._most_work = 0, most_work

    def solve(self, system: System, depth: int = 0) -> Model | None:
        self._spend(1 + len(system))
        if (bands := _bands(system)) is None:
            return None
        system = [part + constant for part, constant in bands.items()]
        for zero, width in _closed(bands):
            if width < 0:
                return None
            if width == 0 and (change := _change_of_variable(zero)):
                variable, value = change
                model = self.solve([p.substituted(variable, value) for p in system], depth)
                return None if model is None else model | {variable: value.at(model)}
        if any(p.degree > 1 for p in system):
            return self._branch(system, bands, depth)
        return self._eliminate(system) if system else {}

    def _spend(self, work: int) -> None:
        self.work += work
        if self.work > self._most_work:
            raise Undecided

    def _first(self, systems: Iterable[System], depth: int = 0) -> Model | None:
        """One that is undecided does not hide a solution of another."""
        is_decided = True
        for system in systems:
            try:
                if (model := self.solve(system, depth)) is not None:
                    return model
            except Undecided:
                if self.work > self._most_work:
                    raise
                is_decided = False
        if not is_decided:
            raise Undecided
        return None

    def _eliminate(self, system: System) -> Model | None:
        variable = _cheapest(system)
        lows = [(p, factor) for p in system if (factor := p.factor_of(variable)) > 0]
        highs = [(p, -factor) for p in system if (factor := p.factor_of(variable)) < 0]
        rest = [p for p in system if not p.factor_of(variable)]
        self._spend(len(lows) * len(highs))
        # Each low bound is below each high one. With so much slack, an integer lies between them.
        pairs = [(low * b + high * a, (a - 1) * (b - 1)) for low, a in lows for high, b in highs]
        model = self.solve(rest + [room - slack for room, slack in pairs])
        if model is not None:
            least = [-(low.at(model) // a) for low, a in lows]
            most = [high.at(model) // b for high, b in highs]
            return model | {variable: max(least) if least else min(most)}
        if not any(slack for _, slack in pairs) or self.solve(rest + [r for r, _ in pairs]) is None:
            return None
        # Any other solution lies close to one of the bounds.
        near, far = sorted((lows, highs), key=lambda side: sum(factor for _, factor in side))
        steepest = max(b for _, b in far)
        return self._first(
            [*system, bound - gap, -(bound - gap)]
            for bound, a in near
            for gap in range(a - 1 - (a - 1) // steepest)
        )

    def _branch(self, system: System, bands: Bands, depth: int) -> Model | None:
        factors = sorted({variable for p in system for variable in p.multiplied})
        narrow = [
            [[low - gap, -(low - gap)] for gap in range(width + 1)]
            for low, width in _closed(bands)
            if low.degree == 1 and width < _WIDEST_LISTED_BAND and {*low.variables} & {*factors}
        ]
        # Few cases that each remove a factor cost less than the lemmas.
        lemmas = () if narrow and len(narrow[0]) <= _FEW_CASES else self._lemmas(system)
        if (relaxed := self.solve([_linearised(p) for p in (*system, *lemmas)])) is None:
            return None
        model = {v: relaxed.get(v, 0) for p in system for v in p.variables}
        if all(p.at(model) >= 0 for p in system):
            return model
        if depth > _DEEPEST_BRANCH:
            raise Undecided
        variable = factors[depth % len(factors)]
        excess = Polynomial.of(variable) - model[variable]
        # Doubling reaches a far solution in few steps.
        beyond = excess - abs(model[variable]) - 2
        around = [[excess, -excess], [-excess - 1], [excess - 1, -beyond - 1], [beyond]]
        return self._first(([*system, *case] for case in [*narrow, around][0]), depth + 1)

    def _lemmas(self, system: System) -> Iterator[Polynomial]:
        """Products of the linear inequalities, where the system has all their terms' factors."""
        products: set[Monomial] = {
            part
            for p in system
            for monomial in p.terms
            for length in range(2, len(monomial) + 1)
            for part in itertools.combinations(monomial, length)
        }
        factors = {variable for product in products for variable in product}
        linear = [
            p
            for p in system
            if p.degree == 1
            and abs(p.constant) < _LARGEST_MULTIPLIED_BOUND
            and factors.issuperset(p.variables)
        ]
        level = linear
        while level:
            self._spend(len(level) * len(linear))
            made = dict.fromkeys(first * second for first in level for second in linear)
            level = [p for p in made if all(len(m) < 2 or m in products for m in p.terms)]
            yield from level


def tightened(system: System) -> System:
    """The same inequalities, of which those that differ in their constants alone are one."""
    bands = _bands(system)
    return system if bands is None else [part + constant for part, constant in bands.items()]


def _bands(system: System) -> Bands | None:
    """Over the integers, `2 * x - 1 >= 0` is `x - 1 >= 0`. None if a constant is negative."""
    bands: Bands = {}
    for p in system:
        terms = [(monomial, factor) for monomial, factor in p.terms.items() if monomial]
        if divisor := math.gcd(*[factor for _, factor in terms]):
            part = Polynomial([(monomial, factor // divisor) for monomial, factor in terms])
            bands[part] = min(p.constant // divisor, bands.get(part, p.constant // divisor))
        elif p.constant < 0:
            return None
    return bands


def _closed(bands: Bands) -> list[tuple[Polynomial, int]]:
    """Each polynomial that is known to lie from 0 to some width. The narrowest come first."""
    found = [
        (part + constant, constant + opposite)
        for part, constant in bands.items()
        if (opposite := bands.get(-part)) is not None
    ]
    return sorted(found, key=lambda band: band[1])


def _change_of_variable(zero: Polynomial) -> tuple[str, Polynomial] | None:
    """One that solves an equation, or makes a linear one's coefficients smaller, as Euclid does."""
    in_products = zero.multiplied
    alone = [variable for variable in zero.variables if variable not in in_products]
    if not alone:
        return None
    variable = min(alone, key=lambda each: abs(zero.factor_of(each)))
    lead = zero.factor_of(variable)
    if abs(lead) == 1:
        return variable, Polynomial.of(variable) - zero * lead
    if in_products:
        return None
    others = [(term, factor // lead) for term, factor in zero.terms.items() if term != (variable,)]
    return variable, Polynomial.of(variable) - Polynomial(others)


def _cheapest(system: System) -> str:
    """A variable whose elimination is exact if there is one, and leaves the fewest inequalities."""
    factors: dict[str, list[int]] = {}
    for p in system:
        for monomial, factor in p.terms.items():
            if monomial:
                factors.setdefault(monomial[0], []).append(factor)

    def cost(variable: str) -> tuple[int, int, str]:
        lows = [factor for factor in factors[variable] if factor > 0]
        highs = [-factor for factor in factors[variable] if factor < 0]
        return min(max(lows, default=1), max(highs, default=1)), len(lows) * len(highs), variable

    return min(factors, key=cost)


def _linearised(p: Polynomial) -> Polynomial:
    return Polynomial(
        (("\0".join(monomial),) if monomial else (), factor) for monomial, factor in p.terms.items()
    )
