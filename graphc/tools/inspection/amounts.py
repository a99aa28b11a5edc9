"""Amounts of memory and work, as formulas for a reader.

An amount is a polynomial whose variables are the texts of dimensions. It needs no proof, so unlike
a `Size` it can be a sum over a whole program, and it keeps `(height - 1) // 2 + 1` in one piece.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping

from graphc_schema.types import Dim, Size
from graphc_schema.types.sizes import Sizes
from graphc_schema.types.sizes.polynomial import Monomial, Polynomial

_MOST_RIVALS = 3
_LARGE = 1 << 16
_SELF_CONTAINED = re.compile(r"\w+(\([^()]*\))?")


class Amounts:
    """Makes and compares the amounts of one program."""

    def __init__(self, sizes: Sizes) -> None:
        self._sizes = sizes
        self._meanings: dict[str, Polynomial] = {}

    def product(self, *dims: Dim) -> Polynomial:
        result = Polynomial.of(1)
        for dim in dims:
            result *= self._of(dim) if isinstance(dim, Size) else dim
        return result

    def _of(self, size: Size) -> Polynomial:
        whole = size.polynomial
        if len(whole.terms) > 1 and any(name not in self._sizes for name in whole.variables):
            return Polynomial.of(self._variable(str(size), whole))
        names = {name: self._variable(name, Polynomial.of(name)) for name in whole.variables}
        return Polynomial(
            (tuple(sorted(names[name] for name in monomial)), factor)
            for monomial, factor in whole.terms.items()
        )

    def _variable(self, text: str, meaning: Polynomial) -> str:
        text = text if _SELF_CONTAINED.fullmatch(text) else f"({text})"
        self._meanings[text] = meaning
        return text

    def highest(self, amounts: Iterable[Polynomial]) -> list[Polynomial]:
        """Those that no other is sure to reach. Of too many to read, it keeps the ones that are
        highest at typical and at large sizes."""
        rivals: list[Polynomial] = []
        for amount in dict.fromkeys(amounts):
            if not any(self._reaches(rival, amount) for rival in rivals):
                rivals = [rival for rival in rivals if not self._reaches(amount, rival)]
                rivals.append(amount)
        if len(rivals) > _MOST_RIVALS:
            winners = {max(rivals, key=lambda p: p.at(values)) for values in self._probes()}
            return [rival for rival in rivals if rival in winners]
        return rivals or [Polynomial()]

    def _reaches(self, first: Polynomial, second: Polynomial) -> bool:
        """Their gap has no negative term, if each variable is counted from its least value."""
        gap = first - second
        for name in gap.variables:
            least = max(0, self._sizes.theory.interval(self._meanings[name])[0])
            gap = gap.substituted(name, Polynomial.of(name) + least)
        return all(factor >= 0 for factor in gap.terms.values())

    def _probes(self) -> Iterator[Mapping[str, int]]:
        names = [*self._sizes]
        return map(self._values_where_large, [[], *([name] for name in names), names])

    def _values_where_large(self, large: Collection[str]) -> Mapping[str, int]:
        """Those of the variables, where these sizes are large and the others typical."""
        sizes, typical = self._sizes, self._sizes.typical
        model = sizes.near(lambda name, _: _LARGE if name in large else typical[name]) or typical
        return self.values_at(typical | model)

    def values_at(self, sizes: Mapping[str, int]) -> Mapping[str, int]:
        """Those of the variables of the amounts that have been made."""
        value = self._sizes.theory.value
        return {text: value(p, dict(sizes)) for text, p in self._meanings.items()}


def spelled(*amounts: Polynomial) -> int | str:
    """The greatest of some amounts: a number, or else a formula."""
    if len(amounts) > 1:
        return f"maximum({', '.join(str(spelled(amount)) for amount in amounts)})"
    [amount] = amounts
    if not amount.degree:
        return amount.constant
    # Among equal degrees, `n // 4` comes before `n // 16`.
    order = sorted(amount.terms, key=lambda term: (-len(term), len("".join(term)), term))
    terms = (_term(monomial, amount.terms[monomial]) for monomial in order)
    return re.sub(r"^\+ |(?<=^-) ", "", " ".join(terms))


def _term(monomial: Monomial, factor: int) -> str:
    powers = Counter(sorted(monomial, key=lambda name: not name.isidentifier()))
    factors = [str(abs(factor))] * (abs(factor) != 1 or not monomial)
    factors += [name if power == 1 else f"{name} ** {power}" for name, power in powers.items()]
    return f"{'+' if factor > 0 else '-'} {' * '.join(factors)}"
