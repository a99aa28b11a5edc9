"""The C that hands work to the pool. A task does the range of it from `first` up to `last`."""

from __future__ import annotations

import re
from collections.abc import Sequence

from graphc_runtime.backends.native.emit.unit import Unit
from graphc_runtime.backends.native.kernels.kernel import Kernel, Machine
from graphc_runtime.backends.native.kernels.lines import function_of

TASK_HEADER = "static int @(Run *run, const void *arguments, i64 first, i64 last)"

_PARTS_FOR_EACH_THREAD = 8
_COST_OF_A_PART = 200_000


def define_record(unit: Unit, hint: str, fields: Sequence[str]) -> str:
    """The type of a task's arguments."""
    return unit.define(f"{hint}_arguments", f"typedef struct {{ {'; '.join(fields)}; }} @;")


def in_parallel(machine: Machine, task: str, arguments: str, count: object, cost: int) -> str:
    """An expression that is true if the task fails. Long work is cut finer, so that a thread that
    is held up delays little."""
    each = max(1, min(_PARTS_FOR_EACH_THREAD, cost // _COST_OF_A_PART // machine.threads))
    return f"run->parallel(run, {task}, &{arguments}, {count}, {machine.threads * each})"


def kernel_in_parallel(unit: Unit, kernel: Kernel, name: str) -> str:
    """As `in_parallel`, for a kernel that has been defined under that name."""
    record = define_record(unit, kernel.hint, kernel.parameters)
    fields = ", ".join(f"given->{re.split('[ *]', field)[-1]}" for field in kernel.parameters)
    body = [f"const {record} *given = arguments;", f"{name}(first, last, {fields});", "return 0;"]
    task = unit.define(f"{kernel.hint}_task", function_of(TASK_HEADER, body))
    arguments = f"({record}){{{', '.join(kernel.arguments)}}}"
    return in_parallel(unit.machine, task, arguments, kernel.tasks, kernel.cost)
