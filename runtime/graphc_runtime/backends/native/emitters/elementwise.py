"""Elementwise ops, and the ops that make numbers."""

from __future__ import annotations

from functools import partial

from graphc_runtime.backends.native.emit.builder import Builder, Emitter
from graphc_runtime.backends.native.kernels.amounts import (
    Amount,
    amount,
    has_elements,
    least,
    pieces,
)
from graphc_runtime.backends.native.kernels.formulas import FORMULAS
from graphc_runtime.backends.native.kernels.kernel import Kernel
from graphc_runtime.backends.native.kernels.values import Value, applied, buffers_of
from graphc_schema.ops.checks import FAIL, PASSING_CHECKS
from graphc_schema.ops.creation import IOTA, RANDOM_BITS, SIZE
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.elementwise import BITCAST, CAST, GREATER, STOP_GRADIENT
from graphc_schema.types import Dim, DType, Shape, product

_COST_OF_A_VECTOR = 100


def _elementwise(definition: OpDef) -> Emitter:
    return lambda build, *operands: build.apply(definition, build.result.dtype, *operands)


def _random_bits(build: Builder, seed: Value, shape: Shape) -> Value:
    rows, count, length = product(seed.shape[:-1]), product(shape), product(seed.shape[-1:])
    numbers = build.dense(build.cast(seed, DType.I64))
    words = build.allocate(DType.U32, build.result.shape)
    lanes = build.machine.lanes(DType.U32.itemsize)
    groups_along, groups_across = pieces(count, 2 * lanes), pieces(rows, lanes)
    vectors_along = (groups_along + amount(length)) * amount(rows)
    vectors_across = (pieces(count, 2) + amount(length)) * groups_across

    def call(function: str, tasks: Amount, vectors: Amount) -> None:
        kernel = Kernel("random_bits", words.load, build.names)
        kernel.tasks, kernel.cost = tasks, vectors * _COST_OF_A_VECTOR
        sizes = f"{kernel.count(rows)}, {kernel.count(count)}"
        seeds = f"{kernel.pointer(numbers.load)}, {kernel.count(length)}"
        part = "first, last" if tasks != 1 else "0, 1"
        kernel.lines.add(f"{function}({part}, out, {sizes}, {seeds});")
        build.call(kernel, buffers_of(words, numbers))

    along = partial(call, "random_along_rows", groups_along * amount(rows), vectors_along)
    across = partial(call, "random_across_rows", groups_across, vectors_across)
    # A vector across rows costs about twice as much, since it is stored lane by lane.
    is_across = least(lanes > 1, amount(rows) > 1, 2 * vectors_across < vectors_along)
    build.branch(has_elements(words.shape), lambda: build.branch(is_across, across, along))
    return words


def _bitcast(build: Builder, x: Value, dtype: DType) -> Value:
    # A half in a formula is an f32, which would not keep the bits of a NaN.
    is_wide = dtype.itemsize >= 4
    return build.apply(BITCAST, dtype, x) if is_wide else copied_as(build, x, dtype, x.shape)


def copied_as(build: Builder, x: Value, dtype: DType, shape: Shape) -> Value:
    """The same bytes."""
    source, result = build.dense(x), build.allocate(dtype, shape)
    kernel = Kernel("bitcast", result.load, build.names)
    size = f"(size_t){kernel.count(product(shape))} * sizeof *out"
    kernel.lines.add(f"memcpy(out, {kernel.pointer(source.load)}, {size});")
    build.branch(has_elements(x.shape), lambda: build.call(kernel, buffers_of(result, source)))
    return result


def _size(build: Builder, value: Dim, dtype: DType) -> Value:
    if dtype is DType.BOOL:
        return applied(GREATER, dtype, Value.counting(value), Value.counting(0))
    return build.cast(Value.counting(value), dtype)


EMITTERS: dict[OpDef, Emitter] = {
    **{definition: _elementwise(definition) for definition in FORMULAS},
    **dict.fromkeys((STOP_GRADIENT, *PASSING_CHECKS), lambda build, x: x),
    CAST: lambda build, x, dtype: build.cast(x, dtype),
    BITCAST: _bitcast,
    IOTA: lambda build, length: Value.of(None, (length,)),
    RANDOM_BITS: _random_bits,
    SIZE: _size,
    # Its requirement has stopped the run.
    FAIL: lambda build, never, code, message, dtype: Value.filled(0, dtype),
}
