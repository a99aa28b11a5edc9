"""Layer norms of a sum: of a residual connection, or of BERT's embeddings."""

from __future__ import annotations

from graphc.onnx_import.converters.common import plus, scalar, widened
from graphc.onnx_import.converters.microsoft.domain import demand_rank, demand_shape, in_domain
from graphc.onnx_import.converters.networks.normalisation import rms_normalised
from graphc.onnx_import.converters.networks.quantisation import dequantised
from graphc.onnx_import.expr.demands import holds
from graphc.onnx_import.expr.operations import ops
from graphc.onnx_import.expr.terms import Term
from graphc.onnx_import.nodes import Node
from graphc.onnx_import.refusals import Malformed
from graphc_schema.types import DType
from graphc_schema.types.arrays import shortest_float


def _eps(node: Node) -> float:
    return shortest_float(node.attr("epsilon", 1e-12))


def _sum(x: Term, skip: Term, bias: Term | None) -> Term:
    return plus(widened(x) + widened(skip), bias and widened(bias))


def _layer_norm(node: Node, x: Term, gamma: Term, beta: Term | None) -> Term:
    y = ops.layer_norm(x, widened(gamma), beta and widened(beta), eps=_eps(node))
    return y.cast(gamma.dtype)


def _skip(
    node: Node, x: Term, skip: Term, gamma: Term, beta: Term | None, bias: Term | None
) -> list[Term | None]:
    total = _sum(x, skip, bias)
    return [_layer_norm(node, total, gamma, beta), None, None, total.cast(x.dtype)]


def _skip_simplified(
    node: Node, x: Term, skip: Term, gamma: Term, bias: Term | None
) -> list[Term | None]:
    total = _sum(x, skip, bias)
    return [rms_normalised(total, gamma, _eps(node)), None, None, total.cast(x.dtype)]


def _embed(
    node: Node,
    ids: Term,
    segment_ids: Term | None,
    words: Term,
    positions: Term,
    segments: Term | None,
    gamma: Term,
    beta: Term,
    mask: Term | None,
    position_ids: Term | None,
) -> list[Term]:
    node.ignore("mask_index_type")
    rows = _rows(ids, segment_ids, words, positions, segments, position_ids)
    total = _sum(*rows)
    return [_layer_norm(node, total, gamma, beta), _lengths(ids, mask), total.cast(words.dtype)]


def _quantised_embed(
    node: Node,
    ids: Term,
    segment_ids: Term | None,
    words: Term,
    positions: Term,
    segments: Term | None,
    gamma: Term,
    beta: Term,
    mask: Term | None,
    *scales_then_zeros: Term | None,
) -> list[Term]:
    def real(q: Term, number: int) -> Term:
        scale, zero = [*scales_then_zeros, *[None] * 10][number:10:5]
        if not (scale and zero):
            raise Malformed("it lacks a scale or a zero point")
        return dequantised(q, scalar(scale), scalar(zero))

    word, position, segment = _rows(ids, segment_ids, words, positions, segments, None)
    total = _sum(real(word, 0), real(position, 1), segment and real(segment, 2))
    return [_layer_norm(node, total, real(gamma, 3), real(beta, 4)), _lengths(ids, mask)]


def _rows(
    ids: Term,
    segment_ids: Term | None,
    words: Term,
    positions: Term,
    segments: Term | None,
    position_ids: Term | None,
) -> tuple[Term, Term, Term | None]:
    demand_rank(2, input_ids=ids, word_embedding=words, position_embedding=positions)
    demand_shape(ids.dims, segment_ids=segment_ids)
    if bool(segments) != bool(segment_ids):
        raise Malformed("it needs both `segment_ids` and `segment_embedding`, or neither")
    if not (position_ids or holds(ids.dims[1] <= positions.dims[0])):
        raise ValueError(f"{positions.info} has too few positions for {ids.info}")
    places = positions[position_ids or slice(ids.dims[1])]
    return words[ids], places, segments and segments[segment_ids]


def _lengths(ids: Term, mask: Term | None) -> Term:
    demand_shape(ids.dims, mask=mask)
    if mask is None:
        return ops.zeros(ids.dims[:1], DType.I32)
    return ops.sum(ops.equal(mask, 1), axis=1).cast(DType.I32)


CONVERTERS = in_domain(
    SkipLayerNormalization=_skip,
    SkipSimplifiedLayerNormalization=_skip_simplified,
    EmbedLayerNormalization=_embed,
    QEmbedLayerNormalization=_quantised_embed,
)
