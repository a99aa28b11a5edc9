"""Stores into a variable's own memory. Each comes after the C that saves what it will overwrite."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

from graphc_runtime.backends.native.emit.builder import Builder
from graphc_runtime.backends.native.emitters import EMITTERS
from graphc_runtime.backends.native.kernels.amounts import amount
from graphc_runtime.backends.native.kernels.buffers import Buffer
from graphc_runtime.backends.native.kernels.values import Value, buffers_of
from graphc_schema.ir.op import Op
from graphc_schema.ops.indexing import DYNAMIC_SLICE, DYNAMIC_UPDATE, GATHER
from graphc_schema.types import Dim, product


@contextmanager
def updating(build: Builder, op: Op, operands: list[Value]) -> Iterator[list[Value]]:
    """Gives the operands for an update, which may change a variable if that is a step towards its
    new value."""
    scopes, (x, *others) = build.scopes, operands
    with scopes.leading_to(op.output):
        if scopes.variable_in(x.whole_buffer) and op.output in scopes.steps:
            x, others = scopes.writable(x, others)
            if variable := scopes.variable_in(x.whole_buffer):
                _save(build, variable, *_runs_written(build, op, x, *others))
        yield [x, *others]


def save_all(build: Builder, variable: Buffer) -> None:
    _save(build, variable, Value.counting(0), build.scopes.journals[variable].elements)


def _runs_written(
    build: Builder, op: Op, x: Value, new: Value, *indices: Value
) -> tuple[Value, Dim]:
    """The position of the first element of each, and their length."""
    positions = Value.of(None, x.shape)
    if op.definition is DYNAMIC_UPDATE:
        axis = op.attrs["axis"]
        for later in range(axis + 1, x.rank):
            positions = positions.sliced(later, 0, 1)
        starts = EMITTERS[DYNAMIC_SLICE](build, positions, *indices, size=1, axis=axis)
        return cast(Value, starts), product(new.shape[axis:])
    pattern, length = [*op.attrs["pattern"]], cast(Dim, 1)
    for axis in reversed(range(x.rank)):
        if not (run := pattern[axis]) or run[2] != 1:
            break
        pattern[axis], length = (run[0], 1, 1), length * run[1]
        if run[1] != x.shape[axis]:
            break
    return cast(Value, EMITTERS[GATHER](build, positions, *indices, pattern=(*pattern,))), length


def _save(build: Builder, variable: Buffer, starts: Value, length: Dim) -> None:
    journal, count = build.scopes.journals[variable], build.names.count
    journal.is_used = True
    if not (starts.size and length):
        return
    table, name = build.dense(starts), f"(Journal *){journal.buffer.name}"
    runs = f"{build.names.pointer_to(table.load)}, {count(starts.size)}, {count(length)}"
    build.add(
        [f"if (({name})->is_open) run->save({name}, {runs});"],
        {variable, journal.buffer, *buffers_of(table)},
        amount(starts.size) * amount(length),
    )
