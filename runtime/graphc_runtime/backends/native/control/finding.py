"""The C that gives values to the sizes which data decides."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from graphc_runtime.backends.native.emit.builder import Builder
from graphc_runtime.backends.native.kernels.buffers import Buffer, Storage
from graphc_runtime.backends.native.kernels.values import Value
from graphc_schema.types import DType, Size


def require_room(build: Builder, size: Size, value: Value) -> Buffer:
    """Gives the value in a variable. One that does not fit is left in the table, for the host."""
    unit, own = build.unit, build.variable(value, "found")
    capacity = unit.measures.entry(unit.capacities.of(str(size)))
    stop = f"{unit.measures.assigning(str(size), own.name)} {unit.host.outgrown()}"
    build.add([f"if (SELDOM({own.name} > {capacity})) {{ {stop} }}"], [own])
    return own


def find(build: Builder, values: Mapping[Size, Value]) -> None:
    """All at once."""
    measures = build.unit.measures
    variables = {str(size): require_room(build, size, x) for size, x in values.items()}
    for name, own in variables.items():
        build.add([measures.assigning(name, own.name)], [own])
    for name in variables:
        build.add([measures.refreshing(name)])
    # What follows makes no sense before this.
    for block in build.blocks if values else ():
        block.is_guarded = True


def hand_out(build: Builder, results: Sequence[tuple[Buffer, Value]]) -> list[Buffer]:
    """Stores results into a caller's memory, which may be too small. Gives the buffers that say so
    for each: its capacity, its length and, if it has several axes, its shape."""
    extents, tests = [], []
    for _, value in results:
        numbers = {"capacity": (), "length": (value.size,), "shape": value.shape}
        for hint, own in [*numbers.items()][: 2 + (value.rank > 1)]:
            extents.append(
                extent := build.undeclared(DType.I64, max(1, len(own)), Storage.POINTER, hint)
            )
            lines = (f"{extent.name}[{at}] = {build.names.count(x)};" for at, x in enumerate(own))
            build.add([*lines], [extent])
            tests += [f"{build.names.count(value.size)} > *{extent.name}"] * (not own)
    if results:
        build.add([f"if ({' || '.join(tests)}) {build.unit.host.overflowing()}"], extents)
    for target, value in results:
        build.store(Value.of(target, value.shape), value)
    return extents
