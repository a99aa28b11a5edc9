"""Attention in which each head has its own keys, and a cache grows by concatenation."""

from __future__ import annotations

import math

from graphc.onnx_import.converters.common import plus, positions, scalar, widened
from graphc.onnx_import.converters.microsoft.domain import (
    demand_rank,
    demand_shape,
    in_domain,
    refuse_inputs,
)
from graphc.onnx_import.converters.microsoft.heads import by_head, joined, scores_of, times
from graphc.onnx_import.converters.microsoft.quantised import scaled_product
from graphc.onnx_import.expr.demands import broadcast, fits, one_of
from graphc.onnx_import.expr.operations import ops
from graphc.onnx_import.expr.terms import Term, constant
from graphc.onnx_import.nodes import Node
from graphc.onnx_import.refusals import Malformed, Unsupported
from graphc_schema.types import Dim, DType
from graphc_schema.types.sizes import equal


def _visible(mask: Term, batch: Dim, keys: Dim) -> Term:
    """From flags for each key, or from where each sequence ends and perhaps starts."""
    if mask.rank in (2, 3):
        return (mask > 0)[:, None, None] if mask.rank == 2 else (mask > 0)[:, None]
    form = one_of(*(equal(mask.dims[0], n * batch) for n in (1, 2))) if mask.rank == 1 else None
    if form is None:
        raise Unsupported(f"its mask is {mask.info}, a form that is not supported")
    bounds, at = mask.cast(DType.I64)[:, None, None, None], ops.arange(keys)
    return (at < bounds[:batch]) & (at >= bounds[batch:]) if form else at < bounds


def _attended(
    node: Node, query: Term, key: Term, value: Term, past: Dim, mask: Term | None, bias: Term | None
) -> Term:
    """The first `past` keys come before the first query."""
    batch, _, queries, _ = query.dims
    keys, hidden = key.dims[2], node.attr("mask_filter_value", -10000.0)
    demand_shape([*query.dims[:2], keys, query.dims[3]], key=key)
    demand_rank(4, attention_bias=bias)
    scores = plain = scores_of(node, query, key)
    if mask:
        scores += ops.where(_visible(mask, batch, keys), constant(0, scores.dtype), hidden)
    scores = plus(scores, bias and widened(bias))
    if not fits(broadcast(plain.dims, scores.dims), plain.dims):
        raise ValueError(f"its mask or bias does not fit scores of {plain.info}")
    if node.attr("unidirectional"):
        rows = positions(queries, 0, 2)
        is_seen = ops.arange(keys) <= (rows if past == 0 else rows + past)
        if keys != past + queries:
            # ONNX Runtime hides nothing from the last query.
            is_seen |= ops.equal(rows, queries - 1)
        scores = ops.where(is_seen, scores, -math.inf)
    return joined(times(ops.softmax(scores), value)).cast(query.dtype)


def _thirds(x: Term, widths: list[Dim]) -> list[Term]:
    if len(widths) != 3 or not fits(x.dims[-1:], [sum(widths)]):
        raise ValueError(f"{x.info} does not hold queries, keys and values of {widths}")
    first, second = widths[0], widths[0] + widths[1]
    return [x[..., :first], x[..., first:second], x[..., second:]]


def _self_attention(
    node: Node, projected: Term, mask: Term | None, past: Term | None, bias: Term | None
) -> list[Term]:
    node.assume(do_rotary=0, rotary_embedding_dim=0, past_present_share_buffer=0)
    demand_rank(5, past=past)
    widths = node.attr("qkv_hidden_sizes") or [projected.dims[-1] // 3] * 3
    query, key, value = (by_head(x, node.count("num_heads")) for x in _thirds(projected, widths))
    if past:
        key, value = (ops.concat([past[at], x], axis=2) for at, x in enumerate((key, value)))
    y = _attended(node, query, key, value, past.dims[3] if past else 0, mask, bias)
    return [y, ops.stack([key, value])] if node.wants(1) else [y]


def _attention(
    node: Node,
    x: Term,
    weights: Term,
    bias: Term | None,
    mask: Term | None,
    past: Term | None,
    attention_bias: Term | None,
    past_sequence_length: Term | None,
) -> list[Term]:
    refuse_inputs(past_sequence_length=past_sequence_length)
    return _self_attention(node, plus(x @ weights, bias), mask, past, attention_bias)


def _quantised_attention(
    node: Node,
    x: Term,
    weights: Term,
    bias: Term,
    x_scale: Term,
    weight_scale: Term,
    mask: Term | None,
    x_zero: Term | None,
    weight_zero: Term | None,
    past: Term | None,
) -> list[Term]:
    projected = scaled_product(
        node, x, weights, scalar(x_scale), weight_scale, x_zero, weight_zero, bias
    )
    return _self_attention(node, projected, mask, past, None)


def _multi_head_attention(
    node: Node,
    query: Term,
    key: Term | None,
    value: Term | None,
    bias: Term | None,
    mask: Term | None,
    attention_bias: Term | None,
    past_key: Term | None,
    past_value: Term | None,
    past_sequence_length: Term | None,
    cache_indirection: Term | None,
) -> list[Term]:
    refuse_inputs(past_sequence_length=past_sequence_length, cache_indirection=cache_indirection)
    if not (key and value):
        raise Unsupported("its keys and values are packed into one input")
    if bool(past_key) != bool(past_value):
        raise Malformed("it needs both `past_key` and `past_value`, or neither")
    demand_rank(3, query=query)
    demand_rank(4, past_key=past_key)
    heads, given = node.count("num_heads"), [query, key, value]
    widths = [x.dims[-1] * (heads if x.rank == 4 else 1) for x in given]
    # Keys and values that come by head are from a cache, and have had their bias.
    query, key, value = (
        x if x.rank == 4 else by_head(plus(x, own), heads)
        for x, own in zip(given, _thirds(bias, widths) if bias else [None] * 3, strict=True)
    )
    if past_key:
        key, value = ops.concat([past_key, key], axis=2), ops.concat([past_value, value], axis=2)
    past = past_key.dims[2] if past_key else 0
    return [_attended(node, query, key, value, past, mask, attention_bias), key, value]


CONVERTERS = in_domain(
    Attention=_attention, QAttention=_quantised_attention, MultiHeadAttention=_multi_head_attention
)
