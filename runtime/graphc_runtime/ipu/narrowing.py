"""What holding 64-bit integers in 32 bits does to a program."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from graphc_runtime.ipu.dtypes import MOST_POSITIONS, NARROWED
from graphc_schema.diagnostics.ipu_support import narrowed_on_ipu, too_wide_for_ipu, wraps_on_ipu
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.ir.graph import callees_first
from graphc_schema.ir.module import Ir
from graphc_schema.ir.op import Op
from graphc_schema.ir.sites import LoopSite, Site
from graphc_schema.ir.tensor import Tensor, TensorKind
from graphc_schema.ops import OPS
from graphc_schema.ops.collectives import ALL_REDUCE, REDUCE_SCATTER
from graphc_schema.ops.creation import FULL
from graphc_schema.ops.elementwise import ADD, BITWISE_NOT, CAST, MULTIPLY, NEGATIVE, SUBTRACT
from graphc_schema.ops.reductions import CUMSUM, SUM
from graphc_schema.types import DType

_GROWING = {
    OPS[name]
    for name in (
        *("add", "subtract", "multiply", "square", "pow", "left_shift"),
        *("prod", "matmul", "einsum", "scatter_add"),
    )
}


def stream_name(tensor: Tensor) -> str:
    return f"the {'variable' if tensor.kind is TensorKind.VARIABLE else 'input'} `{tensor.id}`"


def narrowing_faults(ir: Ir, ops: Sequence[Op]) -> Iterator[Fault]:
    for tensor in filter(_is_narrowed, (*ir.main.inputs, *ir.variables)):
        role = "initial value" if tensor.kind is TensorKind.VARIABLE else "default"
        name, dtype = stream_name(tensor), tensor.info.dtype
        fault = _misfit(f"the {role} of {name}", tensor)
        yield (fault or narrowed_on_ipu(name, dtype, NARROWED[dtype])).at(tensor.span)
    constants = {tensor: tensor.span for tensor in ir.main.results if tensor.is_constant}
    for op in ops:
        # A loop's bound has a diagnostic of its own.
        read = op.operands[1:] if isinstance(op.site, LoopSite) else op.operands
        for tensor in (*read, *(t for graph in op.called_graphs for t in graph.outputs)):
            if tensor.is_constant:
                constants.setdefault(tensor, tensor.span or op.span)
    for tensor, span in constants.items():
        if _is_narrowed(tensor) and (fault := _misfit("this constant", tensor)):
            yield fault.at(span)
    magnitudes = _magnitudes(ir)
    if wrapping := [op for op in filter(_may_outgrow, ops) if op.output not in magnitudes]:
        first = min(wrapping, key=lambda op: (op.span.line or 0) if op.span else float("inf"))
        others = len({op.span for op in wrapping}) - 1
        yield wraps_on_ipu(first.definition.name, first.output.info.dtype, others).at(first.span)


def _is_narrowed(tensor: Tensor) -> bool:
    return tensor.info.dtype in NARROWED and tensor.info.size > 0


def _misfit(what: str, tensor: Tensor) -> Fault | None:
    dtype = tensor.info.dtype
    low, high = NARROWED[dtype].bounds
    for value in (int(tensor.data.max()), int(tensor.data.min())) if tensor.has_data else ():
        if not low <= value <= high:
            return too_wide_for_ipu(what, value, dtype, NARROWED[dtype])
    return None


def _magnitudes(ir: Ir) -> dict[Tensor, int]:
    """For each `i64` that is seen to fit 32 bits, how far from 0 it can be. These come from
    constants and from the counters of loops, with which the compiler itself does arithmetic."""
    found: dict[Tensor, int] = {}
    passed: dict[Tensor, float] = {}

    def of(tensor: Tensor) -> float:
        if tensor.is_constant and tensor.info.dtype is DType.I64 and tensor.info.size:
            return max(int(tensor.data.max()), -int(tensor.data.min()))
        return found.get(tensor, math.inf)

    def record(tensor: Tensor, magnitude: float) -> None:
        if tensor.info.dtype is DType.I64 and magnitude <= MOST_POSITIONS:
            found[tensor] = int(magnitude)

    def received(site: Site) -> Iterator[tuple[Tensor, float]]:
        for branch in range(len(site.called_graphs)):
            for formal, actual in site.bindings(branch):
                if not isinstance(site, LoopSite) or formal in site.parts.fixed:
                    yield formal, of(actual)
                else:
                    yield formal, of(site.trips) if formal is site.parts.iteration else math.inf

    for graph in reversed(callees_first(ir.main)):
        for tensor in graph.inputs:
            record(tensor, passed.get(tensor, math.inf))
        for op in graph.ops:
            if op.site:
                for formal, magnitude in received(op.site):
                    passed[formal] = max(magnitude, passed.get(formal, 0))
            elif op.definition in (ADD, SUBTRACT, MULTIPLY) and _is_narrowed(op.output):
                combine = math.prod if op.definition is MULTIPLY else sum
                record(op.output, combine(list(map(of, op.operands))))
    return found


def _may_outgrow(op: Op) -> bool:
    """Whether operands that fit 32 bits can give a 64-bit result that does not. The least `i32`,
    which has no opposite, is not worth a warning."""
    if len(op.outputs) != 1 or not op.operands or not _is_narrowed(op.output):
        return False
    source, dtype = op.operands[0].info, op.output.info.dtype
    if op.definition in (NEGATIVE, BITWISE_NOT):
        return dtype.is_unsigned
    if op.definition in (ALL_REDUCE, REDUCE_SCATTER):
        return bool(op.attrs["replicas"] > 1 and op.attrs["op"] in ("sum", "prod"))
    if op.definition not in (CAST, FULL, SUM, CUMSUM):
        return op.definition in _GROWING
    if source.dtype.is_float:
        return True
    terms = {SUM: source.size // op.output.info.size, CUMSUM: source.size}.get(op.definition, 1)
    least, greatest = NARROWED.get(source.dtype, source.dtype).bounds
    low, high = NARROWED[dtype].bounds
    return least * terms < low or greatest * terms > high
