"""Normalisations, losses, convolution and pooling."""

from functools import partial
from typing import Any

from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.runs.running import index_out_of_range, negative_label
from graphc_schema.diagnostics.specs.typing_rules import bad_attribute, bad_shapes
from graphc_schema.ops.attributes import (
    FixedWidths,
    Widths,
    one_of,
    optional,
    read_axis,
    read_count,
    read_integer,
    read_number,
    read_padding,
    read_padding_dims,
    read_spatial,
    read_spatial_dims,
)
from graphc_schema.ops.axes import AxisMap, Dims, mixing, mixing_axis, resizing
from graphc_schema.ops.definition import (
    FLOAT_X,
    FLOATS,
    NUMBERS,
    Attribute,
    DTypeSet,
    OpDef,
    Operand,
    Requirement,
    Unsuitable,
    spell,
)
from graphc_schema.ops.elementwise import same_type
from graphc_schema.types import Dim, DType, FixedShape, Shape, TensorInfo, product
from graphc_schema.types.sizes import equal, is_sized, maximum
from graphc_schema.types.sizes.proofs import granted


def _over_classes(name: str, identifier: str, doc: str) -> OpDef:
    parameters = (FLOAT_X, Attribute("axis", read_axis, -1, alias="dim"))
    return OpDef(name, parameters, same_type, doc, identifier, axes=mixing_axis)


SOFTMAX = _over_classes("softmax", "ai.onnx.Softmax:13", "`exp(x)` over its sum along an axis.")
LOG_SOFTMAX = _over_classes("log_softmax", "ai.onnx.LogSoftmax:13", "`log(softmax(x))`, stably.")

_WEIGHT = Operand("weight", FLOATS, default=None)
_BIAS = Operand("bias", FLOATS, default=None)


def _read_eps(value: Any, x: TensorInfo) -> float:
    eps = read_number(value, x)
    if eps < 0:
        raise Unsuitable("a number that is not negative")
    (DType.F32 if x.dtype.is_half else x.dtype).check_fits(eps)
    return eps


_EPS = Attribute("eps", _read_eps, 1e-5)


def _layer_norm(x: TensorInfo, *affine: TensorInfo | None, eps: float) -> TensorInfo:
    given = [info for info in affine if info is not None]
    if not x.shape:
        raise bad_shapes("layer_norm", [x], "it needs an axis to normalise")
    for info in given:
        if info.shape != x.shape[-max(1, given[0].rank) :]:
            reason = "weight and bias must have the shape of the last axes"
            raise bad_shapes("layer_norm", [x, info], reason)
    return x


def _layer_norm_axes(x: Dims, *affine: Dims, eps: float) -> AxisMap:
    normalised = range(len(x))[-max(map(len, affine), default=1) :]
    return mixing(x, normalised, *[normalised] * len(affine))


LAYER_NORM = OpDef(
    "layer_norm",
    (FLOAT_X, _WEIGHT, _BIAS, _EPS),
    _layer_norm,
    "Gives mean 0 and variance 1 to the last axis, or to as many as `weight` has; then scales and "
    "shifts.",
    "ai.onnx.LayerNormalization:17",
    axes=_layer_norm_axes,
)


def _batch_norm(x: TensorInfo, *statistics: TensorInfo | None, eps: float) -> TensorInfo:
    for info in statistics:
        if info is not None and (x.rank < 2 or info.shape != x.shape[1:2]):
            reason = "it needs one value for each channel, on axis 1"
            raise bad_shapes("batch_norm", [x, info], reason)
    return x


BATCH_NORM = OpDef(
    "batch_norm",
    (
        FLOAT_X,
        Operand("mean", FLOATS, alias="running_mean"),
        Operand("var", FLOATS, alias="running_var"),
        _WEIGHT,
        _BIAS,
        _EPS,
    ),
    _batch_norm,
    "`(x - mean) / sqrt(var + eps) * weight + bias`, for each channel on axis 1.",
    "ai.onnx.BatchNormalization:15",
    axes=lambda x, *statistics, eps: mixing(x, (), *[[1]] * len(statistics)),
)


def window_padding(padding: Widths | str, kernel: Shape, dilation: Shape) -> Widths:
    if not isinstance(padding, str):
        return padding
    reaches = [(size - 1) * gap for size, gap in zip(kernel, dilation, strict=True)]
    return tuple((reach // 2, reach - reach // 2) for reach in reaches)


def _positions(
    op: str, x: TensorInfo, kernel: Shape, stride: Shape, padding: Widths, dilation: Shape
) -> Shape:
    # The padded input is a tensor too, and has the same limit on its size.
    sizes = [size + sum(pair) for size, pair in zip(x.shape[2:], padding, strict=True)]
    sizes_within_limit = x.with_shape((*x.shape[:2], *sizes)).shape[2:]
    counts = []
    for padded, width, step, gap in zip(sizes_within_limit, kernel, stride, dilation, strict=True):
        reach = (width - 1) * gap + 1
        if not (granted(width > 0) and granted(reach <= padded)):
            reason = f"a window of {maximum(reach, 0)} does not fit a padded size of {padded}"
            raise bad_shapes(op, [x], reason)
        counts.append((padded - reach) // step + 1)
    return tuple(counts)


def _read_conv_padding(value: Any, x: TensorInfo) -> Widths | str:
    if isinstance(value, str) and one_of("same", "valid")(value, x) == "same":
        return value
    return read_padding(0 if isinstance(value, str) else value, x)


def _divides(groups: int, channels: Dim) -> bool:
    if groups < 2:
        return groups == 1
    return granted(channels >= groups) and granted(equal(channels % groups, 0))


def _conv(
    x: TensorInfo,
    w: TensorInfo,
    bias: TensorInfo | None,
    stride: Shape,
    padding: Widths | str,
    dilation: Shape,
    groups: int,
) -> TensorInfo:
    if x.rank < 3 or w.rank != x.rank:
        layout = "they must be [batch, channels, ...] and [filters, channels, ...], of one rank"
        raise bad_shapes("conv", [x, w], layout)
    if not _divides(groups, w.shape[0]):
        raise bad_shapes("conv", [x, w], f"{w.shape[0]} filters do not divide into {groups} groups")
    if x.shape[1] != w.shape[1] * groups:
        reason = f"the input has {x.shape[1]} channels, and the filters take {w.shape[1] * groups}"
        raise bad_shapes("conv", [x, w], reason)
    if bias is not None and bias.shape != w.shape[:1]:
        raise bad_shapes("conv", [w, bias], "the bias needs one value for each filter")
    if padding == "same" and set(stride) != {1}:
        raise bad_attribute("conv", "stride", '1 with `padding="same"`', spell(stride))
    if padding == "same" and is_sized(w.shape[2:]):
        raise bad_shapes("conv", [x, w], '`padding="same"` needs a kernel of a fixed shape')
    widths = window_padding(padding, w.shape[2:], dilation)
    positions = _positions("conv", x, w.shape[2:], stride, widths, dilation)
    return x.with_shape((x.shape[0], w.shape[0], *positions))


def _conv_axes(
    x: Dims, w: Dims, *bias: Dims, groups: int, transposed: bool = False, **attrs: object
) -> AxisMap:
    spatial = range(2, len(x))
    weights = ["channel", "filter"] if transposed else ["filter", "channel"]
    return AxisMap(
        [["batch", "channel", *spatial], [*weights, *spatial], *[["filter"]] * len(bias)],
        ["batch", "filter", *spatial],
        [*spatial, *weights * (groups != 1)],
        {"filter": w[1] * groups if transposed else w[0], **dict.fromkeys(spatial)},
    )


CONV = OpDef(
    "conv",
    (
        FLOAT_X,
        Operand("w", FLOATS, alias="weight"),
        _BIAS,
        Attribute("stride", read_spatial, 1),
        Attribute("padding", _read_conv_padding, 0),
        Attribute("dilation", read_spatial, 1),
        Attribute("groups", read_count, 1),
    ),
    _conv,
    "Convolution over any number of spatial axes, in PyTorch's layout. `padding` is a number, one "
    'number or `[before, after]` pair for each axis, `"same"` or `"valid"`.',
    "ai.onnx.Conv:11",
    axes=_conv_axes,
    work=lambda x, w, bias, **attrs: _conv(x, w, bias, **attrs).size * product(w.shape[1:]),
)


def _conv_transpose(
    x: TensorInfo,
    w: TensorInfo,
    bias: TensorInfo | None,
    stride: Shape,
    padding: Widths,
    output_padding: Shape,
    dilation: Shape,
    groups: int,
) -> TensorInfo:
    def refusal(reason: str) -> Fault:
        return bad_shapes("conv_transpose", [x, w], reason)

    if x.rank < 3 or w.rank != x.rank:
        layout = "[batch, channels, ...] and [channels, filters, ...]"
        raise refusal(f"they must be {layout}, of one rank")
    channels, filters = x.shape[1], w.shape[1] * groups
    if channels != w.shape[0]:
        raise refusal(f"the input has {channels} channels, and the filters take {w.shape[0]}")
    if not _divides(groups, channels):
        raise refusal(f"{channels} channels do not divide into {groups} groups")
    if not all(granted(size > 0) for size in x.shape[2:] + w.shape[2:]):
        raise refusal("a spatial axis is empty")
    if bias is not None and bias.shape != (filters,):
        raise bad_shapes("conv_transpose", [w, bias], f"the bias needs {filters} values")
    axes = zip(x.shape[2:], stride, w.shape[2:], dilation, output_padding, strict=True)
    sizes = [(n - 1) * step + (width - 1) * gap + 1 + more for n, step, width, gap, more in axes]
    # Before the padding is cut off it is a tensor too, and has the same limit on its size.
    whole = x.with_shape((x.shape[0], filters, *sizes))
    kept = [size - sum(pair) for size, pair in zip(sizes, padding, strict=True)]
    if not all(granted(size > 0) for size in kept):
        raise refusal(f"the padding leaves nothing of {whole}")
    return x.with_shape((x.shape[0], filters, *kept))


CONV_TRANSPOSE = OpDef(
    "conv_transpose",
    (
        FLOAT_X,
        Operand("w", FLOATS, alias="weight"),
        _BIAS,
        Attribute("stride", read_spatial, 1),
        Attribute("padding", read_padding_dims, 0),
        Attribute("output_padding", read_spatial_dims, 0),
        Attribute("dilation", read_spatial, 1),
        Attribute("groups", read_count, 1),
    ),
    _conv_transpose,
    "The transpose of `conv`, in PyTorch's layout: `w` is `[channels, filters / groups, ...]`. "
    "`output_padding` lengthens each spatial axis at its end, and `padding` is cut off its sides.",
    "ai.onnx.ConvTranspose:11",
    axes=partial(_conv_axes, transposed=True),
    work=lambda x, w, bias, **attrs: x.size * product(w.shape[1:]),
)


def _pool(name: str, accepts: DTypeSet, identifier: str, doc: str) -> OpDef:
    def read_kernel(value: Any, x: TensorInfo) -> Shape:
        if x.rank < 3 or not all(granted(size > 0) for size in x.shape[2:]):
            reason = "it needs a batch axis, a channel axis and spatial axes that are not empty"
            raise bad_shapes(name, [x], reason)
        return read_spatial(value, x)

    def rule(
        x: TensorInfo, kernel: FixedShape, stride: FixedShape | None, padding: FixedWidths
    ) -> TensorInfo:
        if any(max(pair) >= size for pair, size in zip(padding, kernel, strict=True)):
            raise bad_attribute(name, "padding", "less than the kernel", spell(padding))
        positions = _positions(name, x, kernel, stride or kernel, padding, (1,) * len(kernel))
        return x.with_shape(x.shape[:2] + positions)

    parameters = (
        Operand("x", accepts),
        Attribute("kernel", read_kernel, alias="kernel_size"),
        Attribute("stride", optional(read_spatial), None),
        Attribute("padding", read_padding, 0),
    )
    return OpDef(
        name,
        parameters,
        rule,
        f"{doc} The stride defaults to the kernel.",
        identifier,
        axes=lambda x, **attrs: resizing(x, dict.fromkeys(range(2, len(x)))),
        work=lambda x, **attrs: (rule(x, **attrs).size + 1024) * product(attrs["kernel"]),
    )


MAX_POOL = _pool(
    "max_pool",
    NUMBERS,
    "ai.onnx.MaxPool:12",
    "The greatest element of each window; padding never wins.",
)
AVG_POOL = _pool(
    "avg_pool",
    FLOATS,
    "ai.onnx.AveragePool:11",
    "The mean of each window; padding counts as zeros.",
)


def _cross_entropy(
    logits: TensorInfo, labels: TensorInfo, ignore: int | None, reduction: str
) -> TensorInfo:
    if labels.dtype.is_float and ignore is not None:
        raise bad_attribute("cross_entropy", "ignore", "null for probabilities", spell(ignore))
    if labels.dtype.is_float and labels != logits:
        reason = "labels are integers, or probabilities of the logits' type"
        raise bad_shapes("cross_entropy", [logits, labels], reason)
    if not logits.shape or (labels.dtype.is_integer and labels.shape != logits.shape[:-1]):
        reason = "it needs one label for each row of logits"
        raise bad_shapes("cross_entropy", [logits, labels], reason)
    return logits.with_shape(logits.shape[:-1] if reduction == "none" else ())


def _cross_entropy_axes(x: Dims, labels: Dims, ignore: int | None, reduction: str) -> AxisMap:
    rows = range(len(x) - 1) if reduction == "none" else ()
    return AxisMap([range(len(x)), range(len(labels))], rows, [len(x) - 1])


def _labels_are_classes(
    logits: TensorInfo, labels: TensorInfo, ignore: int | None, reduction: str
) -> list[Requirement]:
    classes = logits.shape[-1]

    def holds(label: Any) -> Any:
        is_class = (label >= 0) & (label < classes)
        return is_class if ignore is None else is_class | ((label >= ignore) & (label <= ignore))

    def failure(label: int | None) -> Fault:
        return negative_label(label) if label and label < 0 else index_out_of_range(label, classes)

    return [] if labels.dtype.is_float else [Requirement(1, holds, failure)]


CROSS_ENTROPY = OpDef(
    "cross_entropy",
    (
        Operand("logits", FLOATS),
        Operand("labels", NUMBERS, shared=False),
        Attribute("ignore", optional(read_integer), None, alias="ignore_index"),
        Attribute("reduction", one_of("mean", "sum", "none"), "mean"),
    ),
    _cross_entropy,
    "The mean of `-log_softmax(logits)` at the labels. Classes are on the last axis; labels are "
    "class indices or probabilities. Rows whose label is `ignore` count neither in the sum nor in "
    "the mean. Any other label that is no class, a negative one too, stops the run. "
    '`reduction` may also be `"sum"`, or `"none"` for the loss of each row.',
    requires=_labels_are_classes,
    axes=_cross_entropy_axes,
)
