"""Products, normalisations, convolution and pooling."""

import math
from functools import partial, reduce
from typing import Any

from graphc_runtime.analysis.windows import Windows, windows_of
from graphc_runtime.backends.onnx.draft import Value
from graphc_runtime.backends.onnx.emitters.arithmetic import Combine, add, extreme
from graphc_runtime.backends.onnx.emitters.layout import edges, padded
from graphc_runtime.backends.onnx.nodes import Nodes, constant, in_f32, whole, with_elements
from graphc_runtime.backends.onnx.profile import Declined, Emitter
from graphc_schema.ops import networks as ops
from graphc_schema.ops.attributes import Widths
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.linear.products import MATMUL
from graphc_schema.types import DType, FixedShape, Number, Shape, TensorInfo, product
from graphc_schema.types.sizes import is_sized


def _matmul(nodes: Nodes, x: Value, y: Value) -> Value:
    """Vectors go as matrices: beside one, ONNX Runtime loses a transpose that it has fused."""
    left, right = nodes.info(0).shape, nodes.info(1).shape
    if not nodes.info().size:
        return nodes.filled(0, nodes.result)
    if len(left) > 1 and len(right) > 1:
        return nodes("MatMul", x, y)
    x = nodes.shaped(x, (1, *left)) if len(left) == 1 else x
    y = nodes.shaped(y, (*right, 1)) if len(right) == 1 else y
    return nodes.shaped(nodes("MatMul", x, y), nodes.result.shape)


def _layer_norm(
    nodes: Nodes, x: Value, weight: Value | None, bias: Value | None, eps: float
) -> Value:
    shape = nodes.info(1).shape if weight or bias else nodes.info().shape[-1:]
    weight = weight or nodes.filled(1, TensorInfo(x.dtype, shape))
    return nodes("LayerNormalization", x, weight, bias, axis=-len(shape), epsilon=float(eps))


def emit_conv(nodes: Nodes, x: Value, w: Value, bias: Value | None, groups: int, **_: Any) -> Value:
    windows = windows_of(nodes.op)
    if nodes.is_empty(nodes.info()):
        y = nodes.filled(0, nodes.result.with_dtype(x.dtype))
    elif x.dtype in nodes.profile.kernels["Conv"]:
        attrs = {**_attributes(windows), "dilations": windows.dilation, "group": groups}
        return nodes("Conv", x, w, bias, **attrs)
    else:
        y = _conv_as_product(nodes, padded(nodes, x, windows.widths, 0), w, windows, groups)
    return _biased(nodes, y, bias)


def _biased(nodes: Nodes, y: Value, bias: Value | None) -> Value:
    shape = [-1, *[1] * (nodes.result.rank - 2)]
    return nodes("Add", y, nodes("Reshape", bias, shape)) if bias else y


def _attributes(windows: Windows) -> dict[str, Any]:
    kernel, stride, _, padding, _ = windows
    # A convolution can read its kernel's shape from the weights.
    fixed = {} if is_sized(kernel) else {"kernel_shape": kernel}
    return {**fixed, "strides": stride, "pads": edges(padding)}


def _conv_as_product(nodes: Nodes, x: Value, w: Value, layout: Windows, groups: int) -> Value:
    batch, filters = nodes.result.shape[:2]
    kernel, stride, dilation, _, positions = layout
    for index in reversed(range(len(kernel))):
        offsets = nodes("Reshape", nodes.range(0, kernel[index], dilation[index]), [-1, 1])
        windows = nodes("Add", offsets, nodes.range(0, positions[index], stride[index]))
        x = nodes("Gather", x, windows, axis=2 + index)
    rank = 2 + 2 * len(kernel)
    x = nodes.transpose(x, [0, 1, *range(2, rank, 2), *range(3, rank, 2)])
    columns = nodes("Reshape", x, [batch, groups, -1, product(positions)])
    y = nodes("MatMul", nodes("Reshape", w, [groups, filters // groups, -1]), columns)
    return nodes("Reshape", y, nodes.result.shape)


def _conv_transpose(
    nodes: Nodes, x: Value, w: Value, bias: Value | None, groups: int, **given: Any
) -> Value:
    stride, output_padding, pads = given["stride"], given["output_padding"], edges(given["padding"])
    if nodes.is_empty(nodes.info()):
        raise Declined("`ConvTranspose` needs channels")
    attrs = {"strides": stride, "pads": pads, "dilations": given["dilation"], "group": groups}
    if is_sized([pads, output_padding]):
        del attrs["pads"]
        y = _cropped(nodes, nodes("ConvTranspose", x, w, **attrs), given["padding"], output_padding)
        return _biased(nodes, y, bias)
    if any(more >= step for more, step in zip(output_padding, stride, strict=True)):
        raise Declined("`ConvTranspose` adds less than a stride")
    return nodes("ConvTranspose", x, w, bias, output_padding=output_padding, **attrs)


def _cropped(nodes: Nodes, y: Value, padding: Widths, output_padding: Shape) -> Value:
    """What the attributes of `ConvTranspose` do, which cannot hold sizes."""
    y = padded(nodes, y, tuple((0, more) for more in (0, 0, *output_padding)), 0)
    starts = [before for before, _ in padding]
    stops = [start + size for start, size in zip(starts, nodes.result.shape[2:], strict=True)]
    return nodes("Slice", y, starts, stops, range(2, nodes.result.rank))


def _pool_by_slices(nodes: Nodes, x: Value, combine: Combine, fill: Number) -> Value:
    """Pools one axis after another, in any dtype."""
    widths = windows_of(nodes.op).widths
    return pool_padded(nodes, padded(nodes, x, widths, constant(fill, x.dtype)), combine)


def pool_padded(nodes: Nodes, x: Value, combine: Combine) -> Value:
    for axis, slices in windows_of(nodes.op).pool_slices():
        parts = [nodes.slice(x, axis, part.start, part.stop, part.step) for part in slices]
        x = reduce(partial(combine, nodes), parts)
    return x


def _has_pool_kernel(x: Value, kernel: FixedShape) -> bool:
    return x.dtype is DType.F32 and len(kernel) <= 3


def emit_max_pool(nodes: Nodes, x: Value, kernel: FixedShape, **_: Any) -> Value:
    if not _has_pool_kernel(x, kernel):
        return _pool_by_slices(nodes, x, extreme("Max"), x.dtype.lowest)
    pool = partial(nodes, "MaxPool", **_attributes(windows_of(nodes.op)))
    # ONNX leaves open what a NaN does, and kernels start from the least finite number. So a second
    # pool tells the windows apart: 0 for all -inf, 2 for one with a NaN, and 1 for the rest.
    is_number = nodes.cast(nodes("Greater", x, -math.inf), x.dtype)
    is_nan = nodes.cast(nodes("IsNaN", x), x.dtype)
    kinds = pool(nodes("Add", is_number, nodes("Add", is_nan, is_nan)))
    greatest = nodes.where(nodes("Less", kinds, 1), -math.inf, pool(x))
    return nodes.where(nodes("Greater", kinds, 1), math.nan, greatest)


def _avg_pool(nodes: Nodes, x: Value, kernel: FixedShape, **_: Any) -> Value:
    if not _has_pool_kernel(x, kernel):
        return nodes("Div", _pool_by_slices(nodes, x, add, 0), math.prod(kernel))
    return nodes("AveragePool", x, count_include_pad=1, **_attributes(windows_of(nodes.op)))


EMITTERS: dict[OpDef, Emitter] = {
    MATMUL: in_f32(_matmul),
    ops.SOFTMAX: whole(lambda nodes, x, axis: nodes("Softmax", x, axis=axis)),
    ops.LAYER_NORM: with_elements(whole(_layer_norm)),
    ops.CONV: with_elements(in_f32(emit_conv)),
    ops.CONV_TRANSPOSE: with_elements(whole(_conv_transpose)),
    ops.MAX_POOL: with_elements(in_f32(emit_max_pool)),
    ops.AVG_POOL: with_elements(in_f32(_avg_pool)),
}
