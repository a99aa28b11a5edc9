"""Leaves the live part of a program that the device must run.

What depends on constants alone is computed on the host where the device would need a dtype that it
lacks, or would lose bits. Such a value is computed when it is first read, so a check reads no float
weights. A tensor with no elements becomes a constant, and so no site passes one. Copies between
IPUs go, since PopART makes its own.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, partial
from typing import NamedTuple

from graphc_runtime.backends.ipu.dtypes import LACKING, MOST_POSITIONS, NARROWED
from graphc_runtime.semantics.interpreter import Interpreter
from graphc_runtime.transforms.dead_code import remove_dead_code
from graphc_schema.composites.terms import Builder, Term
from graphc_schema.ir.graph import UNBOUNDED, Graph, callees_first
from graphc_schema.ir.module import Ir
from graphc_schema.ir.op import Op
from graphc_schema.ir.rewriter import Copy, Known, Rewriter
from graphc_schema.ir.sites import CallSite, IfSite, LoopSite, Site
from graphc_schema.ir.tensor import Data, Tensor
from graphc_schema.ops.creation import ARANGE
from graphc_schema.ops.elementwise import CAST, GREATER_EQUAL, LESS, MINIMUM
from graphc_schema.python_limits import deep_recursion
from graphc_schema.types import Array, DType

_FEW_ELEMENTS = 1024
_LITTLE_WORK = 1 << 16


def device_part(ir: Ir, *, keeps_empty: bool = False) -> Ir:
    """`ir` must have no dead code. `keeps_empty` is for a program that still has its checks, since
    an op may fail on the way to an empty result."""
    return remove_dead_code(_Host(ir, keeps_empty).run())


class _Static(NamedTuple):
    """`is_light` if a check can afford the value: it needs no float weights, and little work."""

    data: Data
    is_light: bool


class _Host(Rewriter):
    def __init__(self, source: Ir, keeps_empty: bool) -> None:
        super().__init__(source)
        self._keeps_empty = keeps_empty
        self._statics: dict[Tensor, _Static] = {}
        self._lacking: set[Graph] = set()
        for graph in callees_first(source.main):
            has_own = any(tensor.info.dtype in LACKING for tensor in graph.tensors.values())
            if has_own or any(self._lacking.intersection(s.called_graphs) for s in graph.sites):
                self._lacking.add(graph)

    def rewrite_ops(self, copy: Copy) -> None:
        if not copy.source.is_main:
            self._replace_empty(copy.source.inputs, copy)
        super().rewrite_ops(copy)

    def emit(self, op: Op, copy: Copy) -> None:
        super().emit(op, copy)
        self._replace_empty(op.outputs, copy)

    def _replace_empty(self, tensors: Sequence[Tensor], copy: Copy) -> None:
        for tensor in tensors:
            if not (tensor.info.size or self._keeps_empty):
                copy.mapping[tensor] = copy.constant(tensor, Data.of_numbers([], tensor.info))

    def rewrite_op(self, op: Op, copy: Copy) -> Sequence[Tensor]:
        site = op.site
        if op.is_ipu_copy:
            return copy.all(op.operands)
        if isinstance(site, IfSite) and (condition := copy[site.condition]).is_constant:
            return self.inline(site, 0 if condition.data.item() else 1, copy)
        if isinstance(site, CallSite) and site.callee in self._lacking:
            return self.inline(site, 0, copy)
        if _is_needless_clamp(op) and not self._static(copy[op.operands[0]]):
            return [copy[op.operands[0]]]
        if _is_unsigned_count(op) and not self._static(x := copy[op.operands[0]]):
            count = Term(Builder(copy.target, op, {}), x).apply(MINIMUM, MOST_POSITIONS)
            return [count.cast(DType.I64).tensor]
        values = [] if site else self._values(op, copy)
        if values and (needs_host(op) or (_is_wide(op) and values[0].is_light)):
            pairs = zip(op.outputs, values, strict=True)
            results: Sequence[Tensor] = [copy.constant(old, value.data) for old, value in pairs]
        else:
            results = super().rewrite_op(op, copy)
        self._statics.update(zip(results, values, strict=False))
        return results

    def known_inputs(self, site: Site, branch: int, copy: Copy) -> Known:
        first = len(site.inputs) - len(site.fixed) if isinstance(site, LoopSite) else 0
        return tuple(
            (index, static.data)
            for index, (formal, actual) in enumerate(site.bindings(branch))
            if index >= first
            and (static := self._static(copy[actual]))
            and (
                (static.is_light and _bounds_a_loop(formal))
                or (formal.graph in self._lacking and (static.is_light or copy[actual].is_constant))
            )
        )

    def _static(self, tensor: Tensor) -> _Static | None:
        if tensor.is_constant and tensor not in self._statics:
            is_weight = tensor.info.dtype.is_float and tensor.info.size > _FEW_ELEMENTS
            self._statics[tensor] = _Static(tensor.require_data(), not is_weight)
        return self._statics.get(tensor)

    def _values(self, op: Op, copy: Copy) -> list[_Static]:
        """None unless the op's results depend on constants alone, and it is seen not to fail."""
        operands = [static for t in copy.all(op.operands) if (static := self._static(t))]
        if len(operands) < len(op.operands) or op.has_side_effect or op.is_per_replica:
            return []
        for requirement in op.requirements:
            data, is_light = operands[requirement.operand]
            if not ((is_light or needs_host(op)) and requirement.holds(data.array).all()):
                return []

        @cache
        def compute() -> Sequence[Array]:
            with deep_recursion():
                return Interpreter().run_op(op, [operand.data.array for operand in operands])

        # As much work as it takes to read the operands is no more than their own check needs.
        affordable = max(_LITTLE_WORK, 4 * sum(tensor.info.size for tensor in op.operands))
        is_light = all(operand.is_light for operand in operands) and (
            op.work <= affordable or op.definition is ARANGE
        )
        return [
            _Static(Data(tensor.info, partial(lambda at: compute()[at], index)), is_light)
            for index, tensor in enumerate(op.outputs)
        ]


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
