"""LU, Cholesky and substitution, on which the fallbacks build all else. Each works in place on a
copy: unrolled for a small fixed matrix, and in blocks for a large one."""

from __future__ import annotations

from collections.abc import Callable
from string import Template

from graphc_runtime import thresholds
from graphc_runtime.backends.native.emit.builder import Builder, Emitter
from graphc_runtime.backends.native.emit.unit import c_text
from graphc_runtime.backends.native.emitters.tile_functions import Strides, Tile, TileFunction
from graphc_runtime.backends.native.kernels.amounts import (
    Amount,
    amount,
    has_elements,
    least,
    possibly,
    surely,
    times,
)
from graphc_runtime.backends.native.kernels.buffers import stored_type
from graphc_runtime.backends.native.kernels.kernel import Kernel
from graphc_runtime.backends.native.kernels.lines import counting
from graphc_runtime.backends.native.kernels.values import Value, buffers_of
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.linear import systems as ops
from graphc_schema.types import Dim, DType, product
from graphc_schema.types.sizes import minimum

_PANEL = 16


def _library(build: Builder, file: str, dtype: DType, **words: object) -> str:
    """The prefix of the file's functions for this dtype."""
    root = "sqrtf" if dtype is DType.F32 else "sqrt"
    text = Template(c_text(file)).substitute(T=dtype, SQRT=root, **words)
    return build.unit.define(file.removesuffix(".h"), text)


def _large_library(build: Builder, dtype: DType) -> str:
    lanes = build.machine.vector_bytes // dtype.itemsize
    rows = 8 if build.machine.registers >= 32 else 6

    def tile(vectors: int) -> str:
        strides = Strides("out_row", "left_row", "left_step", vectors * lanes)
        function = TileFunction(Tile(rows, vectors), dtype, lanes, lanes, strides, 1, "", False)
        return build.unit.define(f"tile_{rows}x{vectors * lanes}", function.text)

    words = {"ROWS": rows, "PANEL": _PANEL, "WIDE_TILE": tile(2), "NARROW_TILE": tile(1)}
    return _library(build, "large_systems.h", dtype, **words)


class _EachMatrix:
    """A kernel with a task for each matrix of a batch. `x` points into a copy of the batch."""

    def __init__(self, build: Builder, hint: str, matrices: Value) -> None:
        self._build = build
        *self._batch, rows, columns = matrices.shape
        self.result = build.copy(matrices)
        self._values = [self.result]
        kernel = self.kernel = Kernel(hint, self.result.load, build.names)
        kernel.tasks = times(self._batch)
        self._is_small = least(
            *(amount(n) <= thresholds.LARGEST_SMALL_SYSTEM for n in (rows, columns))
        )
        is_unrolled = isinstance(rows * columns, int) and surely(self._is_small)
        kernel.is_inlined = is_unrolled and kernel.tasks == 1 and build.may_inline
        kernel.cost = times(matrices.shape) * (8 + amount(rows) // 16)
        self._unrolling = "UNROLLED" if is_unrolled else ""
        self._pointers = [self._pointer("x", "out", self.result)]

    def _pointer(self, name: str, start: str, value: Value) -> str:
        stride = self.kernel.count(product(value.shape[len(self._batch) :]))
        return f"{stored_type(value.dtype)} *const {name} = {start} + task * {stride};"

    def output(self, name: str, dtype: DType, *shape: Dim) -> Value:
        value = self._build.allocate(dtype, (*self._batch, *shape))
        self._values.append(value)
        self.kernel.parameters.append(f"{stored_type(dtype)} *all_{name}")
        self.kernel.arguments.append(self._build.names.pointer_to(value.load))
        self._pointers.append(self._pointer(name, f"all_{name}", value))
        return value

    def work(self, n: Dim) -> None:
        if possibly(1 - self._is_small):
            self.output("work", self.result.dtype, minimum(n, _PANEL), n)

    def read(self, name: str, matrices: Value) -> list[str]:
        """Gives their strides."""
        build, kernel = self._build, self.kernel
        shape = (product(self._batch), *matrices.shape[-2:])
        view = build.reshaped(build.viewable(matrices), shape)
        self._values.append(view)
        step, *strides = map(kernel.count, view.load.strides)
        start = kernel.pointer(view.load)
        self._pointers.append(f"const {view.dtype} *const {name} = {start} + task * {step};")
        return strides

    @property
    def small(self) -> str:
        return _library(self._build, "small_systems.h", self.result.dtype, EACH=self._unrolling)

    def by_size(self, small: Callable[[str], str], large: Callable[[str], str]) -> str:
        """Each gives a call, from the prefix of its functions."""
        if surely(self._is_small):
            return small(self.small)
        blocked = large(_large_library(self._build, self.result.dtype))
        if not possibly(self._is_small):
            return blocked
        return f"{self.kernel.count(self._is_small)} ? {small(self.small)} : {blocked}"

    def run(self, *statements: str, if_: Amount) -> None:
        kernel, build = self.kernel, self._build
        bounds = ("first", "last") if kernel.tasks != 1 else (0, 1)
        with kernel.lines.block(counting("task", *bounds)):
            kernel.lines.add(*self._pointers, *statements)
        build.branch(if_, lambda: build.call(kernel, buffers_of(*self._values)))


def _lu(build: Builder, a: Value) -> list[Value]:
    each = _EachMatrix(build, "lu", a)
    n, order = each.kernel.count(a.shape[-1]), each.output("order", DType.I64, a.shape[-1])
    each.work(a.shape[-1])
    call = each.by_size(
        lambda own: f"{own}_lu(x, order, {n})", lambda own: f"{own}_lu(x, order, {n}, work, 0, {n})"
    )
    each.run(f"{call};", if_=has_elements(a.shape))
    return [each.result, order]


def _try_cholesky(build: Builder, a: Value) -> list[Value]:
    if not a.size:
        return [a, Value.filled(True, DType.BOOL, a.shape[:-2])]
    each = _EachMatrix(build, "cholesky", a)
    n, flags = each.kernel.count(a.shape[-1]), each.output("flag", DType.BOOL)
    each.work(a.shape[-1])
    call = each.by_size(
        lambda own: f"{own}_cholesky(x, {n})", lambda own: f"{own}_cholesky(x, {n}, work, 0, {n})"
    )
    each.run(
        f"const int is_finite = {each.small}_is_lower_finite(x, {n});",
        f"const int is_definite = {call};",
        f"*flag = {each.small}_finish_cholesky(x, {n}, is_finite, is_definite);",
        if_=has_elements(flags.shape),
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

    def call(own: str) -> str:
        return f"{own}_substitute({arguments}, {n}, {int(unit_diagonal)})"

    each.run(f"{each.by_size(call, call)};", if_=has_elements(b.shape))
    return each.result


EMITTERS: dict[OpDef, Emitter] = {
    ops.LU: _lu,
    ops.TRY_CHOLESKY: _try_cholesky,
    ops.SUBSTITUTE: _substitute,
}
