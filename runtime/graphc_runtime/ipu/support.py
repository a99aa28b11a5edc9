"""What keeps a program off the IPU, and what will change there. This needs neither SDK nor onnx."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from graphc_runtime.ipu.dialect.profile import POPART
from graphc_runtime.ipu.dtypes import MOST_POSITIONS, is_lacking
from graphc_runtime.ipu.host import device_part
from graphc_runtime.ipu.narrowing import narrowing_faults, stream_name
from graphc_runtime.lowering.dead_code import remove_dead_code
from graphc_runtime.lowering.ipu_copies import ipu_of
from graphc_runtime.onnx_export.limits import check_size
from graphc_runtime.onnx_export.loops import can_exit_early
from graphc_runtime.onnx_export.translation import DEEPEST_SUBGRAPH
from graphc_schema.composites import EXPANSIONS
from graphc_schema.diagnostics.diagnostic import Diagnostic
from graphc_schema.diagnostics.errors import SpecError
from graphc_schema.diagnostics.exporting import cannot_export
from graphc_schema.diagnostics.ipu_support import (
    dtype_not_on_ipu,
    loop_without_ipu_bound,
    op_not_on_ipu,
    pipeline_on_one_ipu,
    stage_on_two_ipus,
)
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.headroom import collection_paused, deep_recursion
from graphc_schema.ir.graph import UNBOUNDED, Graph, callees_first
from graphc_schema.ir.module import Ir
from graphc_schema.ir.op import Op
from graphc_schema.ir.places import located
from graphc_schema.ir.sites import CallSite, IfSite, LoopSite
from graphc_schema.ir.tensor import Tensor


class Examined(NamedTuple):
    """`ir` is the device's part of the program. It can be exported if no diagnostic is an error."""

    ir: Ir
    diagnostics: list[Diagnostic]


def diagnose(ir: Ir) -> list[Diagnostic]:
    """The errors and warnings for the live code, which includes what the assertions need."""
    return examine(ir).diagnostics


def examine(ir: Ir) -> Examined:
    if not ir.main.results:
        fault = cannot_export("the program", "it has no outputs or updates")
        return Examined(ir, [fault.diagnostic])
    with deep_recursion(), collection_paused():
        ir = remove_dead_code(ir)
        try:
            check_size(ir, POPART)
        except SpecError as error:
            return Examined(ir, list(error.diagnostics))
        ir = device_part(ir)
        ops = [op for graph in callees_first(ir.main) for op in graph.ops]
        faults = [
            *_dtype_faults(ir, ops),
            *_op_faults(ops),
            *_nesting_faults(ir),
            *_loop_faults(ops),
            *_replica_faults(ir, ops),
            *_stage_faults(ops),
            *narrowing_faults(ir, ops),
        ]
    return Examined(ir, _once_each(fault.diagnostic for fault in faults))


def _once_each(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    """In the order of the spec. A graph may be built many times, but is written once."""
    firsts: dict[object, Diagnostic] = {}
    for found in diagnostics:
        firsts.setdefault((found.code, found.span or found.message), found)
    return sorted(firsts.values(), key=lambda found: (found.file or "", found.line or 0))


def _dtype_faults(ir: Ir, ops: Sequence[Op]) -> Iterator[Fault]:
    """Where a dtype that the device lacks first appears in a value of the run."""
    for tensor in filter(is_lacking, (*ir.main.inputs, *ir.variables)):
        yield dtype_not_on_ipu(stream_name(tensor), tensor.info.dtype).at(tensor.span)
    for op in ops:
        if any(is_lacking(tensor) and not tensor.is_constant for tensor in op.operands):
            continue
        given = [t for graph in op.called_graphs for t in graph.outputs if t.is_constant]
        for tensor in _first_lacking([*op.operands, *(given if op.site else op.outputs)]):
            fault = dtype_not_on_ipu(f"this `{op.definition.name}`", tensor.info.dtype)
            yield located(fault, op) if not op.site else fault.at(op.span)
    for label, tensor in zip(ir.output_labels, ir.main.outputs, strict=True):
        if tensor.is_constant and is_lacking(tensor):
            yield dtype_not_on_ipu(f"the output `{label}`", tensor.info.dtype).at(tensor.span)


def _first_lacking(tensors: Sequence[Tensor]) -> list[Tensor]:
    return list(filter(is_lacking, tensors))[:1]


def _op_faults(ops: Sequence[Op]) -> Iterator[Fault]:
    def is_too_long(tensor: Tensor) -> bool:
        return tensor.info.size > MOST_POSITIONS

    for op in ops:
        name = f"`{op.definition.name}`"
        if op.site or (op.has_side_effect and op.definition in POPART.declined):
            continue
        if op.definition not in POPART.emitters and op.definition not in EXPANSIONS:
            reason = POPART.declined.get(op.definition, "PopART has no operator for it")
            yield located(op_not_on_ipu(name, reason, "write it with other ops"), op)
        # Once for a chain of such tensors, where it starts.
        elif any(map(is_too_long, (*op.operands, *op.outputs))) and not any(
            is_too_long(tensor) and tensor.producer for tensor in op.operands
        ):
            reason = (
                f"its positions have 32 bits, and a tensor has over {MOST_POSITIONS:,} elements"
            )
            yield located(op_not_on_ipu(name, reason, "make the tensor smaller"), op)


def _nesting_faults(ir: Ir) -> Iterator[Fault]:
    """Calls do not count, as they can be inlined."""
    depths: dict[Graph, int] = {ir.main: 0}
    for graph in reversed(callees_first(ir.main)):
        for site in graph.sites:
            depth = depths[graph] + (not isinstance(site, CallSite))
            if depths[graph] == DEEPEST_SUBGRAPH < depth:
                reason = f"PopART cannot read loops and branches nested over {depth - 1} deep"
                fault = op_not_on_ipu(f"this `{site.op.definition.name}`", reason, "nest fewer")
                yield fault.at(site.op.span)
            for callee in site.called_graphs:
                depths[callee] = max(depth, depths.get(callee, 0))


def _loop_faults(ops: Sequence[Op]) -> Iterator[Fault]:
    for op in ops:
        if isinstance(op.site, LoopSite):
            trips = op.site.static_trips
            if trips is None:
                found = "a `times` that only the run knows"
            elif trips > MOST_POSITIONS:
                found = "none" if trips == UNBOUNDED else f"{trips:,}"
            else:
                continue
            yield located(loop_without_ipu_bound(found, MOST_POSITIONS), op)


def _replica_faults(ir: Ir, ops: Sequence[Op]) -> Iterator[Fault]:
    """On the device, a replica would wait without end for one that has gone another way."""
    if ir.target.replicas == 1:
        return
    optional = [
        graph
        for op in ops
        if isinstance(op.site, IfSite)
        or (isinstance(op.site, LoopSite) and can_exit_early(op.site))
        for graph in op.called_graphs
    ]
    for op in (op for graph in callees_first(*optional) for op in graph.ops if op.is_per_replica):
        reason = "it is in a branch, or a loop that can end early, which some replicas may skip"
        fix = "move it out of there; in a run, a loop also ends at a failed check"
        yield located(op_not_on_ipu(f"`{op.definition.name}`", reason, fix), op)


def _stage_faults(ops: Sequence[Op]) -> Iterator[Fault]:
    """A site runs where its graphs do, so only their ops count."""
    working = [op for op in ops if not op.site]
    stages: dict[int, dict[int, Op]] = {}
    for op in working:
        if op.placement.pipeline_stage is not None:
            stages.setdefault(op.placement.pipeline_stage, {}).setdefault(ipu_of(op), op)
    for stage, firsts in stages.items():
        first, *others = firsts.values()
        for op in others:
            yield stage_on_two_ipus(stage, ipu_of(op), ipu_of(first), first.span).at(op.span)
    if len(stages) > 1 and len(set(map(ipu_of, working))) == 1:
        [(ipu, op)] = stages[sorted(stages)[1]].items()
        yield pipeline_on_one_ipu(ipu).at(op.span)
