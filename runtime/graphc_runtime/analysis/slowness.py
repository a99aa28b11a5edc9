"""Estimates of what compiling a program costs, and of what it saves in each run."""

from collections.abc import Mapping
from typing import NamedTuple

from graphc_schema.composites import EXPANSIONS
from graphc_schema.composites.quantisation import widens_weights
from graphc_schema.ir.graph import Graph, callees_first
from graphc_schema.ir.module import Ir
from graphc_schema.ir.op import Op
from graphc_schema.ir.sites import IfSite, LoopSite
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.definition import Trait
from graphc_schema.ops.indexing import GATHER, TAKE
from graphc_schema.types import Dim
from graphc_schema.types.sizes import found_in, pinned

# In seconds, as on a server of today. Only their ratios matter to the choice.
_LEAST_COMPILE = 0.25
_COMPILING_AN_ARRAY_OP = 2e-3
_COMPILING_A_SCALAR_OP = 1e-4
_NUMPY_CALL = 6e-7
_PYTHON_OP = 3e-8
_ELEMENT = 7e-11
_OPS_IN_A_COMPOSITE = 4
_SLOWNESS_OF_HALVES = 10
# Nested calls may multiply beyond any float.
_LONGEST = 1e30


class Saving(NamedTuple):
    seconds: float = 0.0
    is_open: bool = False
    """Whether data may make it far more."""


def compile_seconds(ir: Ir) -> float:
    ops = (op for graph in ir.graphs for op in graph.ops if not op.is_view)
    return _LEAST_COMPILE + sum(
        _COMPILING_A_SCALAR_OP if _is_scalar(op) else _COMPILING_AN_ARRAY_OP * _calls_of(op)
        for op in ops
    )


def saving_of(ir: Ir, sizes: Mapping[str, int]) -> Saving:
    """How much longer a run takes on the simulator, at least. That is its time in Python and in
    passes over memory, but not in BLAS."""
    savings: dict[Graph, Saving] = {}

    def at_least(count: Dim | None) -> int:
        return 0 if count is None or found_in(count) else max(0, pinned(count, sizes))

    def of(op: Op) -> Saving:
        inner = [savings[graph] for graph in op.called_graphs]
        if isinstance(site := op.site, LoopSite):
            [(trip, is_open)], trips = inner, site.static_trips
            is_open |= site.may_exit_early or trips is None or bool(found_in(trips))
            return Saving(
                (trip + _PYTHON_OP) * at_least(1 if site.may_exit_early else trips), is_open
            )
        if isinstance(site, IfSite):
            low, high = sorted(branch.seconds for branch in inner)
            return Saving(low, any(x.is_open for x in inner) or high - low > _LEAST_COMPILE)
        if site:
            return inner[0]
        touched = [(x.info.size, x.info.dtype.is_half) for x in _passed_over(op) if x.info.shape]
        if not touched:
            return Saving(_PYTHON_OP)
        elements = sum(at_least(n) * (_SLOWNESS_OF_HALVES if half else 1) for n, half in touched)
        return Saving(_calls_of(op) * (_NUMPY_CALL + _ELEMENT * elements))

    for graph in callees_first(ir.main):
        known: set[Tensor] = set()
        found = []
        for op in graph.ops:
            # The simulator computes that once.
            is_known = op.operands and all(x.is_constant or x in known for x in op.operands)
            if is_known and not op.site and not widens_weights(op):
                known.update(op.outputs)
            else:
                found.append(of(op))
        seconds = min(sum(x.seconds for x in found), _LONGEST)
        savings[graph] = Saving(seconds, any(x.is_open for x in found))
    return savings[ir.main]


def _is_scalar(op: Op) -> bool:
    return not any(tensor.info.shape for tensor in (*op.operands, *op.outputs))


def _calls_of(op: Op) -> int:
    return _OPS_IN_A_COMPOSITE if op.definition in EXPANSIONS else 1


def _passed_over(op: Op) -> list[Tensor]:
    if op.is_view:
        return []
    if Trait.UPDATE in op.definition.traits:
        return op.operands[1:]
    reads_all = not op.definition.work and op.definition not in (GATHER, TAKE)
    return [*(op.operands if reads_all else ()), *op.outputs]
