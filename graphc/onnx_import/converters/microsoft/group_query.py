"""GroupQueryAttention. Each sequence of a batch has its own length in the cache."""

from __future__ import annotations

import math

from graphc.onnx_import.converters.common import positions, reshaped, scalar, widened
from graphc.onnx_import.converters.microsoft.domain import (
    demand_rank,
    demand_shape,
    in_domain,
    refuse_inputs,
)
from graphc.onnx_import.converters.microsoft.heads import by_head, joined, rotated, scores_of, times
from graphc.onnx_import.converters.padding import padded
from graphc.onnx_import.expr.demands import holds
from graphc.onnx_import.expr.operations import ops, updated
from graphc.onnx_import.expr.terms import Term
from graphc.onnx_import.nodes import Node
from graphc.onnx_import.refusals import Malformed
from graphc_schema.types import Dim, DType
from graphc_schema.types.sizes import maximum


def _by_heads(node: Node, query: Term, key: Term | None, value: Term | None) -> list[Term]:
    heads, shared = node.count("num_heads"), node.count("kv_num_heads")
    if heads % shared or bool(key) != bool(value):
        raise Malformed("its keys and values do not divide its heads into groups")
    if key and value:
        return [by_head(query, heads), by_head(key, shared), by_head(value, shared)]
    x = by_head(query, heads + 2 * shared)
    return [x[:, :heads], x[:, heads : heads + shared], x[:, heads + shared :]]


def _capacity(node: Node, total: Term, past: Dim, new: Dim) -> Dim:
    """The length of the cache that it gives: the old one's, if that has room."""
    if total.has_formulas:
        capacity = maximum(total.sizes("total sequence length")[0], past)
        if not holds(new <= capacity):
            raise ValueError("its `total_sequence_length` is less than its number of queries")
        return capacity
    # No shape can follow a value, so the cache has to be one that grows.
    node.require(ops.equal(scalar(total).cast(DType.I64), past + new))
    return past + new


def _written(past: Term | None, new: Term, places: Term, capacity: Dim) -> Term:
    """The cache with each sequence's new rows at its `places`, and zeros after them."""
    batch, heads, _, width = new.dims
    if past:
        demand_shape([batch, heads, past.dims[2], width], past=past)
        longer = padded(past, [(0, 0), (0, 0), (0, capacity - past.dims[2]), (0, 0)])
        cache = ops.where(positions(capacity, 2, 4) < places[:, None, :1, None], longer, 0)
    else:
        cache = ops.zeros([batch, heads, capacity, width], new.dtype)
    return updated(cache, (positions(batch, 0, 3), positions(heads, 1, 3), places[:, None]), new)


def _shares(node: Node, scores: Term, sink: Term | None) -> Term:
    """A sink is one more score for each head, whose share goes nowhere."""
    if not (node.attr("smooth_softmax") == 1 or sink):
        return ops.softmax(scores)
    total = ops.logsumexp(scores, axis=-1, keepdims=True)
    return ops.exp(scores - ops.logaddexp(total, widened(sink)[:, None, None] if sink else 0))


def _group_query_attention(
    node: Node,
    query: Term,
    key: Term | None,
    value: Term | None,
    past_key: Term | None,
    past_value: Term | None,
    seqlens_k: Term,
    total_sequence_length: Term,
    cos: Term | None,
    sin: Term | None,
    position_ids: Term | None,
    bias: Term | None,
    sink: Term | None,
    k_scale: Term | None,
    v_scale: Term | None,
    q_norm_weight: Term | None,
    k_norm_weight: Term | None,
    query_seqlens: Term | None,
) -> list[Term]:
    node.assume(causal=1, sliding_window_cache=0, qk_output=0, qk_norm_epsilon=1e-6)
    node.assume(k_quant_type="NONE", v_quant_type="NONE", kv_cache_bit_width=0)
    refuse_inputs(k_scale=k_scale, v_scale=v_scale, query_seqlens=query_seqlens)
    refuse_inputs(q_norm_weight=q_norm_weight, k_norm_weight=k_norm_weight)
    demand_rank(4, past_key=past_key, past_value=past_value, attention_bias=bias)
    if bool(past_key) != bool(past_value):
        raise Malformed("it needs both `past_key` and `past_value`, or neither")
    query, key, value = _by_heads(node, query, key, value)
    batch, _, new, width = query.dims
    demand_shape([batch, key.dims[1], new, width], key=key, value=value)
    capacity = _capacity(node, total_sequence_length, past_key.dims[2] if past_key else 0, new)
    ends = reshaped(seqlens_k, [batch, 1]).cast(DType.I64) + 1
    # A first prompt may be padded at its end, and then starts at 0 too.
    places = ops.maximum(ends - new, 0) + ops.arange(new)
    interleaved = node.attr("rotary_interleaved")
    if node.attr("do_rotary"):
        if not (cos and sin):
            raise Malformed("it has `do_rotary`, and lacks `cos_cache` or `sin_cache`")
        turns = places
        if position_ids:
            # Of a first prompt's positions, only the very first counts.
            is_first = ops.equal(scalar(total_sequence_length).cast(DType.I64), new)
            turns = ops.where(is_first, position_ids[:1, :1] + ops.arange(new), position_ids)
        query, key = (rotated(x, turns, cos, sin, interleaved) for x in (query, key))
    keys = _written(past_key, key, places, capacity)
    values = _written(past_value, value, places, capacity)
    scores = scores_of(node, query, keys)
    if cap := node.attr("softcap"):
        scores = ops.tanh(scores / cap) * cap
    if bias:
        scores += padded(widened(bias), [*[(0, 0)] * 3, (0, capacity - bias.dims[3])])
    at, own = ops.arange(capacity), ops.minimum(places, ends - 1)[:, None, :, None]
    window = node.attr("local_window_size", -1)
    is_seen = (at <= own) & (at > own - window) if window > 0 else at <= own
    shares = _shares(node, ops.where(is_seen, scores, -math.inf), sink)
    return [joined(times(shares, values)).cast(query.dtype), keys, values]


CONVERTERS = in_domain(GroupQueryAttention=_group_query_attention)
