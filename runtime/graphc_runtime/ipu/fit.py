"""The memory bound in words: an error where a program cannot fit, and a report for each IPU."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from graphc_runtime.ipu.memory import CAPACITY, Buffer, Usage, total
from graphc_schema.diagnostics.fitting import does_not_fit_ipu
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.wording import byte_size
from graphc_schema.ir.tensor import Tensor

_LARGEST_LISTED = 5


def memory_faults(usages: Sequence[Usage]) -> list[Fault]:
    return [
        does_not_fit_ipu(
            ipu, total(usage.weights), total(usage.activations), CAPACITY, _largest(usage)
        ).at(usage.largest(1)[0].owner.span)
        for ipu, usage in enumerate(usages)
        if usage.nbytes > CAPACITY
    ]


def memory_report(usages: Sequence[Usage]) -> Iterator[str]:
    for ipu, usage in enumerate(usages):
        share = f"{usage.nbytes / CAPACITY:.0%}"
        needed, capacity = byte_size(usage.nbytes), byte_size(CAPACITY)
        yield f"IPU {ipu} needs at least {needed} of its {capacity} ({share})"
        yield f"  weights      {byte_size(total(usage.weights))}"
        place = f", live together at {usage.peak.span}" if usage.peak and usage.peak.span else ""
        yield f"  activations  {byte_size(total(usage.activations))}{place}"
        for rank, line in enumerate(_largest(usage)):
            yield f"  {'' if rank else 'largest':<13}{line}"
    yield "This is a lower bound: code, exchange buffers and gaps come on top."


def _name(tensor: Tensor) -> str:
    """As the spec knows it. Only the compiler's own names, and ONNX's inputs, have a colon."""
    op = tensor.producer
    if op and op.is_ipu_copy:
        return f"a copy of {_name(op.operands[0])}"
    if ":" in tensor.name and (op or tensor.is_constant):
        return f"the result of `{op.definition.name}`" if op else "a constant"
    spec_name = re.sub(r"'\d+$", "", tensor.name)
    return f"`{spec_name}`"


def _largest(usage: Usage) -> list[str]:
    def described(buffer: Buffer) -> str:
        tensor = buffer.owner
        place = f", at {tensor.span}" if tensor.span else ""
        return f"{byte_size(buffer.nbytes)} for {_name(tensor)}, {tensor.info}{place}"

    return [described(buffer) for buffer in usage.largest(_LARGEST_LISTED)]
