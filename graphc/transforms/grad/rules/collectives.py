"""Derivatives of the collectives. Each is the op's transpose, so every replica gets the gradient
of the sum of all the replicas' losses."""

from __future__ import annotations

from graphc.transforms.grad.rules.step import Parts, Rule, Step
from graphc_schema.composites.terms import Builder, Term, counter
from graphc_schema.ops.collectives import ALL_GATHER, ALL_REDUCE, REDUCE_SCATTER, REPLICA_INDEX
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.elementwise import EQUAL, WHERE
from graphc_schema.ops.reductions import PROD


def _all_gather(step: Step, x: Term, replicas: int) -> Parts:
    return [lambda: step.g.apply(REDUCE_SCATTER, op="sum", replicas=replicas).reshape(x.shape)]


def _all_reduce(step: Step, x: Term, op: str, replicas: int) -> Parts:
    def part() -> Term:
        g = step.g.apply(ALL_REDUCE, op="mean" if op == "mean" else "sum", replicas=replicas)
        return g if op == "mean" else _own_part(step.build, g, x, op, replicas)

    return [part]


def _reduce_scatter(step: Step, x: Term, op: str, replicas: int) -> Parts:
    def part() -> Term:
        g = step.g.apply(ALL_GATHER, replicas=replicas).reshape(x.shape)
        return g / replicas if op == "mean" else _own_part(step.build, g, x, op, replicas)

    return [part]


def _own_part(build: Builder, g: Term, x: Term, op: str, replicas: int) -> Term:
    """What reaches this replica's `x` of the gradient `g` of the whole reduction."""
    if op == "sum":
        return g
    if op == "prod":
        return g * _product_of_others(build, x, replicas)
    is_extreme = x.apply(EQUAL, x.apply(ALL_REDUCE, op=op, replicas=replicas))
    ties = is_extreme.cast(x.dtype).apply(ALL_REDUCE, op="sum", replicas=replicas)
    return build(WHERE, is_extreme, g / ties, x.like(0))


def _product_of_others(build: Builder, x: Term, replicas: int) -> Term:
    """Dividing the product by this replica's factor would fail at a zero."""
    is_own = counter(build, replicas, 0, x.info.rank + 1).apply(
        EQUAL, build(REPLICA_INDEX, replicas=replicas)
    )
    return x.apply(ALL_GATHER, replicas=replicas).unless(is_own, 1).apply(PROD, axis=0)


RULES: dict[OpDef, Rule] = {
    ALL_GATHER: _all_gather,
    ALL_REDUCE: _all_reduce,
    REDUCE_SCATTER: _reduce_scatter,
}
