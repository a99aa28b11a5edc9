"""The ops that draw random numbers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from graphc.onnx_import.converters.common import scalar, scaled, widened
from graphc.onnx_import.expr.operations import ops
from graphc.onnx_import.expr.terms import Term, constant
from graphc.onnx_import.nodes import Converter, Node, dtype_for
from graphc.onnx_import.refusals import Malformed
from graphc_schema.types import Dim, DType

_Draw: TypeAlias = Callable[[Node, Sequence[Dim], DType], Term]


def _seed(node: Node) -> Term:
    """Dropout's own seed is an integer, and the others' a float."""
    own = node.attr("seed")
    if isinstance(own, float):
        own = np.float32(own).view(np.int32).item()
    return node.surroundings.fresh_seed(*[] if own is None else [own])


def _dtype(node: Node, like: Term) -> DType:
    return dtype_for(node.attr("dtype")) if node.attr("dtype") else like.dtype


def _spread(x: Term, factor: float, offset: float) -> Term:
    return scaled(x, factor) + offset if offset else scaled(x, factor)


def _normal(node: Node, dims: Sequence[Dim], dtype: DType) -> Term:
    standard = ops.random_normal(_seed(node), dims, dtype)
    return _spread(standard, node.attr("scale"), node.attr("mean"))


def _uniform(node: Node, dims: Sequence[Dim], dtype: DType) -> Term:
    low, high = node.attr("low"), node.attr("high")
    return _spread(ops.random_uniform(_seed(node), dims, dtype), high - low, low)


def _of_shape(draw: _Draw) -> Converter:
    return lambda node: draw(node, node.attr("shape"), dtype_for(node.attr("dtype")))


def _like(draw: _Draw) -> Converter:
    return lambda node, x: draw(node, x.dims, _dtype(node, x))


def _bernoulli(node: Node, chance: Term) -> Term:
    wide = widened(chance)
    return (ops.random_uniform(_seed(node), wide.dims, wide.dtype) < wide).cast(
        _dtype(node, chance)
    )


def _multinomial(node: Node, logits: Term) -> Term:
    """A sample is the number of classes whose running total of chances it has passed."""
    if logits.rank != 2:
        raise Malformed(f"{logits.info} is not a row of classes for each example")
    totals = ops.cumsum(ops.softmax(widened(logits)), axis=1)
    shape = [logits.dims[0], node.attr("sample_size")]
    # The last total may round to less than 1, and a class without a chance must never come up.
    drawn = ops.random_uniform(_seed(node), shape, totals.dtype) * totals[:, -1:]
    passed = ops.sum(totals[:, None, :-1] <= drawn[..., None], axis=2)
    return passed.cast(dtype_for(node.attr("dtype")))


def _dropout(
    node: Node, x: Term, ratio: Term | None = None, training: Term | None = None
) -> list[Term]:
    node.ignore("ratio", "seed")
    rate = widened(scalar(ratio)) if ratio else constant(0.5, DType.F32)
    if training and not training.is_fixed:
        rate = ops.where(scalar(training), rate, 0)
    elif not (training and training.fixed("training mode").all()):
        rate = constant(0, DType.F32)
    if rate.is_fixed and not rate.fixed("ratio"):
        return [x, ops.ones(x.dims, DType.BOOL if node.version >= 10 else x.dtype)]
    node.require((rate >= 0) & (rate < 1))
    is_kept, wide = ops.random_uniform(_seed(node), x.dims, rate.dtype) >= rate, widened(x)
    return [ops.where(is_kept, wide / (1 - rate.cast(wide.dtype)), 0).cast(x.dtype), is_kept]


CONVERTERS: dict[str, Converter] = {
    "RandomNormal": _of_shape(_normal),
    "RandomNormalLike": _like(_normal),
    "RandomUniform": _of_shape(_uniform),
    "RandomUniformLike": _like(_uniform),
    "Bernoulli": _bernoulli,
    "Multinomial": _multinomial,
    "Dropout": _dropout,
}
