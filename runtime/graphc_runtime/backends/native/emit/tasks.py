"""The C that hands work to the pool. A task does the range of it from `first` up to `last`."""

from __future__ import annotations

import re
from collections.abc import Sequence

from graphc_runtime import thresholds
from graphc_runtime.backends.native.emit.unit import Unit
from graphc_runtime.backends.native.kernels.amounts import Amount, choose, least, most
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
    """An expression that is true if the task fails."""
    parts = unit.names.count(_parts(threads, cost))
    return f"share_out(run, {task}, &{arguments}, {count}, {parts})"


def _parts(threads: int, cost: Amount) -> Amount:
    """Long work is cut finer, so that a thread that is held up delays little. What a run finds to
    be short is not cut at all."""
    parts = threads * most(1, least(_PARTS_FOR_EACH_THREAD, cost // _COST_OF_A_PART // threads))
    is_long = isinstance(cost, int) or cost >= thresholds.LEAST_SHARED_COST
    return choose(is_long, parts, 1)


def kernel_in_parallel(unit: Unit, kernel: Kernel, name: str) -> str:
    """As `in_parallel`, for a kernel that has been defined under that name."""
    record = define_record(unit, kernel.hint, kernel.parameters)
    own = [re.split("[ *]", parameter)[-1] for parameter in kernel.parameters]
    fields = ", ".join(f"given->{field}" for field in own)
    body = [f"const {record} *given = arguments;", f"{name}(first, last, {fields});", "return 0;"]
    task = unit.define(f"{kernel.hint}_task", function_of(TASK_HEADER, body))
    count, threads = unit.names.count(kernel.tasks), unit.machine.threads
    arguments = ", ".join(kernel.arguments)
    if isinstance(kernel.cost, int):
        return in_parallel(unit, threads, task, f"({record}){{{arguments}}}", count, kernel.cost)
    # A function makes the choice, since many of them in one caller would be slow to compile.
    passed = ", ".join(own)
    body = [
        f"if (parts > 1) return share_out(run, {task}, &({record}){{{passed}}}, tasks, parts);",
        f"{name}(0, tasks, {passed});",
        "return 0;",
    ]
    header = f"KERNEL int @(Run *run, i64 tasks, i64 parts, {', '.join(kernel.parameters)})"
    chooser = unit.define(f"{kernel.hint}_shared", function_of(header, body))
    return f"{chooser}(run, {count}, {unit.names.count(_parts(threads, kernel.cost))}, {arguments})"
