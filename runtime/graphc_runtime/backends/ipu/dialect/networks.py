"""Products, normalisations and pooling. `f16` products stay `f16`, so that their weights do:
PopART sums them in `f32`."""

import math
from functools import partial
from typing import Any

from graphc_runtime.analysis.windows import windows_of
from graphc_runtime.backends.ipu.dialect.indexing import padded
from graphc_runtime.backends.onnx.draft import Value
from graphc_runtime.backends.onnx.emitters import networks as standard
from graphc_runtime.backends.onnx.emitters.arithmetic import add, extreme
from graphc_runtime.backends.onnx.nodes import Nodes, constant, in_f32, whole
from graphc_runtime.backends.onnx.profile import Declined, Emitter
from graphc_schema.ops import networks as ops
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.linear.products import MATMUL
from graphc_schema.types import DType, FixedShape, Number


def _matmul(nodes: Nodes, x: Value, y: Value) -> Value:
    """Poplar's matrix products are for floats, so integers are multiplied and summed."""
    if not nodes.info().size:
        return nodes.filled(0, nodes.result)
    if x.dtype.is_float:
        return nodes("MatMul", x, y)
    left, right = nodes.info(0).shape, nodes.info(1).shape
    x, y = nodes.cast(x, DType.I32), nodes.cast(y, DType.I32)
    if len(right) > 1:
        *batch, rows, columns = range(len(right))
        y = nodes.transpose(y, [*batch, columns, rows])
        if len(left) > 1:
            x = nodes("Reshape", x, (*left[:-1], 1, left[-1]))
            y = nodes("Reshape", y, (*right[:-2], 1, right[-1], right[-2]))
    terms = nodes("Reshape", nodes("Mul", x, y), (nodes.result.size, left[-1]))
    return nodes("Reshape", nodes("ReduceSum", terms, [1], keepdims=0), nodes.result.shape)


def _along_last_axis(type: str, nodes: Nodes, x: Value, axis: int) -> Value:
    """In opset 11, these take all the axes from `axis` on together."""
    axes = list(range(nodes.info().rank))
    axes[axis], axes[-1] = axes[-1], axes[axis]
    return nodes.transpose(nodes(type, nodes.transpose(x, axes), axis=len(axes) - 1), axes)


def _batch_norm(nodes: Nodes, *operands: Any, eps: float) -> Value:
    if nodes.info().rank < 3:
        raise Declined("PopART's `BatchNormalization` needs a spatial axis")
    x, mean, var, weight, bias = operands
    channels = nodes.info(1).with_dtype(x.dtype)
    weight, bias = weight or nodes.filled(1, channels), bias or nodes.filled(0, channels)
    return nodes("BatchNormalization", x, weight, bias, mean, var, epsilon=float(eps))


def _with_border(nodes: Nodes, x: Value, fill: Number) -> Value:
    widths = windows_of(nodes.op).widths
    return padded(nodes, x, nodes.info().shape, widths, constant(fill, x.dtype))


def _is_image(nodes: Nodes, x: Value) -> bool:
    return x.dtype is DType.F32 and nodes.info().rank == 4


def _max_pool(nodes: Nodes, x: Value, kernel: FixedShape, **_: Any) -> Value:
    if _is_image(nodes, x):
        return standard.emit_max_pool(nodes, x, kernel)
    return standard.pool_padded(nodes, _with_border(nodes, x, x.dtype.lowest), extreme("Max"))


def _avg_pool(nodes: Nodes, x: Value, kernel: FixedShape, **_: Any) -> Value:
    """PopART refuses `count_include_pad`, so the zeros are put there first."""
    x = _with_border(nodes, x, 0)
    if _is_image(nodes, x):
        return nodes("AveragePool", x, kernel_shape=kernel, strides=windows_of(nodes.op).stride)
    return nodes("Div", standard.pool_padded(nodes, x, add), math.prod(kernel))


EMITTERS: dict[OpDef, Emitter] = {
    MATMUL: _matmul,
    ops.CONV: standard.emit_conv,
    ops.SOFTMAX: whole(partial(_along_last_axis, "Softmax")),
    ops.LOG_SOFTMAX: whole(partial(_along_last_axis, "LogSoftmax")),
    ops.BATCH_NORM: whole(_batch_norm),
    ops.MAX_POOL: in_f32(_max_pool),
    ops.AVG_POOL: in_f32(_avg_pool),
}
