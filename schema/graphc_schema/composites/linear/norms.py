"""The norms of vectors and matrices. Each has the gradient 0 at 0."""

import math

from graphc_schema.composites.terms import Builder, Term, in_f32
from graphc_schema.ops.elementwise import ABS, EQUAL, ISINF, POW, SQRT, STOP_GRADIENT
from graphc_schema.ops.linear.factors import NORM, SVDVALS
from graphc_schema.ops.reductions import MAX, MIN, SUM
from graphc_schema.ops.shaping import PAD
from graphc_schema.types import FixedShape

_OF_SINGULAR_VALUES: dict[float | str | None, float | str] = {"nuc": 1, 2: "inf", -2: "-inf"}


def _extreme(x: Term, axis: int, *, is_least: bool) -> Term:
    """Of magnitudes, along an axis that stays and may be empty."""
    if (x.shape[axis] > 0) is not True:
        widths = [(0, int(at == axis % x.info.rank)) for at in range(x.info.rank)]
        x = x.apply(PAD, math.inf if is_least else 0, widths=widths)
    return x.apply(MIN if is_least else MAX, axis=axis, keepdims=True)


def greatest(magnitudes: Term, axis: int) -> Term:
    return _extreme(magnitudes, axis, is_least=False)


def _total(x: Term, axis: FixedShape | int) -> Term:
    return x.apply(SUM, axis=axis, keepdims=True)


def euclidean(x: Term, axis: FixedShape | int) -> Term:
    """Keeps its axes. Where the squares leave the dtype's range, they are summed again at another
    scale, which is a power of two and so rounds nothing."""
    exponent = x.dtype.overflow.bit_length()
    step, rough = 2.0 ** (2 * exponent // 3), _total(x * x, axis).apply(STOP_GRADIENT)
    is_faint = rough < 2.0 ** (-3 * exponent // 4)
    scale = x.like(1).unless(is_faint, step).unless(rough.apply(ISINF), 1 / step)
    scaled = x * scale
    squares = _total(scaled * scaled, axis)
    is_zero = squares.apply(EQUAL, 0)
    return squares.unless(is_zero, 1).apply(SQRT).unless(is_zero, 0) / scale


def _power(x: Term, exponent: float) -> Term:
    """With a finite slope at 0."""
    is_zero = x.apply(EQUAL, 0)
    return (
        x.unless(is_zero, 1).apply(POW, exponent).unless(is_zero, 0 if exponent > 0 else math.inf)
    )


def _of_vectors(x: Term, order: float | str, axis: int) -> Term:
    sizes = x.apply(ABS)
    if isinstance(order, str):
        return _extreme(sizes, axis, is_least=order == "-inf")
    if order == 0:
        return _total((~x.apply(EQUAL, 0)).cast(x.dtype), axis)
    if order == 1:
        return _total(sizes, axis)
    unit = _extreme(sizes, axis, is_least=order < 0).apply(STOP_GRADIENT)
    # Such an element decides the norm alone.
    is_decided = unit.apply(EQUAL, 0) | unit.apply(ISINF)
    powers = _power(sizes.unless(is_decided, 1) / unit.unless(is_decided, 1), order)
    return (_power(_total(powers, axis), 1 / order) * unit).unless(is_decided, unit)


def _of_matrices(x: Term, order: float | str, rows: int, columns: int) -> Term:
    if order in _OF_SINGULAR_VALUES:
        others = [at for at in range(x.info.rank) if at not in (rows, columns)]
        values = x.transpose([*others, rows, columns]).apply(SVDVALS)
        return _of_vectors(values, _OF_SINGULAR_VALUES[order], -1)
    summed, compared = (columns, rows) if isinstance(order, str) else (rows, columns)
    return _extreme(_total(x.apply(ABS), summed), compared, is_least=order in (-1, "-inf"))


@in_f32
def norm(
    build: Builder, x: Term, ord: float | str | None, axis: FixedShape | None, keepdims: bool
) -> Term:
    [result] = NORM.infer([x.info], {"ord": ord, "axis": axis, "keepdims": keepdims})[1]
    axes = tuple(range(x.info.rank)) if axis is None else axis
    if ord is None or ord == ("fro" if len(axes) == 2 else 2):
        return euclidean(x, axes).reshape(result.shape)
    return (_of_matrices if len(axes) == 2 else _of_vectors)(x, ord, *axes).reshape(result.shape)
