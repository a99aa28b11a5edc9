"""Leaves the live part of a program that the device must run.

What depends on constants alone is computed on the host where the device would need a dtype that it
lacks, or would lose bits. Such a value is computed when it is first read, so a check reads no float
weights. A tensor with no elements becomes a constant, and so no site passes one. Copies between
IPUs go, since PopART makes its own.
"""

from __future__ import annotations

from collections.abc import Sequence

from graphc_runtime.backends.ipu.dtypes import LACKING, MOST_POSITIONS, NARROWED
from graphc_runtime.semantics.evaluator import compute_later
from graphc_runtime.transforms.dead_code import remove_dead_code
from graphc_runtime.transforms.fold import Folder
from graphc_schema.composites.terms import Builder, Term
from graphc_schema.ir.graph import UNBOUNDED, Graph, callees_first
from graphc_schema.ir.module import Ir
from graphc_schema.ir.op import Op
from graphc_schema.ir.rewriter import Copy
from graphc_schema.ir.sites import LoopSite, Site
from graphc_schema.ir.tensor import Data, Tensor
from graphc_schema.ops.creation import ARANGE
from graphc_schema.ops.elementwise import CAST, GREATER_EQUAL, LESS, MINIMUM
from graphc_schema.types import DType

_FEW_ELEMENTS = 1024
_LITTLE_WORK = 1 << 16


def device_part(ir: Ir, *, keeps_empty: bool = False) -> Ir:
    """`ir` must have no dead code. `keeps_empty` is for a program that still has its checks, since
    an op may fail on the way to an empty result."""
    return remove_dead_code(_Host(ir, keeps_empty).run())


class _Host(Folder):
    def __init__(self, source: Ir, keeps_empty: bool) -> None:
        self._keeps_empty = keeps_empty
        self._light: dict[Tensor, bool] = {}
        self._lacking: set[Graph] = set()
        for graph in callees_first(source.main):
            has_own = any(tensor.info.dtype in LACKING for tensor in graph.tensors.values())
            if has_own or any(self._lacking.intersection(s.called_graphs) for s in graph.sites):
                self._lacking.add(graph)
        super().__init__(source, inlined=self._lacking)

    def rewrite_ops(self, copy: Copy) -> None:
        if not copy.source.is_main:
            self._replace_empty(copy.source.inputs, copy)
        super().rewrite_ops(copy)

    def visit(self, op: Op, copy: Copy) -> None:
        super().visit(op, copy)
        self._replace_empty(op.outputs, copy)

    def _replace_empty(self, tensors: Sequence[Tensor], copy: Copy) -> None:
        for tensor in tensors:
            if not (tensor.info.size or self._keeps_empty):
                copy.mapping[tensor] = copy.constant(tensor, Data.of_numbers([], tensor.info))

    def rewrite_op(self, op: Op, copy: Copy) -> Sequence[Tensor]:
        if op.is_ipu_copy:
            return copy.all(op.operands)
        if _is_needless_clamp(op) and not self.is_known(copy[op.operands[0]]):
            return [copy[op.operands[0]]]
        if _is_unsigned_count(op) and not self.is_known(x := copy[op.operands[0]]):
            count = Term(Builder(copy.target, op, {}), x).apply(MINIMUM, MOST_POSITIONS)
            return [count.cast(DType.I64).tensor]
        results = super().rewrite_op(op, copy)
        if not op.site and any(map(self.is_known, results)):
            self._light |= dict.fromkeys(results, self._stays_light(op, copy.all(op.operands)))
        return results

    def values_of(self, op: Op, operands: Sequence[Tensor]) -> Sequence[Data] | None:
        if op.has_side_effect:
            return None
        for requirement in op.requirements:
            operand = operands[requirement.operand]
            may_read = self._is_light(operand) or needs_host(op)
            if not (may_read and requirement.holds(self.data_of(operand).array).all()):
                return None
        return compute_later(op, [*map(self.data_of, operands)], op.span)

    def should_fold(self, op: Op, operands: Sequence[Tensor]) -> bool:
        return needs_host(op) or (_is_wide(op) and self._stays_light(op, operands))

    def should_build_in(self, known: Tensor, site: Site, formal: Tensor) -> bool:
        if formal.graph in self._lacking:
            return known.is_constant or self._is_light(known)
        return self._is_light(known) and _bounds_a_loop(formal)

    def _is_light(self, known: Tensor) -> bool:
        """Whether a check can afford the value: it needs no float weights, and little work."""
        is_weight = known.info.dtype.is_float and known.info.size > _FEW_ELEMENTS
        return self._light.get(known, not is_weight)

    def _stays_light(self, op: Op, operands: Sequence[Tensor]) -> bool:
        # As much work as it takes to read the operands is no more than their own check needs.
        affordable = max(_LITTLE_WORK, 4 * sum(tensor.info.size for tensor in operands))
        is_cheap = op.work <= affordable or op.definition is ARANGE
        return is_cheap and all(map(self._is_light, operands))


def needs_host(op: Op) -> bool:
    """`arange` counts in 64 bits, whatever it gives."""
    tensors = (*op.operands, *op.outputs)
    return op.definition is ARANGE or any(tensor.info.dtype in LACKING for tensor in tensors)


def _is_wide(op: Op) -> bool:
    return any(tensor.info.dtype in NARROWED for tensor in (*op.operands, *op.outputs))


def _bounds_a_loop(tensor: Tensor) -> bool:
    return any(isinstance(op.site, LoopSite) and op.site.trips is tensor for op in tensor.consumers)


def _is_needless_clamp(op: Op) -> bool:
    """The compiler keeps a `u64` within `i64` so, before it counts with it."""
    if op.definition is not MINIMUM or op.output.info.dtype is not DType.U64:
        return False
    limit = op.operands[1]
    return limit.is_constant and not limit.info.shape and int(limit.data) == UNBOUNDED


def _is_unsigned_count(op: Op) -> bool:
    """A cast whose result may as well stop at the greatest `i32`."""
    is_widening = op.definition is CAST and op.output.info.dtype is DType.I64
    return (
        is_widening and op.operands[0].info.dtype in (DType.U32, DType.U64) and _counts(op.output)
    )


def _counts(tensor: Tensor) -> bool:
    """Whether it only bounds loops, or is compared with lesser constants, as by a `switch`."""
    for op in tensor.consumers:
        if site := op.site:
            bindings = (b for at in range(len(site.called_graphs)) for b in site.bindings(at))
            formals = [formal for formal, actual in bindings if actual is tensor]
            if isinstance(site, LoopSite):
                if tensor in site.carried:
                    return False
                formals = [formal for formal in formals if formal is not site.parts.iteration]
            if not all(map(_counts, formals)):
                return False
        elif op.definition not in (LESS, GREATER_EQUAL) or not (
            op.operands[1].is_constant and (op.operands[1].data < MOST_POSITIONS).all()
        ):
            return False
    return tensor not in tensor.graph.results
