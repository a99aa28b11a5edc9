"""Ops that combine or order the elements along axes. In ONNX, they keep the dtype."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from graphc.onnx_import.converters.arithmetic import truncated_quotient
from graphc.onnx_import.converters.common import as_real, brief, given_axes, moved, widened
from graphc.onnx_import.expr.blocks import Loop
from graphc.onnx_import.expr.demands import surely
from graphc.onnx_import.expr.operations import ops
from graphc.onnx_import.expr.run_values import lengths
from graphc.onnx_import.expr.subscripts import along
from graphc.onnx_import.expr.terms import Term, apply, as_term, constant
from graphc.onnx_import.nodes import Converter, Node, axis_of
from graphc_schema.types import product

Reducer: TypeAlias = Callable[..., Term]
"""Takes a tensor, and `axis` and `keepdims` by name."""


def _reduction(reducer: Reducer) -> Converter:
    def convert(node: Node, x: Term, axes: Term | None = None) -> Term:
        chosen = given_axes(node, axes)
        skips = node.attr("noop_with_empty_axes")
        axis = brief(chosen) if chosen else [] if skips else None
        return reducer(x, axis=axis, keepdims=bool(node.attr("keepdims"))).cast(x.dtype)

    return convert


def _axes(x: Term, axis: int | list[int] | None) -> Sequence[int]:
    return range(x.rank) if axis is None else [axis] if isinstance(axis, int) else axis


def _mean(x: Term, axis: int | list[int] | None, keepdims: bool) -> Term:
    if x.dtype.is_float:
        return ops.mean(x, axis=axis, keepdims=keepdims)
    total = ops.sum(x, axis=axis, keepdims=keepdims)
    return truncated_quotient(
        total, as_term(product(x.dims[at] for at in _axes(x, axis)), total.dtype)
    )


def _extreme(name: str) -> Reducer:
    def reducer(x: Term, **how: Any) -> Term:
        # Ours refuses an empty axis, and ONNX's gives the value that everything else would beat.
        reduced = [axis_of(at, x.rank) for at in _axes(x, how["axis"])]
        widths = [[0, int(at in reduced and not surely(n > 0))] for at, n in enumerate(x.dims)]
        if [0, 1] in widths:
            low, high = (-math.inf, math.inf) if x.dtype.is_float else x.dtype.bounds
            x = ops.pad(x, widths, constant(low if name == "max" else high, x.dtype))
        return apply(name, x, **how)[0]

    return reducer


def _position(name: str) -> Converter:
    def convert(node: Node, x: Term) -> Term:
        axis, keepdims = node.attr("axis"), bool(node.attr("keepdims"))
        if not node.attr("select_last_index"):
            return apply(name, x, axis=axis, keepdims=keepdims)[0]
        [from_end] = apply(name, ops.flip(x, axis), axis=axis, keepdims=keepdims)
        return as_term(x.dims[axis] - 1) - from_end

    return convert


def _running(accumulate: Callable[[Term, int], Term], neutral: int) -> Converter:
    def convert(node: Node, x: Term, axis: Term) -> Term:
        at, backwards = axis_of(axis.integers("axis")[0], x.rank), node.attr("reverse")
        x = ops.flip(x, at) if backwards else x
        if node.attr("exclusive"):
            widths = [[int(index == at), 0] for index in range(x.rank)]
            x = ops.pad(x, widths, neutral)[along(at, slice(-1))]
        result = accumulate(x, at).cast(x.dtype)
        return ops.flip(result, at) if backwards else result

    return convert


def _cumulative_product(x: Term, axis: int) -> Term:
    rows = moved(widened(x), axis, 0)
    loop = Loop([("product", ops.ones(rows.dims[1:], rows.dtype))], [("factor", rows)])
    following = loop.carries[0] * loop.rows[0]
    return moved(loop.close([following], [("products", following)])[1], 0, axis)


def _topk(node: Node, x: Term, k: Term | None = None) -> list[Term]:
    node.ignore("sorted")
    count = lengths(k, "k")[0] if k else node.attr("k")
    return apply("topk", x, count, axis=node.attr("axis"), largest=bool(node.attr("largest", 1)))


CONVERTERS: dict[str, Converter] = {
    "ReduceSum": _reduction(ops.sum),
    "ReduceProd": _reduction(ops.prod),
    "ReduceMean": _reduction(_mean),
    "ReduceMax": _reduction(_extreme("max")),
    "ReduceMin": _reduction(_extreme("min")),
    "ReduceL1": _reduction(lambda x, **how: ops.sum(ops.abs(x), **how)),
    "ReduceL2": _reduction(lambda x, **how: ops.sqrt(ops.sum(ops.square(as_real(x)), **how))),
    "ReduceSumSquare": _reduction(lambda x, **how: ops.sum(ops.square(x), **how)),
    "ReduceLogSum": _reduction(lambda x, **how: ops.log(ops.sum(as_real(x), **how))),
    "ReduceLogSumExp": _reduction(lambda x, **how: ops.logsumexp(as_real(x), **how)),
    "ArgMax": _position("argmax"),
    "ArgMin": _position("argmin"),
    "CumSum": _running(lambda x, axis: ops.cumsum(x, axis), 0),
    "CumProd": _running(_cumulative_product, 1),
    "TopK": _topk,
}
