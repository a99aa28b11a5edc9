"""What a conversion assumes of a model's named dimensions, and how a demand narrows that.

Narrowing rules out only the sizes that fail the demand. It is written as a formula or as bounds if
those say the same, and else as an assertion.
"""

from __future__ import annotations

import bisect
import math
import operator
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any

from graphc.onnx_import.expr.demands import margins_of
from graphc_schema.diagnostics.specs.limits import MAX_SIZE
from graphc_schema.types import Dim, Size
from graphc_schema.types.sizes import (
    Bounds,
    Condition,
    Formula,
    Premise,
    Sizes,
    Truth,
    equal,
    fold_formula,
    implies,
)
from graphc_schema.types.sizes.formulas import spelled
from graphc_schema.types.sizes.polynomial import Polynomial
from graphc_schema.types.sizes.proofs import witness

_LARGE = 1 << 20
_MOST_FACTORS = 3
_LARGEST_STEP = 1 << 16
_TRIED_DEFAULTS = (1, 2, 3, 4, 5, 8, 16, 32, 64, 128, 224, 256, 512, 1024)


@dataclass(frozen=True)
class Assumptions:
    """By the names that the spec gives the dimensions."""

    bounds: Mapping[str, Bounds]
    """Of the sizes and the params. A name that is no identifier is an expression of params."""
    given: Mapping[str, int]
    """The values that the caller has set, which must stay allowed."""
    declared: Collection[str]
    """The names whose bounds the model states."""
    params: frozenset[str] = frozenset()
    """The names that do not stay open. They are still reasoned about for all their values."""
    formulas: Mapping[str, Formula] = field(default_factory=dict)
    """Of the dimensions that follow from others."""
    premises: tuple[Formula, ...] = ()
    """Each is at least 0."""
    unproved: tuple[Formula, ...] = ()
    """So is each of these, which would only burden a proof. Their names are params."""

    @cached_property
    def sizes(self) -> Sizes:
        return Sizes(self.bounds, [Premise(self.premises, "")] * bool(self.premises))

    def dim(self, name: str) -> Dim:
        return self._value(self.formulas.get(name, name))

    def spelling(self, name: str) -> str:
        return str(self.dim(name)) if name in self.formulas else name

    def truth(self, margins: Sequence[Formula]) -> Truth:
        return reduce(operator.and_, (self._value(margin) >= 0 for margin in margins), True)

    def _value(self, formula: Formula) -> Dim:
        p = self.sizes.theory.polynomial(formula)
        return self.sizes.dim(p) if p.degree else p.constant

    def with_bounds(self, bounds: Mapping[str, Bounds]) -> Assumptions:
        return replace(self, bounds={**self.bounds, **bounds})

    def with_params(self, names: Collection[str]) -> Assumptions:
        return replace(self, params=self.params.union(names))

    def defining(self, name: str, formula: Formula) -> Assumptions:
        """The name's bounds go with it: whatever needed them will demand them of the formula."""

        def without(tree: Formula) -> Formula:
            return fold_formula(tree, lambda x: formula if x == name else x, lambda *node: node)

        return replace(
            self,
            bounds={key: own for key, own in self.bounds.items() if key != name},
            formulas={key: without(own) for key, own in {**self.formulas, name: name}.items()},
            premises=tuple(map(without, self.premises)),
        )

    def pinned(self) -> Assumptions:
        """For the given values alone."""
        return self.with_bounds({name: Bounds(size, size) for name, size in self.given.items()})

    def narrowed(self, claims: Sequence[Truth]) -> list[Assumptions]:
        """For each claim that can be met. Those that the given values meet come first, and then
        those that large sizes meet, as the general case."""
        wanted: Truth = True
        for name, size in self.given.items():
            wanted &= equal(self.sizes[name], size)
        possible = [x for x in claims if isinstance(x, Condition) and (x & wanted) is not False]
        large = dict.fromkeys(self.bounds, _LARGE)
        possible.sort(key=lambda x: (not implies(wanted, x), not x.at(large)))
        ways = map(self._assuming, possible)
        return [way for way in ways if way != self and way._is_possible]

    @property
    def _is_possible(self) -> bool:
        return not self.premises or bool(self.sizes.least())

    def _assuming(self, demand: Condition) -> Assumptions:
        claim = _simplest(demand)
        if _is_involved(claim):
            new = [x for x in margins_of(demand) if x not in self.unproved]
            return replace(self, unproved=(*self.unproved, *new)).with_params(demand.names)
        margins = [x for x in margins_of(claim) if x not in self.premises]
        found = replace(self, premises=(*self.premises, *margins))
        if solution := next(self._solutions(claim), None):
            return found.defining(*solution)._without_implied_premises()
        tighten = _tightest if len(claim.names) == 1 else _in_steps
        tightest = {name: tighten(found.sizes, name) for name in claim.names}
        bounded = self.with_bounds(tightest)
        if bounded.truth(margins) is True:
            return bounded._without_implied_premises()
        return (
            found.with_bounds(tightest)._without_implied_premises() if len(tightest) == 1 else found
        )

    def _without_implied_premises(self) -> Assumptions:
        bare = replace(self, premises=())
        return replace(
            self, premises=tuple(x for x in self.premises if bare.truth([x]) is not True)
        )

    def _solutions(self, claim: Condition) -> Iterator[tuple[str, Formula]]:
        """The names that the claim makes a sum of others, the latest first."""
        theory = self.sizes.theory
        for p in claim.margins:
            if claim.names and implies(claim, self.sizes.dim(p) <= 0):
                for name in reversed(claim.names):
                    rest = Polynomial.of(name) - p * p.factor_of(name)
                    is_free = name not in (*self.params, *self.declared, *theory.reached([rest]))
                    is_sum = all(factor > 0 for factor in rest.terms.values())
                    if is_free and is_sum and all(map(str.isidentifier, claim.names)):
                        yield name, theory.formula(rest)

    @property
    def open_names(self) -> list[str]:
        return [name for name in self.bounds if name not in self.params]

    def size_section(self) -> list[str] | dict[str, Any]:
        usual = Bounds()._asdict().items()
        section = {
            name: dict(item for item in self.bounds[name]._asdict().items() if item not in usual)
            for name in self.open_names
        }
        return section if any(section.values()) else list(section)

    def defaults_to_try(self) -> list[dict[str, int]]:
        """For the params, small ones first. Only a build can judge an expression of them."""
        names = [name for name in self.bounds if name in self.params and name.isidentifier()]
        sizes, tried = self.pinned().sizes, []
        for wanted in _TRIED_DEFAULTS if names else [1]:
            found = sizes.near(lambda *_: wanted)  # noqa: B023
            if (own := {name: found.get(name, wanted) for name in names}) not in tried:
                tried.append(own)
        return tried

    def assertions(self) -> Iterator[str]:
        """The premises, and the bounds that `sizes` cannot state."""
        for name in filter(self.params.__contains__, self.bounds):
            low, high, step = self.bounds[name]
            if low == high:
                yield f"{name} == {low}"
                continue
            yield from [f"{name} >= {low}"] * (low > 0 or not name.isidentifier())
            yield from [f"{name} <= {high}"] * (high is not None)
            yield from [f"{name} % {step} == 0"] * (step > 1)
        theory = self.sizes.theory
        for p in map(theory.polynomial, (*self.premises, *self.unproved)):
            more, less = (Polynomial(x for x in q.terms.items() if x[1] > 0) for q in (p, -p))
            sides = sorted((more, less), key=lambda q: (-q.degree, spelled(theory.formula(q))))
            symbol = "==" if self.sizes.dim(p) == 0 else ">=" if sides[0] is more else "<="
            yield f" {symbol} ".join(spelled(theory.formula(side)) for side in sides)


def _simplest(claim: Condition) -> Condition:
    """The same, without the factors that all terms share, and if possible without clamps."""
    theory, margins = claim.sizes.theory, []
    for p in claim.margins:
        for factor in map(Polynomial.of, p.variables):
            while theory.interval(factor)[0] > 0 and not (parts := p.divided(factor))[1].terms:
                p = parts[0]
        common = math.gcd(*p.terms.values())
        margins.append(p.divided(Polynomial.of(common))[0])
    claim = replace(claim, margins=tuple(margins))
    return next((x for x in _unclamped(claim) if implies(x, claim) and implies(claim, x)), claim)


def _parts(claim: Condition) -> Iterator[tuple[str, Dim, Dim]]:
    """Its quotients, remainders, minima and maxima."""
    pending = list(margins_of(claim))
    while pending:
        if isinstance(node := pending.pop(), tuple):
            pending += node[1:]
            if node[0] not in "+-*":
                yield node[0], claim.sizes.of(node[1]), claim.sizes.of(node[2])


def _unclamped(claim: Condition) -> list[Condition]:
    """That a minimum or a maximum in the claim takes a certain operand. A slice is cut to its
    tensor, and a demand on its length mostly says that nothing is cut off."""
    pairs = [(left, right) for symbol, left, right in _parts(claim) if symbol.isalpha()]
    found = (x for left, right in pairs for x in (left <= right, left >= right))
    return [x for x in found if isinstance(x, Condition)]


def _is_involved(claim: Condition) -> bool:
    """Whether it is a product that would make every proof slow, as a premise."""
    if all(p.degree < 2 for p in claim.margins):
        return False
    is_sum = any(len(p.terms) > 2 for p in claim.margins)
    return len(claim.names) > _MOST_FACTORS or any(
        symbol.isalpha() or (is_sum and isinstance(right, Size))
        for symbol, _, right in _parts(claim)
    )


def _tightest(sizes: Sizes, name: str) -> Bounds:
    """The bounds that the premises imply."""
    size, (low, high, step) = sizes[name], _in_steps(sizes, name)
    span = range(MAX_SIZE + 1)
    if (size > low + -low % step) is True:
        low = bisect.bisect(span, False, low, key=lambda k: (size > k) is not True)
    if (size < (MAX_SIZE // 2 if high is None else high)) is True:
        high = bisect.bisect(span, False, low, key=lambda k: (size <= k) is True)
    return Bounds(1 if 0 < low <= step else low, high, step)


def _in_steps(sizes: Sizes, name: str) -> Bounds:
    """With the multiple that the premises seem to imply. A remainder within a product is beyond a
    proof, so it is enough to find no exception."""
    bounds, theory = sizes.bounds[name], sizes.theory
    period = theory.period([*theory.premises, *map(theory.without_remainders, theory.premises)])
    least = (sizes.least() or {}).get(name, 1)
    for step in range(min(math.gcd(period, least), _LARGEST_STEP), 1, -1):
        if period % step == least % step == 0:
            claim = equal(sizes[name] % step, 0)
            if claim is True or (isinstance(claim, Condition) and witness(True, claim) is None):
                return bounds._replace(multiple_of=math.lcm(step, bounds.multiple_of))
    return bounds
