"""The layout of a constant that is the right operand of a product.

Its columns are cut into strips of one cache line, each of which is dense. A tile of any width reads
whole strips or an even part of one, so the same bytes serve every machine.
"""

import math
import weakref
from collections.abc import Hashable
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


def in_strips(matrices: Array) -> Array:
    """`[..., k, columns]` as `[..., strips, k, columns of a strip]`, filled up with zeros. Four
    bytes along `k` become one `i32`. All who ask share the result, while one of them holds it."""
    key = matrices.ctypes.data, matrices.shape, matrices.strides, matrices.dtype
    if (strips := _shared.get(key)) is None:
        strips = _shared[key] = _packed(_in_words(matrices) if matrices.itemsize == 1 else matrices)
        # While it lives, no other array can have that address.
        weakref.finalize(strips, id, matrices)
    return strips


def _in_words(matrices: Array) -> Array:
    fours = matrices.reshape(*matrices.shape[:-2], -1, 4, matrices.shape[-1]).swapaxes(-1, -2)
    return np.ascontiguousarray(fours).view(np.int32)[..., 0]


def _packed(matrices: Array) -> Array:
    *batch, depth, columns = matrices.shape
    width = CACHE_LINE // matrices.itemsize
    strips = aligned_zeros((*batch, -(-columns // width), depth, width), matrices.dtype)
    for number in range(strips.shape[-3]):
        part = matrices[..., number * width : (number + 1) * width]
        strips[..., number, :, : part.shape[-1]] = part
    return strips
