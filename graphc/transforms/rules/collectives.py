"""Derivatives of the collectives. Their transposes are collectives too, so every replica gets the
gradient of the sum of all the replicas' losses."""

from __future__ import annotations

from functools import partial
from typing import Any

from graphc.transforms.rules.kinds import Back, Parts, Push, Tangent, Transpose
from graphc_schema.composites.terms import Builder, Term, counter
from graphc_schema.ops.collectives import (
    ALL_GATHER,
    ALL_REDUCE,
    REDUCE_SCATTER,
    REPLICA_INDEX,
    Grouping,
)
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.elementwise import EQUAL, FLOOR_DIVIDE, REMAINDER
from graphc_schema.ops.reductions import PROD

_LINEAR = "sum", "mean"


def _all_gather(step: Back, x: Term, **groups: Any) -> Parts:
    return [lambda: step.g.apply(REDUCE_SCATTER, op="sum", **groups).reshape(x.shape)]


def _all_reduce(step: Back, x: Term, op: str, **groups: Any) -> Parts:
    return [lambda: step.g.apply(ALL_REDUCE, op=op, **groups)] if op in _LINEAR else []


def _reduce_scatter(step: Back, x: Term, op: str, **groups: Any) -> Parts:
    def part() -> Term:
        g = step.g.apply(ALL_GATHER, **groups).reshape(x.shape)
        return g / Grouping.of(**groups).size if op == "mean" else g

    return [part] if op in _LINEAR else []


def _reduction(definition: OpDef, step: Push, x: Term, op: str, **groups: Any) -> Term:
    if op in _LINEAR:
        return step.t.apply(definition, op=op, **groups)
    if op == "prod":
        share = step.t * _product_of_others(step.build, x, **groups)
    else:
        is_extreme = x.apply(EQUAL, x.apply(ALL_REDUCE, op=op, **groups))
        ties = is_extreme.cast(x.dtype).apply(ALL_REDUCE, op="sum", **groups)
        share = step.t.unless(~is_extreme, 0) / ties
    return share.apply(definition, op="sum", **groups)


def _product_of_others(build: Builder, x: Term, **groups: Any) -> Term:
    """Dividing the product by this replica's factor would fail at a zero."""
    replicas, stride, size = Grouping.of(**groups)
    place = (
        build(REPLICA_INDEX, replicas=replicas).apply(FLOOR_DIVIDE, stride).apply(REMAINDER, size)
    )
    is_own = counter(build, size, 0, x.info.rank + 1).apply(EQUAL, place)
    return x.apply(ALL_GATHER, **groups).unless(is_own, 1).apply(PROD, axis=0)


TRANSPOSES: dict[OpDef, Transpose] = {
    ALL_GATHER: _all_gather,
    ALL_REDUCE: _all_reduce,
    REDUCE_SCATTER: _reduce_scatter,
}
TANGENTS: dict[OpDef, Tangent] = {
    op: partial(_reduction, op) for op in (ALL_REDUCE, REDUCE_SCATTER)
}
