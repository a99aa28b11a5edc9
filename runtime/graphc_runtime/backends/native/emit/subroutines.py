"""Code that takes long to write and to compile, as a function for all operands that lie alike. The
layers of a model then share it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping

from graphc_runtime.backends.native.emit.builder import Builder
from graphc_runtime.backends.native.emit.regions import declaration_of, scratch
from graphc_runtime.backends.native.emit.statements import Statement
from graphc_runtime.backends.native.kernels.buffers import Buffer, Storage
from graphc_runtime.backends.native.kernels.values import (
    Apply,
    Load,
    Node,
    Value,
    buffers_of,
    loads_in,
    nodes_in,
    operands_of,
    with_loads,
)


def form_of(value: Value, numbers: Mapping[object, int]) -> Hashable:
    """All but which buffers it reads, which `numbers` stand for."""
    places = {node: at for at, node in enumerate(nodes_in(value.node))}

    def own(node: Node) -> Hashable:
        if isinstance(node, Load):
            shifts = ((numbers[x], by, True) if x in numbers else (x, by) for x, by in node.shifts)
            return numbers.get(node.buffer), node.strides, node.offset, *shifts
        return node.definition if isinstance(node, Apply) else repr(node.number)

    return value.shape, *((x.dtype, own(x), *map(places.get, operands_of(x))) for x in places)


def call_alike(
    build: Builder,
    hint: str,
    key: Hashable,
    write: Callable[[Builder], None],
    arguments: Mapping[Buffer, str],
    uses: Iterable[Buffer],
) -> Statement:
    """Only the first call with a key writes the body. `arguments` has the C for each parameter."""
    unit, key = build.unit, (key, build.machine)
    if key not in unit.subroutines:
        inner = Builder(unit)
        inner.machine = build.machine
        write(inner)
        header = f"KERNEL int @(Run *run, char *arena, {', '.join(map(declaration_of, arguments))})"
        text, arena_bytes = unit.function_text(header, [], inner.block)
        unit.subroutines[key] = unit.define(hint, text), arena_bytes, inner.block.cost
    name, arena_bytes, cost = unit.subroutines[key]
    arena = scratch(build, arena_bytes)
    call = f"{name}(run, (char *){arena.name}, {', '.join(arguments.values())})"
    return build.add([f"if ({call}) {build.failing()}"], {arena, *uses}, cost)


def call_subroutine(
    build: Builder,
    write: Callable[..., None],
    target: Value,
    *operands: Value,
    **settings: Hashable,
) -> None:
    """`write` takes a builder and the rest, and fills the target. It cannot tell where an operand
    comes from, each of whose loads must be a plain one from memory."""
    actual = target, *operands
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
    numbers: dict[object, int] = {buffer: at for at, buffer in enumerate(formal.values())}
    key = write, *(form_of(x, numbers) for x in values), *settings.items()
    arguments = {buffer: build.names.pointer_to(start) for start, buffer in formal.items()}

    def write_body(inner: Builder) -> None:
        write(inner, *values, **settings)

    call_alike(build, write.__name__, key, write_body, arguments, buffers_of(*actual))
