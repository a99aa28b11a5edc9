"""Code that the threads share by ranges of an index. It becomes a C function of its own."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from graphc_runtime.backends.native.emit.builder import Builder
from graphc_runtime.backends.native.emit.statements import Block
from graphc_runtime.backends.native.emit.tasks import TASK_HEADER, define_record, in_parallel
from graphc_runtime.backends.native.kernels.buffers import Buffer, Storage, stored_type
from graphc_runtime.backends.native.kernels.lines import counting
from graphc_runtime.backends.native.kernels.values import Value
from graphc_schema.types import DType


class Region(NamedTuple):
    """The block `around` runs once for each range of indices that a thread takes."""

    counter: Buffer
    around: Block


@contextmanager
def repeated(build: Builder, count: int, hint: str) -> Iterator[Region]:
    """A plain loop, on one thread."""
    around = build.block
    with build.inside(build.new_block(repeats=True)) as body:
        index = build.undeclared(DType.I64, 1, Storage.LOCAL, hint)
        yield Region(index, around)
    build.add([f"{counting(index.name, 0, count)} {{", body, "}"], cost=count * body.cost)


@contextmanager
def shared(
    build: Builder, count: Value, trips: int, hint: str, finish: Callable[[], None] = lambda: None
) -> Iterator[Region]:
    """A loop whose trips may run in any order, on any thread. They must write to different parts of
    buffers in the arena. `trips` is the count, or a guess at it. `finish` writes what a thread does
    after its range."""
    machine, outer_depth = build.machine, build.block.depth
    build.machine = machine._replace(threads=1)
    with build.inside(build.new_block(repeats=True)) as around:
        with build.inside(build.new_block(repeats=True)) as body:
            index = build.undeclared(DType.I64, 1, Storage.LOCAL, hint)
            yield Region(index, around)
            build.add([build.polling(body.cost)])
        build.add([f"{counting(index.name, 'first', 'last')} {{", body, "}"])
        finish()
    build.machine = machine
    outer = (b for b in around.uses if b.depth <= outer_depth and b.array is None)
    captured = sorted(outer, key=lambda buffer: buffer.name)
    fields = {_field(buffer): buffer.name for buffer in captured}
    record = define_record(build.unit, hint, ["char *arenas", "i64 arena_bytes", *fields])
    prologue = [
        f"const {record} *given = arguments;",
        "char *const arena = given->arenas + run->worker * given->arena_bytes;",
        *(f"{field} = given->{name};" for field, name in fields.items()),
    ]
    text, arena_bytes = build.unit.function_text(TASK_HEADER, prologue, around)
    task = build.unit.define(f"{hint}_task", text)
    arenas = scratch(build, arena_bytes * build.unit.machine.threads)
    given = ", ".join([f"(char *){arenas.name}", str(arena_bytes), *fields.values()])
    total, cost = build.variable(count, "count"), trips * body.cost
    call = in_parallel(machine, task, f"({record}){{{given}}}", total.name, cost)
    build.add([f"if ({call}) {build.failing()}"], {arenas, total, *captured}, cost)


def scratch(build: Builder, nbytes: int) -> Buffer:
    """The arena of another function."""
    return build.allocate(DType.U8, (nbytes,), "arena", in_arena=True).buffer


def _field(buffer: Buffer) -> str:
    kind = stored_type(buffer.dtype)
    if buffer.is_variable:
        return f"{kind} {buffer.name}"
    return f"{'const ' * (not buffer.is_writable)}{kind} *{buffer.name}"
