"""Recognises the layers that exporters take apart, and writes each as one op again."""

from __future__ import annotations

import math
from collections.abc import Iterator

from graphc.onnx_import.expr.operations import ops
from graphc.onnx_import.expr.terms import Term, untrained
from graphc_schema.types.arrays import shortest_float


def recognised(term: Term) -> Term:
    if term.is_static or not term.dtype.is_float:
        return term
    return _layer_norm(term) or _gelu(term) or _silu(term) or _log_softmax(term) or term


def _operands(term: Term, op: str) -> Iterator[tuple[Term, ...]]:
    """The operands if this op made the term; in both orders, where the order does not matter."""
    name, operands, _ = term.made_by
    if name == op:
        yield operands
        if op in ("add", "multiply"):
            yield operands[::-1]


def _is_number(term: Term, number: float) -> bool:
    if term.rank or not (term := untrained(term)).is_fixed:
        return False
    return math.isclose(
        term.fixed("value").item(), number, rel_tol=2.0 ** (1 - term.dtype.precision)
    )


def _beside(term: Term, op: str, number: float) -> Iterator[Term]:
    return (x for x, other in _operands(term, op) if _is_number(other, number))


def _averaged(term: Term) -> Iterator[Term]:
    """What the term is the mean of, along the last axis."""
    wanted = {"axis": (term.rank - 1,), "keepdims": True}
    return (x for [x] in _operands(term, "mean") if term.made_by[2] == wanted)


def _layer_norm(term: Term) -> Term | None:
    for scaled, bias in _operands(term, "add"):
        for normal, weight in _operands(scaled, "multiply"):
            for x, eps in _normalised(normal):
                if weight.dims == bias.dims == x.dims[-1:]:
                    return ops.layer_norm(x, weight, bias, eps=eps)
    return None


def _normalised(term: Term) -> Iterator[tuple[Term, float]]:
    """`x` and `eps` of `(x - mean) / sqrt(variance + eps)`."""
    return (
        (x, shortest_float(eps.fixed("eps").item(), eps.dtype))
        for deviation, spread in _operands(term, "divide")
        for x, mean in _operands(deviation, "subtract")
        if x in _averaged(mean)
        for [padded] in _operands(spread, "sqrt")
        for variance, eps in _operands(padded, "add")
        if eps.is_fixed and not eps.rank and 0 <= eps.fixed("eps").item() < math.inf
        for squares in _averaged(variance)
        if (deviation,) in _operands(squares, "square")
    )


def _gelu(term: Term) -> Term | None:
    """`x * (erf(x / sqrt(2)) + 1) * 0.5`, with the factors in any order."""
    products = [
        pair for whole in _beside(term, "multiply", 0.5) for pair in _operands(whole, "multiply")
    ]
    products += [
        pair
        for half, other in _operands(term, "multiply")
        for halved in _beside(half, "multiply", 0.5)
        for pair in ((halved, other), (other, halved))
    ]
    for x, step in products:
        for erf in _beside(step, "add", 1):
            for [scaled] in _operands(erf, "erf"):
                divided = _beside(scaled, "divide", 2**0.5)
                if x in (*divided, *_beside(scaled, "multiply", 0.5**0.5)):
                    return ops.gelu(x)
    return None


def _silu(term: Term) -> Term | None:
    gated = (x for x, gate in _operands(term, "multiply") if (x,) in _operands(gate, "sigmoid"))
    return next(map(ops.silu, gated), None)


def _log_softmax(term: Term) -> Term | None:
    """`s - log(sum(exp(s)))`, where `s` is `x - max(x)`."""
    for shifted, logarithm in _operands(term, "subtract"):
        for x, peak in _operands(shifted, "subtract"):
            for [total] in _operands(logarithm, "log"):
                for [weights] in _operands(total, "sum"):
                    how = total.made_by[2]
                    is_peak = peak.made_by == ("max", (x,), how)
                    is_whole = is_peak and (shifted,) in _operands(weights, "exp")
                    if is_whole and how["keepdims"] and len(how["axis"]) == 1:
                        return ops.log_softmax(x, axis=how["axis"][0])
    return None
