"""Kernels that move, select or replace elements."""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from graphc_runtime.semantics.kernels.kernel import Kernel, KernelMaker, Memory, halves_in_f32
from graphc_schema.ir.op import Op
from graphc_schema.ops import creation, indexing, shaping
from graphc_schema.ops.attributes import Widths
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.indexing import Pattern, slice_of
from graphc_schema.types import Array


def _subscript(pattern: Pattern) -> Callable[[Sequence[Array]], tuple[Any, ...]]:
    """Turns index operands into the key that numpy takes."""
    template: list[Any] = [run and slice_of(run) for run in pattern]
    holes = [axis for axis, run in enumerate(pattern) if run is None]

    def key(indices: Sequence[Array]) -> tuple[Any, ...]:
        entries = template.copy()
        for axis, index in zip(holes, indices, strict=True):
            entries[axis] = index
        return tuple(entries)

    return key


def _gather(op: Op) -> Kernel:
    key = _subscript(op.attrs["pattern"])
    copies = any(index.info.shape for index in op.operands[1:])
    return Kernel(lambda x, *indices: x[key(indices)], Memory.FRESH if copies else Memory.VIEW)


def _scatter(op: Op) -> Kernel:
    key = _subscript(op.attrs["pattern"])

    def run(x: Array, value: Array, *indices: Array) -> Array:
        # numpy assigns in the memory order of its indices, and the last in row-major order must
        # win. It also reads an operand that overlaps `x` while it writes.
        ordered = [index.copy() if index.ndim else index for index in indices]
        x[key(ordered)] = value.copy() if np.may_share_memory(x, value) else value
        return x

    return Kernel(run, Memory.OVERWRITE)


def _scatter_add(op: Op) -> Kernel:
    key = _subscript(op.attrs["pattern"])

    def add_once(x: Array, value: Array, *indices: Array) -> Array:
        x[key(indices)] += value
        return x

    def add_each(x: Array, value: Array, *indices: Array) -> Array:
        np.add.at(x, key(indices), np.broadcast_to(value, selected.shape))
        return x

    x, _, *indices = (tensor.info for tensor in op.operands)
    selected = indexing.selection(x, *indices, pattern=op.attrs["pattern"])
    if any(index.shape for index in indices):
        return halves_in_f32(lambda op: Kernel(add_each, Memory.OVERWRITE))(op)
    return Kernel(add_once, Memory.OVERWRITE)


def _window(op: Op, size: int) -> Callable[[Array], tuple[slice, ...]]:
    axis = op.attrs["axis"]
    leading, length = (slice(None),) * axis, op.operands[0].info.shape[axis]

    def key(start: Array) -> tuple[slice, ...]:
        first = int(start)
        first += length if first < 0 else 0
        return (*leading, slice(first, first + size))

    return key


def _dynamic_slice(op: Op) -> Kernel:
    key = _window(op, op.attrs["size"])
    return Kernel(lambda x, start: x[key(start)], Memory.VIEW)


def _dynamic_update(op: Op) -> Kernel:
    key = _window(op, op.operands[1].info.shape[op.attrs["axis"]])

    def run(x: Array, update: Array, start: Array) -> Array:
        x[key(start)] = update
        return x

    return Kernel(run, Memory.OVERWRITE)


def _concat(op: Op) -> Kernel:
    axis = op.attrs["axis"]
    return Kernel(lambda *parts: np.concatenate(parts, axis))


def padded(x: Array, widths: Widths, value: Any) -> Array:
    pairs = list(zip(x.shape, widths, strict=True))
    result = np.full([size + before + after for size, (before, after) in pairs], value, x.dtype)
    result[tuple(slice(before, before + size) for size, (before, _) in pairs)] = x
    return result


def _pad(op: Op) -> Kernel:
    widths = op.attrs["widths"]
    return Kernel(lambda x, value: padded(x, widths, value))


def _method(name: str, attribute: str) -> KernelMaker:
    return lambda op: Kernel(operator.methodcaller(name, op.attrs[attribute]), Memory.RELABEL)


KERNELS: dict[OpDef, KernelMaker] = {
    shaping.RESHAPE: _method("reshape", "shape"),
    shaping.TRANSPOSE: _method("transpose", "axes"),
    shaping.BROADCAST_TO: lambda op: Kernel(
        partial(np.broadcast_to, shape=op.attrs["shape"]), Memory.VIEW
    ),
    shaping.CONCAT: _concat,
    shaping.PAD: _pad,
    indexing.SLICE: _gather,
    indexing.GATHER: _gather,
    indexing.SCATTER: _scatter,
    indexing.SCATTER_ADD: _scatter_add,
    indexing.DYNAMIC_SLICE: _dynamic_slice,
    indexing.DYNAMIC_UPDATE: _dynamic_update,
    creation.IOTA: lambda op: Kernel(partial(np.arange, op.attrs["length"], dtype=np.int64)),
}
