"""Ops that read an image at positions that data decides."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from functools import reduce

from graphc.onnx_import.converters.common import as_real, moved, positions
from graphc.onnx_import.converters.networks.resizing import cubic_weight, linear_weight
from graphc.onnx_import.expr.blocks import Loop
from graphc.onnx_import.expr.demands import fits
from graphc.onnx_import.expr.operations import ops
from graphc.onnx_import.expr.terms import Term, as_term
from graphc.onnx_import.nodes import Converter, Node
from graphc_schema.types import Dim, DType, product
from graphc_schema.types.sizes import maximum

_KERNELS = {"linear": (linear_weight, 1), "cubic": (cubic_weight, 2)}
"""The weight at a distance, and how many pixels it reaches to each side."""


class _Image:
    """A batch of images that goes on without end. `beyond` says how: `zeros`, `border`,
    `reflection` about the outer edges, or `mirror` about the outermost pixels."""

    def __init__(self, x: Term, beyond: str) -> None:
        self._sizes, self._beyond = x.dims[2:], beyond
        self._pixels = moved(x, 1, -1)
        if beyond == "zeros":
            self._pixels = ops.pad(self._pixels, [[0, 0], *[[1, 1]] * (x.rank - 2), [0, 0]])

    def at(self, images: Term, places: Sequence[Term]) -> Term:
        """The pixels at whole coordinates, with the channels last."""
        indices = [self._index(*pair) for pair in zip(places, self._sizes, strict=True)]
        return self._pixels[(images[(..., *[None] * (places[0].rank - 1))], *indices)]

    def weighted_around(self, images: Term, places: Sequence[Term], mode: str) -> Term:
        """The pixels around the places times their weights. Before the channels, it has one more
        axis for each coordinate."""
        weight_at, reach = _KERNELS[mode]
        taps, weights = [], []
        for axis, place in enumerate(places):
            centre = place[(..., *[None] * len(places))]
            steps = ops.arange(1 - reach, reach + 1, dtype=place.dtype)
            taps.append(ops.floor(centre) + steps[(..., *[None] * (len(places) - 1 - axis))])
            weights.append(weight_at(ops.abs(taps[-1] - centre)))
        weight = reduce(operator.mul, weights).cast(self._pixels.dtype)
        return self.at(images, taps) * weight[..., None]

    def between(self, images: Term, places: Sequence[Term], mode: str) -> Term:
        around = list(range(-1 - len(places), -1))
        return ops.sum(self.weighted_around(images, places, mode), axis=around)

    def _index(self, place: Term, size: Dim) -> Term:
        index = place.cast(DType.I64)
        if self._beyond == "zeros":
            return ops.clip(index, -1, size) + 1
        if self._beyond == "border":
            return ops.clip(index, 0, size - 1)
        period = maximum(2 * size - 2, 1) if self._beyond == "mirror" else 2 * size
        index %= period
        return ops.minimum(index, (period if self._beyond == "mirror" else period - 1) - index)


def _grid_sample(node: Node, x: Term, grid: Term) -> Term:
    prefix = "bi" if node.version < 20 else ""
    mode = node.choice("mode", ("nearest", f"{prefix}linear", f"{prefix}cubic"))
    beyond = node.choice("padding_mode", ("zeros", "border", "reflection"))
    aligned, count = node.attr("align_corners"), x.rank - 2
    if count < 1 or not fits(grid.dims, (x.dims[0], *grid.dims[1 : 1 + count], count)):
        raise ValueError(f"{grid.info} is not a grid for {x.info}")
    beyond = "mirror" if beyond == "reflection" and aligned else beyond
    shifted, places = as_real(grid) + 1, []
    for axis, size in enumerate(x.dims[2:]):
        own = shifted[..., count - 1 - axis]
        places.append(own / 2 * (size - 1) if aligned else (own * size - 1) / 2)
    images = ops.arange(x.dims[0])
    if mode == "nearest":
        y = _Image(x, beyond).at(images, [ops.round(place) for place in places])
    else:
        y = _Image(as_real(x), beyond).between(images, places, mode.removeprefix(prefix))
    return moved(y, -1, 1).cast(x.dtype)


def _roi_align(node: Node, x: Term, rois: Term, images: Term) -> Term:
    """Each trip of a loop takes one sample from every bin, since data may decide their number."""
    is_average = node.choice("mode", ("avg", "max")) == "avg"
    transformations = ("half_pixel", "output_half_pixel")
    transformation = node.choice(
        "coordinate_transformation_mode", transformations, "output_half_pixel"
    )
    bins = [node.attr("output_height"), node.attr("output_width")]
    ratio = node.attr("sampling_ratio")
    if x.rank != 4 or images.rank != 1 or not fits(rois.dims, (*images.dims, 4)):
        raise ValueError(f"{rois.info} and {images.info} are not regions of {x.info}")
    if min(bins) < 1 or ratio < 0:
        raise ValueError("it has no bins, or a negative number of samples")
    corners = as_real(rois)[:, :, None, None] * node.attr("spatial_scale")
    corners = corners - 0.5 if transformation == "half_pixel" else corners
    starts = [corners[:, 1], corners[:, 0]]
    extents = [corners[:, 3] - starts[0], corners[:, 2] - starts[1]]
    if transformation != "half_pixel":
        extents = [ops.maximum(extent, 1) for extent in extents]
    steps = [extent / count for extent, count in zip(extents, bins, strict=True)]
    rows, columns = (
        as_term(ratio) if ratio else ops.maximum(ops.ceil(step).cast(DType.I64), 0)
        for step in steps
    )
    samples, real = rows * columns, corners.dtype
    trips = samples if ratio else ops.max(ops.pad(samples[:, 0, 0], [[0, 1]]))
    image = _Image(as_real(x), "border")
    initial = ops.full([rois.dims[0], *bins, x.dims[1]], 0 if is_average else -math.inf, real)

    loop = Loop([("pooled", initial)], times=trips, index="sample")
    per_row = ops.maximum(columns, 1)
    places, is_inside = [], []
    for axis, (at, count) in enumerate(
        [(loop.index // per_row, rows), (loop.index % per_row, columns)]
    ):
        edges = starts[axis] + positions(bins[axis], axis, 2).cast(real) * steps[axis]
        place = edges + (at.cast(real) + 0.5) * steps[axis] / count.cast(real)
        is_inside.append((place >= -1) & (place <= x.dims[2 + axis]))
        places.append(ops.clip(place, 0, x.dims[2 + axis] - 1))
    # The maximum is over the weighted pixels, not over their sums, in ONNX's own implementations.
    combine, accumulate = (ops.sum, ops.add) if is_average else (ops.max, ops.maximum)
    value = combine(image.weighted_around(images, places, "linear"), axis=[3, 4])
    value = ops.where((is_inside[0] & is_inside[1])[..., None], value, 0)
    pooled = accumulate(loop.carries[0], value)
    if not ratio:
        pooled = ops.where((loop.index < samples)[..., None], pooled, loop.carries[0])
    [pooled] = loop.close([pooled])

    y = moved(pooled, -1, 1)
    samples = samples if ratio else samples[..., None]
    y = y / samples.cast(real) if is_average else y
    return (y if ratio else ops.where(samples > 0, y, 0)).cast(x.dtype)


def _deform_conv(
    node: Node, x: Term, w: Term, offset: Term, bias: Term | None = None, mask: Term | None = None
) -> Term:
    (batch, channels, *sizes), (filters, depth, *kernel) = x.dims, w.dims
    count, groups, offset_groups = len(sizes), node.attr("group"), node.attr("offset_group")
    strides, gaps = node.attr("strides", [1] * count), node.attr("dilations", [1] * count)
    pads, taps = node.attr("pads", [0] * 2 * count), product(kernel)
    if not fits(kernel, node.attr("kernel_shape", kernel)) or len(pads) != 2 * count:
        raise ValueError(f"its kernel shape or its pads do not fit {w.info}")
    if min(groups, offset_groups, *strides, *gaps) < 1:
        raise ValueError("a number of groups, a stride or a dilation is below 1")
    outer = [
        (size + before + after - (width - 1) * gap - 1) // stride + 1
        for size, before, after, width, gap, stride in zip(
            x.dims[2:], pads[:count], pads[count:], kernel, gaps, strides, strict=True
        )
    ]
    if not fits(offset.dims, (batch, offset_groups * taps * count, *outer)):
        raise ValueError(f"its offsets are {offset.info}, which does not fit {x.info}")
    outer, planes = list(offset.dims[2:]), batch * offset_groups
    shifts = ops.reshape(as_real(offset), [planes, *kernel, count, *outer])
    places = []
    for axis in range(count):
        regular = positions(kernel[axis], axis, 2 * count) * gaps[axis] - pads[axis]
        regular += positions(outer[axis], axis, count) * strides[axis]
        places.append(ops.take(shifts, axis, axis=1 + count) + regular.cast(shifts.dtype))
    image = _Image(ops.reshape(as_real(x), [planes, channels // offset_groups, *sizes]), "zeros")
    patches = image.between(ops.arange(planes), places, "linear")
    if mask:
        patches *= ops.reshape(as_real(mask), [planes, *kernel, *outer, 1])
    columns = ops.reshape(moved(patches, -1, 1), [batch, groups, depth * taps, product(outer)])
    rows = ops.reshape(as_real(w), [groups, filters // groups, depth * taps])
    y = ops.reshape(rows @ columns, [batch, filters, *outer])
    return (y + as_real(bias)[(..., *[None] * count)] if bias else y).cast(x.dtype)


CONVERTERS: dict[str, Converter] = {
    "GridSample": _grid_sample,
    "RoiAlign": _roi_align,
    "DeformConv": _deform_conv,
}
