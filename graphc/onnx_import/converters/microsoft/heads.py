"""The steps of attention, on tensors of `[batch, heads, positions, width]`."""

from __future__ import annotations

from graphc.onnx_import.converters.common import fixed_dim, reshaped, transposed, widened
from graphc.onnx_import.converters.microsoft.domain import demand_rank, demand_shape, in_domain
from graphc.onnx_import.expr.demands import holds
from graphc.onnx_import.expr.operations import ops
from graphc.onnx_import.expr.terms import Term
from graphc.onnx_import.nodes import Node
from graphc_schema.types import Dim, DType
from graphc_schema.types.sizes import equal


def by_head(x: Term, heads: int) -> Term:
    if x.rank != 3 or not holds(equal(x.dims[2] % heads, 0)):
        raise ValueError(f"{x.info} does not divide into {heads} heads")
    return transposed(reshaped(x, [*x.dims[:2], heads, x.dims[2] // heads]), [0, 2, 1, 3])


def joined(x: Term) -> Term:
    batch, heads, length, width = x.dims
    return reshaped(transposed(x, [0, 2, 1, 3]), [batch, length, heads * width])


def times(x: Term, shared: Term) -> Term:
    """The heads that share a key or value are more rows of one product, so none is repeated."""
    (batch, heads, length, width), groups = x.dims, shared.dims[1]
    rows = reshaped(widened(x), [batch, groups, heads // groups * length, width])
    return reshaped(rows @ widened(shared), [batch, heads, length, shared.dims[3]])


def scores_of(node: Node, query: Term, key: Term) -> Term:
    scale: float = node.attr("scale") or fixed_dim(query.dims[3], "head size") ** -0.5
    return times(query, ops.matrix_transpose(key)) * scale


def rotated(
    x: Term, places: Term, cos: Term, sin: Term, interleaved: bool, width: Dim | None = None
) -> Term:
    """Turns pairs among the first `width` features. `places` is `[batch or 1, positions]`."""
    demand_rank(2, cos_cache=cos, position_ids=places)
    demand_shape(cos.dims, sin_cache=sin)
    half = width // 2 if width else cos.dims[1]
    if not (holds(half <= cos.dims[1]) and holds(2 * half <= x.dims[3])):
        raise ValueError(f"its tables, {cos.info}, do not fit heads of {x.dims[3]}")
    data, cut = widened(x), slice(None if half == cos.dims[1] else half)
    c, s = (widened(table[places, cut])[:, None] for table in (cos, sin))
    if interleaved:
        a, b = data[..., : 2 * half : 2], data[..., 1 : 2 * half : 2]
    else:
        a, b = data[..., :half], data[..., half : 2 * half]
    parts = [a * c - b * s, b * c + a * s]
    if interleaved:
        parts = [reshaped(ops.stack(parts, axis=-1), [*x.dims[:3], 2 * half])]
    if 2 * half != x.dims[3]:
        parts.append(data[..., 2 * half :])
    return (ops.concat(parts, axis=-1) if len(parts) > 1 else parts[0]).cast(x.dtype)


def _rotary_embedding(node: Node, x: Term, places: Term, cos: Term, sin: Term) -> Term:
    node.assume(scale=1.0, is_packed_batching=0)
    demand_rank(2, cos_cache=cos)
    heads, width = node.attr("num_heads"), node.attr("rotary_embedding_dim")
    if x.rank == 3 and not (heads and width):
        heads = fixed_dim(x.dims[2] // (2 * cos.dims[1]), "number of heads")
    data = x if x.rank == 4 else by_head(x, heads)
    if places.rank < 2:
        places = reshaped(places, [1, 1]).cast(DType.I64) + ops.arange(data.dims[2])
    y = rotated(data, places, cos, sin, node.attr("interleaved"), width)
    return y if x.rank == 4 else joined(y)


CONVERTERS = in_domain(RotaryEmbedding=_rotary_embedding)
