"""Fourier transforms: which routines of c/linear/fourier.h a shape calls, and with which tables."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial

import numpy as np

from graphc_runtime import thresholds
from graphc_runtime.backends.native.emit.builder import Builder, Emitter
from graphc_runtime.backends.native.emit.regions import Region, repeated, shared
from graphc_runtime.backends.native.emitters.linear.fourier_calls import Calls, Row, after
from graphc_runtime.backends.native.emitters.linear.fourier_tables import (
    Roots,
    matrix_height,
    measured,
    padded_length,
)
from graphc_runtime.backends.native.kernels.amounts import (
    Amount,
    amount,
    choose,
    has_elements,
    least,
)
from graphc_runtime.backends.native.kernels.strips import aligned_zeros
from graphc_runtime.backends.native.kernels.values import Load, Value, applied
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.elementwise import MULTIPLY
from graphc_schema.ops.linear.fourier import DFT, HERMITIAN_DFT, REAL_DFT
from graphc_schema.types import Dim, DType, product

_COST_OF_A_TRANSFORMED_VECTOR = 100
_COST_OF_A_MULTIPLIED_VECTOR = 20
_COST_OF_A_ROOT = 10
_MOST_BYTES_ACROSS_ROWS = 512 << 10


class _Transform:
    """Of `n` complex terms. One that `is_halved` has a real signal of `2 n` on one side, and its
    spectrum of `n + 1` terms on the other."""

    def __init__(self, build: Builder, dtype: DType, n: Dim, *, is_halved: bool = False) -> None:
        self._build, self._dtype, self._calls = build, dtype, Calls(build, dtype)
        self._n, self._is_halved = amount(n), is_halved
        self._padded = measured(padded_length, self._n)
        self._height = measured(matrix_height, self._padded)
        self._width = self._padded // self._height

    def write(self, to: Row, source: Row, rows: Dim) -> None:
        """The rows that follow lie densely after these two."""
        build, vectors, height, width = self._build, self._calls.vectors, self._height, self._width

        def by_rows(loop: AbstractContextManager[Region]) -> None:
            with loop as region:
                self._along_row(to.later(region.counter), source.later(region.counter))

        # A matrix has its vectors transformed twice, each time by half of the passes.
        of_a_row = (vectors(width) * height + vectors(height) * width + self._calls.lanes) // 2
        is_across = least(
            self._padded * 4 * build.machine.vector_bytes <= _MOST_BYTES_ACROSS_ROWS,
            vectors(amount(rows)) * self._padded <= of_a_row * amount(rows),
        )
        is_shared = least(
            build.machine.threads > 1,
            amount(rows) >= build.machine.threads,
            of_a_row * amount(rows) * _COST_OF_A_TRANSFORMED_VECTOR >= thresholds.LEAST_SHARED_COST,
        )
        build.branch(
            not build.machine.vector_bytes or is_across,
            partial(self._across_rows, to, source, amount(rows)),
            lambda: build.branch(
                is_shared,
                partial(by_rows, shared(build, Value.counting(rows), amount(rows), "row")),
                partial(by_rows, repeated(build, rows, "row")),
            ),
        )

    def _across_rows(self, to: Row, source: Row, rows: Amount) -> None:
        n, padded = self._n, self._padded
        roots = self._table(Roots(padded, padded)), self._real_roots() if self._is_halved else None

        def call(chirp: Load | None, response: Load | None) -> None:
            given = to, source, rows, n, padded, *roots, chirp, response
            self._share("transform_across_rows", self._calls.vectors(rows), padded + 1, *given)

        self._build.branch(padded > n, lambda: call(*self._chirps()), lambda: call(None, None))

    def _along_row(self, to: Row, source: Row) -> None:
        if self._is_halved and to.step == 2:
            source = self._untangled(self._calls.new_row(self._n), source)
        self._build.branch(
            self._padded > self._n,
            partial(self._by_convolution, to, source),
            partial(self._as_matrix, to, source),
        )
        if self._is_halved and source.step == 2:
            self._untangled(to, to._replace(length=self._n))

    def _untangled(self, to: Row, source: Row) -> Row:
        tasks = self._n // (2 * self._calls.lanes) + 1
        cost = 2 * tasks * _COST_OF_A_MULTIPLIED_VECTOR
        self._calls.call("untangle_row", tasks, cost, to, source, self._n, self._real_roots())
        return to

    def _by_convolution(self, to: Row, source: Row) -> None:
        """Bluestein's, as in the fallback."""
        n, work, (chirp, response) = self._n, self._calls.new_row(self._padded), self._chirps()
        self._multiply(work, source, n, chirp)
        self._as_matrix(work, work)
        self._multiply(work, work, self._padded, response)
        self._as_matrix(work.swapped, work.swapped)
        self._multiply(to, work.after(n), n, chirp)

    def _multiply(self, to: Row, source: Row, n: Amount, table: Load) -> None:
        tasks = self._calls.vectors(amount(to.length))
        cost = tasks * _COST_OF_A_MULTIPLIED_VECTOR
        self._calls.call("multiply_row", tasks, cost, to, source, n, table)

    def _as_matrix(self, to: Row, source: Row) -> None:
        """Of the padded length. `to` may be the source."""
        shape = height, width = self._height, self._width
        lanes, groups = self._calls.lanes, self._calls.vectors(width)
        tables = (
            self._table(Roots(height, height)),
            self._table(Roots(self._padded, height, groups, start=0, step=lanes)),
            self._table(Roots(self._padded, lanes, height, start=0, step=1)),
        )
        count, roots = self._calls.vectors(height), self._table(Roots(width, width))
        panels = self._calls.scratch(count * groups * (2 * lanes * lanes))
        self._share("transform_into_panels", groups, height, panels, source, *shape, *tables)
        self._share("transform_panels", count, width, to, panels, *shape, roots)

    def _share(
        self, name: str, tasks: Amount, n: Amount, *given: Row | Load | Amount | None
    ) -> None:
        """For a routine whose tasks each transform `n` vectors, in scratch of their thread's."""
        cost = tasks * n * _COST_OF_A_TRANSFORMED_VECTOR
        is_long = cost >= thresholds.LEAST_SHARED_COST
        parts = choose(is_long, least(tasks, self._build.machine.threads), 1)
        scratch = self._calls.scratch(parts * self._calls.vectors(n) * (4 * self._calls.lanes**2))
        self._calls.call(name, parts, cost, parts, scratch, *given)

    def _real_roots(self) -> Load:
        return self._table(Roots(2 * self._n, self._n // 2 + 1))

    def _chirps(self) -> tuple[Load, Load]:
        """The chirp, and the spectrum of its conjugate. It repeats after `n` but for the sign
        `(-1)^n`, so one that starts at 0 also serves the negative distances, `n` places later."""
        n, padded = self._n, self._padded
        divisor = choose(n - n // 2 * 2, 0 - padded, padded)
        conjugate = Roots(2 * n, padded, start=-1, curve=-2, divisor=divisor)
        return self._table(Roots(2 * n, n, curve=2)), self._table(conjugate, is_transformed=True)

    def _table(self, roots: Roots, *, is_transformed: bool = False) -> Load:
        if not all(isinstance(field, int) for field in roots):
            fill = partial(self._fill, roots, is_transformed)
            return self._calls.before_loops(2 * roots.rows * roots.columns, fill)
        unit = self._build.unit
        if (key := (roots, is_transformed, self._dtype)) not in unit.packed:
            values = np.fft.fft(roots.values()) if is_transformed else roots.values()
            table = aligned_zeros((2, values.size), self._dtype.numpy)
            table[0], table[1] = values.real, values.imag
            unit.packed[key] = unit.constant(table, self._dtype, "roots")
        return unit.packed[key].load

    def _fill(self, roots: Roots, is_transformed: bool, table: Load) -> None:
        # It needs 6 sqrt(n) or less.
        scratch = self._calls.scratch(roots.n // 32 + 300, DType.F64)
        cost = roots.rows * roots.columns * _COST_OF_A_ROOT
        self._calls.call("fill_roots", None, cost, table, scratch, *roots)
        if is_transformed:
            row = Row(table, after(table, roots.columns), roots.columns)
            self._as_matrix(row, row)


def _as_rows(build: Builder, x: Value) -> Value:
    return build.dense(build.reshaped(x, (product(x.shape[:-1]), x.shape[-1])))


def _new_rows(build: Builder, like: Value, length: Dim) -> Value:
    return build.allocate(like.dtype, (like.shape[0], length), in_arena=True)


def _results(build: Builder, write: Callable[[], None], *targets: Value) -> list[Value]:
    shape = build.op.outputs[0].info.shape
    build.branch(has_elements(shape), write)
    return [Value.of(rows.buffer, shape) for rows in targets]


def _dft(build: Builder, re: Value, im: Value) -> list[Value]:
    re, im = _as_rows(build, re), _as_rows(build, im)
    rows, n = re.shape
    spectrum = _new_rows(build, re, n), _new_rows(build, re, n)
    write = partial(_Transform(build, re.dtype, n).write, Row.of(*spectrum), Row.of(re, im), rows)
    return _results(build, write, *spectrum)


def _real_dft(build: Builder, x: Value) -> list[Value]:
    x = _as_rows(build, x)
    rows, n = x.shape
    re, im = _new_rows(build, x, n // 2 + 1), _new_rows(build, x, n // 2 + 1)

    def odd() -> None:
        _Transform(build, x.dtype, n).write(Row.of(re, im), Row.of(x), rows)
        build.store(im.sliced(1, 0, 1), Value.filled(0, x.dtype))

    def even() -> None:
        transform = _Transform(build, x.dtype, n // 2, is_halved=True)
        transform.write(Row.of(re, im), Row.in_pairs(x), rows)

    return _results(build, partial(build.branch, amount(n % 2), odd, even), re, im)


def _hermitian_dft(build: Builder, re: Value, im: Value, n: Dim) -> list[Value]:
    re, im = _as_rows(build, re), _as_rows(build, im)
    rows, x = re.shape[0], _new_rows(build, re, n)

    def odd() -> None:
        """A term and its conjugate add up to twice its real part."""
        halves = _new_rows(build, re, re.shape[1]), _new_rows(build, re, re.shape[1])
        firsts = re.sliced(1, 0, 1), Value.filled(0, re.dtype)
        for half, part, factor, first in zip(halves, (re, im), (2, -2), firsts, strict=True):
            build.store(half, applied(MULTIPLY, re.dtype, part, Value.filled(factor, re.dtype)))
            build.store(half.sliced(1, 0, 1), first)
        _Transform(build, re.dtype, n).write(Row.of(x), Row.of(*halves), rows)

    def even() -> None:
        transform = _Transform(build, re.dtype, n // 2, is_halved=True)
        transform.write(Row.in_pairs(x), Row.of(re, im), rows)

    return _results(build, partial(build.branch, amount(n % 2), odd, even), x)


EMITTERS: dict[OpDef, Emitter] = {DFT: _dft, REAL_DFT: _real_dft, HERMITIAN_DFT: _hermitian_dft}
