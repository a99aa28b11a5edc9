"""Derivatives of products, convolution, pooling and the softmax."""

from __future__ import annotations

import math
from collections.abc import Sequence

from graphc.transforms.rules.kinds import (
    Back,
    Parts,
    Push,
    Slopes,
    Tangent,
    Transpose,
    sum_of,
    summed_to,
)
from graphc_schema.composites.terms import Builder, Expansion, Term
from graphc_schema.ops import networks as ops
from graphc_schema.ops.attributes import Widths
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.elementwise import EXP
from graphc_schema.ops.linear.products import MATMUL
from graphc_schema.ops.reductions import MAX, MEAN, SUM
from graphc_schema.ops.shaping import FLIP, PAD, STACK
from graphc_schema.types import Dim, FixedShape, product


def _matmul(step: Back, x: Term, y: Term) -> Parts:
    left = (1, *x.shape) if x.info.rank == 1 else x.shape
    right = (*y.shape, 1) if y.info.rank == 1 else y.shape
    batch = step.g.shape[: step.g.info.rank - (x.info.rank > 1) - (y.info.rank > 1)]
    if len(right) == 2:
        # The batch is then just more rows, and its sum part of the product.
        left, batch = (product(left[:-1]), left[-1]), ()

    def g() -> Term:
        return step.g.reshape((*batch, left[-2], right[-1]))

    return [
        lambda: summed_to(g() @ y.reshape(right).mT, left).reshape(x.shape),
        lambda: summed_to(x.reshape(left).mT @ g(), right).reshape(y.shape),
    ]


def _cut(x: Term, starts: Sequence[Dim], sizes: Sequence[Dim]) -> Term:
    """Slices the spatial axes, or the first of them."""
    for axis, (start, size) in enumerate(zip(starts, sizes, strict=True), 2):
        x = x if size == x.shape[axis] else x.slice(axis, start, size)
    return x


def _conv(
    step: Back,
    x: Term,
    w: Term,
    bias: Term | None,
    stride: FixedShape,
    padding: Widths | str,
    dilation: FixedShape,
    groups: int,
) -> Parts:
    g, kernel = step.g, w.shape[2:]
    widths = ops.window_padding(padding, kernel, dilation)

    def by_input() -> Term:
        spans = ((k - 1) * gap for k, gap in zip(kernel, dilation, strict=True))
        rest = [(span - low, span - high) for span, (low, high) in zip(spans, widths, strict=True)]
        is_plain = all(isinstance(n, int) and n >= 0 for pair in rest for n in pair)
        if is_plain and set(stride) == {1} and x.info.size and g.info.size:
            grouped = w.reshape((groups, w.shape[0] // groups, *w.shape[1:])).swapped(1, 2)
            turned = grouped.reshape((x.shape[1], w.shape[0] // groups, *kernel))
            flipped = turned.apply(FLIP, axis=tuple(range(2, w.info.rank)))
            layer = {"padding": rest, "dilation": dilation, "groups": groups}
            return step.build(ops.CONV, g, flipped, None, **layer)
        layout = zip(x.shape[2:], widths, kernel, dilation, stride, strict=True)
        unread = [
            (size + sum(pair) - (k - 1) * gap - 1) % hop for size, pair, k, gap, hop in layout
        ]
        spread = step.build(
            ops.CONV_TRANSPOSE,
            g,
            w,
            None,
            stride=stride,
            output_padding=unread,
            dilation=dilation,
            groups=groups,
        )
        return _cut(spread, [before for before, _ in widths], x.shape[2:])

    def by_filters() -> Term:
        """A convolution in which images and channels change places, and so do stride and
        dilation."""
        images, channels, *sizes = x.shape
        grouped = x.reshape((images, groups, channels // groups, *sizes)).swapped(0, 2)
        inputs = grouped.reshape((channels // groups, groups * images, *sizes))
        full = step.build(
            ops.CONV,
            inputs,
            g.swapped(0, 1),
            None,
            stride=dilation,
            padding=widths,
            dilation=stride,
            groups=groups,
        )
        return _cut(full, [0] * len(kernel), kernel).swapped(0, 1)

    return [by_input, by_filters, lambda: g.apply(SUM, axis=(0, *range(2, g.info.rank)))]


def _pooled_by_slices(reduction: OpDef, fill: float) -> Expansion:
    def pool(
        build: Builder, x: Term, kernel: FixedShape, stride: FixedShape | None, padding: Widths
    ) -> Term:
        if any(map(any, padding)):
            x = x.apply(PAD, fill, widths=((0, 0), (0, 0), *padding))
        for axis, (size, hop) in enumerate(zip(kernel, stride or kernel, strict=True), 2):
            count = (x.shape[axis] - size) // hop + 1
            if size == hop or count == 1:
                covered = _cut(x, [0] * (axis - 1), [*x.shape[2:axis], count * size])
                windows = covered.reshape((*x.shape[:axis], count, size, *x.shape[axis + 1 :]))
            else:
                taps = (x.slice(axis, at, count, hop) for at in range(size))
                windows = build(STACK, *taps, axis=axis + 1)
            x = windows.apply(reduction, axis=axis + 1)
        return x

    return pool


def _of_product(step: Push, x: Term, y: Term) -> Term:
    dx, dy = step.tangents
    return sum_of([dx and dx @ y, dy and x @ dy])


def _of_conv(step: Push, x: Term, w: Term, bias: Term | None, **attrs: object) -> Term:
    dx, dw, db = step.tangents
    return sum_of(
        [
            dx and step.build(ops.CONV, dx, w, None, **attrs),
            dw and step.build(ops.CONV, x, dw, None, **attrs),
            db and db.reshape((*db.shape, *[1] * (x.info.rank - 2))),
        ]
    ).broadcast_to(step.result.shape)


def _of_log_softmax(step: Push, x: Term, axis: int) -> Term:
    # Negated while it is small, which it then is on the way back too.
    return step.t + -(step.t * step.result.apply(EXP)).apply(SUM, axis=axis, keepdims=True)


SLOPES: dict[OpDef, Slopes] = {
    ops.SOFTMAX: [lambda g, x, y, axis: y * (g - (g * y).apply(SUM, axis=axis, keepdims=True))]
}
TRANSPOSES: dict[OpDef, Transpose] = {MATMUL: _matmul, ops.CONV: _conv}
TANGENTS: dict[OpDef, Tangent] = {
    MATMUL: _of_product,
    ops.CONV: _of_conv,
    ops.LOG_SOFTMAX: _of_log_softmax,
}
SUBSTITUTES: dict[OpDef, Expansion] = {
    ops.MAX_POOL: _pooled_by_slices(MAX, -math.inf),
    ops.AVG_POOL: _pooled_by_slices(MEAN, 0),
}
