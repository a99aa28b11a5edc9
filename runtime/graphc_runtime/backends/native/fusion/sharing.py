"""One function for all groups of stores that differ only in their buffers, as those in the layers
of a model do."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import TypeAlias

from graphc_runtime.backends.native.emit.builder import Builder, Stored
from graphc_runtime.backends.native.emit.regions import declaration_of, scratch
from graphc_runtime.backends.native.kernels.buffers import Buffer, Storage
from graphc_runtime.backends.native.kernels.nest_plans import Reduction
from graphc_runtime.backends.native.kernels.values import (
    Apply,
    Load,
    Node,
    Value,
    loads_in,
    nodes_in,
    operands_of,
    with_loads,
)

Write: TypeAlias = Callable[[Builder, Sequence[Stored], Mapping[Buffer, Buffer]], None]
"""Takes the stores on stand-ins for their buffers, and the stand-in of each."""


def _stand_in(buffer: Buffer) -> Buffer:
    is_dense = buffer.array is None or buffer.array.flags.c_contiguous
    storage = Storage.LOCAL if buffer.is_variable else Storage.POINTER
    size = buffer.size if is_dense else -1
    return Buffer(buffer.name, buffer.dtype, size, storage, 0, buffer.is_writable)


def _form(value: Value, numbers: Mapping[object, int]) -> Hashable:
    places = {node: at for at, node in enumerate(nodes_in(value.node))}

    def own(node: Node) -> Hashable:
        if isinstance(node, Load):
            shifts = ((numbers[x], by, True) if x in numbers else (x, by) for x, by in node.shifts)
            return numbers.get(node.buffer), node.strides, node.offset, *shifts
        return node.definition if isinstance(node, Apply) else repr(node.number)

    return value.shape, *((x.dtype, own(x), *map(places.get, operands_of(x))) for x in places)


def _kind_of(reduction: Reduction | None) -> Hashable:
    return (reduction.combine, tuple(reduction.axes), *reduction[2:]) if reduction else None


def call_shared(
    build: Builder,
    stores: Sequence[Stored],
    private: Collection[Buffer],
    settings: Hashable,
    write: Write,
) -> None:
    """The function has memory of its own for the `private` buffers. `settings` has all else that
    decides what is written."""
    unit, loads = build.unit, [x for each in stores for y in each[:2] for x in loads_in(y.node)]
    named = (x for load in loads for x in (load.buffer, *(start for start, _ in load.shifts)))
    formal = {x: _stand_in(x) for x in named if isinstance(x, Buffer)}
    numbers: dict[object, int] = {buffer: at for at, buffer in enumerate(formal)}
    given = [buffer for buffer in formal if buffer not in private]
    key = (
        (settings, build.machine),
        *((x.size, x.storage, x.is_writable, actual in private) for actual, x in formal.items()),
        *(
            (_form(x.target, numbers), _form(x.source, numbers), x.write, _kind_of(x.reduction))
            for x in stores
        ),
    )

    def on_stand_ins(load: Load) -> Load:
        shifts = tuple((formal[x] if isinstance(x, Buffer) else x, by) for x, by in load.shifts)
        return load._replace(buffer=load.buffer and formal[load.buffer], shifts=shifts)

    def moved(value: Value) -> Value:
        return Value(with_loads(value.node, on_stand_ins), value.shape)

    if key not in unit.subroutines:
        inner = Builder(unit)
        inner.machine = build.machine
        own = [x._replace(target=moved(x.target), source=moved(x.source)) for x in stores]
        write(inner, own, formal)
        parameters = ", ".join(declaration_of(formal[buffer]) for buffer in given)
        header = f"KERNEL int @(Run *run, char *arena, {parameters})"
        text, arena_bytes = unit.function_text(header, [], inner.block)
        unit.subroutines[key] = unit.define("chain", text), arena_bytes, inner.block.cost
    name, arena_bytes, cost = unit.subroutines[key]
    arena = scratch(build, arena_bytes)
    call = f"{name}(run, (char *){arena.name}, {', '.join(buffer.name for buffer in given)})"
    statement = build.add([f"if ({call}) {build.failing()}"], {arena, *given}, cost)
    nodes = (node for each in stores for node in nodes_in(each.source.node))
    fused = [node.origin for node in nodes if isinstance(node, Apply) and node.origin]
    statement.comments = unit.comments_on([*fused, *(op for x in stores for op in x.ops[-1:])])
