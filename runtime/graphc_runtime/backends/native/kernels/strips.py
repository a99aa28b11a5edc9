"""The layout of a constant that is the right operand of a product.

Its columns are cut into strips of one cache line, each of which is dense. A tile of any width reads
whole strips or an even part of one, so the same bytes serve every machine.
"""

import math
import weakref
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from graphc_schema.types import Array, FixedShape

CACHE_LINE = 64

_shared: weakref.WeakValueDictionary[Hashable, Array] = weakref.WeakValueDictionary()


def aligned_zeros(shape: FixedShape, dtype: np.dtype[Any]) -> Array:
    """An array that starts on a cache line."""
    nbytes = math.prod(shape) * dtype.itemsize
    memory = np.zeros(nbytes + CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % CACHE_LINE
    return memory[start : start + nbytes].view(dtype).reshape(shape)


def in_strips(constant: Array, packing: str = "matrices") -> Array:
    """As `[..., strips, k, columns of a strip]`, filled up with zeros. All who ask share the
    result, while one of them holds it."""
    key = packing, constant.ctypes.data, constant.shape, constant.strides, constant.dtype
    if (strips := _shared.get(key)) is None:
        matrices = _AS_MATRICES[packing](constant)
        *batch, depth, columns = matrices.shape
        width = CACHE_LINE // matrices.itemsize
        strips = aligned_zeros((*batch, -(-columns // width), depth, width), matrices.dtype)
        for number in range(strips.shape[-3]):
            part = matrices[..., number * width : (number + 1) * width]
            strips[..., number, :, : part.shape[-1]] = part
        _shared[key] = strips
        # While they live, no other array can have the constant's address.
        weakref.finalize(strips, id, constant)
    return strips


def _in_words(matrix: Array) -> Array:
    """Four bytes along `k` are one `i32`."""
    fours = matrix.reshape(-1, 4, matrix.shape[-1]).swapaxes(1, 2)
    return np.ascontiguousarray(fours).view(np.int32)[..., 0]


def _for_winograd(filters: Array) -> Array:
    """`[filters, channels, 3, 3]` as 4 x 4 matrices."""
    mixing = np.array([[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]]) / 2
    mixed = np.kron(mixing, mixing) @ filters.transpose(2, 3, 1, 0).reshape(9, -1)
    return mixed.astype(filters.dtype).reshape(4, 4, *filters.shape[1::-1])


_AS_MATRICES: dict[str, Callable[[Array], Array]] = {
    "matrices": np.asarray,
    "words": _in_words,
    "filters": lambda filters: filters.reshape(-1, filters.shape[-1]),
    "winograd": _for_winograd,
}
