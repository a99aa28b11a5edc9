"""Ops that keep some elements, as many as the data makes it."""

from __future__ import annotations

import numpy as np

from graphc.onnx_import.converters.common import moved, positions, reshaped, scalar
from graphc.onnx_import.expr.blocks import Loop
from graphc.onnx_import.expr.demands import fits, surely
from graphc.onnx_import.expr.operations import ops
from graphc.onnx_import.expr.resizing import ResizingLoop
from graphc.onnx_import.expr.run_values import measured, of_the_run
from graphc.onnx_import.expr.syntax import called, suffixed
from graphc.onnx_import.expr.terms import Term, constant
from graphc.onnx_import.nodes import Converter, Node, axis_of
from graphc.onnx_import.refusals import Malformed
from graphc_schema.types import DType, TensorInfo, product


def _indices(*dims: int) -> TensorInfo:
    return TensorInfo(DType.I64, dims)


def _flat_nonzero(x: Term) -> Term:
    if x.is_fixed:
        return constant(np.flatnonzero(x.fixed("value")), DType.I64)
    return measured(of_the_run(called("flatnonzero", x.expr), _indices(0), x), 0)


def _nonzero(x: Term) -> Term:
    """A row of indices for each axis."""
    if x.rank <= 1:
        row = _flat_nonzero(x)[None]
        return row if x.rank else row[:0]
    if x.is_fixed:
        return constant(np.nonzero(x.fixed("value")), DType.I64)
    expr = called("stack", called("nonzero", x.expr))
    return measured(of_the_run(expr, _indices(x.rank, 0), x), 1)


def _along(node: Node, x: Term) -> tuple[Term, int]:
    """Without an axis, these ops flatten their input."""
    if (axis := node.attr("axis")) is None:
        return reshaped(x, [x.info.size]), 0
    return x, axis_of(axis, x.rank)


def _compress(node: Node, x: Term, condition: Term) -> Term:
    if condition.rank != 1:
        raise Malformed(f"its condition is {condition.info}, and must have one axis")
    x, axis = _along(node, x)
    if not surely(condition.dims[0] <= x.dims[axis]):
        condition = condition[: x.dims[axis]]
    return ops.take(x, _flat_nonzero(condition), axis=axis)


def _ranks(x: Term) -> Term:
    """For each element of a vector, how many distinct ones are smaller."""
    expr = suffixed(called("unique_inverse", x.expr), ".inverse_indices")
    return of_the_run(expr, TensorInfo(DType.I64, x.dims), x)


def _row_ranks(rows: Term) -> Term:
    """Rows are ordered by their first elements, then by their second, and so on."""
    count = rows.dims[0]
    columns = ops.transpose(reshaped(rows, [count, product(rows.dims[1:])]))
    loop = Loop([("ranks", ops.zeros([count], DType.I64))], [("column", columns)])
    return loop.close([_ranks(loop.carries[0] * count + _ranks(loop.rows[0]))])[0]


def _unique(node: Node, x: Term) -> list[Term]:
    x, axis = _along(node, x)
    keys = x if x.rank == 1 else _row_ranks(moved(x, axis, 0))
    found = called("unique_all", keys.expr)

    def field(name: str, info: TensorInfo) -> Term:
        return of_the_run(suffixed(found, f".{name}", floating=True), info, x)

    firsts = measured(field("indices", _indices(0)), 0)
    counts = field("counts", firsts.info)
    inverse = field("inverse_indices", TensorInfo(DType.I64, keys.dims))
    if not node.attr("sorted"):
        order = ops.argsort(firsts)
        firsts, inverse, counts = firsts[order], ops.argsort(order)[inverse], counts[order]
    return [ops.take(x, firsts, axis=axis), firsts, inverse, counts]


def _corners(node: Node, boxes: Term) -> tuple[Term, Term]:
    """The least and the greatest coordinates of each box."""
    first, second = boxes[..., :2], boxes[..., 2:]
    if node.attr("center_point_box"):
        return first - second / 2, first + second / 2
    return ops.minimum(first, second), ops.maximum(first, second)


def _overlaps(low: Term, high: Term, chosen: Term) -> Term:
    """The intersection over union of each example's boxes with those that it has `chosen`."""
    examples = positions(chosen.dims[0], 0, 3)
    own_low, own_high = (x[examples, chosen[..., None]] for x in (low, high))
    low, high = low[:, None], high[:, None]
    sides = ops.relu(ops.minimum(high, own_high) - ops.maximum(low, own_low))
    shared, area, own_area = (ops.prod(x, axis=-1) for x in (sides, high - low, own_high - own_low))
    return shared / (area + own_area - shared)


def _non_max_suppression(
    node: Node,
    boxes: Term,
    scores: Term,
    most: Term | None = None,
    overlap: Term | None = None,
    threshold: Term | None = None,
) -> Term:
    """Each trip takes the best box that is left, for all examples and classes at once."""
    if scores.rank != 3 or not fits(boxes.dims, [scores.dims[0], scores.dims[2], 4]):
        raise ValueError(f"its boxes, {boxes.info}, do not fit its scores, {scores.info}")
    if most is None or 0 in scores.dims:
        return ops.zeros([0, 3], DType.I64)
    low, high = _corners(node, boxes.fitted([scores.dims[0], scores.dims[2], 4]))
    most, limit = scalar(most), scalar(overlap) if overlap else constant(0, boxes.dtype)
    order = ops.argsort(scores, descending=True)
    is_candidate = scores > scalar(threshold) if threshold else ops.equal(scores, scores)
    left = ops.take_along_axis(is_candidate, order)
    loop = ResizingLoop([("left", left), ("running", ops.any(left) & (most > 0))], frozenset())
    left, running = loop.carries
    place = ops.argmax(left, axis=2, keepdims=True)
    best = ops.take_along_axis(order, place)[..., 0]
    is_apart = ops.logical_not(ops.take_along_axis(_overlaps(low, high, best) > limit, order))
    following = left & is_apart & (ops.arange(scores.dims[2]) > place)
    *_, picks, is_pick = loop.close(
        [following, ops.any(following) & (loop.index + 1 < most)],
        [("picks", best), ("is_pick", ops.any(left, axis=2))],
        while_=running,
    )
    places = _nonzero(moved(is_pick, 0, 2))
    example, kind, trip = places[0], places[1], places[2]
    return ops.stack([example, kind, picks[trip, example, kind]], axis=1)


CONVERTERS: dict[str, Converter] = {
    "NonZero": lambda node, x: _nonzero(x),
    "Compress": _compress,
    "Unique": _unique,
    "NonMaxSuppression": _non_max_suppression,
}
