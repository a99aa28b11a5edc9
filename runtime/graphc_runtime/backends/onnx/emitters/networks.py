"""Products, normalisations, convolution and pooling."""

import math
from functools import partial, reduce

from graphc_runtime.backends.onnx.draft import Value
from graphc_runtime.backends.onnx.emitters.arithmetic import Combine, add, extreme
from graphc_runtime.backends.onnx.emitters.layout import edges, padded
from graphc_runtime.backends.onnx.nodes import Nodes, constant, in_f32, whole
from graphc_runtime.backends.onnx.profile import Declined, Emitter
from graphc_schema.ops import networks as ops
from graphc_schema.ops.attributes import Widths
from graphc_schema.ops.definition import OpDef
from graphc_schema.types import DType, Number, Shape, TensorInfo

BATCH_AND_CHANNELS = ((0, 0), (0, 0))


def _matmul(nodes: Nodes, x: Value, y: Value) -> Value:
    """Vectors go as matrices: beside one, ONNX Runtime loses a transpose that it has fused."""
    left, right = nodes.info(0).shape, nodes.info(1).shape
    if not nodes.info().size:
        return nodes.filled(0, nodes.result)
    if len(left) > 1 and len(right) > 1:
        return nodes("MatMul", x, y)
    x = nodes("Reshape", x, (1, *left)) if len(left) == 1 else x
    y = nodes("Reshape", y, (*right, 1)) if len(right) == 1 else y
    return nodes("Reshape", nodes("MatMul", x, y), nodes.result.shape)


def _layer_norm(
    nodes: Nodes, x: Value, weight: Value | None, bias: Value | None, eps: float
) -> Value:
    shape = nodes.info(1).shape if weight or bias else nodes.info().shape[-1:]
    weight = weight or nodes.filled(1, TensorInfo(x.dtype, shape))
    return nodes("LayerNormalization", x, weight, bias, axis=-len(shape), epsilon=float(eps))


def emit_conv(
    nodes: Nodes,
    x: Value,
    w: Value,
    bias: Value | None,
    stride: Shape,
    padding: Widths | str,
    dilation: Shape,
    groups: int,
) -> Value:
    kernel = nodes.info(1).shape[2:]
    widths = ops.window_padding(padding, kernel, dilation)
    if not nodes.info().size:
        y = nodes.filled(0, nodes.result.with_dtype(x.dtype))
    elif x.dtype in nodes.profile.kernels["Conv"]:
        attrs = {"strides": stride, "pads": edges(widths), "dilations": dilation, "group": groups}
        return nodes("Conv", x, w, bias, kernel_shape=kernel, **attrs)
    else:
        x = padded(nodes, x, (*BATCH_AND_CHANNELS, *widths), 0)
        y = _conv_as_product(nodes, x, w, stride, dilation, groups)
    return nodes("Add", y, nodes("Reshape", bias, [-1, *[1] * len(kernel)])) if bias else y


def _conv_as_product(
    nodes: Nodes, x: Value, w: Value, stride: Shape, dilation: Shape, groups: int
) -> Value:
    batch, filters, *positions = nodes.result.shape
    kernel = nodes.info(1).shape[2:]
    for index in reversed(range(len(kernel))):
        offsets = nodes("Reshape", nodes.range(0, kernel[index], dilation[index]), [-1, 1])
        windows = nodes("Add", offsets, nodes.range(0, positions[index], stride[index]))
        x = nodes("Gather", x, windows, axis=2 + index)
    rank = 2 + 2 * len(kernel)
    x = nodes.transpose(x, [0, 1, *range(2, rank, 2), *range(3, rank, 2)])
    columns = nodes("Reshape", x, [batch, groups, -1, math.prod(positions)])
    product = nodes("MatMul", nodes("Reshape", w, [groups, filters // groups, -1]), columns)
    return nodes("Reshape", product, nodes.result.shape)


def _conv_transpose(
    nodes: Nodes,
    x: Value,
    w: Value,
    bias: Value | None,
    stride: Shape,
    padding: Widths,
    output_padding: Shape,
    dilation: Shape,
    groups: int,
) -> Value:
    if any(more >= step for more, step in zip(output_padding, stride, strict=True)):
        raise Declined("`ConvTranspose` adds less than a stride")
    attrs = {"strides": stride, "pads": edges(padding), "dilations": dilation, "group": groups}
    return nodes("ConvTranspose", x, w, bias, output_padding=output_padding, **attrs)


def _pool_by_slices(nodes: Nodes, x: Value, combine: Combine, fill: Number) -> Value:
    """Pools one axis after another, in any dtype."""
    widths = (*BATCH_AND_CHANNELS, *nodes.op.attrs["padding"])
    return pool_padded(nodes, padded(nodes, x, widths, constant(fill, x.dtype)), combine)


def pool_padded(nodes: Nodes, x: Value, combine: Combine) -> Value:
    attrs = nodes.op.attrs
    steps = attrs["stride"] or attrs["kernel"]
    for axis, (size, step) in enumerate(zip(attrs["kernel"], steps, strict=True), 2):
        span = (nodes.result.shape[axis] - 1) * step + 1
        parts = [nodes.slice(x, axis, at, at + span, step) for at in range(size)]
        x = reduce(partial(combine, nodes), parts)
    return x


def _has_pool_kernel(x: Value, kernel: Shape) -> bool:
    return x.dtype is DType.F32 and len(kernel) <= 3


def emit_max_pool(
    nodes: Nodes, x: Value, kernel: Shape, stride: Shape | None, padding: Widths
) -> Value:
    if not _has_pool_kernel(x, kernel):
        return _pool_by_slices(nodes, x, extreme("Max"), x.dtype.lowest)
    pool = partial(
        nodes, "MaxPool", kernel_shape=kernel, strides=stride or kernel, pads=edges(padding)
    )
    # ONNX leaves open what a NaN does, and kernels start from the least finite number. So a second
    # pool tells the windows apart: 0 for all -inf, 2 for one with a NaN, and 1 for the rest.
    is_number = nodes.cast(nodes("Greater", x, -math.inf), x.dtype)
    is_nan = nodes.cast(nodes("IsNaN", x), x.dtype)
    kinds = pool(nodes("Add", is_number, nodes("Add", is_nan, is_nan)))
    greatest = nodes.where(nodes("Less", kinds, 1), -math.inf, pool(x))
    return nodes.where(nodes("Greater", kinds, 1), math.nan, greatest)


def _avg_pool(
    nodes: Nodes, x: Value, kernel: Shape, stride: Shape | None, padding: Widths
) -> Value:
    if not _has_pool_kernel(x, kernel):
        totals = _pool_by_slices(nodes, x, add, 0)
        return nodes("Div", totals, math.prod(kernel))
    attrs = {"kernel_shape": kernel, "strides": stride or kernel, "pads": edges(padding)}
    return nodes("AveragePool", x, count_include_pad=1, **attrs)


EMITTERS: dict[OpDef, Emitter] = {
    ops.MATMUL: in_f32(_matmul),
    ops.SOFTMAX: whole(lambda nodes, x, axis: nodes("Softmax", x, axis=axis)),
    ops.LAYER_NORM: whole(_layer_norm),
    ops.CONV: in_f32(emit_conv),
    ops.CONV_TRANSPOSE: whole(_conv_transpose),
    ops.MAX_POOL: in_f32(emit_max_pool),
    ops.AVG_POOL: in_f32(_avg_pool),
}
