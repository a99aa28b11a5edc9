"""Kernels that move, select or replace elements."""

import math
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from graphc_runtime.semantics.kernels.kernel import Kernel, KernelMaker, Memory, halves_in_f32
from graphc_schema.ir.op import Op
from graphc_schema.ops import creation, indexing, shaping
from graphc_schema.ops.attributes import FixedWidths
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.finding import POSITIONS
from graphc_schema.ops.indexing import Run
from graphc_schema.types import Array, Dim, DType, TensorInfo
from graphc_schema.types.arrays import from_numbers
from graphc_schema.types.sizes import is_sized

_EXACT_IN_F32 = 1 << 24


def slices_of(op: Op) -> list[slice | None]:
    """The op's pattern, as numpy takes it at any sizes."""
    pairs = zip(op.attrs["pattern"], op.operands[0].info.shape, strict=True)
    return [run and _slice_along(run, length) for run, length in pairs]


def _slice_along(run: Run, length: Dim) -> slice:
    start, count, step = run
    stop = start + count * step
    if step > 0:
        return slice(start or None, None if (stop >= length) is True else stop, step)
    # A stop before the first element can only be counted from the end. So is the start, which
    # keeps the two equal where the count is 0.
    return slice(start - length, None if (stop < 0) is True else stop - length, step)


def _subscript(op: Op) -> tuple[Callable[[Sequence[Any]], tuple[Any, ...]], tuple[object, ...]]:
    """What turns the index operands, and after them the slices that hold sizes, into the key that
    numpy takes. Also those slices."""
    template = slices_of(op)
    sized = [axis for axis, cut in enumerate(template) if cut and is_sized([cut.start, cut.stop])]
    holes = [axis for axis, cut in enumerate(template) if cut is None] + sized

    def key(given: Sequence[Any]) -> tuple[Any, ...]:
        entries = template.copy()
        for axis, entry in zip(holes, given, strict=True):
            entries[axis] = entry
        return tuple(entries)

    return key, tuple(template[axis] for axis in sized)


def _gather(op: Op) -> Kernel:
    key, slices = _subscript(op)
    copies = any(index.info.shape for index in op.operands[1:])
    return Kernel(lambda x, *given: x[key(given)], Memory.FRESH if copies else Memory.VIEW, slices)


def _scatter(op: Op) -> Kernel:
    key, slices = _subscript(op)

    def run(x: Array, value: Array, *given: Array | slice) -> Array:
        # numpy assigns in the memory order of its indices, and the last in row-major order must
        # win. It also reads an operand that overlaps `x` while it writes.
        ordered = [entry.copy() if isinstance(entry, np.ndarray) else entry for entry in given]
        x[key(ordered)] = value.copy() if np.may_share_memory(x, value) else value
        return x

    return Kernel(run, Memory.OVERWRITE, slices)


def _scatter_add(op: Op) -> Kernel:
    key, slices = _subscript(op)

    def add_once(x: Array, value: Array, *given: Array | slice) -> Array:
        x[key(given)] += value
        return x

    def add_each(x: Array, value: Array, *given: Any) -> Array:
        np.add.at(x, key(given[:-1]), np.broadcast_to(value, given[-1]))
        return x

    x, _, *indices = (tensor.info for tensor in op.operands)
    if not any(index.shape for index in indices):
        return Kernel(add_once, Memory.OVERWRITE, slices)
    selected = indexing.selection(x, *indices, pattern=op.attrs["pattern"])
    kernel = Kernel(add_each, Memory.OVERWRITE, (*slices, selected.shape))
    return halves_in_f32(lambda op: kernel)(op)


def _window(x: Array, axis: int, start: Array, size: int) -> tuple[slice, ...]:
    first = int(start)
    first += x.shape[axis] if first < 0 else 0
    return (*[slice(None)] * axis, slice(first, first + size))


def _dynamic_slice(op: Op) -> Kernel:
    axis, size = op.attrs["axis"], op.attrs["size"]
    return Kernel(lambda x, start, size: x[_window(x, axis, start, size)], Memory.VIEW, (size,))


def _dynamic_update(op: Op) -> Kernel:
    axis = op.attrs["axis"]

    def run(x: Array, update: Array, start: Array) -> Array:
        x[_window(x, axis, start, update.shape[axis])] = update
        return x

    return Kernel(run, Memory.OVERWRITE)


def _concat(op: Op) -> Kernel:
    axis = op.attrs["axis"]
    return Kernel(lambda *parts: np.concatenate(parts, axis))


def padded(x: Array, widths: FixedWidths, value: Any) -> Array:
    pairs = list(zip(x.shape, widths, strict=True))
    result = np.full([size + before + after for size, (before, after) in pairs], value, x.dtype)
    result[tuple(slice(before, before + size) for size, (before, _) in pairs)] = x
    return result


def size_as(value: int, dtype: DType) -> Array:
    """As a float, it cannot fail."""
    if dtype is DType.BOOL:
        return np.array(value > 0)
    if abs(value) <= _EXACT_IN_F32:
        return np.array(value, dtype.numpy)
    if abs(value) > sys.float_info.max:
        return np.array(math.inf if value > 0 else -math.inf, dtype.numpy)
    return from_numbers([value], TensorInfo(dtype))


def _taking(attribute: str, run: Callable[..., Any], memory: Memory = Memory.FRESH) -> KernelMaker:
    return lambda op: Kernel(run, memory, (op.attrs[attribute],))


KERNELS: dict[OpDef, KernelMaker] = {
    shaping.RESHAPE: _taking("shape", np.ndarray.reshape, Memory.RELABEL),
    shaping.TRANSPOSE: _taking("axes", np.ndarray.transpose, Memory.RELABEL),
    shaping.BROADCAST_TO: _taking("shape", np.broadcast_to, Memory.VIEW),
    shaping.CONCAT: _concat,
    shaping.PAD: _taking("widths", lambda x, value, widths: padded(x, widths, value)),
    indexing.SLICE: _gather,
    indexing.GATHER: _gather,
    indexing.SCATTER: _scatter,
    indexing.SCATTER_ADD: _scatter_add,
    indexing.DYNAMIC_SLICE: _dynamic_slice,
    indexing.DYNAMIC_UPDATE: _dynamic_update,
    POSITIONS: lambda op: Kernel(np.flatnonzero),
    creation.IOTA: _taking("length", partial(np.arange, dtype=np.int64)),
    creation.SIZE: lambda op: Kernel(
        partial(size_as, dtype=op.attrs["dtype"]), arguments=(op.attrs["value"],)
    ),
}
