"""Finds the ops that one node of the spec became, from their names and their places in it."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from graphc.tools.drawing.captions import is_used, source_text
from graphc_schema.diagnostics.span import Span
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.op import Op
from graphc_schema.ir.tensor import Tensor

_GRAD_CALL = re.compile(r"grad\s*\(")


@dataclass(eq=False)
class Piece:
    """Ops in their order. An `opened` piece is one site, whose graphs are drawn."""

    span: Span | None
    opened: bool = False
    ops: list[Op] = field(default_factory=list)

    @property
    def last(self) -> Op:
        return self.ops[-1]

    @property
    def results(self) -> list[Tensor]:
        """The named ones, or else those that do not only pass from one of its ops to another."""
        own, made = set(self.ops), [tensor for op in self.ops for tensor in op.outputs]
        return [tensor for tensor in made if tensor.label] or [
            tensor
            for tensor in made
            if not own.issuperset(tensor.consumers) or (not tensor.consumers and is_used(tensor))
        ]


def single_ops(graph: Graph, opens: Callable[[Op], bool]) -> list[Piece]:
    return [Piece(op.span, opens(op), [op]) for op in graph.ops]


def merged_ops(graph: Graph, opens: Callable[[Op], bool]) -> list[Piece]:
    """In the order of their last ops."""
    gradients = _gradient_ops(graph)
    leaving = {*graph.outputs, *graph.updates.values()}
    pieces: list[Piece] = []
    piece_of: dict[Op, Piece] = {}
    piece_of_gradient: dict[Op, Piece] = {}

    def host_of(op: Op, span: Span | None, following: Op | None) -> Piece | None:
        readers = {piece_of[reader] for tensor in op.outputs for reader in tensor.consumers}
        # That a gradient reads a value too is no reason to split the node that computes it.
        readers = readers.difference(piece_of_gradient.values()) or readers
        is_part = not any(tensor.label or tensor in leaving for tensor in op.outputs)
        if is_part and len(readers) == 1:
            [reader] = readers
            # The way back reads values that carry the places of the way forward.
            within = _holds(reader.span, span) or reader in piece_of_gradient.values()
            if within and _takes(reader, op):
                return reader
        if following and _are_siblings(op, following) and _takes(piece_of[following], op):
            return piece_of[following]
        return None

    following = None
    for op in reversed(graph.ops):
        seed = gradients.get(op)
        span = (seed or op).span
        opened = not seed and opens(op)
        piece = piece_of_gradient.get(seed) if seed else None
        piece = piece or (None if opened else host_of(op, span, following))
        if piece is None:
            pieces.append(piece := Piece(span, opened))
        if seed:
            piece_of_gradient[seed] = piece
        piece.ops.append(op)
        piece_of[op], following = piece, op
    for piece in pieces:
        piece.ops.reverse()
    return pieces[::-1]


def _takes(piece: Piece, op: Op) -> bool:
    member = piece.ops[0]
    apart = piece.opened or op.is_ipu_copy or member.is_ipu_copy
    return not apart and op.placement.ipu == member.placement.ipu


def _are_siblings(op: Op, following: Op) -> bool:
    """Whether they make the fields or items of one value. Each trip of an unrolled loop has the
    same places too, but reads the last trip's results, or has another nesting."""
    outputs = (*op.outputs, *following.outputs)
    nestings = {tensor.label.nesting for tensor in outputs if tensor.label}
    chained = any(following in tensor.consumers for tensor in op.outputs)
    return bool(op.span) and op.span == following.span and len(nestings) < 2 and not chained


def _holds(outer: Span | None, inner: Span | None) -> bool:
    if not outer or not inner:
        return False
    return outer.source is inner.source and outer.start <= inner.start and inner.end <= outer.end


def _gradient_ops(graph: Graph) -> dict[Op, Op]:
    """The ops that `grad` added, each with the first of them. Only that one has the call's place;
    the others have those of the ops that they differentiate."""
    seeds: dict[Op, Op] = {}
    first_seen: dict[Span | None, int] = {}
    for number, op in enumerate(graph.ops):
        seen = first_seen.setdefault(op.span, number)
        # A named gradient is a result, unless the way back to another one passes through it.
        reached = ((seeds[t.producer], t) for t in op.operands if t.producer in seeds)
        seed = next((s for s, t in reached if not t.label or seen <= first_seen[s.span]), None)
        if seed and (op.span == seed.span or not _holds(op.span, seed.span)):
            seeds[op] = seed
        elif not seed and not op.operands and _GRAD_CALL.match(source_text(op.span)):
            seeds[op] = op
    return seeds
