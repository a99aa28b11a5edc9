"""Dimensions that compute like integers.

Two dimensions are equal only if they are so for every allowed choice of sizes, and are then one
object. So `==` and hashing are exact and cost nothing, and `n != 1` means "not always 1". An
ordering, or `equal`, gives a bool where all sizes agree on it, and otherwise a `Condition`, which
refuses to be taken for one.
"""

from __future__ import annotations

import threading
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial, reduce
from typing import NamedTuple, NoReturn, TypeAlias, cast

from graphc_schema.diagnostics.span import Span
from graphc_schema.diagnostics.specs.limits import LONGEST_FORMULA, formula_too_long
from graphc_schema.types.sizes.formulas import OPERATORS, Formula, fold_formula, spelled
from graphc_schema.types.sizes.polynomial import Polynomial
from graphc_schema.types.sizes.solver import Model, Undecided, tightened
from graphc_schema.types.sizes.theory import Bounds, Theory

Margins: TypeAlias = tuple[Polynomial, ...]

_INTERNING = threading.RLock()
_TYPICAL = 256
_SAMPLE_SPREADS = (1, 3, 8, 40, 40, 1_000, 100_000)


class Premise(NamedTuple):
    """An assertion of the main graph. It holds where all its margins are at least 0."""

    margins: tuple[Formula, ...]
    text: str
    span: Span | None = None


class Found(NamedTuple):
    """A size that data decides. Wherever it has been found, it lies from 0 up to any `ceiling`.
    One that `has_slack`
    may be made larger, up to that, without changing a result."""

    ceiling: Dim | None = None
    has_slack: bool = False


class Sizes:
    """The sizes of one program, and all that is known of them throughout it. As a collection it has
    those that a run is given, and it is true also if there are only some that are `found`."""

    def __init__(self, bounds: Mapping[str, Bounds] = {}, premises: Sequence[Premise] = ()) -> None:
        self.bounds, self.premises = dict(bounds), tuple(premises)
        self.theory = Theory(self.bounds, [m for premise in premises for m in premise.margins])
        self.found: dict[str, Found] = {}
        self._dims: dict[Polynomial, Dim] = {}
        self._alike: dict[tuple[int, ...], list[Size]] = {}
        self._separating: dict[tuple[int, ...], Model] = {}
        self._examples: dict[Margins, Model | None] = {}
        # What equals a name then goes by that name.
        self._named = {name: self.dim(Polynomial.of(name)) for name in bounds}

    def __len__(self) -> int:
        return len(self.bounds)

    def __bool__(self) -> bool:
        return bool(self.bounds or self.found)

    def __iter__(self) -> Iterator[str]:
        return iter(self.bounds)

    def __contains__(self, name: object) -> bool:
        return name in self.bounds

    def __getitem__(self, name: str) -> Dim:
        return self._named[name]

    def add_found(self, hint: str, found: Found) -> Dim:
        """Its name is the hint, if that is free. Under a ceiling of 0 it is that number."""
        name, ceiling = hint, found.ceiling
        if ceiling is not None and (ceiling <= 0) is True:
            return 0
        with _INTERNING:
            while name in self._named:
                name += "'"
            for number, sample in enumerate([self.typical, *self._samples]):
                spread = _SAMPLE_SPREADS[number - 1] if number else 0
                value = _scattered(number, name, spread) if spread else _TYPICAL
                most = ceiling.at(sample) if isinstance(ceiling, Size) else ceiling
                sample[name] = value if most is None else max(0, min(value, most))
            self.found[name] = found
            self.theory.declare(name, None if ceiling is None else _terms(ceiling))
            self._named[name] = self.dim(Polynomial.of(name))
        return self._named[name]

    def ceiling_of(self, dim: Dim) -> Dim | None:
        """A formula of the given sizes that it never passes, if one is plain to see."""
        if not isinstance(dim, Size) or not dim.found:
            return dim
        ceilings = {name: self.found[name].ceiling for name in dim.found}
        ceilings = {name: x if x is None else self.ceiling_of(x) for name, x in ceilings.items()}
        if None in ceilings.values():
            return None
        top: Dim = fold_formula(
            dim.formula, lambda leaf: cast(Dim, ceilings.get(str(leaf), self.of(leaf))), applied
        )
        return top if (dim <= top) is True else None

    def of(self, formula: Formula) -> Dim:
        return self.dim(self.theory.polynomial(formula))

    def dim(self, p: Polynomial) -> Dim:
        if p not in self._dims:
            with _INTERNING:
                self._dims[p] = self._intern(p)
        return self._dims[p]

    def _intern(self, p: Polynomial) -> Dim:
        """Values only find what it may equal, and a proof decides. Sizes at which two were found to
        differ sort all later ones of their kind, so that each needs few proofs."""
        if self.theory.is_opaque([p]):
            return self._dims.get(p) or Size(self, p)
        value = partial(self.theory.value, p)
        key = tuple(map(value, self._samples))
        while (sizes := self._separating.get(key)) is not None:
            key += (value(dict.fromkeys(self.found, 0) | sizes),)
        self.theory.work += len(key)
        if len({*key}) == 1 and self._difference(p - key[0]) is None:
            return key[0]
        # A rival must not need a size that has yet to be found.
        found = _found(self, [p])
        for rival in [each for each in self._alike.get(key, ()) if each.found <= found]:
            if (sizes := self._difference(p - rival.polynomial)) is None:
                return rival
            if sizes:
                self._separating[key] = sizes = dict.fromkeys(self.found, 0) | sizes
                for other in self._alike.pop(key):
                    self._alike.setdefault((*key, other.at(sizes)), []).append(other)
                return self._intern(p)
        self._alike.setdefault(key, []).append(size := Size(self, self.theory.shortest(p)))
        return size

    def _difference(self, gap: Polynomial) -> Model | None:
        above = self._example((gap - 1,))
        return self._example((-gap - 1,)) if above is None else above

    def truth(self, margins: Margins, text: str) -> Truth:
        """Whether all the margins are at least 0."""
        if self._example(margins) is None:
            return False
        open_ = [p for p in tightened(margins) if self._example((-p - 1,)) is not None]
        return Condition(self, tuple(open_), text) if open_ else True

    def _example(self, margins: Margins) -> Model | None:
        """Allowed sizes at which the margins hold. None if there are none, and empty if that could
        not be decided."""
        if margins not in self._examples:
            found: Model | None = {}
            if any(self.theory.interval(p)[1] < 0 for p in margins):
                found = None
            elif not self.theory.is_opaque(margins):
                with suppress(Undecided):
                    found = next(self._fitting(margins), None) or self.theory.find(margins)
            self._examples[margins] = found
        return self._examples[margins]

    def least(self, margins: Margins = ()) -> Model | None:
        """The allowed sizes at which the margins hold, each in turn as small as it can be. None if
        none can be found."""
        if not (example := self._example(margins)):
            return None
        found = {name: example[name] for name in self}
        with suppress(Undecided):
            for name, bounds in self.bounds.items():
                own, low = Polynomial.of(name), bounds.min
                while low < found[name]:
                    middle = min((low + found[name]) // 2, 2 * low)
                    smaller = self.theory.find([*margins, -own + middle])
                    found, low = (smaller, low) if smaller else (found, middle + 1)
                margins += (-own + low,)
        return {name: found[name] for name in self}

    def examples(self, margins: Margins) -> Iterator[Model | None]:
        """Allowed sizes at which the margins hold: the least, and then some that differ."""
        yield self.least(margins)
        yield from ({name: own[name] for name in self} for own in self._fitting(margins))

    def _fitting(self, margins: Margins) -> Iterator[Model]:
        wanted = [*margins, *self.theory.below_ceilings(margins)]
        for sample in self._samples:
            if all(self.theory.value(p, sample) >= 0 for p in wanted):
                yield {name: sample[name] for name in self.theory.bounds}

    def near(self, wanted: Callable[[str, Bounds], int]) -> Model:
        """Allowed sizes that are close to those wanted, as far as the premises let them be."""
        sizes = {}
        for name, bounds in self.bounds.items():
            allowed = bounds.allowed
            steps = (wanted(name, bounds) - allowed[0]) // allowed.step
            sizes[name] = allowed[max(0, min(steps, len(allowed) - 1))]
        if all(self.theory.value(p, dict(sizes)) >= 0 for p in self.theory.premises):
            return sizes
        above = [Polynomial.of(name) - size for name, size in sizes.items()]
        for count in range(len(above), -1, -1):
            with suppress(Undecided):
                if found := self.theory.find(above[:count], hastily=count > 0):
                    return found
        return {}

    @cached_property
    def typical(self) -> Model:
        """What an estimate of cost assumes."""
        return self.near(lambda *_: _TYPICAL) or dict.fromkeys(self.bounds, _TYPICAL)

    @cached_property
    def _samples(self) -> list[Model]:
        def sample(number: int, spread: int) -> Model:
            return self.near(lambda name, own: own.min + _scattered(number, name, spread))

        samples = (sample(*each) for each in enumerate(_SAMPLE_SPREADS))
        return [found for found in samples if found or not self.bounds]


def _scattered(number: int, name: str, spread: int) -> int:
    return zlib.crc32(f"{number}{name}".encode()) % spread


def _terms(dim: Dim) -> Polynomial:
    return dim.polynomial if isinstance(dim, Size) else Polynomial.of(dim)


def _operator(symbol: str, reflected: bool = False) -> Callable[[Size, Dim], Dim]:
    def method(self: Size, other: Dim) -> Dim:
        if not isinstance(other, int | Size):
            return NotImplemented
        left, right = (other, self) if reflected else (self, other)
        if symbol in ("//", "%") and (whole := exact_quotient(left, right)) is not None:
            return whole if symbol == "//" else 0
        if symbol in ("//", "%") and (right > 0) is not True:
            if right == 0:
                raise ZeroDivisionError
            if (right < 0) is True:
                return -left // -right if symbol == "//" else -(-left % -right)
            # The caller has ruled out the other divisors, perhaps only under a guard.
            right = maximum(right, 1)
        return self.sizes.dim(self.sizes.theory.apply(symbol, _terms(left), _terms(right)))

    return method


def exact_quotient(left: Dim, right: Dim) -> Dim | None:
    """By a size, and right wherever that is not 0. None unless it plainly goes a whole number of
    times: to prove a remainder of 0 in general is slow, and seldom succeeds."""
    if not isinstance(right, Size):
        return None
    whole, rest = _terms(left).divided(right.polynomial)
    if rest.terms:
        whole, rest = right.sizes.theory.without_remainders(_terms(left)).divided(right.polynomial)
    if not rest.terms:
        return right.sizes.dim(whole)
    guess = typical(left) // (typical(right) or 1)
    return guess if right * guess == left else None


def _ordering(symbol: str, sign: int, gap: int) -> Callable[[Size, Dim], Truth]:
    def method(self: Size, other: Dim) -> Truth:
        if not isinstance(other, int | Size):
            return NotImplemented
        margin = (self.polynomial - _terms(other)) * sign - gap
        return self.sizes.truth((margin,), f"{self} {symbol} {other}")

    return method


class Size:
    """A dimension that is not the same in every run."""

    __slots__ = ("_text", "formula", "found", "polynomial", "sizes")

    def __init__(self, sizes: Sizes, polynomial: Polynomial) -> None:
        self.sizes, self.polynomial = sizes, polynomial
        self.formula = sizes.theory.formula(polynomial)
        self.found = _found(sizes, [polynomial])
        """The names in it that data decides."""
        self._text = spelled(self.formula)
        if len(self._text) > LONGEST_FORMULA:
            raise formula_too_long()

    @property
    def interval(self) -> tuple[int, int]:
        """It stays between the two, and need not reach them."""
        return self.sizes.theory.interval(self.polynomial)

    @property
    def names(self) -> list[str]:
        return _names(self.sizes, [self.polynomial])

    def at(self, values: Mapping[str, int]) -> int:
        if isinstance(self.formula, str):
            return values[self.formula]
        return self.sizes.theory.value(self.polynomial, dict(values))

    __add__, __radd__ = _operator("+"), _operator("+", reflected=True)
    __sub__, __rsub__ = _operator("-"), _operator("-", reflected=True)
    __mul__, __rmul__ = _operator("*"), _operator("*", reflected=True)
    __floordiv__, __rfloordiv__ = _operator("//"), _operator("//", reflected=True)
    __mod__, __rmod__ = _operator("%"), _operator("%", reflected=True)
    __ge__, __gt__ = _ordering(">=", 1, 0), _ordering(">", 1, 1)
    __le__, __lt__ = _ordering("<=", -1, 0), _ordering("<", -1, 1)

    def __neg__(self) -> Dim:
        return self.sizes.dim(-self.polynomial)

    def __repr__(self) -> str:
        return self._text


@dataclass(frozen=True)
class Condition:
    """Holds for some allowed sizes, and not for others: for those at which all its margins are at
    least 0. So is one that could be neither proved nor ruled out."""

    sizes: Sizes
    margins: Margins
    text: str = field(compare=False)

    @property
    def margin(self) -> Dim:
        """At least 0 exactly where the condition holds."""
        return self.sizes.dim(self._least_margin)

    @property
    def _least_margin(self) -> Polynomial:
        return reduce(lambda p, q: self.sizes.theory.apply("minimum", p, q), self.margins)

    @property
    def names(self) -> list[str]:
        return _names(self.sizes, self.margins)

    @property
    def found(self) -> frozenset[str]:
        return _found(self.sizes, self.margins)

    def at(self, values: Mapping[str, int]) -> bool:
        return all(self.sizes.theory.value(p, dict(values)) >= 0 for p in self.margins)

    def as_premise(self, text: str, span: Span | None) -> Premise:
        return Premise(tuple(map(self.sizes.theory.formula, self.margins)), text, span)

    def __and__(self, other: Truth) -> Truth:
        if not isinstance(other, Condition):
            return self if other else False
        text = " and ".join(f"({c})" if " or " in c.text else c.text for c in (self, other))
        return self.sizes.truth(self.margins + other.margins, text)

    def __or__(self, other: Truth) -> Truth:
        if not isinstance(other, Condition):
            return True if other else self
        margin = self.sizes.theory.apply("maximum", self._least_margin, other._least_margin)
        return self.sizes.truth((margin,), f"{self} or {other}")

    __rand__, __ror__ = __and__, __or__

    def __invert__(self) -> Condition:
        return Condition(self.sizes, (-self._least_margin - 1,), f"not ({self})")

    def __bool__(self) -> NoReturn:
        raise TypeError(f"whether {self} depends on the sizes of a run")

    def __repr__(self) -> str:
        return self.text


Dim: TypeAlias = int | Size
Truth: TypeAlias = bool | Condition


def _names(sizes: Sizes, polynomials: Sequence[Polynomial]) -> list[str]:
    reached = sizes.theory.reached(polynomials)
    return [name for name in sizes.theory.bounds if name in reached]


def _found(sizes: Sizes, polynomials: Sequence[Polynomial]) -> frozenset[str]:
    return frozenset(sizes.found.keys() & sizes.theory.reached(polynomials) if sizes.found else ())


def equal(first: Dim, second: Dim) -> Truth:
    """Unlike `==`, it tells "for no sizes" from "not for all"."""
    owner = first if isinstance(first, Size) else second
    if first == second or not isinstance(owner, Size):
        return first == second
    gap = _terms(first) - _terms(second)
    return owner.sizes.truth((gap, -gap), f"{first} == {second}")


def equal_shapes(first: Sequence[Dim], second: Sequence[Dim]) -> Truth:
    same: Truth = len(first) == len(second)
    for ours, theirs in zip(first, second, strict=False):
        same &= equal(ours, theirs)
    return same


def negated(truth: Truth) -> Truth:
    return ~truth if isinstance(truth, Condition) else not truth


def implies(known: Truth, claim: Truth) -> bool:
    """Whether it has been proved."""
    if not isinstance(claim, Condition) or not isinstance(known, Condition):
        return claim is True or known is False
    return all(known.sizes.truth((*known.margins, -p - 1), "") is False for p in claim.margins)


def minimum(first: Dim, second: Dim) -> Dim:
    return _extreme("minimum", first, second)


def maximum(first: Dim, second: Dim) -> Dim:
    return _extreme("maximum", first, second)


def applied(symbol: str, left: Dim, right: Dim) -> Dim:
    """One step of a formula."""
    return _extreme(symbol, left, right) if symbol.isalpha() else OPERATORS[symbol](left, right)


def _extreme(symbol: str, first: Dim, second: Dim, known: Truth = True) -> Dim:
    owner = first if isinstance(first, Size) else second
    if not isinstance(owner, Size):
        return cast(int, OPERATORS[symbol](first, second))
    sizes, candidates = owner.sizes, list[Dim]()
    # Opening a like operand keeps the length of `x[1:][1:][1:]` short.
    for p in map(_terms, (first, second)):
        inner = sizes.theory.lone_part(p, symbol)
        for dim in [sizes.dim(each + p.constant) for each in inner] if inner else [sizes.dim(p)]:
            if not any(implies(known, _beats(symbol, other, dim)) for other in candidates):
                candidates = [c for c in candidates if not implies(known, _beats(symbol, dim, c))]
                candidates.append(dim)
    return sizes.dim(reduce(lambda p, q: sizes.theory.apply(symbol, p, q), map(_terms, candidates)))


def _beats(symbol: str, first: Dim, second: Dim) -> Truth:
    return first >= second if symbol == "maximum" else first <= second


def simplified(dim: Dim, known: Truth) -> Dim:
    """Without the minima and maxima that a guard decides."""
    if known is True or not isinstance(dim, Size):
        return dim

    def apply(symbol: str, left: Dim, right: Dim) -> Dim:
        if symbol.isalpha():
            return _extreme(symbol, left, right, known)
        return cast(Dim, OPERATORS[symbol](left, right))

    return fold_formula(dim.formula, dim.sizes.of, apply)


def interval_of(dim: Dim) -> tuple[int, int]:
    """It stays between the two, and need not reach them. Unlike a comparison, it asks no solver."""
    return dim.interval if isinstance(dim, Size) else (dim, dim)


def opaque(dim: Dim) -> Dim:
    """The same number, for a back end to derive lengths from that are too involved for proofs. What
    is computed from it equals only the same polynomial, and is ordered only by its interval."""
    return dim.sizes.dim(dim.sizes.theory.opaque(dim.polynomial)) if isinstance(dim, Size) else dim


def formula_of(dim: Dim) -> Formula:
    return dim.formula if isinstance(dim, Size) else dim


def typical(dim: Dim) -> int:
    """For estimates of cost, and never for what a program computes."""
    return max(0, dim.at(dim.sizes.typical)) if isinstance(dim, Size) else dim
