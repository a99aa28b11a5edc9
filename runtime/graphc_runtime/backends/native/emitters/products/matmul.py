"""The op `matmul`, brought to the form in which it is best computed."""

from graphc_runtime.backends.native.emit.builder import Builder, Emitter, in_f32
from graphc_runtime.backends.native.emit.subroutines import call_subroutine
from graphc_runtime.backends.native.emitters.products.matrices import is_packed_once, multiply
from graphc_runtime.backends.native.emitters.products.streaming import (
    is_streamed,
    may_pair,
    stream,
    uncast,
)
from graphc_runtime.backends.native.kernels.amounts import has_elements, likely
from graphc_runtime.backends.native.kernels.values import Value, broadcast_shapes
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.linear.products import MATMUL
from graphc_schema.ops.shaping import TRANSPOSE
from graphc_schema.types import product

_LEAST_ROWS_TO_TRANSPOSE = 16


def _matmul(build: Builder, x: Value, y: Value) -> Value:
    if not x.size:
        return Value.filled(0, x.dtype, build.result.shape)
    x = x if x.rank > 1 else build.reshaped(x, (1, x.size))
    y = y if y.rank > 1 else build.reshaped(y, (y.size, 1))
    if y.shape[-1] == 1:
        x, y = _swapped(y), _swapped(x)
    if product(y.shape[:-2]) == 1 and x.rank > 2:
        rows = (product(x.shape[:-1]), x.shape[-1])
        x, y = build.reshaped(x, rows), build.reshaped(y, y.shape[-2:])
    if x.rank == 2 and is_streamed(build, y):
        result = build.allocate(x.dtype, (x.shape[0], y.shape[1]), in_arena=True)
        left = build.dense(uncast(x) if may_pair(build, x, y) else x)
        build.branch(
            has_elements(x.shape),
            lambda: call_subroutine(build, stream, result, left, y),
            lambda: build.store(result, Value.filled(0, x.dtype)),
        )
        return build.reshaped(result, build.result.shape)
    if _is_wanted_transposed(build) and not is_packed_once(build, y):
        result = build.allocate(x.dtype, build.result.shape[::-1])
        multiply(build, result, _swapped(y), _swapped(x))
        return _swapped(result)
    batch = broadcast_shapes(x.shape[:-2], y.shape[:-2])
    result = build.allocate(x.dtype, (*batch, x.shape[-2], y.shape[-1]))
    multiply(build, result, x, y)
    return build.reshaped(result, build.result.shape)


def _is_wanted_transposed(build: Builder) -> bool:
    """As the gradient of a weight in `x @ w.T` is. Its readers are then spared a stride."""
    readers, shape = build.op.output.consumers, build.result.shape
    return (
        all(operand.info.rank == 2 for operand in build.op.operands)
        and likely(shape[0]) >= _LEAST_ROWS_TO_TRANSPOSE
        and shape[1] != 1
        and bool(readers)
        and all(op.definition is TRANSPOSE and op.attrs["axes"] == (1, 0) for op in readers)
    )


def _swapped(x: Value) -> Value:
    return x.transposed([*range(x.rank - 2), x.rank - 1, x.rank - 2])


EMITTERS: dict[OpDef, Emitter] = {MATMUL: in_f32(_matmul)}
