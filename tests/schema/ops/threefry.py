"""The generator and the distributions in plain Python, one number at a time."""

import itertools
import math

import numpy as np

_ROTATIONS = (13, 15, 26, 6, 17, 29, 16, 24)
_PRECISION = {"bf16": 8, "f16": 11, "f32": 24, "f64": 53}


def encrypt(key, counter):
    keys = (*key, key[0] ^ key[1] ^ 0x1BD11BDA)
    a, b = ((word + part) % 2**32 for word, part in zip(counter, key, strict=True))
    for step in range(20):
        count = _ROTATIONS[step % 8]
        a = (a + b) % 2**32
        b = (b * 2**count % 2**32 + b // 2 ** (32 - count)) ^ a
        if step % 4 == 3:
            s = step // 4 + 1
            a, b = (a + keys[s % 3]) % 2**32, (b + keys[(s + 1) % 3] + s) % 2**32
    return a, b


def words_of(seed):
    key = (0, 0)
    for number in np.ravel(seed).tolist():
        high, low = divmod(number % 2**64, 2**32)
        key = encrypt(key, (low, high))
    for block in itertools.count():
        yield from encrypt(key, (block, 0))


def _uniforms(seed, dtype):
    words, precision = words_of(seed), _PRECISION[dtype]
    for word in words:
        bits, width = (word * 2**32 + next(words), 64) if dtype == "f64" else (word, 32)
        yield (bits >> (width - precision)) / 2**precision


def _filled(numbers, shape):
    return np.fromiter(numbers, np.float64, int(np.prod(shape))).reshape(shape)


def uniform(seed, shape, dtype="f32"):
    return _filled(_uniforms(seed, dtype), shape)


def normal(seed, shape, dtype="f32"):
    numbers = _uniforms(seed, "f64" if dtype == "f64" else "f32")
    return _filled(
        (math.sqrt(-2 * math.log(1 - u)) * math.cos(math.tau * next(numbers)) for u in numbers),
        shape,
    )


def dropout(x, seed, rate=0.5):
    return np.where(uniform(seed, x.shape) < rate, 0, x / (1 - rate))
