"""`conv_transpose`, as one matrix product whose overlapping parts are then added up.

Nothing is multiplied by the zeros that a stride leaves between the elements of the input.
"""

from graphc_schema.composites.terms import Builder, Expansion, Term, in_f32
from graphc_schema.ops.attributes import Widths
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.linear.products import MATMUL
from graphc_schema.ops.networks import CONV_TRANSPOSE
from graphc_schema.ops.reductions import SUM
from graphc_schema.ops.shaping import PAD
from graphc_schema.types import Dim, FixedShape, Shape, product
from graphc_schema.types.sizes import maximum


def _resized(x: Term, axis: int, length: Dim) -> Term:
    """Cuts an axis short, or adds zeros at its end."""
    if spare := maximum(length - x.shape[axis], 0):
        x = x.apply(PAD, 0, widths=[(0, spare * (at == axis)) for at in range(x.info.rank)])
    return x if x.shape[axis] == length else x.slice(axis, 0, length)


def _skewed_sum(rows: Term, shift: int) -> Term:
    """Adds the rows of `[outer, count, length, inner]`, each `shift` further on than the last."""
    outer, count, length, inner = rows.shape
    if count == 1:
        return rows.reshape((outer, length, inner))
    # Rows that are read back shorter than they were written slip by the difference.
    total = length + (count - 1) * shift
    flat = _resized(rows, 2, total + shift).reshape((outer, count * (total + shift), inner))
    return _resized(flat, 1, count * total).reshape((outer, count, total, inner)).apply(SUM, axis=1)


def _overlapped(products: Term, stride: int, dilation: int) -> Term:
    """From `[outer, taps, other taps, places, other places]` to `[outer, positions, others]`,
    where tap `t` of place `p` lands at `p * stride + t * dilation`."""
    outer, taps, other_taps, places, other_places = products.shape
    stride, inner = stride if places != 1 else 1, other_taps * other_places
    # Neighbouring taps that fit within one stride never meet, and can share a row.
    run = min(stride, taps) if dilation == 1 and isinstance(taps, int) else 1
    count = -(-taps // run)
    rows = _resized(products, 1, count * run).reshape((outer, count, run, *products.shape[2:]))
    rows = _resized(rows.transpose((0, 1, 4, 2, 3, 5)), 3, stride)
    return _skewed_sum(rows.reshape((outer, count, places * stride, inner)), run * dilation)


@in_f32
def _conv_transpose(
    build: Builder,
    x: Term,
    w: Term,
    bias: Term | None,
    stride: FixedShape,
    padding: Widths,
    output_padding: Shape,
    dilation: FixedShape,
    groups: int,
) -> Term:
    (batch, channels, *places), taps = x.shape, w.shape[2:]
    depth, shape = channels // groups, [batch, groups * w.shape[1]]
    filters = w.reshape((groups, depth, product(w.shape[1:]))).transpose((0, 2, 1))
    y = build(MATMUL, filters, x.reshape((batch, groups, depth, product(places))))
    for axis, (before, after) in enumerate(padding):
        split = [size for own in (taps, places) for size in (own[axis], product(own[axis + 1 :]))]
        y = _overlapped(y.reshape((product(shape), *split)), stride[axis], dilation[axis])
        whole = (places[axis] - 1) * stride[axis] + (taps[axis] - 1) * dilation[axis] + 1
        y = _resized(y, 1, whole + output_padding[axis] - after)
        y = y.slice(1, before, y.shape[1] - before) if before else y
        shape.append(y.shape[1])
    y = y.reshape(shape)
    return y + bias.reshape((shape[1], *[1] * len(places))) if bias else y


EXPANSIONS: dict[OpDef, Expansion] = {CONV_TRANSPOSE: _conv_transpose}
