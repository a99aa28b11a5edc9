"""Puts questions about sizes to the solver.

A size is a polynomial whose variables are names and *parts*: quotients, remainders, minima and
maxima of other such polynomials. A part goes by its text.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

from graphc_schema.diagnostics.specs.limits import LONGEST_FORMULA, MAX_SIZE, formula_too_long
from graphc_schema.types.sizes.formulas import OPERATORS, Formula, fold_formula, spelled
from graphc_schema.types.sizes.polynomial import Monomial, Polynomial, by_degree
from graphc_schema.types.sizes.solver import Model, Solver, System, Undecided

_MOST_WORK = 30_000
_FAILURES_AT_FULL_EFFORT = 10
_HASTE = 3
_MOST_RESIDUES = 16
_MOST_LISTED = 4096


class Bounds(NamedTuple):
    min: int = 1
    max: int | None = None
    multiple_of: int = 1

    def __str__(self) -> str:
        span = f"at least {self.min}" if self.max is None else f"from {self.min} to {self.max}"
        return span + f", and a multiple of {self.multiple_of}" * (self.multiple_of > 1)

    @property
    def is_valid(self) -> bool:
        """For bounds that a file states."""
        return self.min >= 0 and self.multiple_of > 0 and bool(self.allowed)

    @property
    def allowed(self) -> range:
        most = MAX_SIZE if self.max is None else min(self.max, MAX_SIZE)
        return range(self.min + -self.min % self.multiple_of, most + 1, self.multiple_of)


class _Part(NamedTuple):
    symbol: str
    left: Polynomial
    right: Polynomial
    formula: Formula


class Theory:
    """`premises` are at least 0 for every allowed choice of sizes."""

    def __init__(self, bounds: Mapping[str, Bounds], premises: Iterable[Formula] = ()) -> None:
        self.bounds = dict(bounds)
        self._ceilings: dict[str, Polynomial] = {}
        self.work = self._failures = 0
        self._parts: dict[str, _Part] = {}
        self._intervals = {name: (own.allowed[0], own.allowed[-1]) for name, own in bounds.items()}
        self.premises = [self.polynomial(premise) for premise in premises]

    def declare(self, name: str, ceiling: Polynomial | None) -> None:
        """One more size, from 0 up to a formula of earlier ones."""
        most = MAX_SIZE if ceiling is None else min(self.interval(ceiling)[1], MAX_SIZE)
        self.bounds[name], self._intervals[name] = Bounds(0, most), (0, most)
        if ceiling is not None and ceiling.degree:
            self._ceilings[name] = ceiling

    def below_ceilings(self, margins: Sequence[Polynomial]) -> Iterator[Polynomial]:
        reached = set(self.reached(margins) if self._ceilings else ())
        for name in filter(reached.__contains__, reversed(self._ceilings)):
            yield self._ceilings[name] - Polynomial.of(name)
            reached.update(self.reached([self._ceilings[name]]))

    def apply(self, symbol: str, left: Polynomial, right: Polynomial) -> Polynomial:
        if not (left.degree or right.degree):
            return Polynomial.of(OPERATORS[symbol](left.constant, right.constant))
        if symbol in ("+", "-", "*"):
            result: Polynomial = OPERATORS[symbol](left, right)
            if sum(map(len, result.terms)) > LONGEST_FORMULA // 10:
                raise formula_too_long()
            return result
        if symbol in ("//", "%"):
            return self._divide(symbol, left, right)
        first, second = sorted((left, right), key=lambda p: (-p.degree, spelled(self.formula(p))))
        return self._part(symbol, first, second)

    def _divide(self, symbol: str, left: Polynomial, right: Polynomial) -> Polynomial:
        if right.degree:
            return self._part(symbol, left, right)
        divisor = right.constant
        whole = Polynomial((m, f // divisor) for m, f in left.terms.items() if f % divisor == 0)
        rest = left - whole * divisor
        # Padding up to a stride leaves `n - n % k`, which would double in length with each layer.
        if len(rest.variables) > 1 and (exact := self.without_remainders(rest)) != rest:
            exact = self._aligned(exact)
            if all(factor % divisor == 0 for term, factor in exact.terms.items() if term):
                return self._divide(symbol, exact + whole * divisor, right)
        if symbol == "%":
            return self._part("%", rest, right) if rest.degree else self.apply("%", rest, right)
        if all(self._is_multiple(term, divisor) for term in rest.terms if term):
            whole, rest = whole + rest.constant // divisor, rest - rest.constant
        common = math.gcd(divisor, *[factor for term, factor in rest.terms.items() if term])
        rest = Polynomial((term, factor // common) for term, factor in rest.terms.items())
        divisor //= common
        # A quotient of a quotient is one quotient, however many layers halve an image.
        if (inner := self.lone_part(rest, "//")) and not inner[1].degree:
            return whole + self._divide(
                "//", inner[0] + inner[1] * rest.constant, inner[1] * divisor
            )
        return whole + (self._part("//", rest, Polynomial.of(divisor)) if rest.degree else rest)

    def _is_multiple(self, monomial: Monomial, divisor: int) -> bool:
        steps = [self.bounds[name].multiple_of for name in monomial if name in self.bounds]
        return math.prod(steps) % divisor == 0

    def lone_part(self, p: Polynomial, symbol: str) -> tuple[Polynomial, Polynomial] | None:
        """The operands of the part, if the polynomial is one part of that kind and a constant."""
        match p.variables:
            case [name] if name in self._parts and p - p.constant == Polynomial.of(name):
                part = self._parts[name]
                return (part.left, part.right) if part.symbol == symbol else None
        return None

    def shortest(self, p: Polynomial) -> Polynomial:
        """`n - maximum(n - 3, 0)` is `minimum(n, 3)`, and `(n - 3) // 4 + 1` is `(n + 1) // 4`."""
        return min([p, *self._respelled(p)], key=lambda form: len(spelled(self.formula(form))))

    def _respelled(self, p: Polynomial) -> Iterator[Polynomial]:
        if (inner := self.lone_part(p, "//")) and not inner[1].degree:
            yield self._part("//", inner[0] + inner[1] * p.constant, inner[1])
        extremes = [name for name in p.variables if self._is_choice(name)]
        if len(extremes) != 1 or p.degree > 1 or abs(sign := p.factor_of(extremes[0])) != 1:
            return
        symbol, left, right, _ = self._parts[extremes[0]]
        symbol = symbol if sign > 0 else "minimum" if symbol == "maximum" else "maximum"
        yield self.apply(symbol, *(p.substituted(extremes[0], each) for each in (left, right)))

    def without_remainders(self, p: Polynomial) -> Polynomial:
        """`n - n % k` is `k * (n // k)`."""
        for name in p.variables:
            if (part := self._parts.get(name)) and part.symbol == "%":
                quotient = self.apply("//", part.left, part.right)
                p = p.substituted(name, part.left - part.right * quotient)
        return p

    def _aligned(self, p: Polynomial) -> Polynomial:
        """`(n - 1) // 2` is `(n + 1) // 2 - 1`, so that the two can cancel."""
        for name in p.variables:
            if (part := self._parts.get(name)) and part.symbol == "//" and not part.right.degree:
                steps = part.left.constant // part.right.constant
                rest = self._part("//", part.left - part.right * steps, part.right)
                p = p.substituted(name, rest + steps)
        return p

    def _is_choice(self, variable: str) -> bool:
        return variable in self._parts and self._parts[variable].symbol.isalpha()

    def _part(self, symbol: str, left: Polynomial, right: Polynomial) -> Polynomial:
        formula = symbol, self.formula(left), self.formula(right)
        if (name := spelled(formula)) not in self._parts:
            if len(name) > LONGEST_FORMULA:
                raise formula_too_long()
            (low, high), (least, most) = self.interval(left), self.interval(right)
            if symbol == "%":
                ends = [0, most - 1]
            elif symbol == "//":
                ends = [end // max(by, 1) for end in (low, high) for by in (least, most)]
            else:
                ends = [OPERATORS[symbol](low, least), OPERATORS[symbol](high, most)]
            self._parts[name] = _Part(symbol, left, right, formula)
            self._intervals[name] = min(ends), max(ends)
        return Polynomial.of(name)

    def opaque(self, p: Polynomial) -> Polynomial:
        """A part with the same value, which the solver is never asked about."""
        return self._part("*", p, Polynomial.of(1))

    def is_opaque(self, margins: Iterable[Polynomial]) -> bool:
        parts = (self._parts.get(name) for name in self.reached(margins))
        return any(part and part.symbol == "*" for part in parts)

    def polynomial(self, formula: Formula) -> Polynomial:
        return fold_formula(formula, Polynomial.of, self.apply)

    def formula(self, p: Polynomial) -> Formula:
        total: Formula | None = None
        terms = sorted(p.terms.items(), key=by_degree)
        first = next((term for term in terms if term[1] > 0), None)
        for monomial, factor in sorted(terms, key=lambda term: term is not first):
            scale = factor if total is None else abs(factor)
            factors: list[Formula] = [scale] * (scale != 1 or not monomial)
            factors += [self._parts[v].formula if v in self._parts else v for v in monomial]
            term = reduce(lambda left, right: ("*", left, right), factors)
            total = term if total is None else ("+" if factor > 0 else "-", total, term)
        return 0 if total is None else total

    def interval(self, p: Polynomial) -> tuple[int, int]:
        """It stays between the two, and need not reach them."""
        low = high = 0
        for monomial, factor in p.terms.items():
            ends = [factor]
            for variable in monomial:
                ends = [end * other for end in ends for other in self._intervals[variable]]
                ends = [min(ends), max(ends)]
            low, high = low + ends[0], high + ends[-1]
        return low, high

    def value(self, p: Polynomial, values: Model) -> int:
        """`values` has each name, and gains the parts."""
        total = 0
        for monomial, factor in p.terms.items():
            for variable in monomial:
                if variable not in values:
                    symbol, left, right, _ = self._parts[variable]
                    first, second = self.value(left, values), self.value(right, values)
                    # Only sizes that break a premise give a divisor that is not positive.
                    second = second if symbol.isalpha() else max(second, 1)
                    values[variable] = OPERATORS[symbol](first, second)
                factor *= values[variable]
            total += factor
        return total

    def reached(self, margins: Iterable[Polynomial]) -> list[str]:
        """The names and parts that some polynomials hold, outermost first."""
        found = [*dict.fromkeys(variable for p in margins for variable in p.variables)]
        for variable in found:
            if part := self._parts.get(variable):
                inner = dict.fromkeys(part.left.variables + part.right.variables)
                found += [each for each in inner if each not in found]
        return found

    def _divisions(self, margins: Iterable[Polynomial]) -> list[_Part]:
        parts = [self._parts[name] for name in self.reached(margins) if name in self._parts]
        return [part for part in parts if not part.symbol.isalpha() and not part.right.degree]

    def period(self, margins: Iterable[Polynomial]) -> int:
        """The least multiple of all the constant divisors."""
        return math.lcm(*[part.right.constant for part in self._divisions(margins)])

    def find(self, margins: Sequence[Polynomial], hastily: bool = False) -> Model | None:
        """Allowed sizes at which all the margins are at least 0. Raises `Undecided`."""
        wanted = [*margins, *self.below_ceilings(margins), *self.premises]
        variables = self.reached(wanted)
        names = [name for name in self.bounds if name in variables]
        system = [*wanted, *(p for variable in variables for p in self._defining(variable))]
        choices = [*filter(self._is_choice, variables)]
        cases: Iterable[System] = [()]
        # The remainder of a product is a constant once those of its factors are.
        if any(part.left.degree > 1 for part in self._divisions(wanted)):
            period = self.period(wanted)
            is_few = period ** len(names) <= _MOST_RESIDUES
            cases = _residue_classes(names, period) if is_few else cases
        # So that no spec keeps the check busy for long, each failure leaves less for the rest.
        thrift = 1 + self._failures // _FAILURES_AT_FULL_EFFORT + _HASTE * hastily
        solver = Solver(_MOST_WORK // thrift**2)
        try:
            found = (self._choose(solver, wanted, [*system, *case], choices) for case in cases)
            return next(filter(None, found), None)
        except (Undecided, RecursionError):
            self._failures += not hastily
        finally:
            self.work += solver.work
        return self._list(wanted, names, _MOST_LISTED // thrift**2)

    def _list(self, wanted: System, names: Sequence[str], most: int) -> Model | None:
        """Tries the smallest sizes. That rules out a solution only if they are all the sizes."""
        least = {name: own.allowed[0] for name, own in self.bounds.items()}
        ranges = [self.bounds[name].allowed for name in names]
        is_all = math.prod(map(len, ranges)) <= max(most, 1)
        count = None if is_all else int(most ** (1 / len(names)))
        for values in itertools.product(*(allowed[:count] for allowed in ranges)):
            sizes = least | dict(zip(names, values, strict=True))
            if all(self.value(p, dict(sizes)) >= 0 for p in wanted):
                return sizes
        if is_all:
            return None
        raise Undecided

    def _choose(
        self, solver: Solver, wanted: System, system: System, choices: Sequence[str]
    ) -> Model | None:
        """Which operand a minimum or a maximum takes is left open until a solution gets it wrong.
        Under a product it is chosen first, since that often leaves a linear system."""
        multiplied = self.reached(Polynomial.of(v) for p in system for v in sorted(p.multiplied))
        pressing = [name for name in multiplied if name in choices]
        model = solver.solve([p for p in system if p.degree < 2] if pressing else system)
        if model is None:
            return None
        sizes = {name: model.get(name, own.allowed[0]) for name, own in self.bounds.items()}
        values = dict(sizes)
        is_allowed = all(size in self.bounds[name].allowed for name, size in sizes.items())
        if is_allowed and all(self.value(p, values) >= 0 for p in wanted):
            return sizes
        name = next(itertools.chain(pressing, (c for c in choices if self._is_wrong(c, model))))
        rest = [other for other in choices if other != name]
        for taken in (self._parts[name].left, self._parts[name].right):
            gap = Polynomial.of(name) - taken
            if (found := self._choose(solver, wanted, [*system, gap, -gap], rest)) is not None:
                return found
        return None

    def _is_wrong(self, choice: str, model: Model) -> bool:
        symbol, left, right, _ = self._parts[choice]
        return bool(model.get(choice, 0) != OPERATORS[symbol](left.at(model), right.at(model)))

    def _defining(self, variable: str) -> list[Polynomial]:
        own, (low, high) = Polynomial.of(variable), self._intervals[variable]
        if variable not in self._parts:
            step = self.bounds[variable].multiple_of
            gap = own - Polynomial.of(f"{variable} / {step}") * step
            return [own - low, -own + high, *([gap, -gap] if step > 1 else [])]
        symbol, left, right, _ = self._parts[variable]
        if symbol.isalpha():
            sign = 1 if symbol == "maximum" else -1
            return [own - low, (own - left) * sign, (own - right) * sign]
        quotient = spelled(("//", self.formula(left), self.formula(right)))
        rest = left - Polynomial.of(quotient) * right
        within = [own - low, rest, right - rest - 1]
        return within if symbol == "//" else [*within, own - rest, rest - own]


def _residue_classes(names: Sequence[str], period: int) -> Iterator[System]:
    rests = [Polynomial.of(name) - Polynomial.of(f"{name} // {period}") * period for name in names]
    for residues in itertools.product(range(period), repeat=len(names)):
        gaps = [rest - residue for rest, residue in zip(rests, residues, strict=True)]
        yield [*gaps, *(-gap for gap in gaps)]
