"""Memory is laid out before a run, so a size that data decides has a capacity. A run that finds it
larger stops, and its host may try again with more room."""

from __future__ import annotations

import itertools
from collections.abc import Collection
from functools import cache

from graphc_runtime.backends.native.kernels import amounts
from graphc_runtime.backends.native.kernels.amounts import (
    Amount,
    Measure,
    Operation,
    Room,
    amount,
    applied,
    choose,
    least,
    most,
)
from graphc_schema.diagnostics.specs.limits import MAX_SIZE
from graphc_schema.types import Dim, Size
from graphc_schema.types.sizes import Formula, Sizes, typical

# Whether each operand pulls the result its own way. For the last two, none may be negative.
_DIRECTIONS = {
    **dict.fromkeys((amounts.ADD, amounts.LEAST, amounts.MOST), (True, True)),
    **dict.fromkeys((amounts.SUBTRACT, amounts.GREATER), (True, False)),
    amounts.MULTIPLY: (True, True),
    amounts.DIVIDE: (True, False),
}
_OPERATIONS = {
    "+": amounts.ADD,
    "-": amounts.SUBTRACT,
    "*": amounts.MULTIPLY,
    "//": amounts.DIVIDE,
    "minimum": amounts.LEAST,
    "maximum": amounts.MOST,
}


class Capacities:
    def __init__(self, sizes: Sizes, rooms: Collection[str]) -> None:
        """The host gives the sizes in `rooms` a limit of its own. Each other has a ceiling."""
        self._sizes, self._rooms = sizes, rooms
        self.of = cache(self._capacity)
        self._extreme = cache(self._find_extreme)

    def at_most(self, value: Amount | Dim) -> Amount:
        """For all values of those sizes that fit."""
        return self._extreme(amount(value), True)

    def _capacity(self, name: str) -> Amount:
        ceiling = self._sizes.found[name].ceiling
        limits = [] if ceiling is None else [most(0, self.at_most(ceiling))]
        if name in self._rooms:
            limits.append(Measure(Room(name), (), 0, MAX_SIZE, typical(self._sizes[name])))
        return least(*limits)

    def _find_extreme(self, value: Amount, is_upper: bool) -> Amount:
        if isinstance(value, int) or not value.found:
            return value
        if isinstance(source := value.source, Size):
            if isinstance(source.formula, str):
                return self.of(source.formula) if is_upper else 0
            found = self._extreme(self._spelled_out(source.formula), is_upper)
        else:
            assert isinstance(source, Operation)
            found = self._of_operation(source, value.operands, is_upper)
        return least(found, value.high) if is_upper else most(found, value.low)

    def _spelled_out(self, formula: Formula) -> Amount:
        whole = amount(self._sizes.of(formula))
        if not (isinstance(formula, tuple) and isinstance(whole, Measure) and whole.found):
            return whole
        symbol, left, right = formula[0], *map(self._spelled_out, formula[1:])
        if symbol == "%":
            # It has the extremes of the remainder, which is all that matters here.
            return applied(amounts.CHOOSE, whole, right - 1, 0)
        return applied(_OPERATIONS[symbol], left, right)

    def _of_operation(
        self, operation: Operation, given: tuple[Amount, ...], is_upper: bool
    ) -> Amount:
        extreme, pick = self._extreme, most if is_upper else least
        if operation is amounts.CHOOSE:
            test, *sides = given
            ends = [extreme(side, is_upper) for side in sides]
            return pick(*ends) if isinstance(test, Measure) and test.found else choose(test, *ends)
        if operation not in _DIRECTIONS:
            # A length of a Fourier transform.
            return 4 * extreme(given[0], True) if is_upper else 0
        has_signs = any((x if isinstance(x, int) else x.low) < 0 for x in given)
        if has_signs and operation in (amounts.MULTIPLY, amounts.DIVIDE):
            corners = itertools.product(
                *({extreme(x, up): None for up in (False, True)} for x in given)
            )
            return pick(*(applied(operation, *corner) for corner in corners))
        pairs = zip(given, _DIRECTIONS[operation], strict=True)
        return applied(operation, *(extreme(x, rises == is_upper) for x, rises in pairs))
