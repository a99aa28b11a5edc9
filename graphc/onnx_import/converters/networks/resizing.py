"""Resize and Upsample, one axis at a time. The compiler works out the positions and weights."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce

from graphc.onnx_import.converters.common import as_real, ceil_div
from graphc.onnx_import.expr.demands import fits, holds, surely
from graphc.onnx_import.expr.operations import ops
from graphc.onnx_import.expr.run_values import elements, lengths
from graphc.onnx_import.expr.terms import Term, as_term, constant
from graphc.onnx_import.nodes import Converter, Node, axis_of
from graphc_schema.types import Dim, DType
from graphc_schema.types.sizes import maximum, typical

_TRANSFORMATIONS = (
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
)
_ROUNDINGS: dict[str, Callable[[Term], Term]] = {
    "round_prefer_floor": lambda position: ops.ceil(position - 0.5),
    "round_prefer_ceil": lambda position: ops.floor(position + 0.5),
    "floor": ops.floor,
    "ceil": ops.ceil,
}
_POLICIES = {"stretch": None, "not_larger": ops.minimum, "not_smaller": ops.maximum}


@dataclass
class _Axis:
    number: int
    old: Dim
    new: Dim
    scale: Term | None = None
    """None if it is exactly `new / old`."""
    crop: tuple[Term, Term] | None = None

    @property
    def is_unchanged(self) -> bool:
        return self.new == self.old and self.scale is None and self.crop is None

    @property
    def multiple(self) -> int | None:
        """The scale, if it is a whole number for all sizes."""
        if self.scale is not None:
            return None
        times = typical(self.new) // max(typical(self.old), 1)
        return times if times and self.new == self.old * times else None

    def counter(self, dtype: DType | None = None) -> Term:
        """However few the positions are, they are no shape, and get no formula each."""
        return replace(ops.arange(self.new, dtype=dtype), items=None)

    def unscaled(self, x: Term) -> Term:
        """Multiplies before it divides, so that a position halfway between two is exactly so."""
        if self.scale is not None:
            return x / self.scale.cast(x.dtype)
        return x / self.multiple if self.multiple else x * self.old / self.new

    def spread(self, table: Term, rank: int) -> Term:
        """Makes a table for this axis broadcast over the later ones."""
        return table[(*[slice(None)] * table.rank, *[None] * (rank - 1 - self.number))]


class _Method:
    def __init__(self, node: Node) -> None:
        self.mode = node.choice("mode", ("nearest", "linear", "cubic"))
        # Before opset 11, these two were not attributes.
        self.transformation = node.choice(
            "coordinate_transformation_mode", _TRANSFORMATIONS, "asymmetric"
        )
        self.rounding = node.choice("nearest_mode", _ROUNDINGS, "floor")
        self.rounds_up_to_shrink = node.version < 11
        self.slope: float = node.attr("cubic_coeff_a")
        self.antialias = bool(node.attr("antialias"))
        self.excludes_outside = bool(node.attr("exclude_outside"))
        self.extrapolation: float = node.attr("extrapolation_value")


def _resize(
    node: Node,
    x: Term,
    roi: Term | None = None,
    scales: Term | None = None,
    sizes: Term | None = None,
) -> Term:
    if node.version < 11:
        roi, scales = None, roi or constant(node.attr("scales", []), DType.F32)
    method = _Method(node)
    axes = _axes(node, x, _unless_empty(scales), _unless_empty(sizes))
    if method.transformation == "tf_crop_and_resize":
        _add_crops(axes, _unless_empty(roi))
    # The last axis is the slowest to gather along, so it goes first, before the others grow.
    axes = sorted((axis for axis in axes if not axis.is_unchanged), key=lambda axis: -axis.number)
    if not axes:
        return x
    y = x if method.mode == "nearest" else as_real(x)
    for axis in axes:
        y = _resampled(y, axis, method)
    for axis in axes:
        if axis.crop:
            position = _positions(axis, method)
            is_outside = axis.spread((position < 0) | (position > axis.old - 1), x.rank)
            y = ops.where(is_outside, constant(method.extrapolation, y.dtype), y)
    return (ops.round(y) if y.dtype.is_float and not x.dtype.is_float else y).cast(x.dtype)


def _unless_empty(x: Term | None) -> Term | None:
    """Opset 11 spells an omitted input as an empty one."""
    return None if x is None or 0 in x.dims else x


def _axes(node: Node, x: Term, scales: Term | None, sizes: Term | None) -> list[_Axis]:
    numbers = [axis_of(axis, x.rank) for axis in node.attr("axes") or range(x.rank)]
    pick = _POLICIES[node.choice("keep_aspect_ratio_policy", _POLICIES, "stretch")]
    given = scales or sizes
    if given is None or (scales and sizes):
        raise ValueError("it needs either scales or sizes")
    if not fits(given.dims, [len(set(numbers))]) or len(set(numbers)) < len(numbers):
        raise ValueError("it needs one scale or size for each of its axes")
    if scales:
        if scales.is_fixed and not all(0 < scale < math.inf for scale in scales.fixed("scale")):
            raise ValueError("a scale is not a positive number")
        factors = zip(numbers, elements(scales), strict=True)
        return [_scaled_axis(axis, x.dims[axis], factor) for axis, factor in factors]
    pairs = zip(numbers, lengths(given, "size"), strict=True)
    axes = [_Axis(axis, x.dims[axis], size) for axis, size in pairs]
    if not all(holds((axis.new >= 0) & ((axis.old > 0) | (axis.new <= 0))) for axis in axes):
        raise ValueError(f"{x.info} cannot be given its sizes")
    if pick:
        scale = reduce(pick, (as_term(axis.new, DType.F64) / axis.old for axis in axes))
        for axis in axes:
            axis.new, axis.scale = _truncated(scale * axis.old + 0.5), scale
    return axes


def _scaled_axis(number: int, old: Dim, scale: Term) -> _Axis:
    if scale.is_fixed and (factor := scale.fixed("scale").item()).is_integer():
        return _Axis(number, old, old * int(factor))
    return _Axis(number, old, _truncated(scale * old), scale)


def _truncated(size: Term) -> Dim:
    return lengths(size.cast(DType.I64), "scale")[0]


def _add_crops(axes: Sequence[_Axis], roi: Term | None) -> None:
    if roi is None or not fits(roi.dims, [2 * len(axes)]):
        raise ValueError("its `roi` needs a start and an end for each of its axes")
    for at, axis in enumerate(axes):
        ends = [at, at + len(axes)]
        is_whole = roi.is_fixed and roi.fixed("roi")[ends].tolist() == [0, 1]
        if not (is_whole and axis.is_unchanged):
            axis.crop = roi[ends[0]].cast(DType.F64), roi[ends[1]].cast(DType.F64)


def _positions(axis: _Axis, method: _Method) -> Term:
    """Where each element of the result lies in the input."""
    # A scale such as 0.6 is not exact. Only in its own dtype does 3 / 0.6 come to 5 again.
    dtype = axis.scale.dtype if axis.scale and method.mode == "nearest" else DType.F64
    counter = axis.counter(DType.F64 if axis.crop else dtype)
    last, steps = axis.old - 1, maximum(axis.new - 1, 1)
    if axis.crop:
        start, end = axis.crop
        several = start * last + counter * (end - start) * last / steps
        return _unless_single(axis, several, (start + end) * last / 2)
    if method.transformation == "align_corners":
        return counter * last / steps
    if method.transformation == "asymmetric":
        return axis.unscaled(counter)
    centres = axis.unscaled(counter + 0.5)
    if method.transformation == "tf_half_pixel_for_nn":
        return centres
    if method.transformation == "pytorch_half_pixel":
        return _unless_single(axis, centres - 0.5, as_term(0, dtype))
    if method.transformation == "half_pixel_symmetric" and axis.scale:
        centres += (axis.old - axis.unscaled(as_term(axis.new, dtype))) / 2
    return centres - 0.5


def _unless_single(axis: _Axis, several: Term, single: Term) -> Term:
    if surely(axis.new > 1) or (axis.multiple or 0) > 1:
        return several
    return ops.where(as_term(axis.new) > 1, several, single)


def _resampled(x: Term, axis: _Axis, method: _Method) -> Term:
    if method.mode == "nearest":
        return ops.take(x, _nearest(axis, method), axis=axis.number)
    position = _positions(axis, method)
    if method.mode == "cubic" or method.antialias:
        return _filtered(x, axis, method, position)
    position = ops.clip(position, 0, axis.old - 1)
    below, above = (
        ops.take(x, side(position).cast(DType.I64), axis=axis.number)
        for side in (ops.floor, ops.ceil)
    )
    share = axis.spread((position % 1).cast(x.dtype), x.rank)
    return below * (1 - share) + above * share


def _index(position: Term, axis: _Axis) -> Term:
    return ops.clip(position.cast(DType.I64), 0, axis.old - 1)


def _nearest(axis: _Axis, method: _Method) -> Term:
    is_floor = method.transformation == "asymmetric" and method.rounding == "floor"
    is_centred = method.transformation in ("half_pixel", "pytorch_half_pixel")
    if axis.multiple and (is_floor or (is_centred and method.rounding.startswith("round"))):
        return axis.counter() // axis.multiple
    if is_floor and axis.scale is None:
        return axis.counter() * axis.old // axis.new
    position = _positions(axis, method)
    rounded = _ROUNDINGS[method.rounding](position)
    if method.rounds_up_to_shrink and axis.scale:
        # Opset 10 does not say how to round. This is ONNX Runtime's way.
        rounded = ops.where(axis.scale < 1, ops.ceil(position), rounded)
    return _index(rounded, axis)


def linear_weight(distance: Term) -> Term:
    return ops.relu(1 - distance)


def cubic_weight(distance: Term, a: float = -0.75) -> Term:
    """Keys's kernel, in which `a` is the slope at a distance of 1."""
    near = ((a + 2) * distance - (a + 3)) * ops.square(distance) + 1
    far = a * (distance - 1) * ops.square(ops.relu(2 - distance))
    return ops.where(distance <= 1, near, far)


def _filtered(x: Term, axis: _Axis, method: _Method, position: Term) -> Term:
    """A weighted sum of the elements around each position. Antialiasing widens the kernel."""
    is_cubic = method.mode == "cubic"
    one = as_term(1, DType.F64)
    width = ops.maximum(axis.unscaled(one), 1) if method.antialias else one
    reach: Dim = 2 if is_cubic else 1
    if method.antialias and axis.scale:
        reach = _truncated(ops.ceil(width * reach))
    elif method.antialias:
        reach = maximum(ceil_div(axis.old * reach, maximum(axis.new, 1)), reach)
    taps = ops.floor(position)[:, None] + ops.arange(1 - reach, reach + 1, dtype=DType.F64)
    distance = ops.abs(taps - position[:, None])
    distance = distance / width if method.antialias else distance
    weights = cubic_weight(distance, method.slope) if is_cubic else linear_weight(distance)
    if method.excludes_outside:
        weights = ops.where((taps >= 0) & (taps < axis.old), weights, 0)
    if method.excludes_outside or method.antialias:
        weights /= ops.sum(weights, axis=1, keepdims=True)
    neighbours = ops.take(x, _index(taps, axis), axis=axis.number)
    return ops.sum(neighbours * axis.spread(weights.cast(x.dtype), x.rank), axis=axis.number + 1)


CONVERTERS: dict[str, Converter] = {"Resize": _resize, "Upsample": _resize}
