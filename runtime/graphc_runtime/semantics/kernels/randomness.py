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


def threefry(key: tuple[int, int], left: Any, right: Any) -> tuple[Any, Any]:
    """Encrypts a counter, given as two Python integers or two `uint32` arrays."""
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


def random_bits(seed: Array, shape: FixedShape) -> Array:
    """From the key (0, 0), each integer of the seed is encrypted to give the next key. Block `n`
    under the last key gives words `2n` and `2n + 1`. A counter is 64 bits, low word first."""
    key = (0, 0)
    for number in seed.reshape(-1).tolist():
        key = threefry(key, number & _WORD, (number >> 32) & _WORD)
    count = math.prod(shape)
    words = np.empty(((count + 1) // 2, 2), np.uint32)
    if len(words) <= _BLOCKS_WORTH_ARRAYS:
        for block in range(len(words)):
            words[block] = threefry(key, block, 0)
    else:
        for first in range(0, len(words), _BLOCKS_IN_CACHE):
            chunk = words[first : first + _BLOCKS_IN_CACHE]
            blocks = np.arange(first, first + len(chunk))
            low, high = blocks.astype(np.uint32), (blocks >> 32).astype(np.uint32)
            chunk[:, 0], chunk[:, 1] = threefry(key, low, high)
    return words.reshape(-1)[:count].reshape(shape)


KERNELS: dict[OpDef, KernelMaker] = {
    RANDOM_BITS: lambda op: Kernel(random_bits, arguments=(op.attrs["shape"],))
}
