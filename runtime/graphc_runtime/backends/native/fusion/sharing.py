"""One function for all groups of stores that differ only in their buffers, as those in the layers
of a model do."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import TypeAlias

from graphc_runtime.backends.native.emit.builder import Builder, Stored
from graphc_runtime.backends.native.emit.subroutines import call_alike, form_of
from graphc_runtime.backends.native.kernels.buffers import Buffer, Storage
from graphc_runtime.backends.native.kernels.nest_plans import Reduction
from graphc_runtime.backends.native.kernels.values import (
    Apply,
    Load,
    Value,
    loads_in,
    nodes_in,
    with_loads,
)

Write: TypeAlias = Callable[[Builder, Sequence[Stored], Mapping[Buffer, Buffer]], None]
"""Takes the stores on stand-ins for their buffers, and the stand-in of each."""


def _stand_in(buffer: Buffer) -> Buffer:
    is_dense = buffer.array is None or buffer.array.flags.c_contiguous
    storage = Storage.LOCAL if buffer.is_variable else Storage.POINTER
    size = buffer.size if is_dense else -1
    return Buffer(buffer.name, buffer.dtype, size, storage, 0, buffer.is_writable)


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
        settings,
        *((x.size, x.storage, x.is_writable, actual in private) for actual, x in formal.items()),
        *(
            (form_of(x.target, numbers), form_of(x.source, numbers), x.write, _kind_of(x.reduction))
            for x in stores
        ),
    )

    def on_stand_ins(load: Load) -> Load:
        shifts = tuple((formal[x] if isinstance(x, Buffer) else x, by) for x, by in load.shifts)
        return load._replace(buffer=load.buffer and formal[load.buffer], shifts=shifts)

    def moved(value: Value) -> Value:
        return Value(with_loads(value.node, on_stand_ins), value.shape)

    def write_body(inner: Builder) -> None:
        own = [x._replace(target=moved(x.target), source=moved(x.source)) for x in stores]
        write(inner, own, formal)

    arguments = {formal[buffer]: buffer.name for buffer in given}
    statement = call_alike(build, "chain", key, write_body, arguments, given)
    nodes = (node for each in stores for node in nodes_in(each.source.node))
    fused = [node.origin for node in nodes if isinstance(node, Apply) and node.origin]
    statement.comments = unit.comments_on([*fused, *(op for x in stores for op in x.ops[-1:])])
