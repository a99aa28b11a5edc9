"""From an IR to the text of its C program."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from graphc_runtime.backends.native.control.graphs import Functions
from graphc_runtime.backends.native.emit.unit import ENTRY_POINT, Unit
from graphc_runtime.backends.native.emitters import EMITTERS
from graphc_runtime.backends.native.host.toolchain import Toolchain, find_toolchain
from graphc_runtime.backends.native.kernels.amounts import Amount
from graphc_runtime.backends.native.kernels.kernel import Machine
from graphc_runtime.cores import allowed_cores, share_of_cores
from graphc_runtime.transforms.fallbacks import with_fallbacks
from graphc_runtime.transforms.flatten import flatten
from graphc_runtime.transforms.hoist import hoist_invariants
from graphc_schema.diagnostics.errors import BackendError
from graphc_schema.diagnostics.runs.running import bad_backend_option
from graphc_schema.ir.module import Ir
from graphc_schema.python_limits import collection_paused, deep_recursion
from graphc_schema.types.sizes import sizes_in

THREADS_VARIABLE = "GRAPHC_THREADS"
_MOST_THREADS = 256


class Generated(NamedTuple):
    source: str
    unit: Unit
    arena_bytes: Amount
    cost: Amount


def generate(ir: Ir, machine: Machine) -> Generated:
    unit = Unit(machine, list(ir.sizes))
    with deep_recursion(), collection_paused():
        flat = flatten(ir)
        if (lowered := with_fallbacks(flat, EMITTERS)) is not flat:
            flat = flatten(hoist_invariants(lowered))
        entry, arena_bytes, cost = Functions(unit).text(flat.main, f"int {ENTRY_POINT}")
        # Whoever runs it needs the shapes of the results.
        for size in sizes_in([tensor.info.shape for tensor in ir.main.results]):
            unit.measures.index(size)
        source = unit.source(entry, arena_bytes)
    return Generated(source, unit, arena_bytes, cost)


def source_for_this_machine(ir: Ir) -> str:
    """Reading the C needs no compiler. Without one, it is written for the narrowest vectors."""
    try:
        machine = machine_for(find_toolchain())
    except BackendError:
        machine = Machine(16, 16, thread_count(None))
    return generate(ir, machine).source


def machine_for(toolchain: Toolchain, threads: object = None) -> Machine:
    return Machine(toolchain.vector_bytes, toolchain.registers, thread_count(threads))


def thread_count(given: object, cores: int | None = None) -> int:
    """Unless a count is given, one for each of `cores`, or of those that this process may use."""
    if given is None and not (given := os.environ.get(THREADS_VARIABLE) or None):
        return min(cores or share_of_cores(allowed_cores()), _MOST_THREADS)
    if not re.fullmatch("[0-9]{1,3}", str(given)) or not 1 <= int(str(given)) <= _MOST_THREADS:
        fix = f"it, or {THREADS_VARIABLE}, must be a number from 1 to {_MOST_THREADS}"
        raise BackendError(
            bad_backend_option("native", "threads", f"is {given!r}", fix).diagnostics
        )
    return int(str(given))
