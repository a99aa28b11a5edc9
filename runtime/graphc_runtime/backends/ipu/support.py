"""Makes the program that the IPU runs, and finds what keeps it off the IPU. The check, the export
and the run all start here. This needs neither SDK nor onnx."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from graphc_runtime.backends.ipu.bounds import with_fixed_shapes
from graphc_runtime.backends.ipu.dialect.placement import Sites
from graphc_runtime.backends.ipu.dialect.profile import POPART
from graphc_runtime.backends.ipu.dtypes import MOST_POSITIONS, is_lacking
from graphc_runtime.backends.ipu.narrowing import narrowing_faults, stream_name
from graphc_runtime.backends.ipu.transforms.batches import loop_to_stream
from graphc_runtime.backends.ipu.transforms.host import device_part
from graphc_runtime.backends.ipu.transforms.lockstep import agree_on_conditions, parting_faults
from graphc_runtime.backends.ipu.transforms.loop_nests import nest_long_loops
from graphc_runtime.backends.ipu.transforms.overflow import guard_against_overflow
from graphc_runtime.backends.ipu.transforms.streaming import (
    Batches,
    one_batch_of,
    remember_failures,
)
from graphc_runtime.backends.onnx.limits import check_size
from graphc_runtime.backends.onnx.translation import DEEPEST_SUBGRAPH
from graphc_runtime.transforms.checks import Checked
from graphc_runtime.transforms.dead_code import remove_dead_code
from graphc_runtime.transforms.fallbacks import with_fallbacks
from graphc_runtime.transforms.ipu_copies import ipu_of
from graphc_schema.composites import EXPANSIONS
from graphc_schema.composites.fallbacks import FALLBACKS
from graphc_schema.diagnostics.diagnostic import Diagnostic
from graphc_schema.diagnostics.errors import SpecError
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.runs.exporting import cannot_export
from graphc_schema.diagnostics.runs.ipu_support import (
    dtype_not_on_ipu,
    no_remote_memory,
    op_not_on_ipu,
    pipeline_on_one_ipu,
    replicas_not_on_ipu,
    stage_on_two_ipus,
    too_many_trips_for_ipu,
)
from graphc_schema.ir.graph import UNBOUNDED, Graph, callees_first
from graphc_schema.ir.module import Ir
from graphc_schema.ir.op import Op
from graphc_schema.ir.places import found_at, place_of
from graphc_schema.ir.rewriter import Copy, Rewriter
from graphc_schema.ir.sites import CallSite, LoopSite
from graphc_schema.ir.tensor import Tensor
from graphc_schema.python_limits import collection_paused, deep_recursion


class Prepared(NamedTuple):
    """`ir` is what the device runs for each of the `batches`. Its first outputs are the status of
    `checks`, if it has any."""

    ir: Ir
    checks: Checked
    batches: Batches


class Simplified(NamedTuple):
    """A program less what the host computes, and one batch of it."""

    whole: Ir
    batch: Ir
    batches: Batches = Batches()


def prepare_for_ipu(ir: Ir) -> Prepared:
    """For a model that stands alone, and so has one batch. Raises `SpecError` with all that the IPU
    cannot run."""
    whole = simplify(ir)
    return prepare(Simplified(whole, whole))


def simplify(ir: Ir) -> Ir:
    if not ir.main.results:
        raise SpecError(cannot_export("the program", "it has no outputs or updates").diagnostics)
    with deep_recursion(), collection_paused():
        ir = remove_dead_code(with_fixed_shapes(ir))
        check_size(ir, POPART)
        # The host has 64 bits, so what it computes needs no guard.
        ir = device_part(with_fallbacks(ir, {*POPART.emitters, *FALLBACKS}), keeps_empty=True)
        # It computes no loops, so a primitive of constants must reach it before its fallback does.
        if (lowered := with_fallbacks(ir, POPART.emitters)) is not ir:
            ir = device_part(lowered, keeps_empty=True)
        return _SiteSettler(ir).run() if ir.main.sites else ir


def in_batches(whole: Ir) -> Simplified:
    with deep_recursion(), collection_paused():
        if not (streamed := loop_to_stream(whole)):
            return Simplified(whole, whole)
        batch, batches = one_batch_of(streamed)
        return Simplified(whole, remove_dead_code(batch), batches)


def prepare(simplified: Simplified) -> Prepared:
    whole, ir, batches = simplified
    with deep_recursion(), collection_paused():
        faults = [*_target_faults(whole), *_loop_faults(_ops_of(whole)), *parting_faults(whole)]
        # Guards come first, while each loop's counter still shows its range.
        checks = Checked(nest_long_loops(guard_against_overflow(ir)))
        remember_failures(checks.ir, batches)
        ir = device_part(agree_on_conditions(checks.ir))
        check_size(ir, POPART)
        ops = _ops_of(ir)
        faults += [
            *_dtype_faults(ir, ops),
            *_op_faults(ops),
            *_nesting_faults(ir),
            *_stage_faults(ops),
            *narrowing_faults(ir, ops),
        ]
    if faults:
        raise SpecError(_once_each(fault.diagnostic for fault in faults))
    return Prepared(ir, checks, batches)


def _ops_of(ir: Ir) -> list[Op]:
    return [op for graph in callees_first(ir.main) for op in graph.ops]


class _SiteSettler(Rewriter):
    """The ops that are added beside a site take its placement, which must be that of its graphs."""

    def __init__(self, source: Ir) -> None:
        super().__init__(source)
        self._sites = Sites(source)

    def rewrite_op(self, op: Op, copy: Copy) -> Sequence[Tensor]:
        return super().rewrite_op(op.moved(self._sites.placement(op)) if op.site else op, copy)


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
        tensors = [*op.operands, *(given if op.site else op.outputs)]
        if lacking := next(filter(is_lacking, tensors), None):
            fault = dtype_not_on_ipu(f"this `{op.definition.name}`", lacking.info.dtype)
            yield found_at(fault, op)
    for label, tensor in zip(ir.output_labels, ir.main.outputs, strict=True):
        if tensor.is_constant and is_lacking(tensor):
            yield dtype_not_on_ipu(f"the output `{label}`", tensor.info.dtype).at(place_of(tensor))


def _op_faults(ops: Sequence[Op]) -> Iterator[Fault]:
    def is_too_long(tensor: Tensor) -> bool:
        return tensor.info.fixed_size > MOST_POSITIONS

    for op in ops:
        name = f"`{op.definition.name}`"
        if op.site:
            continue
        if op.definition not in POPART.emitters and op.definition not in EXPANSIONS:
            reason = POPART.declined.get(op.definition, "PopART has no operator for it")
            yield found_at(op_not_on_ipu(name, reason, "write it with other ops"), op)
        # Once for a chain of such tensors, where it starts.
        elif any(map(is_too_long, (*op.operands, *op.outputs))) and not any(
            is_too_long(tensor) and tensor.producer for tensor in op.operands
        ):
            reason = (
                f"its positions have 32 bits, and a tensor has over {MOST_POSITIONS:,} elements"
            )
            yield found_at(op_not_on_ipu(name, reason, "make the tensor smaller"), op)


def _nesting_faults(ir: Ir) -> Iterator[Fault]:
    """Calls do not count, as they can be inlined."""
    depths: dict[Graph, int] = {ir.main: 0}
    for graph in reversed(callees_first(ir.main)):
        for site in graph.sites:
            depth = depths[graph] + (not isinstance(site, CallSite))
            if depths[graph] == DEEPEST_SUBGRAPH < depth:
                reason = f"PopART cannot read loops and branches nested over {depth - 1} deep"
                fault = op_not_on_ipu(f"this `{site.op.definition.name}`", reason, "nest fewer")
                yield found_at(fault, site.op)
            for callee in site.called_graphs:
                depths[callee] = max(depth, depths.get(callee, 0))


def _loop_faults(ops: Sequence[Op]) -> Iterator[Fault]:
    """A loop that may end in time is left to the run."""
    for op in ops:
        if isinstance(site := op.site, LoopSite) and (site.static_trips or 0) > MOST_POSITIONS:
            is_nested = site.may_exit_early or site.static_trips == UNBOUNDED
            if site.scanned or site.stacks or not is_nested:
                yield found_at(too_many_trips_for_ipu(MOST_POSITIONS), op)


def _target_faults(ir: Ir) -> Iterator[Fault]:
    if ir.target.remote and ir.target.chip == "c600":
        variable = ir.main.tensors[ir.target.remote[0]]
        yield no_remote_memory(variable.id, ir.target.chip).at(variable.span)
    # Devices come in powers of two, and PopART shares all of one evenly among the replicas.
    if ir.target.replicas.bit_count() > 1:
        places = [op for op in ir.main.ops if op.is_per_replica] or ir.main.results
        yield replicas_not_on_ipu(ir.target.replicas).at(place_of(places[0]))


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
            yield found_at(stage_on_two_ipus(stage, ipu_of(op), ipu_of(first), place_of(first)), op)
    if len(stages) > 1 and len(set(map(ipu_of, working))) == 1:
        [(ipu, op)] = stages[sorted(stages)[1]].items()
        yield found_at(pipeline_on_one_ipu(ipu), op)
