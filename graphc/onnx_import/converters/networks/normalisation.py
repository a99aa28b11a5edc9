"""Ops that divide by a measure of size or spread."""

from __future__ import annotations

from graphc.onnx_import.converters.common import brief, reshaped, widened
from graphc.onnx_import.converters.networks.pooling import lp_norm
from graphc.onnx_import.converters.networks.windows import compact
from graphc.onnx_import.expr.demands import broadcast, fits, holds
from graphc.onnx_import.expr.operations import ops
from graphc.onnx_import.expr.terms import Term, untrained
from graphc.onnx_import.nodes import Converter, Node, axis_of, dtype_for
from graphc.onnx_import.refusals import Unsupported
from graphc_schema.types import DType, product
from graphc_schema.types.arrays import shortest_float
from graphc_schema.types.sizes import equal


def _eps(node: Node) -> float:
    return shortest_float(node.attr("epsilon"))


def _in_stash_type(node: Node, x: Term) -> Term:
    """`layer_norm` works in `f32` at least, so only a wish for more needs a cast."""
    return x.cast(DType.F64) if dtype_for(node.attr("stash_type", 1)) is DType.F64 else x


def _standardised(x: Term, axis: int, eps: float) -> Term:
    """Mean 0 and variance 1 over the axes from this one on, which become one axis."""
    return ops.layer_norm(reshaped(x, [*x.dims[:axis], product(x.dims[axis:])]), eps=eps)


def _channelwise(x: Term, scale: Term, bias: Term) -> Term:
    if not all(fits(term.dims, x.dims[1:2]) for term in (scale, bias)):
        raise ValueError("its scale and bias need one value for each channel, or in opset 18 group")
    key = (slice(None), *[None] * (x.rank - 2))
    return x * scale[key] + bias[key]


def _batch_normalization(node: Node, x: Term, *parameters: Term) -> list[Term]:
    parameters = (*parameters[:2], *map(untrained, parameters[2:]))
    dtypes = {term.dtype for term in (x, *parameters)}
    dtype = x.dtype if len(dtypes) == 1 else DType.F64 if DType.F64 in dtypes else DType.F32
    data, (scale, bias, mean, var) = x.cast(dtype), (term.cast(dtype) for term in parameters)
    if x.rank == 1:
        data = data[:, None]
    elif not node.attr("spatial", 1):
        # Each element of a sample has statistics of its own, as if it were a channel.
        data = reshaped(data, [x.dims[0], product(x.dims[1:])])
        scale, bias, mean, var = (reshaped(t, data.dims[1:]) for t in (scale, bias, mean, var))
    momentum, statistics = shortest_float(node.attr("momentum")), []
    if node.attr("training_mode", any(node.output_names[1:])):
        if node.wants(4):
            raise Unsupported("it gives `saved_var`, on whose meaning runtimes disagree")
        axes = brief([0, *range(2, data.rank)])
        old, (mean, var) = (mean, var), (ops.mean(data, axis=axes), ops.var(data, axis=axes))
        running = [a * momentum + b * (1 - momentum) for a, b in zip(old, (mean, var), strict=True)]
        like = parameters[2]
        statistics = [reshaped(term, like.dims).cast(like.dtype) for term in (*running, mean)]
    elif any(node.output_names[1:]):
        raise ValueError("it has running statistics as outputs, but is not in training mode")
    y = ops.batch_norm(data, mean, var, scale, bias, eps=_eps(node))
    return [reshaped(y, x.dims).cast(x.dtype), *statistics]


def _instance_normalization(node: Node, x: Term, scale: Term, bias: Term) -> Term:
    return _channelwise(reshaped(_standardised(x, 2, _eps(node)), x.dims), scale, bias)


def _group_normalization(node: Node, x: Term, scale: Term, bias: Term) -> Term:
    groups = node.attr("num_groups")
    if x.rank < 2 or groups < 1 or not holds(equal(x.dims[1] % groups, 0)):
        raise ValueError(f"the channels of {x.info} do not divide into {groups} groups")
    grouped = reshaped(x, [x.dims[0], groups, product([x.dims[1] // groups, *x.dims[2:]])])
    y = ops.layer_norm(_in_stash_type(node, grouped), eps=_eps(node)).cast(x.dtype)
    if node.version < 21:
        return reshaped(_channelwise(y, scale, bias), x.dims)
    return _channelwise(reshaped(y, x.dims), scale, bias)


def _layer_normalization(node: Node, x: Term, scale: Term, bias: Term | None = None) -> list[Term]:
    axis, eps, data = axis_of(node.attr("axis"), x.rank), _eps(node), _in_stash_type(node, x)
    affine = [term.dims for term in (scale, bias) if term]
    broadcast(x.dims, *affine)
    if data is x and all(dims == x.dims[axis:] for dims in affine):
        y = ops.layer_norm(x, scale, bias, eps=eps)
    else:
        y = reshaped(_standardised(data, axis, eps), x.dims).cast(x.dtype) * scale
        y = y + bias if bias else y
    if not (node.wants(1) or node.wants(2)):
        return [y]
    data, axes = widened(data), brief(range(axis, x.rank))
    mean, var = (reduce(data, axis=axes, keepdims=True) for reduce in (ops.mean, ops.var))
    stash = dtype_for(node.attr("stash_type"))
    return [y, mean.cast(stash), ops.rsqrt(var + eps).cast(stash)]


def rms_normalised(x: Term, scale: Term, eps: float, axis: int = -1) -> Term:
    data, axes = widened(x), brief(range(axis_of(axis, x.rank) - x.rank, 0))
    normal = data * ops.rsqrt(ops.mean(ops.square(data), axis=axes, keepdims=True) + eps)
    return (normal * scale.cast(normal.dtype)).cast(scale.dtype)


def _simplified_layer_normalization(node: Node, x: Term, scale: Term) -> Term:
    node.assume(axis=-1, epsilon=1e-5)
    return rms_normalised(_in_stash_type(node, x), scale, _eps(node), node.attr("axis"))


def _lp_normalization(node: Node, x: Term) -> Term:
    norm = lp_norm(x, node.attr("p"), node.attr("axis"))
    return (widened(x) / ops.where(ops.equal(norm, 0), 1, norm)).cast(x.dtype)


def _local_response_normalization(node: Node, x: Term) -> Term:
    size, data, others = node.attr("size"), widened(x), x.rank - 2
    alpha, beta, bias = (shortest_float(node.attr(name)) for name in ("alpha", "beta", "bias"))
    # Behind a new axis, the channels are a spatial axis that a pool can slide along.
    kernel, sides = [size, *[1] * others], compact([(size - 1) // 2, size // 2])
    mean = ops.avg_pool(ops.square(data)[:, None], kernel, stride=1, padding=[sides, *[0] * others])
    return (data / (bias + alpha * mean[:, 0]) ** beta).cast(x.dtype)


CONVERTERS: dict[str, Converter] = {
    "BatchNormalization": _batch_normalization,
    "InstanceNormalization": _instance_normalization,
    "GroupNormalization": _group_normalization,
    "LayerNormalization": _layer_normalization,
    "SimplifiedLayerNormalization": _simplified_layer_normalization,
    "LpNormalization": _lp_normalization,
    "LRN": _local_response_normalization,
}
