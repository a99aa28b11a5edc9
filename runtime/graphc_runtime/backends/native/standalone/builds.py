"""A program's code for one variant, and the layout of its session."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from graphc_runtime.backends.native.emit.arena import alignment_on
from graphc_runtime.backends.native.generator import generate_prepared
from graphc_runtime.backends.native.kernels.amounts import Amount
from graphc_runtime.backends.native.kernels.kernel import Machine
from graphc_runtime.backends.native.standalone.host import StandaloneHost
from graphc_runtime.backends.native.standalone.interface import Interface
from graphc_runtime.backends.native.standalone.variants import Variant
from graphc_runtime.backends.native.standalone.weights import Weight, Weights
from graphc_schema.ir.module import Ir

_WORD_BYTES = 8


class Build(NamedTuple):
    machine: Machine
    code: list[str]
    constants: dict[int, Weight]
    """By their places in the table of a run."""
    table_length: int
    measures: int
    arena_bytes: Amount
    cost: Amount
    session_bytes: int
    """All but the arena, with room to align it. Where pointers are short, some is to spare."""


def build_variant(
    flat: Ir, interface: Interface, variant: Variant, threads: int, weights: Weights
) -> Build:
    machine = Machine(variant.vector_bytes, variant.registers, threads)
    code, unit, arena_bytes, cost, *_ = generate_prepared(
        flat, machine, StandaloneHost(interface, threads)
    )
    # A constant that only its strips stand for is never read.
    read = {int(at) for text in code for at in re.findall(r"= run->constants\[(\d+)\];", text)}
    constants = {
        at: weights.add(buffer.array, buffer.name.rpartition("_")[0], variant)
        for at, buffer in enumerate(unit.constants, unit.has_sizes)
        if at in read and buffer.array is not None
    }
    length, measures = max(constants, default=0) + 1, max(1, len(unit.measures)) * unit.has_sizes
    alignment, ir = alignment_on(machine), interface.ir

    def aligned(counts: Iterable[int]) -> int:
        return sum(-(-max(1, count) // alignment) * alignment for count in counts)

    words = length + measures
    if interface.limits:
        words += 3 + len(interface.limits) + len(interface.inputs) + len(interface.outputs)
    stored = (tensor.info.fixed_nbytes for tensor in (*ir.variables, *ir.main.updates))
    session_bytes = aligned([words * _WORD_BYTES, *stored]) + alignment
    return Build(machine, code, constants, length, measures, arena_bytes, cost, session_bytes)
