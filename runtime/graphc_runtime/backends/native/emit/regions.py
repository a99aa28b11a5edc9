"""Code that the threads share by ranges of an index. It becomes a C function of its own, as do the
many ways in which an open shape may be reduced."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from graphc_runtime.backends.native.emit.builder import Builder
from graphc_runtime.backends.native.emit.statements import Block
from graphc_runtime.backends.native.emit.tasks import TASK_HEADER, define_record, in_parallel
from graphc_runtime.backends.native.emit.unit import COMMENT
from graphc_runtime.backends.native.kernels.amounts import Amount, amount, choose, possibly
from graphc_runtime.backends.native.kernels.buffers import Buffer, Storage, stored_type
from graphc_runtime.backends.native.kernels.lines import counting
from graphc_runtime.backends.native.kernels.values import Value, applied
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.elementwise import EQUAL, LESS
from graphc_schema.types import Dim, DType


class Region(NamedTuple):
    """The block `around` runs once for each range of indices that a thread takes."""

    counter: Buffer
    around: Block


@contextmanager
def repeated(build: Builder, count: Dim, hint: str) -> Iterator[Region]:
    """A plain loop, on one thread."""
    around = build.block
    with build.inside(build.new_block(repeats=True)) as body:
        index = build.undeclared(DType.I64, 1, Storage.LOCAL, hint)
        yield Region(index, around)
    header = counting(index.name, 0, build.names.count(count))
    build.add([f"{header} {{", body, "}"], cost=amount(count) * body.cost)


@contextmanager
def shared(
    build: Builder,
    count: Value,
    trips: Amount,
    hint: str,
    finish: Callable[[], None] = lambda: None,
    *,
    is_alone: Amount = False,
) -> Iterator[Region]:
    """A loop whose trips may run in any order, on any thread. They must write to different parts of
    buffers in the arena. `trips` is the count, or a guess at it. `finish` writes what a thread does
    after its range. If a run's sizes leave one trip, which `is_alone`, its kernels are shared."""
    machine, outer_depth = build.machine, build.block.depth
    build.machine = machine if possibly(is_alone) else machine._replace(threads=1)
    with build.inside(build.new_block(repeats=True)) as around:
        with build.inside(build.new_block(repeats=True)) as body:
            index = build.undeclared(DType.I64, 1, Storage.LOCAL, hint)
            yield Region(index, around)
            build.add(build.polling(body.cost))
        build.add([f"{counting(index.name, 'first', 'last')} {{", body, "}"])
        finish()
    build.fuse(build, around)
    build.machine = machine
    outer = (b for b in around.uses if b.depth <= outer_depth and b.array is None)
    captured = sorted(outer, key=lambda buffer: buffer.name)
    fields = {declaration_of(buffer): buffer.name for buffer in captured}
    record = define_record(build.unit, hint, ["char *arenas", "i64 arena_bytes", *fields])
    prologue = [
        f"const {record} *given = arguments;",
        "char *const arena = given->arenas + run->worker * given->arena_bytes;",
        *(f"{field} = given->{name};" for field, name in fields.items()),
    ]
    text, arena_bytes = build.unit.function_text(TASK_HEADER, prologue, around)
    task = build.unit.define(f"{hint}_task", text)
    arenas = scratch(build, arena_bytes * choose(is_alone, 1, build.unit.machine.threads))
    arena_bytes = choose(is_alone, 0, arena_bytes)
    given = ", ".join([f"(char *){arenas.name}", build.names.count(arena_bytes), *fields.values()])
    length, cost = build.variable(count, "count"), trips * body.cost
    call = in_parallel(
        build.unit, machine.threads, task, f"({record}){{{given}}}", length.name, cost
    )
    build.add([f"if ({call}) {build.failing()}"], {arenas, length, *captured}, cost)


@contextmanager
def only_if(build: Builder, condition: Value, sizes_allow: Amount = 1) -> Iterator[None]:
    """`sizes_allow` holds in every run in which the condition ever does."""
    test = build.variable(condition, "condition")
    with build.inside(build.new_block(condition=sizes_allow)) as block:
        yield
    build.add([f"if ({test.name}) {{", block, "}"], [test], block.cost)


def index_is(index: Buffer, comparison: OpDef, number: Dim) -> Value:
    return applied(comparison, DType.BOOL, Value.of(index, ()), Value.counting(number))


def for_each_length(
    build: Builder, index: Buffer, whole: Dim, length: Dim, write: Callable[[Dim], None]
) -> None:
    """Writes what is done with the piece of that index, once for a piece of full length and once
    for a shorter one at the end."""
    full, rest = whole // length, whole % length
    if not rest:
        write(length)
        return
    for comparison, own, occurs in (LESS, length, amount(full)), (EQUAL, rest, 1):
        with only_if(build, index_is(index, comparison, full), occurs):
            write(own)


def store_apart(build: Builder, target: Value, write: Callable[[], None]) -> None:
    """Moves kernels that fill only `target` into a function, which serves all stores that do the
    same. The time to compile their caller would grow with the square of its branches."""
    result = target.buffer
    with build.inside(build.new_block()) as block:
        write()
        if result.is_variable:
            build.add([f"*result = {result.name};"], [result], 0)
    own = [f"{declaration_of(result)} = 0;"] * result.is_variable
    body, arena_bytes = build.unit.function_text("", own, block)
    # Only a timeout stops a kernel, and the caller has the place for it.
    body = re.sub(r"return fail\(.*?\);", "return 1;", body)
    body = "\n".join(line for line in body.split("\n") if not COMMENT.search(line))
    named = {buffer.name: buffer for buffer in block.uses if buffer.array is None}
    used = [named[word] for word in dict.fromkeys(re.findall(r"\w+", body)) if word in named]
    outer = [b for b in used if b.depth < block.depth and not (own and b is result)]
    parameters, arguments = [*map(declaration_of, outer)], [buffer.name for buffer in outer]
    if result.is_variable:
        parameters.append(f"{stored_type(result.dtype)} *result")
        arguments.append(f"&{result.name}")
    text = f"KERNEL int @(Run *run, char *arena, {', '.join(parameters)}){body}"
    numbered = {buffer.name: f"x{number}" for number, buffer in enumerate(used)}
    name = build.unit.define("reduce", re.sub(r"\w+", lambda x: numbered.get(x[0], x[0]), text))
    arena = scratch(build, arena_bytes)
    call = f"{name}(run, (char *){arena.name}, {', '.join(arguments)})"
    build.add([f"if ({call}) {build.failing()}"], {arena, result, *outer}, block.cost)


def scratch(build: Builder, nbytes: Amount) -> Buffer:
    """The arena of another function."""
    buffer = build.undeclared(DType.U8, nbytes, Storage.ARENA, "arena")
    build.block.buffers.append(buffer)
    return buffer


def declaration_of(buffer: Buffer) -> str:
    kind = stored_type(buffer.dtype)
    if buffer.is_variable:
        return f"{kind} {buffer.name}"
    return f"{'const ' * (not buffer.is_writable)}{kind} *{buffer.name}"
