"""Activations, statistics, normalisations and losses."""

import math

from graphc_schema.composites.terms import Builder, Expansion, Term, in_f32
from graphc_schema.ops import elementwise, networks, reductions
from graphc_schema.ops.checks import CLASS_LABELS
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.elementwise import (
    ABS,
    CEIL,
    EQUAL,
    ERF,
    EXP,
    FLOOR,
    ISINF,
    ISNAN,
    LOG,
    LOG1P,
    LOGICAL_NOT,
    MAXIMUM,
    MINIMUM,
    SIGNBIT,
    SQRT,
    STOP_GRADIENT,
    TANH,
)
from graphc_schema.ops.indexing import TAKE_ALONG_AXIS
from graphc_schema.ops.networks import LOG_SOFTMAX
from graphc_schema.ops.precision import RECOMPUTED, UNDEFINED
from graphc_schema.ops.reductions import MAX, MEAN, SUM
from graphc_schema.ops.shaping import PAD, SQUEEZE
from graphc_schema.types import Dim, DType, FixedShape, product
from graphc_schema.types.sizes import maximum


def _clip(build: Builder, x: Term, low: Term | None, high: Term | None) -> Term:
    x = x.apply(MAXIMUM, low) if low else x
    return x.apply(MINIMUM, high) if high else x


def _copysign(build: Builder, x: Term, y: Term) -> Term:
    size = x.apply(ABS)
    return size.unless(y.apply(SIGNBIT), -size)


def _trunc(build: Builder, x: Term) -> Term:
    return x.apply(FLOOR).unless(x < 0, x.apply(CEIL)) if x.dtype.is_float else x


@in_f32
def _logaddexp(build: Builder, x: Term, y: Term) -> Term:
    gap = (x - y).unless(x.apply(EQUAL, y), 0)
    return x.apply(MAXIMUM, y) + (-gap.apply(ABS)).apply(EXP).apply(LOG1P)


@in_f32
def _sigmoid(build: Builder, x: Term) -> Term:
    return 1 / (1 + (-x).apply(EXP))


@in_f32
def _silu(build: Builder, x: Term) -> Term:
    return x / (1 + (-x).apply(EXP))


@in_f32
def _softplus(build: Builder, x: Term) -> Term:
    return x.apply(MAXIMUM, 0) + (-x.apply(ABS)).apply(EXP).apply(LOG1P)


@in_f32
def _gelu(build: Builder, x: Term, approximate: str) -> Term:
    if approximate == "tanh":
        scale = math.sqrt(2 / math.pi)
        step = ((x * x * (0.044715 * scale) + scale) * x).apply(TANH)
    else:
        step = (x * math.sqrt(0.5)).apply(ERF)
    return (step + 1) * 0.5 * x


def _count(x: Term, axis: FixedShape) -> Dim:
    return product(x.shape[index] for index in axis)


@in_f32
def _mean(build: Builder, x: Term, axis: FixedShape, keepdims: bool) -> Term:
    return x.apply(SUM, axis=axis, keepdims=keepdims) / _count(x, axis)


@in_f32
def _var(build: Builder, x: Term, axis: FixedShape, keepdims: bool, ddof: int) -> Term:
    deviation = x - x.apply(MEAN, axis=axis, keepdims=True)
    squares = (deviation * deviation).apply(SUM, axis=axis, keepdims=keepdims)
    return squares / maximum(0, _count(x, axis) - ddof)


@in_f32
def _std(build: Builder, x: Term, **attrs: object) -> Term:
    """Where all are equal, the gradient is 0, as that of `abs` is at its corner."""
    variance = x.apply(reductions.VAR, **attrs)
    is_flat = variance.apply(EQUAL, 0)
    return variance.unless(is_flat, 1).apply(SQRT).unless(is_flat, 0)


def _peak(x: Term, axis: FixedShape | int) -> Term:
    """The shift that keeps `exp` from overflowing. It cancels, so no gradient passes it."""
    if not x.info.size:
        return x.like(0)
    reduced = [axis] if isinstance(axis, int) else axis
    may_be_empty = [at in reduced and (size > 0) is not True for at, size in enumerate(x.shape)]
    if any(may_be_empty):
        x = x.apply(PAD, -math.inf, widths=[(0, int(grows)) for grows in may_be_empty])
    return x.apply(MAX, axis=axis, keepdims=True).apply(STOP_GRADIENT)


@in_f32
def _logsumexp(build: Builder, x: Term, axis: FixedShape, keepdims: bool) -> Term:
    peak = _peak(x, axis)
    peak = peak.unless(peak.apply(ISINF), 0)
    total = (x - peak).apply(EXP).apply(SUM, axis=axis, keepdims=True).apply(LOG) + peak
    return total if keepdims else total.apply(SQUEEZE, axis=axis)


@in_f32
def _softmax(build: Builder, x: Term, axis: int) -> Term:
    weights = (x - _peak(x, axis)).apply(EXP)
    return weights / weights.apply(SUM, axis=axis, keepdims=True)


@in_f32
def _log_softmax(build: Builder, x: Term, axis: int) -> Term:
    shifted = x - _peak(x, axis)
    weights = shifted.apply(EXP)
    # The peak's weight of 1 is summed apart, or a confident result would round to 0.
    peaks = weights.apply(FLOOR)
    others, count = (part.apply(SUM, axis=axis, keepdims=True) for part in (weights - peaks, peaks))
    return shifted - (others + (count - 1)).apply(LOG1P)


@in_f32
def _layer_norm(
    build: Builder, x: Term, weight: Term | None, bias: Term | None, eps: float
) -> Term:
    affine = weight or bias
    axis = tuple(range(-affine.info.rank if affine else -1, 0))
    deviation = x - x.apply(MEAN, axis=axis, keepdims=True)
    variance = (deviation * deviation).apply(MEAN, axis=axis, keepdims=True)
    y = deviation / (variance + eps).apply(SQRT)
    y = y * weight if weight else y
    return y + bias if bias else y


@in_f32
def _batch_norm(
    build: Builder,
    x: Term,
    mean: Term,
    var: Term,
    weight: Term | None,
    bias: Term | None,
    eps: float,
) -> Term:
    channels = (x.shape[1], *[1] * (x.info.rank - 2))
    scale = var.like(weight or 1) / (var + eps).apply(SQRT)
    y = (x - mean.reshape(channels)) * scale.reshape(channels)
    return y + bias.reshape(channels) if bias else y


@in_f32
def _cross_entropy(
    build: Builder, logits: Term, labels: Term, ignore: int | None, reduction: str
) -> Term:
    def loss(scores: Term) -> Term:
        if reduction == "none":
            return 0 - scores.reshape(logits.shape[:-1])
        return -scores.apply(MEAN) if reduction == "mean" else 0 - scores.apply(SUM)

    if labels.dtype.is_float:
        return loss((logits.apply(LOG_SOFTMAX) * labels).apply(SUM, axis=-1))
    labels = labels.reshape((*labels.shape, 1))
    low, high = labels.dtype.bounds
    if ignore is None or not low <= ignore <= high:
        return loss(_scores_at(logits, labels))
    is_skipped = labels.apply(EQUAL, ignore)
    # A padding row may hold anything, and its NaN must not reach the gradient.
    scores = _scores_at(logits.unless(is_skipped, 0), labels.unless(is_skipped, 0))
    if reduction != "mean":
        return loss(scores.unless(is_skipped, 0))
    rows = is_skipped.apply(LOGICAL_NOT).cast(logits.dtype).apply(SUM)
    return -scores.unless(is_skipped, 0).apply(SUM) / rows


def _scores_at(logits: Term, labels: Term) -> Term:
    return logits.apply(LOG_SOFTMAX).apply(TAKE_ALONG_AXIS, labels.apply(CLASS_LABELS))


EXPANSIONS: dict[OpDef, Expansion] = {
    elementwise.SQUARE: lambda build, x: x * x,
    elementwise.RSQRT: in_f32(lambda build, x: 1 / x.apply(SQRT)),
    elementwise.RELU: lambda build, x: x.apply(MAXIMUM, 0),
    elementwise.SENSITIVITY: lambda build, x: x.like(0).broadcast_to(x.shape),
    UNDEFINED: lambda build, x: x.unless(x.apply(elementwise.NOT_EQUAL, 0), math.nan),
    RECOMPUTED: lambda build, rounded, exact: exact.broadcast_to(
        exact.info.broadcast(rounded.info).shape
    ),
    elementwise.RECIPROCAL: lambda build, x: 1 / x,
    elementwise.ISFINITE: lambda build, x: ~(x.apply(ISINF) | x.apply(ISNAN)),
    elementwise.SIGNBIT: lambda build, x: (x < 0) | (1 / x < 0),
    elementwise.COPYSIGN: _copysign,
    elementwise.TRUNC: _trunc,
    elementwise.LOGADDEXP: _logaddexp,
    elementwise.CLIP: _clip,
    elementwise.SIGMOID: _sigmoid,
    elementwise.SILU: _silu,
    elementwise.SOFTPLUS: _softplus,
    elementwise.GELU: _gelu,
    reductions.MEAN: _mean,
    reductions.VAR: _var,
    reductions.STD: _std,
    reductions.COUNT_NONZERO: lambda build, x, **attrs: x.cast(DType.BOOL).apply(SUM, **attrs),
    reductions.LOGSUMEXP: _logsumexp,
    networks.SOFTMAX: _softmax,
    networks.LOG_SOFTMAX: _log_softmax,
    networks.LAYER_NORM: _layer_norm,
    networks.BATCH_NORM: _batch_norm,
    networks.CROSS_ENTROPY: _cross_entropy,
}
