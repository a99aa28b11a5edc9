"""Code that takes long to write and to compile, as a function for all operands that lie alike. The
layers of a model then share it."""

from __future__ import annotations

from collections.abc import Callable, Hashable

from graphc_runtime.backends.native.emit.builder import Builder
from graphc_runtime.backends.native.emit.regions import scratch
from graphc_runtime.backends.native.kernels.buffers import Buffer, Storage, stored_type
from graphc_runtime.backends.native.kernels.values import (
    Apply,
    Load,
    Value,
    buffers_of,
    loads_in,
    nodes_in,
    with_loads,
)


def _form(value: Value) -> Hashable:
    nodes = nodes_in(value.node)
    parts = (
        (node.dtype, node.strides, node.buffer and node.buffer.name)
        if isinstance(node, Load)
        else (node.definition, node.dtype, *map(nodes.index, node.operands))
        if isinstance(node, Apply)
        else (node.dtype, repr(node.number))
        for node in nodes
    )
    return value.shape, *parts


def call_subroutine(
    build: Builder,
    write: Callable[..., None],
    target: Value,
    *operands: Value,
    **settings: Hashable,
) -> None:
    """`write` takes a builder and the rest, and fills the target. It cannot tell where an operand
    comes from, each of whose loads must be a plain one from memory."""
    unit, actual = build.unit, (target, *operands)
    starts = {load._replace(strides=()): None for x in actual for load in loads_in(x.node)}
    formal = {
        start: Buffer(f"x{at}", start.dtype, -1, Storage.POINTER, 0, is_writable=not at)
        for at, start in enumerate(starts)
    }
    values = [
        Value(
            with_loads(x.node, lambda y: Load(formal[y._replace(strides=())], y.strides)), x.shape
        )
        for x in actual
    ]
    key = write, build.machine, *map(_form, values), *settings.items()
    if key not in unit.subroutines:
        inner = Builder(unit)
        inner.machine = build.machine
        write(inner, *values, **settings)
        pointers = (
            f"{'const ' * (not x.is_writable)}{stored_type(x.dtype)} *{x.name}"
            for x in formal.values()
        )
        header = f"KERNEL int @(Run *run, char *arena, {', '.join(pointers)})"
        text, arena_bytes = unit.function_text(header, [], inner.block)
        unit.subroutines[key] = unit.define(write.__name__, text), arena_bytes, inner.block.cost
    name, arena_bytes, cost = unit.subroutines[key]
    arena, arguments = scratch(build, arena_bytes), ", ".join(map(build.names.pointer_to, starts))
    line = f"if ({name}(run, (char *){arena.name}, {arguments})) {build.failing()}"
    build.add([line], {arena, *buffers_of(*actual)}, cost)
