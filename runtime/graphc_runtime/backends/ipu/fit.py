"""Whether a program can run on its IPUs, and the memory bound in words."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from graphc_runtime.backends.ipu.bounds import with_fixed_shapes
from graphc_runtime.backends.ipu.dialect.placement import Sites
from graphc_runtime.backends.ipu.drafting import draft_resident
from graphc_runtime.backends.ipu.dtypes import device_bytes
from graphc_runtime.backends.ipu.memory import CAPACITY, Buffer, Usage, memory_usage, total
from graphc_runtime.backends.ipu.support import Prepared, Simplified, in_batches, prepare, simplify
from graphc_runtime.backends.per_size import met_with, program_at
from graphc_runtime.sizes import SizeChecks
from graphc_schema.diagnostics.diagnostic import Diagnostic
from graphc_schema.diagnostics.errors import RunError, SpecError
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.runs.fitting import does_not_fit_ipu
from graphc_schema.diagnostics.specs.sizing import spell_sizes
from graphc_schema.diagnostics.wording import byte_size
from graphc_schema.ir.module import Ir
from graphc_schema.ir.places import place_of
from graphc_schema.ir.tensor import Tensor
from graphc_schema.python_limits import deep_recursion
from graphc_schema.types.sizes import Sizes

_LARGEST_LISTED = 5
_LARGE_INPUT = CAPACITY // 10
_LOWER_BOUND = "This is a lower bound: code, exchange buffers and gaps come on top."


class Verdict(NamedTuple):
    """There is a `prepared` program exactly if there are no `errors`."""

    prepared: Prepared | None
    errors: list[Diagnostic]
    usages: list[Usage]


def judge(ir: Ir) -> Verdict:
    """Of a program of fixed shapes. Both the check and a run go by it."""
    usages: list[Usage] = []
    whole = {tensor.id for tensor in ir.main.inputs}
    try:
        ir = with_fixed_shapes(ir)
        usages = memory_usage(ir)
        simplified = in_batches(simplify(ir))
        if simplified.batches.trips > 1:
            streamed = memory_usage(simplified.batch)
            # What outlasts a batch is held twice, which may cost more than streaming saves.
            if _fits(streamed) or not _fits(usages):
                usages, whole = streamed, whole - {*simplified.batches.scanned}
            else:
                simplified = Simplified(simplified.whole, simplified.whole)
        prepared, errors = prepare(simplified), []
    except SpecError as error:
        prepared, errors = None, error.diagnostics
    errors += (fault.diagnostic for fault in _memory_faults(usages, whole))
    return Verdict(None if errors else prepared, errors, usages)


def _fits(usages: Sequence[Usage]) -> bool:
    return all(usage.nbytes <= CAPACITY for usage in usages)


def check_for_ipu(ir: Ir) -> tuple[list[Diagnostic], list[str]]:
    """The errors and the report of `check --target ipu`."""
    if not ir.sizes.bounds:
        verdict = judge(ir)
        return verdict.errors, [*_report(verdict), _LOWER_BOUND]
    firsts: dict[object, Diagnostic] = {}
    report = [
        "The IPU needs fixed shapes, so it builds per size: a run at new sizes compiles again."
    ]
    for sizes in _sizes_to_check(ir.sizes):
        try:
            SizeChecks(ir).check(sizes)
            verdict = judge(program_at(ir, sizes))
            errors, lines = met_with(sizes, verdict.errors), _report(verdict)
        except RunError as error:
            errors, lines = error.diagnostics, []
        for found in errors:
            firsts.setdefault((found.code, found.span), found)
        report.append(f"Checked for {spell_sizes(sizes)}:")
        report += (f"  {line}" for line in lines)
    others = "No other sizes were checked. Pin them with `--set` to check them."
    return [*firsts.values()], [*report, _LOWER_BOUND, others]


def _sizes_to_check(sizes: Sizes) -> list[dict[str, int]]:
    """The least, and the largest. One without a `max` stays small, but leaves no tensor empty."""
    largest = sizes.near(lambda _, bounds: bounds.max or max(bounds.min, bounds.multiple_of))
    choices = [{name: own[name] for name in sizes} for own in (sizes.least(), largest) if own]
    return [choice for at, choice in enumerate(choices) if choice not in choices[:at]]


def _memory_faults(usages: Sequence[Usage], whole: Collection[str]) -> Iterator[Fault]:
    """`whole` are the ids of the inputs that are not streamed."""
    for ipu, usage in enumerate(usages):
        if usage.nbytes > CAPACITY:
            largest = usage.largest(_LARGEST_LISTED)
            inputs = [
                b.owner.id for b in largest if b.owner.id in whole and b.nbytes > _LARGE_INPUT
            ]
            sizes = total(usage.weights), total(usage.activations), CAPACITY
            fault = does_not_fit_ipu(ipu, *sizes, _largest(usage), inputs)
            yield fault.at(place_of(largest[0].owner))


def _report(verdict: Verdict) -> list[str]:
    transfers = _transfers(verdict.prepared) if verdict.prepared else ()
    return [*transfers, *_memory_report(verdict.usages)]


def _transfers(prepared: Prepared) -> Iterator[str]:
    ir, _, batches = prepared
    if batches.trips > 1:
        sent = [tensor.info for tensor in ir.main.inputs if tensor.id in batches.scanned]
        received = [ir.outputs[label] for label in batches.stacked]
        there, back = (byte_size(sum(map(device_bytes, infos))) for infos in (sent, received))
        yield f"The loop at {batches.place} is streamed: {batches.trips:,} batches"
        yield f"  each         {there} from the host, {back} to it"
    if batches.has_stages:
        with deep_recursion():
            *_, stages, obstacle = draft_resident(ir, batches)
        state = f"off, since {obstacle}" if obstacle else f"{stages} stages"
        yield f"  pipeline     {state}"
    elif len({place.pipeline_stage for place in Sites(ir).placements} - {None}) > 1:
        yield "There is no pipeline, since the stages are not those of a streamed loop"
    if remote := [ir.main.tensors[id].info for id in ir.target.remote]:
        yield f"Remote memory holds {byte_size(sum(map(device_bytes, remote)))}"


def _memory_report(usages: Sequence[Usage]) -> Iterator[str]:
    for ipu, usage in enumerate(usages):
        share = f"{usage.nbytes / CAPACITY:.0%}"
        needed, capacity = byte_size(usage.nbytes), byte_size(CAPACITY)
        yield f"IPU {ipu} needs at least {needed} of its {capacity} ({share})"
        yield f"  weights      {byte_size(total(usage.weights))}"
        place = (
            f", live together at {span}" if usage.peak and (span := place_of(usage.peak)) else ""
        )
        yield f"  activations  {byte_size(total(usage.activations))}{place}"
        for rank, line in enumerate(_largest(usage)):
            yield f"  {'' if rank else 'largest':<13}{line}"


def _name(tensor: Tensor) -> str:
    op = tensor.producer
    if op and op.is_ipu_copy:
        return f"a copy of {_name(op.operands[0])}"
    if not tensor.label and (op or tensor.is_constant):
        return f"the result of `{op.definition.name}`" if op else "a constant"
    return f"`{tensor.label or tensor.name}`"


def _largest(usage: Usage) -> list[str]:
    def described(buffer: Buffer) -> str:
        tensor = buffer.owner
        place = f", at {span}" if (span := place_of(tensor)) else ""
        return f"{byte_size(buffer.nbytes)} for {_name(tensor)}, {tensor.info}{place}"

    return [described(buffer) for buffer in usage.largest(_LARGEST_LISTED)]
