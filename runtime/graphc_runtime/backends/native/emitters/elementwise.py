"""Elementwise ops, and the ops that make numbers."""

from __future__ import annotations

from graphc_runtime.backends.native.emit.builder import Builder, Emitter
from graphc_runtime.backends.native.kernels.formulas import FORMULAS
from graphc_runtime.backends.native.kernels.kernel import Kernel
from graphc_runtime.backends.native.kernels.values import Value, buffers_of
from graphc_schema.ops.checks import CLASS_LABELS, FAIL
from graphc_schema.ops.creation import IOTA, RANDOM_BITS
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.elementwise import CAST, STOP_GRADIENT
from graphc_schema.types import DType, Shape

_COST_OF_A_GROUP = 100


def _elementwise(definition: OpDef) -> Emitter:
    return lambda build, *operands: build.apply(definition, build.result.dtype, *operands)


def _random_bits(build: Builder, seed: Value, shape: Shape) -> Value:
    count = build.result.size
    numbers = build.dense(build.cast(seed, DType.I64))
    words = build.allocate(DType.U32, shape)
    kernel = Kernel("random_bits", words.load)
    kernel.tasks = -(-count // (build.machine.vector_bytes // 2))
    kernel.cost = kernel.tasks * _COST_OF_A_GROUP
    groups = "first, last" if kernel.tasks > 1 else "0, 1"
    kernel.lines.add(
        f"random_words({groups}, out, {count}, {kernel.pointer(numbers.load)}, {seed.size});"
    )
    build.call(kernel, buffers_of(words, numbers))
    return words


EMITTERS: dict[OpDef, Emitter] = {
    **{definition: _elementwise(definition) for definition in FORMULAS},
    STOP_GRADIENT: lambda build, x: x,
    CLASS_LABELS: lambda build, labels: labels,
    CAST: lambda build, x, dtype: build.cast(x, dtype),
    IOTA: lambda build, length: Value.of(None, (length,)),
    RANDOM_BITS: _random_bits,
    # Its requirement has stopped the run.
    FAIL: lambda build, never, code, message, dtype: Value.filled(0, dtype),
}
