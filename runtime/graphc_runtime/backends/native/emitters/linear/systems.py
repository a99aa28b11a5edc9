"""LU, Cholesky and substitution, on which the fallbacks build all else. Each works in place on a
copy: unrolled for a small fixed matrix, and in blocks for a large one."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial

from graphc_runtime import thresholds
from graphc_runtime.backends.native.emit.batches import Batch
from graphc_runtime.backends.native.emit.builder import Builder, Emitter
from graphc_runtime.backends.native.emit.routines import Routines
from graphc_runtime.backends.native.emitters.products.tile_functions import (
    Strides,
    Tile,
    TileFunction,
)
from graphc_runtime.backends.native.kernels.amounts import (
    Amount,
    amount,
    has_elements,
    least,
    possibly,
    surely,
    times,
)
from graphc_runtime.backends.native.kernels.values import Value
from graphc_runtime.backends.native.straight import systems as straight
from graphc_runtime.backends.native.straight.steps import Store
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.linear import systems as ops
from graphc_schema.types import Dim, DType
from graphc_schema.types.sizes import minimum

_PANEL = 16


def _large_routines(build: Builder, dtype: DType) -> Routines:
    lanes = build.machine.lanes(dtype.itemsize)
    rows = 8 if build.machine.registers >= 32 else 6

    def tile(vectors: int) -> str:
        strides = Strides("out_row", "left_row", "left_step", vectors * lanes)
        function = TileFunction(Tile(rows, vectors), dtype, lanes, lanes, strides, 1, "", False)
        return build.unit.define(f"tile_{rows}x{vectors * lanes}", function.text)

    words = {"ROWS": rows, "PANEL": _PANEL, "WIDE_TILE": tile(2), "NARROW_TILE": tile(1)}
    return Routines(build.unit, ["linear/large_systems.h"], dtype, words)


class _EachMatrix(Batch):
    """`x` points into a copy of the batch."""

    def __init__(self, build: Builder, hint: str, matrices: Value) -> None:
        *batch, rows, columns = matrices.shape
        self.result = build.copy(matrices)
        super().__init__(build, hint, self.result, batch, "x")
        kernel = self.kernel
        self._is_small = least(
            *(amount(n) <= thresholds.LARGEST_SMALL_SYSTEM for n in (rows, columns))
        )
        is_unrolled = self._is_unrolled = isinstance(rows * columns, int) and surely(self._is_small)
        kernel.is_inlined = is_unrolled and kernel.tasks == 1 and build.may_inline
        kernel.cost = times(matrices.shape) * (8 + amount(rows) // 16)
        words = {"EACH": "UNROLLED" if is_unrolled else ""}
        self.small = Routines(build.unit, ["linear/small_systems.h"], matrices.dtype, words)

    def work(self, n: Dim) -> None:
        if possibly(1 - self._is_small):
            self.output("work", self.result.dtype, minimum(n, _PANEL), n)

    def by_size(self, name: str, arguments: str, more_if_large: str = "") -> str:
        """A call of the small routine or the large one."""
        calls = []
        if possibly(self._is_small):
            calls.append(f"{self.small.define(f'small_{name}_T')}({arguments})")
        if not surely(self._is_small):
            routine = _large_routines(self._build, self.result.dtype).define(f"large_{name}_T")
            calls.append(f"{routine}({arguments}{more_if_large})")
        test = f"{self.kernel.count(self._is_small)} ? " if len(calls) > 1 else ""
        return test + " : ".join(calls)

    def run(self, *statements: str, if_: Amount, steps: Callable[..., Iterable[Store]]) -> None:
        """`steps` takes each value of the kernel for one matrix, and then its number of rows."""

        def write() -> None:
            with self.body() as lines:
                lines.add(*statements)
            if self._is_unrolled and self.kernel.tasks == 1:
                parts = [x.transposed(range(len(self._leading), x.rank)) for x in self._values]
                self._build.describe(partial(steps, *parts, self.result.shape[-2]))

        self._build.branch(if_, write)


def _lu(build: Builder, a: Value) -> list[Value]:
    each = _EachMatrix(build, "lu", a)
    n, order = each.kernel.count(a.shape[-1]), each.output("order", DType.I64, a.shape[-1])
    each.work(a.shape[-1])
    call = each.by_size("lu", f"x, order, {n}", f", work, 0, {n}")
    each.run(f"{call};", if_=has_elements(a.shape), steps=straight.lu)
    return [each.result, order]


def _try_cholesky(build: Builder, a: Value) -> list[Value]:
    if not a.size:
        return [a, Value.filled(True, DType.BOOL, a.shape[:-2])]
    each = _EachMatrix(build, "cholesky", a)
    n, flags = each.kernel.count(a.shape[-1]), each.output("flag", DType.BOOL)
    each.work(a.shape[-1])
    call = each.by_size("cholesky", f"x, {n}", f", work, 0, {n}")
    each.run(
        f"const int is_finite = {each.small.define('is_lower_finite_T')}(x, {n});",
        f"const int is_definite = {call};",
        f"*flag = {each.small.define('finish_cholesky_T')}(x, {n}, is_finite, is_definite);",
        if_=has_elements(flags.shape),
        steps=straight.cholesky,
    )
    return [each.result, flags]


def _substitute(build: Builder, a: Value, b: Value, lower: bool, unit_diagonal: bool) -> Value:
    """An upper triangle is a lower one, seen from its last element."""
    each = _EachMatrix(build, "substitute", b)
    (down, across), (n, width) = each.read("t", a), map(each.kernel.count, b.shape[-2:])
    if lower:
        arguments = f"x, {width}, {width}, t, {down}, {across}"
    else:
        x, t = f"x + ({n} - 1) * {width}", f"t + ({n} - 1) * ({down} + {across})"
        arguments = f"{x}, -{width}, {width}, {t}, -({down}), -({across})"
    call = each.by_size("substitute", f"{arguments}, {n}, {int(unit_diagonal)}")
    steps = partial(straight.substitute, lower=lower, is_unit=unit_diagonal)
    each.run(f"{call};", if_=has_elements(b.shape), steps=steps)
    return each.result


EMITTERS: dict[OpDef, Emitter] = {
    ops.LU: _lu,
    ops.TRY_CHOLESKY: _try_cholesky,
    ops.SUBSTITUTE: _substitute,
}
