"""Det, by Gaussian elimination with partial pivoting."""

from __future__ import annotations

from graphc.onnx_import.converters.common import widened
from graphc.onnx_import.expr.blocks import Loop
from graphc.onnx_import.expr.demands import holds
from graphc.onnx_import.expr.operations import ops
from graphc.onnx_import.expr.terms import Term, as_term
from graphc.onnx_import.nodes import Converter, Node
from graphc_schema.types.sizes import equal


def _det(node: Node, x: Term) -> Term:
    if x.rank < 2 or not holds(equal(*x.dims[-2:])):
        raise ValueError(f"{x.info} does not hold square matrices")
    if x.dims[-1] == 0:
        return ops.ones(x.dims[:-2], x.dtype)
    wide, rows = widened(x), ops.arange(x.dims[-1])
    carries = [("matrix", wide), ("determinant", ops.ones([*x.dims[:-2], 1], wide.dtype))]

    loop = Loop(carries, times=as_term(x.dims[-1]), index="k")
    (matrix, determinant), k = loop.carries, loop.index
    candidates = ops.where(rows >= k, ops.abs(ops.take(matrix, k, axis=-1)), -1)
    best = ops.argmax(candidates, axis=-1, keepdims=True)
    order = ops.where(ops.equal(rows, k), best, ops.where(ops.equal(rows, best), k, rows))
    matrix = ops.take_along_axis(matrix, order[..., None], axis=-2)
    row, column = ops.take(matrix, k, axis=-2), ops.take(matrix, k, axis=-1)
    pivot = ops.take(row, k, axis=-1)[..., None]
    factors = ops.where((rows > k) & ops.not_equal(pivot, 0), column / pivot, 0)
    following = [
        matrix - factors[..., None] * row[..., None, :],
        determinant * ops.where(ops.equal(best, k), pivot, -pivot),
    ]
    return loop.close(following)[1][..., 0].cast(x.dtype)


CONVERTERS: dict[str, Converter] = {"Det": _det}
