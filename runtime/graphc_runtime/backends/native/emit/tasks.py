"""The C that hands work to the pool. A task does the range of it from `first` up to `last`."""

from __future__ import annotations

import re
from collections.abc import Sequence

from graphc_runtime import thresholds
from graphc_runtime.backends.native.emit.unit import Unit
from graphc_runtime.backends.native.kernels.amounts import (
    Amount,
    Measure,
    choose,
    least,
    most,
)
from graphc_runtime.backends.native.kernels.kernel import Kernel
from graphc_runtime.backends.native.kernels.lines import function_of

TASK_HEADER = "static int @(Run *run, const void *arguments, i64 first, i64 last)"

_PARTS_FOR_EACH_THREAD = 8
_COST_OF_A_PART = 200_000


def define_record(unit: Unit, hint: str, fields: Sequence[str]) -> str:
    """The type of a task's arguments."""
    return unit.define(f"{hint}_arguments", f"typedef struct {{ {'; '.join(fields)}; }} @;")


def in_parallel(
    unit: Unit, threads: int, task: str, arguments: str, count: str, cost: Amount
) -> str:
    """An expression that is true if the task fails. Long work is cut finer, so that a thread that
    is held up delays little, and what a run finds to be short is not cut at all."""
    parts = threads * most(1, least(_PARTS_FOR_EACH_THREAD, cost // _COST_OF_A_PART // threads))
    if isinstance(cost, Measure):
        parts = choose(cost >= thresholds.LEAST_SHARED_COST, parts, 1)
    return f"run->parallel(run, {task}, &{arguments}, {count}, {unit.names.count(parts)})"


def kernel_in_parallel(unit: Unit, kernel: Kernel, name: str) -> str:
    """As `in_parallel`, for a kernel that has been defined under that name."""
    record = define_record(unit, kernel.hint, kernel.parameters)
    fields = ", ".join(f"given->{re.split('[ *]', field)[-1]}" for field in kernel.parameters)
    body = [f"const {record} *given = arguments;", f"{name}(first, last, {fields});", "return 0;"]
    task = unit.define(f"{kernel.hint}_task", function_of(TASK_HEADER, body))
    arguments = f"({record}){{{', '.join(kernel.arguments)}}}"
    count = unit.names.count(kernel.tasks)
    return in_parallel(unit, unit.machine.threads, task, arguments, count, kernel.cost)
