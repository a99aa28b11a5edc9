"""What a Fourier transform needs that follows from its length alone.

For a fixed length it is worked out here, and is a constant. For an open one, its namesakes in
c/linear/fourier.h do the same.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from graphc_runtime.backends.native.kernels.amounts import Amount, Measure, Operation, likely
from graphc_schema.types import Array

LARGEST_RADIX = 61
_PRIMES = [n for n in range(2, LARGEST_RADIX + 1) if all(n % factor for factor in range(2, n))]


def _small_factors(n: int) -> tuple[list[int], int]:
    """The largest first, and what they leave."""
    factors = []
    for prime in reversed(_PRIMES):
        while n > 1 and not n % prime:
            factors.append(prime)
            n //= prime
    return factors, n


def padded_length(n: int) -> int:
    """`n` if the butterflies can take it, and else a length for its convolution."""
    if _small_factors(n)[1] <= 1:
        return n
    return min(odd << ((2 * n - 1) // odd).bit_length() for odd in (1, 3, 5, 9, 15))


def matrix_height(n: int) -> int:
    """A divisor near the square root."""
    sides = [1, 1]
    for prime in _small_factors(n)[0]:
        sides[sides[0] > sides[1]] *= prime
    return sides[0]


def measured(function: Callable[[int], int], n: Amount) -> Amount:
    """Applies one of those two."""
    if isinstance(n, int):
        return function(n)
    operation = Operation(function, function.__name__)
    return Measure(operation, (n,), min(n.low, 1), max(4 * n.high, 1), function(n.likely))


class Roots(NamedTuple):
    """A table of powers of `exp(-2 pi i / n)`, over `divisor`. In each row the exponent starts at 0
    and gains `start + row * step`, which itself gains `curve` from column to column."""

    n: Amount
    columns: Amount
    rows: Amount = 1
    start: int = 1
    step: int = 0
    curve: int = 0
    divisor: Amount = 1

    def values(self) -> Array:
        """Whole quarter turns are taken off in integers, so that the angles are small and exact."""
        n, columns, rows, start, step, curve, divisor = map(likely, self)
        row, column = np.ogrid[:rows, :columns]
        exponents = (column * (start + row * step) + column * (column - 1) // 2 * curve) % n
        quarters = (4 * exponents + n // 2) // n
        rests = np.exp(-0.5j * np.pi * ((4 * exponents - quarters * n) / n))
        roots: Array = rests * np.array([1, -1j, -1, 1j])[quarters % 4] / divisor
        return roots.reshape(-1)
