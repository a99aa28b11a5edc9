"""Threefry-2x32 with 20 rounds (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3").

It needs only 32-bit adds, shifts and xors, which every back end has.
"""

import math
from typing import Any

import numpy as np

from graphc_runtime.semantics.kernels.kernel import Kernel, KernelMaker
from graphc_schema.ops.creation import RANDOM_BITS
from graphc_schema.ops.definition import OpDef
from graphc_schema.types import Array, FixedShape

ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
PARITY = 0x1BD11BDA
_WORD = 0xFFFFFFFF
_BLOCKS_IN_CACHE = 1 << 15
_BLOCKS_WORTH_ARRAYS = 8
_ROWS_WORTH_ARRAYS = 8


def threefry(key: tuple[Any, Any], left: Any, right: Any) -> tuple[Any, Any]:
    """Encrypts a counter. Its words and the key's are Python integers or `uint32` arrays."""
    masks = isinstance(left, int)
    schedule = (*key, key[0] ^ key[1] ^ PARITY)
    left, right = left + schedule[0], right + schedule[1]
    for injection in range(1, 6):
        for rotation in ROTATIONS[(injection - 1) % 2]:
            if masks:
                right &= _WORD
            left += right
            spilled = right >> (32 - rotation)
            right <<= rotation
            right |= spilled
            right ^= left
        left += schedule[injection % 3]
        right += (schedule[(injection + 1) % 3] + injection) & _WORD
    return (left & _WORD, right & _WORD) if masks else (left, right)


def _halves(counters: Array) -> tuple[Array, Array]:
    return counters.astype(np.uint32), (counters >> 32).astype(np.uint32)


def _fill_row(words: Array, seed: Array) -> None:
    key = (0, 0)
    for number in seed.tolist():
        key = threefry(key, number & _WORD, (number >> 32) & _WORD)
    if len(words) <= _BLOCKS_WORTH_ARRAYS:
        for block in range(len(words)):
            words[block] = threefry(key, block, 0)
    else:
        for first in range(0, len(words), _BLOCKS_IN_CACHE):
            chunk = words[first : first + _BLOCKS_IN_CACHE]
            counters = _halves(np.arange(first, first + len(chunk)))
            chunk[:, 0], chunk[:, 1] = threefry(key, *counters)


def _fill_rows(words: Array, seeds: Array) -> None:
    key = (np.zeros(len(seeds), np.uint32),) * 2
    for numbers in seeds.astype(np.int64).T:
        key = threefry(key, *_halves(numbers))
    # The rows lie along the last axis, which is the one that numpy's inner loops run over.
    left, right = threefry(key, *_halves(np.arange(words.shape[1])[:, None]))
    words[..., 0], words[..., 1] = left.T, right.T


def random_bits(seed: Array, shape: FixedShape) -> Array:
    """From the key (0, 0), each integer of a row of the seed is encrypted to give the next key.
    Block `n` under the last key gives words `2n` and `2n + 1`. A counter is 64 bits, low word
    first."""
    rows, count = math.prod(seed.shape[:-1]), math.prod(shape)
    seeds, blocks = seed.reshape(rows, math.prod(seed.shape[-1:])), (count + 1) // 2
    words = np.empty((rows, blocks, 2), np.uint32)
    step = min(rows, _BLOCKS_IN_CACHE // max(blocks, 1))
    if step < _ROWS_WORTH_ARRAYS:
        for row in range(rows):
            _fill_row(words[row], seeds[row])
    else:
        for first in range(0, rows, step):
            _fill_rows(words[first : first + step], seeds[first : first + step])
    drawn = np.ascontiguousarray(words.reshape(rows, 2 * blocks)[:, :count])
    return drawn.reshape((*seed.shape[:-1], *shape))


KERNELS: dict[OpDef, KernelMaker] = {
    RANDOM_BITS: lambda op: Kernel(random_bits, arguments=(op.attrs["shape"],))
}
