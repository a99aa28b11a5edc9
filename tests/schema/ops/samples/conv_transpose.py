"""Transposed convolution, against a loop that sends each element through each tap."""

import math
from functools import partial

import numpy as np

from tests.schema.ops.sample import FLOATS, array, data, rejected, sample


def _conv_transpose(x, w, bias=None, stride=1, padding=0, output_padding=0, dilation=1, groups=1):
    widths = padding if isinstance(padding, list) else [padding] * (x.ndim - 2)
    before, after = np.transpose([np.broadcast_to(width, 2) for width in widths])
    places, taps = np.array(x.shape[2:]), np.array(w.shape[2:])
    shape = (places - 1) * stride + (taps - 1) * dilation + 1 + output_padding - before - after
    y = np.zeros((len(x), w.shape[1] * groups, *shape))
    for image, channel, *place in np.ndindex(*x.shape):
        first = channel // (len(w) // groups) * w.shape[1]
        for output, *tap in np.ndindex(*w.shape[1:]):
            at = np.multiply(place, stride) + np.multiply(tap, dilation) - before
            if all(at >= 0) and all(at < shape):
                y[image, first + output, *at] += (
                    x[image, channel, *place] * w[channel, output, *tap]
                )
    return y if bias is None else y + bias.reshape(len(bias), *[1] * len(shape))


_close = partial(sample, "conv_transpose", _conv_transpose, ulps=16, scale=1)

# The shapes of the input and of the filters.
_CASES = [
    ((2, 2, 4), (2, 3, 3), {}),
    ((1, 2, 3, 2), (2, 2, 2, 2), {"stride": 2}),
    ((1, 2, 3, 4), (2, 1, 3, 4), {"stride": 2, "padding": 1, "output_padding": [1, 0]}),
    ((1, 1, 3, 2), (1, 2, 2, 7), {"stride": [4, 3], "padding": [[0, 1], [3, 0]]}),
    ((1, 2, 4, 3), (2, 1, 3, 2), {"stride": [2, 3], "dilation": [2, 4], "padding": [2, 0]}),
    ((2, 4, 2, 2), (4, 3, 2, 1), {"groups": 2, "stride": 2}),
    ((1, 3, 3), (3, 1, 3), {"groups": 3, "output_padding": 4, "padding": [[6, 0]]}),
    ((1, 2, 2, 1, 3), (2, 2, 2, 3, 1), {"stride": [1, 2, 2], "dilation": [2, 1, 3]}),
    ((1, 1, 1, 2), (1, 1, 2, 1), {"stride": [2**40, 1], "dilation": [1, 2**40]}),
    ((0, 2, 4), (2, 3, 2), {}),
    ((1, 0, 4), (0, 3, 2), {}),
    ((1, 2, 4), (2, 0, 2), {}),
]


def samples():
    for dtype in FLOATS:
        yield _close(data(dtype, 2, 2, 3, 3), data(dtype, 2, 3, 3, 2), data(dtype, 3), 2)
    for shape, filters, keywords in _CASES:
        x, w = data("f32", *shape), data("f32", *filters, seed=1)
        yield _close(x, w, **keywords)
        yield _close(x, w, bias=data("f32", filters[1] * keywords.get("groups", 1)), **keywords)
    # An infinity reaches only the positions that its taps do.
    yield _close(array("f32", [[[1, math.inf, 2]]]), array("f32", [[[1, 2, 3]]]), stride=2)
    yield _close(array("f32", [[[1, 2]]]), array("f32", [[[math.inf, 2]]]), stride=3, dilation=2)


_IMAGE = {"x": (1, 2, 4), "w": (2, 3, 2)}

REJECTED = [
    rejected("G0307", "of one rank", "conv_transpose(x, w)", x=(2, 4, 4), w=(4, 2, 2, 2)),
    rejected("G0307", "of one rank", "conv_transpose(x, x)", x=(2, 2)),
    rejected("G0307", "has 2 channels", "conv_transpose(x, w)", x=(1, 2, 4), w=(3, 2, 2)),
    rejected("G0307", "into 3 groups", "conv_transpose(x, w, groups=3)", **_IMAGE),
    rejected("G0307", "into 0 groups", "conv_transpose(x, w, groups=0)", **_IMAGE),
    rejected("G0307", "is empty", "conv_transpose(x, w)", x=(1, 2, 0), w=(2, 3, 2)),
    rejected("G0307", "is empty", "conv_transpose(x, w)", x=(1, 2, 4), w=(2, 3, 0)),
    rejected("G0307", "6 values", "conv_transpose(x, w, b, groups=2)", b=(3,), **_IMAGE),
    rejected("G0307", "leaves nothing", "conv_transpose(x, w, padding=[[2, 3]])", **_IMAGE),
    rejected("G0308", "positive", "conv_transpose(x, w, stride=0)", **_IMAGE),
    rejected("G0308", "not negative", "conv_transpose(x, w, output_padding=-1)", **_IMAGE),
    rejected("G0308", "a list of 1", "conv_transpose(x, w, output_padding=[1, 1])", **_IMAGE),
    rejected("G0609", "limit", "conv_transpose(x, w, stride=2 ** 70)", **_IMAGE),
]
