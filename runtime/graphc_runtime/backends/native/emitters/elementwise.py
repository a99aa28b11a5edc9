"""Elementwise ops, and the ops that make numbers."""

from __future__ import annotations

from graphc_runtime.backends.native.emit.builder import Builder, Emitter
from graphc_runtime.backends.native.kernels.amounts import has_elements, pieces
from graphc_runtime.backends.native.kernels.formulas import FORMULAS
from graphc_runtime.backends.native.kernels.kernel import Kernel
from graphc_runtime.backends.native.kernels.values import Value, applied, buffers_of
from graphc_schema.ops.checks import CLASS_LABELS, FAIL
from graphc_schema.ops.creation import IOTA, RANDOM_BITS, SIZE
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.elementwise import CAST, GREATER, STOP_GRADIENT
from graphc_schema.types import Dim, DType, Shape

_COST_OF_A_GROUP = 100


def _elementwise(definition: OpDef) -> Emitter:
    return lambda build, *operands: build.apply(definition, build.result.dtype, *operands)


def _random_bits(build: Builder, seed: Value, shape: Shape) -> Value:
    count = build.result.size
    numbers = build.dense(build.cast(seed, DType.I64))
    words = build.allocate(DType.U32, shape)
    kernel = Kernel("random_bits", words.load, build.names)
    kernel.tasks = pieces(count, build.machine.vector_bytes // 2)
    kernel.cost = kernel.tasks * _COST_OF_A_GROUP
    groups = "first, last" if kernel.tasks != 1 else "0, 1"
    given = f"{kernel.count(count)}, {kernel.pointer(numbers.load)}, {kernel.count(seed.size)}"
    kernel.lines.add(f"random_words({groups}, out, {given});")
    build.branch(has_elements(shape), lambda: build.call(kernel, buffers_of(words, numbers)))
    return words


def _size(build: Builder, value: Dim, dtype: DType) -> Value:
    if dtype is DType.BOOL:
        return applied(GREATER, dtype, Value.counting(value), Value.counting(0))
    return build.cast(Value.counting(value), dtype)


EMITTERS: dict[OpDef, Emitter] = {
    **{definition: _elementwise(definition) for definition in FORMULAS},
    STOP_GRADIENT: lambda build, x: x,
    CLASS_LABELS: lambda build, labels: labels,
    CAST: lambda build, x, dtype: build.cast(x, dtype),
    IOTA: lambda build, length: Value.of(None, (length,)),
    RANDOM_BITS: _random_bits,
    SIZE: _size,
    # Its requirement has stopped the run.
    FAIL: lambda build, never, code, message, dtype: Value.filled(0, dtype),
}
