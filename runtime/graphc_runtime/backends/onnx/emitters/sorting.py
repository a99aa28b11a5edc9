"""Sorting by `TopK`, which keeps equal elements in order, but has no place for NaN."""

import math
import sys

from graphc_runtime.backends.onnx.draft import Value
from graphc_runtime.backends.onnx.emitters.reductions import in_signed_order
from graphc_runtime.backends.onnx.nodes import Nodes, with_elements
from graphc_runtime.backends.onnx.profile import Emitter
from graphc_schema.ops import reductions as ops
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.finding import POSITIONS
from graphc_schema.types import Dim, DType


def _top_indices(nodes: Nodes, x: Value, k: Dim, axis: int, largest: bool) -> Value:
    def top(key: Value, count: Dim) -> Value:
        key = nodes.cast(key, nodes.kernel_dtype("TopK", key.dtype))
        inputs, results = [key, nodes.integers([count])], [key.dtype, DType.I64]
        return nodes.add("TopK", inputs, results, axis=axis, largest=int(largest))[1]

    if not x.dtype.is_float:
        return top(in_signed_order(nodes, x), k)
    wide = nodes.cast(x, DType.F64)
    is_nan = nodes("IsNaN", wide)
    if x.dtype is not DType.F64:
        # A wider float has room for both infinity and NaN above every number.
        return top(nodes.where(is_nan, math.inf, nodes("Min", wide, sys.float_info.max)), k)
    by_value = top(nodes.where(is_nan, math.inf, x), nodes.info().shape[axis])
    nan_last = top(nodes("GatherElements", is_nan, by_value, axis=axis), k)
    return nodes("GatherElements", by_value, nan_last, axis=axis)


def _argsort(nodes: Nodes, x: Value, axis: int, descending: bool) -> Value:
    return _top_indices(nodes, x, nodes.info().shape[axis], axis, descending)


def _sort(nodes: Nodes, x: Value, axis: int, descending: bool) -> Value:
    return nodes("GatherElements", x, _argsort(nodes, x, axis, descending), axis=axis)


def _topk(nodes: Nodes, x: Value, k: Dim, axis: int, largest: bool) -> list[Value]:
    indices = _top_indices(nodes, x, k, axis, largest)
    return [nodes("GatherElements", x, indices, axis=axis), indices]


def _positions(nodes: Nodes, mask: Value, count: Dim) -> Value:
    return nodes.shaped(nodes.add("NonZero", [mask], [DType.I64])[0], [count])


EMITTERS: dict[OpDef, Emitter] = {
    POSITIONS: _positions,
    ops.SORT: with_elements(_sort),
    ops.ARGSORT: with_elements(_argsort),
    ops.ARGTOPK: with_elements(_top_indices),
    ops.TOPK: with_elements(_topk),
}
