"""Network ops, against their formulas. Convolution and pooling are loops over every window."""

import math
from functools import partial

import numpy as np
from scipy import special

from tests.schema.ops.sample import (
    FLOATS,
    INTEGERS,
    NUMBERS,
    array,
    data,
    edges,
    failing,
    rejected,
    sample,
)

_close = partial(sample, ulps=16, scale=1)


def _matmul(x, y):
    rows = x[None] if x.ndim == 1 else x
    columns = y[:, None] if y.ndim == 1 else y
    products = rows.astype(object)[..., None] * columns.astype(object)[..., None, :, :]
    added = [axis for axis, operand in ((-2, x), (-1, y)) if operand.ndim == 1]
    return products.sum(-2).squeeze(tuple(added))


def _softmax(x, axis=-1):
    return special.softmax(x, axis) if x.size else x


def _log_softmax(x, axis=-1):
    return special.log_softmax(x, axis) if x.size else x


def _affine(y, weight, bias):
    return y * (1 if weight is None else weight) + (0 if bias is None else bias)


def _layer_norm(x, weight=None, bias=None, eps=1e-5):
    axes = tuple(range(-max(1, np.ndim(weight), np.ndim(bias)), 0))
    if not x.size:
        return x
    y = (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + eps)
    return _affine(y, weight, bias)


def _batch_norm(x, mean, var, weight=None, bias=None, eps=1e-5):
    y = (np.moveaxis(x, 1, -1) - mean) / np.sqrt(var + eps)
    return np.moveaxis(_affine(y, weight, bias), -1, 1)


def _cross_entropy(logits, labels, ignore=None, reduction="mean"):
    losses = []
    for position in np.ndindex(*logits.shape[:-1]):
        scores, label = special.log_softmax(logits[position]), np.asarray(labels)[position]
        if label.ndim or int(label) != ignore:
            losses.append(-(scores @ label if label.ndim else scores[label]))
        elif reduction == "none":
            losses.append(0)
    if reduction != "mean":
        return sum(losses) if reduction == "sum" else np.reshape(losses, logits.shape[:-1])
    return sum(losses) / len(losses) if losses else math.nan


def _for_each_axis(value, count):
    return (
        value
        if isinstance(value, list) and len(value) == count
        else np.ravel(value).tolist() * count
    )


def _windows(x, kernel, stride, padding, dilation):
    """The shape of the positions, and for each the taps that fall inside `x`, with where."""
    count = x.ndim - 2
    kernel, stride, dilation = (_for_each_axis(v, count) for v in (kernel, stride, dilation))
    reach = (np.array(kernel) - 1) * dilation
    if padding == "same":
        before, after = reach // 2, reach - reach // 2
    else:
        widths = _for_each_axis(0 if padding == "valid" else padding, count)
        before, after = np.transpose([np.broadcast_to(width, 2) for width in widths])
    shape = (x.shape[2:] + before + after - reach - 1) // stride + 1
    windows = {}
    for position in np.ndindex(*shape):
        corner = np.multiply(position, stride) - before
        places = {tap: corner + np.multiply(tap, dilation) for tap in np.ndindex(*kernel)}
        windows[position] = {
            tap: tuple(at) for tap, at in places.items() if all(at >= 0) and all(at < x.shape[2:])
        }
    return shape, windows


def _conv(x, w, bias=None, stride=1, padding=0, dilation=1, groups=1):
    shape, windows = _windows(x, list(w.shape[2:]), stride, padding, dilation)
    y = np.zeros((len(x), len(w), *shape))
    for image, output, *position in np.ndindex(*y.shape):
        first = output // (len(w) // groups) * w.shape[1]
        y[image, output, *position] = (0 if bias is None else bias[output]) + sum(
            x[image, first + channel, *at] * w[output, channel, *tap]
            for channel in range(w.shape[1])
            for tap, at in windows[tuple(position)].items()
        )
    return y


def _pool(combine, x, kernel, stride=None, padding=0):
    shape, windows = _windows(x, kernel, stride or kernel, padding, 1)
    y = np.empty((*x.shape[:2], *shape), x.dtype)
    for image, channel, *position in np.ndindex(*y.shape):
        values = [x[image, channel, *at] for at in windows[tuple(position)].values()]
        y[image, channel, *position] = combine(
            values, math.prod(_for_each_axis(kernel, len(shape)))
        )
    return y


_max_pool = partial(_pool, lambda values, size: np.max(values))
_avg_pool = partial(_pool, lambda values, size: sum(values) / size)

_PRODUCTS = [
    ((3,), (3,)),
    ((2, 3), (3,)),
    ((3,), (3, 2)),
    ((2, 1), (1, 3)),
    ((1,), (1,)),
    ((4, 2, 3), (3, 2)),
    ((4, 2, 3), (3,)),
    ((3,), (4, 3, 2)),
    ((2, 1, 2, 3), (4, 3, 2)),
    ((2, 0), (0, 3)),
    ((0,), (0,)),
    ((0, 2, 3), (3, 2)),
]
_EQUATIONS = [
    ("ij,jk->ik", (2, 3), (3, 4)),
    ("ij,jk", (2, 3), (3, 4)),
    ("ba", (2, 3)),
    ("aB", (2, 3)),
    ("ii", (3, 3)),
    ("ii->i", (3, 3)),
    ("iji->j", (3, 2, 3)),
    ("ij->", (2, 3)),
    ("i,i", (3,), (3,)),
    ("i,j->ji", (2,), (3,)),
    ("ij,ij->ij", (2, 1), (1, 3)),
    ("ij,jk->ik", (2, 1), (3, 4)),
    ("ij,k->i", (2, 3), (4,)),
    (" b h q d , b h k d -> b h q k ", (2, 2, 3, 4), (2, 2, 1, 4)),
    ("...ij,...jk->...ik", (2, 1, 2, 3), (4, 3, 2)),
    ("i...,i", (3, 2, 2), (3,)),
    ("i...i", (3, 2, 3)),
    ("...i->i...", (3,)),
    ("ij,jk,kl->il", (2, 3), (3, 4), (4, 2)),
    ("i,i,i->", (3,), (3,), (3,)),
    (",i->i", (), (3,)),
    (",", (), ()),
    ("", ()),
    ("ij,jk->ik", (2, 0), (0, 3)),
    ("ii,i->i", (0, 0), (1,)),
]
# The shapes of the input and of the filters.
_CONVOLUTIONS = [
    ((2, 2, 7), (3, 2, 3), {"stride": 2}),
    ((1, 2, 7), (2, 2, 3), {"padding": 4, "dilation": 2}),
    ((1, 2, 5, 6), (2, 2, 3, 2), {"stride": [2, 1], "padding": [1, 0], "dilation": [1, 2]}),
    ((1, 1, 4, 4), (1, 1, 2, 2), {"padding": [[0, 1], [2, 0]], "stride": [3]}),
    ((1, 1, 4, 5), (2, 1, 2, 3), {"padding": "same"}),
    ((1, 1, 4, 5), (1, 1, 2, 4), {"padding": "same", "dilation": [3, 1]}),
    ((1, 1, 4, 5), (1, 1, 2, 3), {"padding": "valid"}),
    ((2, 4, 3, 3), (6, 2, 2, 2), {"groups": 2}),
    ((1, 3, 3, 3), (3, 1, 3, 3), {"groups": 3, "padding": 1}),
    ((2, 3, 2, 2), (2, 3, 1, 1), {}),
    ((1, 2, 3, 3, 4), (2, 2, 2, 1, 3), {"padding": [0, 1, 1], "stride": [1, 2, 2]}),
    ((0, 2, 4), (3, 2, 2), {}),
    ((1, 0, 4), (3, 0, 2), {}),
    ((1, 2, 4), (0, 2, 2), {}),
    ((1, 2, 0), (1, 2, 2), {"padding": 1}),
]
_POOLS = [
    ((2, 2, 7), 2, {}),
    ((1, 1, 7), 1, {"stride": 3}),
    ((1, 2, 5, 6), 3, {"stride": 2, "padding": 1}),
    ((1, 1, 5, 6), [2, 3], {"stride": [1, 2], "padding": [[0, 1], [2, 1]]}),
    ((1, 1, 3, 4), [3, 4], {}),
    ((1, 1, 3, 4, 4), 2, {"padding": [1, 0, 1]}),
    ((0, 2, 4), 2, {}),
]


def _products():
    for dtype in NUMBERS:
        x, y = data(dtype, 2, 3), data(dtype, 3, 4)
        yield _close("matmul", _matmul, x, y)
        yield _close("matmul", _matmul, x[0], x[1], form="{} @ {}")
        yield _close("einsum", np.einsum, "ij,jk->k", x, y, gives=dtype)
    for dtype in INTEGERS:
        x = edges(dtype)
        yield sample("matmul", _matmul, x, x[:, None])
        yield sample("einsum", np.einsum, "i,i", x, x, gives=dtype)
    for dtype in ("f32", "i64"):
        for left, right in _PRODUCTS:
            yield _close("matmul", _matmul, data(dtype, *left), data(dtype, *right, seed=1))
    for left, right in _PRODUCTS:
        zeros, nans = np.zeros(left), np.full(right, math.nan)
        yield sample("matmul", _matmul, zeros, nans)
    for dtype in ("f16", "bf16"):
        ones = array(dtype, np.ones(4096))
        yield sample("matmul", _matmul, ones, ones)
        yield sample("einsum", np.einsum, "i->", ones, gives=dtype)
    for equation, *shapes in _EQUATIONS:
        operands = [data("f64", *shape, seed=seed) for seed, shape in enumerate(shapes)]
        yield _close("einsum", np.einsum, equation, *operands, gives="f64")


def _normalisations():
    inf = math.inf
    for dtype in FLOATS:
        x = data(dtype, 2, 3, 4)
        hard = array(dtype, [[1000, 996, -1000], [-inf, 0, 1], [-inf] * 3, [math.nan, 0, 1]])
        for op, reference in (("softmax", _softmax), ("log_softmax", _log_softmax)):
            yield _close(op, reference, x)
            yield _close(op, reference, x, axis=-3)
            yield _close(op, reference, hard, 1)
            yield _close(op, reference, data(dtype, 2, 0))
        yield _close("layer_norm", _layer_norm, x, data(dtype, 4), data(dtype, 4, seed=1))
        yield _close("layer_norm", _layer_norm, array(dtype, [[1000, -1000], [3, 3], [0, 0.01]]))
        mean, var, weight, bias = (data(dtype, 3, seed=seed) for seed in range(4))
        yield _close("batch_norm", _batch_norm, x, mean, abs(var), weight, bias)
        labels = array("i64", [[0, 3, 1], [2, 2, 3]])
        yield _close("cross_entropy", _cross_entropy, x, labels)
        yield _close("cross_entropy", _cross_entropy, x, labels, ignore=2)
        yield _close("cross_entropy", _cross_entropy, hard[:2], array("i64", [2, 1]))
        yield _close(
            "cross_entropy", _cross_entropy, x, array(dtype, _softmax(data("f64", 2, 3, 4, seed=1)))
        )
    x = data("f32", 2, 3, 4)
    yield _close("layer_norm", _layer_norm, x, data("f32", 3, 4), eps=0.5)
    yield _close("layer_norm", _layer_norm, x, bias=data("f32", 3, 4), eps=0)
    yield _close("layer_norm", _layer_norm, x, None, data("f32", 4))
    yield _close("layer_norm", _layer_norm, data("f32", 2, 0))
    mean, var = data("f32", 3), array("f32", [0, 1, 4])
    for shape in ((2, 3), (2, 3, 2, 2), (0, 3, 2)):
        yield _close("batch_norm", _batch_norm, data("f32", *shape), mean, var)
    yield _close("batch_norm", _batch_norm, x, mean, var, bias=var, eps=0.5)
    for dtype in INTEGERS:
        yield _close("cross_entropy", _cross_entropy, x[0], array(dtype, [3, 0, 1]))
        yield _close("cross_entropy", _cross_entropy, x[0, 0], array(dtype, 2))
    yield _close("cross_entropy", _cross_entropy, x[0], [1, 2, 3])
    for reduction in ("sum", "none"):
        loss = partial(_close, "cross_entropy", _cross_entropy, reduction=reduction)
        yield loss(x, array("i64", [[0, 3, 1], [2, 2, 3]]))
        yield loss(x[0], array("i32", [1, -100, 3]), ignore=-100)
        yield loss(x, array("f32", _softmax(data("f64", 2, 3, 4, seed=1))))
        yield loss(data("f32", 0, 3), data("i64", 0))
    for labels in array("i32", [1, -100, 3]), array("u8", [1, 0, 3]):
        yield _close("cross_entropy", _cross_entropy, x[0], labels, ignore=-100)
    yield _close("cross_entropy", _cross_entropy, data("f32", 0, 3), data("i64", 0))


def _windowed():
    for dtype in FLOATS:
        x, w = data(dtype, 2, 2, 4, 4), data(dtype, 3, 2, 2, 2)
        yield _close("conv", _conv, x, w, data(dtype, 3))
        yield _close("avg_pool", _avg_pool, x, 2)
        yield _close("avg_pool", _avg_pool, array(dtype, np.full((1, 1, 4), 2.0**15)), 4)
    for shape, filters, keywords in _CONVOLUTIONS:
        x, w = data("f32", *shape), data("f32", *filters, seed=1)
        yield _close("conv", _conv, x, w, **keywords)
        yield _close("conv", _conv, x, w, bias=data("f32", len(w)), **keywords)
    for dtype in NUMBERS:
        yield sample("max_pool", _max_pool, edges(dtype)[None, None], 2, 1, 1)
    for shape, kernel, keywords in _POOLS:
        x = data("f32", *shape) - 3
        yield sample("max_pool", _max_pool, x, kernel, **keywords)
        yield _close("avg_pool", _avg_pool, x, kernel, **keywords)


def _vector_products():
    def product(op, *operands, **keywords):
        return sample(op, getattr(np, op), *operands, ulps=8, scale=2, **keywords)

    for dtype in NUMBERS:
        x, y = data(dtype, 2, 3), data(dtype, 3)
        yield from (product("vecdot", x, y), product("cross", x, y), product("tensordot", x, y, 1))
    x, y = data("f32", 3, 2, 3), data("f32", 2, 3, 4)
    for op in ("vecdot", "cross"):
        yield product(op, x, data("f32", 3, 1), axis=0)
        yield product(op, y, data("f32", 3, 1), axis=-2)
    yield product("vecdot", data("f32", 2, 0), data("f32", 0))
    for axes in (2, 0, [0, -2], [[1, 0], [0, 1]]):
        yield product("tensordot", x, y, axes=axes)
    yield product("tensordot", data("f32", 2, 0), data("f32", 0, 3), 1)


def samples():
    yield from _vector_products()
    yield from _products()
    yield from _normalisations()
    yield from _windowed()


_IMAGE = {"x": (1, 2, 4), "w": (3, 2, 2)}

REJECTED = [
    rejected("G0307", "pair up", "tensordot(x, x, 1)", x=(2, 3)),
    rejected("G0307", "pair up", "tensordot(x, x, [[0, 1], [0, -2]])", x=(2, 2)),
    rejected("G0308", "a count from 0 to 1", "tensordot(x, x)", x=(2,)),
    rejected("G0307", "as many elements", "vecdot(x, y)", x=(2,), y=(1,)),
    rejected("G0307", "an axis 1", "vecdot(x, x, 1)", x=(2,)),
    rejected("G0307", "3 elements", "cross(x, x)", x=(2,)),
    rejected("G0302", "3 is not 2", "x @ x", x=(2, 3)),
    rejected("G0302", "no scalars", "x @ 2", x=(2,)),
    rejected("G0302", "batch axis, 2 is not 3", "x @ y", x=(2, 1, 1), y=(3, 1, 1)),
    rejected("G0307", "2 operands", 'einsum("i,j", x)', x=(2,)),
    rejected("G0307", "not letters", 'einsum("i1", x)', x=(2, 2)),
    rejected("G0307", "not letters", 'einsum("......", x)', x=(2, 2)),
    rejected("G0307", "not letters", 'einsum("i->i->i", x)', x=(2,)),
    rejected("G0307", "does not label", 'einsum("i", x)', x=(2, 2)),
    rejected("G0307", "does not label", 'einsum("ij...", x)', x=(2,)),
    rejected("G0307", "`j` is both 3 and 2", 'einsum("ij,jk", x, x)', x=(2, 3)),
    rejected("G0307", "`i` is both 1 and 3", 'einsum("ii", x)', x=(1, 3)),
    rejected("G0307", "`i` is both 3 and 1", 'einsum("ii", x)', x=(3, 1)),
    rejected("G0307", "`i` is both 1 and 3", 'einsum("i,ii", y, x)', x=(1, 3), y=(3,)),
    rejected("G0307", "`...` is both", 'einsum("...,...", x, y)', x=(2,), y=(3,)),
    rejected("G0307", "there once", 'einsum("i->ii", x)', x=(2,)),
    rejected("G0307", "in an operand", 'einsum("i->j", x)', x=(2,)),
    rejected("G0308", "a string", "einsum(1, x)", x=(2,)),
    rejected("G0308", "from -1 to 0", "softmax(x, 1)", x=(2,)),
    rejected("G0308", "which has none", "log_softmax(x)", x=()),
    rejected("G0307", "needs an axis", "layer_norm(x)", x=()),
    rejected("G0307", "last axes", "layer_norm(x, w)", x=(2, 3), w=(2,)),
    rejected("G0307", "last axes", "layer_norm(x, x, b)", x=(2, 3), b=(3,)),
    rejected("G0308", "not negative", "layer_norm(x, eps=-1e-5)", x=(2,)),
    rejected("G0306", "does not fit f32", "layer_norm(x, eps=1e300)", x=(2,)),
    rejected("G0307", "each channel", "batch_norm(x, m, m)", x=(2, 3), m=(2,)),
    rejected("G0307", "each channel", "batch_norm(x, x, x)", x=(2,)),
    rejected("G0307", "of one rank", "conv(x, w)", x=(2, 4, 4), w=(3, 2, 2, 2)),
    rejected("G0307", "of one rank", "conv(x, x)", x=(2, 2)),
    rejected("G0307", "into 2 groups", "conv(x, w, groups=2)", **_IMAGE),
    rejected("G0307", "0 filters", "conv(x, w, groups=2 ** 70)", x=(1, 0, 2), w=(0, 0, 1)),
    rejected("G0307", "into 0 groups", "conv(x, w, groups=0)", **_IMAGE),
    rejected("G0307", "has 2 channels", "conv(x, w, groups=3)", **_IMAGE),
    rejected("G0307", "each filter", "conv(x, w, b)", b=(2,), **_IMAGE),
    rejected("G0307", "a window of 5", "conv(x, w, dilation=4)", **_IMAGE),
    rejected("G0307", "a window of 0", "conv(x, w)", x=(1, 2, 4), w=(3, 2, 0)),
    rejected("G0308", "positive", "conv(x, w, stride=0)", **_IMAGE),
    rejected("G0308", "a list of 1", "conv(x, w, stride=[1, 1])", **_IMAGE),
    rejected("G0308", "not negative", "conv(x, w, padding=-1)", **_IMAGE),
    rejected("G0308", '"same" or "valid"', 'conv(x, w, padding="full")', **_IMAGE),
    rejected("G0308", "1 with", 'conv(x, w, stride=2, padding="same")', **_IMAGE),
    rejected("G0609", "limit", "conv(x, w, stride=2 ** 70, padding=2 ** 70)", **_IMAGE),
    rejected("G0609", "limit", 'conv(x, w, dilation=2 ** 70, padding="same")', **_IMAGE),
    rejected("G0609", "limit", "max_pool(x, 2 ** 70, padding=2 ** 69)", x=(1, 1, 4)),
    rejected("G0307", "spatial axes", "max_pool(x, 2)", x=(4, 4)),
    rejected("G0307", "spatial axes", "max_pool(x, [2, 2])", x=(4, 4)),
    rejected("G0307", "a window of 5", "avg_pool(x, 5)", x=(1, 1, 4)),
    rejected("G0307", "empty", "max_pool(x, 2, padding=1)", x=(1, 1, 0)),
    rejected("G0308", "less than the kernel", "max_pool(x, 2, padding=2)", x=(1, 1, 4)),
    rejected("G0308", "positive", "avg_pool(x, 0)", x=(1, 1, 4)),
    rejected("G0307", "each row", "cross_entropy(x, [0, 1, 2])", x=(2, 3)),
    rejected("G0307", "each row", "cross_entropy(x, 0)", x=()),
    rejected("G0307", "probabilities", "cross_entropy(x, y)", x=(2, 3), y=(2,)),
    rejected("G0803", "index 3", "cross_entropy(x, [0, 3])", x=(2, 3)),
]

FAILING = [
    failing(
        code,
        f"{noun} {label}",
        "cross_entropy(x, y)",
        x=data("f32", 2, 3),
        y=array("i32", [0, label]),
    )
    for code, noun, label in (("G0803", "index", 3), ("G0806", "label", -1))
]
