"""Cuts images into bands whose windows, laid out as a matrix, stay in the cache."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TypeAlias

from graphc_runtime import thresholds
from graphc_runtime.backends.native.emit.builder import Builder
from graphc_runtime.backends.native.emit.regions import Region, for_each_length, repeated, shared
from graphc_runtime.backends.native.kernels.amounts import (
    Amount,
    amount,
    count_of_pieces,
    least,
    most,
)
from graphc_runtime.backends.native.kernels.buffers import Buffer
from graphc_runtime.backends.native.kernels.values import Value, applied
from graphc_schema.ops.elementwise import FLOOR_DIVIDE, REMAINDER
from graphc_schema.types import Dim, DType, Shape, product
from graphc_schema.types.sizes import maximum, opaque

Band: TypeAlias = Callable[..., Value]
"""Cuts the band at hand out of a value. Its images lie along the first axis, and its rows along the
next, or along the one that is given."""

_PATCH_BYTES = 384 << 10
_LEAST_POSITIONS = 96


class Bands:
    """A band is a few rows of one image or, if they are small, a few whole images."""

    def __init__(
        self,
        shape: Shape,
        position_bytes: Dim,
        fewest: int = _LEAST_POSITIONS,
        *,
        joins: bool = True,
    ) -> None:
        """`shape` has the images and the positions. A band has `fewest` of those, if it can."""
        self._images, self._height, *others = shape
        width, height = opaque(product(others)), self._height
        positions = maximum(fewest, _PATCH_BYTES // maximum(opaque(position_bytes), 1))
        self._rows, self._together = maximum(positions // maximum(width, 1), 1), 1
        if height == 1 and not isinstance(self._rows, int):
            self._rows = 1
        elif isinstance(height, int) and isinstance(width, int) and isinstance(self._rows, int):
            if joins and self._images != 1:
                self._together = _even(self._images, max(1, self._rows // max(height, 1)))
            self._rows = _even(height, self._rows)
        self._per_image = count_of_pieces(height, self._rows)
        self.count = count_of_pieces(self._images, self._together) * self._per_image

    def each(self, build: Builder, products: Amount, write: Callable[[Band, Buffer], None]) -> None:
        """`write` is also given the band's number. If the threads cannot share the bands evenly,
        they share the work within each."""
        threads, tasks = build.machine.threads, amount(self.count)
        is_even = most(tasks >= 3 * threads, tasks // threads * threads >= tasks)
        build.branch(
            least(threads > 1, is_even, products >= 8 * thresholds.LEAST_SHARED_COST),
            lambda: self._write(
                build, shared(build, Value.counting(self.count), tasks, "band"), write
            ),
            lambda: self._write(build, repeated(build, self.count, "band"), write),
        )

    def _write(
        self,
        build: Builder,
        loop: AbstractContextManager[Region],
        write: Callable[[Band, Buffer], None],
    ) -> None:
        with loop as (index, _):
            position, per_image = Value.of(index, ()), Value.counting(self._per_image)
            image, band = (
                build.variable(applied(definition, DType.I64, position, per_image), hint)
                for definition, hint in ((FLOOR_DIVIDE, "image"), (REMAINDER, "band"))
            )

            def write_band(images: Dim, rows: Dim) -> None:
                def cut(x: Value, axis: int = 1) -> Value:
                    x = x.sliced(0, image, images, scale=self._together)
                    return x.sliced(axis, band, rows, scale=self._rows)

                write(cut, index)

            if self._together > 1:
                whole, own = self._images, self._together
                for_each_length(build, image, whole, own, lambda n: write_band(n, self._height))
            else:
                for_each_length(build, band, self._height, self._rows, lambda n: write_band(1, n))


def _even(whole: Dim, fitting: int) -> int:
    """A divisor needs no code for a rest, unless it is far smaller than what fits."""
    if not isinstance(whole, int):
        return fitting
    best = max((n for n in range(1, min(whole, fitting) + 1) if not whole % n), default=1)
    return best if 3 * best > min(whole, fitting) else fitting
