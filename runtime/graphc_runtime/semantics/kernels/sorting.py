"""Kernels that put elements in order. NaN is the greatest, and equal elements keep their order."""

from functools import partial

import numpy as np

from graphc_runtime.semantics.kernels.kernel import Kernel, KernelMaker, halves_in_f32
from graphc_schema.ir.op import Op
from graphc_schema.ops import reductions as ops
from graphc_schema.ops.definition import OpDef
from graphc_schema.types import Array

# Below this many elements for each one that is kept, selecting first saves nothing.
_LEAST_SURPLUS = 8


def _order(x: Array, axis: int, descending: bool) -> Array:
    if not descending:
        return x.argsort(axis, kind="stable")
    # Sorting the reversed axis, and reversing that, keeps equal elements in their order.
    order: Array = np.flip(np.flip(x, axis).argsort(axis, kind="stable"), axis)
    np.subtract(x.shape[axis] - 1, order, out=order)
    return order


def _sort(op: Op) -> Kernel:
    axis = op.attrs["axis"]
    if op.attrs["descending"]:
        return Kernel(lambda x: np.flip(np.sort(x, axis), axis))
    return Kernel(partial(np.sort, axis=axis))


def _top_indices(x: Array, k: int, axis: int, largest: bool) -> Array:
    rows = np.moveaxis(x, axis, -1)
    length = rows.shape[-1]
    if rows.size and 0 < k * _LEAST_SURPLUS <= length:
        rank = length - k if largest else k - 1
        cut = np.partition(rows, rank)[..., rank, None]
        kept = ~(rows < cut) if largest else rows <= cut
        # With a tie or a NaN at the cut, only a full sort can say which elements are in.
        if (np.count_nonzero(kept, axis=-1) == k).all():
            indices = (np.flatnonzero(kept) % length).reshape(*rows.shape[:-1], k)
            order = _order(np.take_along_axis(rows, indices, -1), -1, largest)
            return np.moveaxis(np.take_along_axis(indices, order, -1), -1, axis)
    return np.moveaxis(_order(rows, -1, largest)[..., :k].copy(), -1, axis)


def _argtopk(op: Op) -> Kernel:
    run = partial(_top_indices, axis=op.attrs["axis"], largest=op.attrs["largest"])
    return Kernel(run, arguments=(op.attrs["k"],))


KERNELS: dict[OpDef, KernelMaker] = {
    ops.SORT: halves_in_f32(_sort),
    ops.ARGSORT: halves_in_f32(lambda op: Kernel(partial(_order, **op.attrs))),
    ops.ARGTOPK: halves_in_f32(_argtopk),
}
