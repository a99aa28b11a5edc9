"""Arrays that start on a cache line."""

import math
from typing import Any

import numpy as np

from graphc_runtime.backends.native.emit.statements import ALIGNMENT
from graphc_schema.types import Array, Shape


def aligned_zeros(shape: Shape, dtype: np.dtype[Any]) -> Array:
    nbytes = math.prod(shape) * dtype.itemsize
    memory = np.zeros(nbytes + ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % ALIGNMENT
    return memory[start : start + nbytes].view(dtype).reshape(shape)
