"""Quantised numbers, against Python's integers and a loop over the blocks."""

from functools import partial

import numpy as np

from tests.schema.ops.sample import FLOATS, INTEGERS, NUMBERS, array, data, rejected, sample


def _fields(byte, bits, is_signed):
    fields = [byte % 256 // 2**at % 2**bits for at in range(0, 8, bits)]
    return [field - 2**bits * (is_signed and field >= 2 ** (bits - 1)) for field in fields]


def _dequantize(q, scale, zero=0, bits=8, block=None, axis=-1):
    if bits < 8:
        numbers = [_fields(int(byte), bits, q.dtype.kind == "i") for byte in q.flat]
        q = np.reshape(numbers, (*q.shape[:-1], q.shape[-1] * 8 // bits))
    y = np.zeros(q.shape)
    for at in np.ndindex(*q.shape):
        own = [i // block if block and n == axis % q.ndim else i for n, i in enumerate(at)]
        step, origin = (
            float(x[tuple(i % n for i, n in zip(own[q.ndim - x.ndim :], x.shape, strict=True))])
            for x in map(np.asarray, (scale, zero))
        )
        y[at] = (int(q[at]) - origin) * step
    return y


def _quantize(x, bits=8, block=None, axis=-1):
    rows, top = np.moveaxis(x, axis, 0), 2**bits - 1
    levels, scales, zeros = [], [], []
    for part in np.split(rows, range(block, len(rows), block) if block else 1):
        scales.append((part.max(0, initial=0) - part.min(0, initial=0)) / top)
        step = np.where(scales[-1], scales[-1], 1)
        zeros.append(np.rint(-part.min(0, initial=0) / step))
        levels += list(np.clip(np.rint(part / step) + zeros[-1], 0, top))
    q, scale, zero = (np.moveaxis(np.array(each), 0, axis) for each in (levels, scales, zeros))
    return q.reshape(*q.shape[:-1], -1, 8 // bits) @ 2 ** np.arange(0, 8, bits), scale, zero


def _bytes(dtype, *shape):
    return np.random.default_rng(0).integers(256, size=shape).astype("u1").view(f"{dtype[0]}1")


_real = partial(sample, "dequantize", _dequantize, gives="f32", ulps=2)


def _levels(x, dtype="f32", **keywords):
    return sample("quantize", _quantize, x, gives=("u8", dtype, "u8"), ulps=2, **keywords)


def samples():
    for dtype in INTEGERS:
        yield _real(data(dtype, 2, 3), data("f32", 3))
    for dtype in NUMBERS:
        gives = dtype if dtype in FLOATS else "f32"
        yield _real(_bytes("i8", 2, 3), data(gives, 2, 1), data(dtype, 3), gives=gives)
    yield _real(array("u8", 7), array("f32", 0.5), array("u8", 9))
    for dtype in "u8", "i8":
        yield _real(_bytes(dtype, 3, 4), data("f32", 3, 2), 8, bits=4, block=4)
        yield _real(_bytes(dtype, 2, 3), data("f32", 3), data(dtype, 2, 3), bits=2, block=5)
        yield _real(_bytes(dtype, 5, 2), data("f32", 3, 4), bits=4, block=2, axis=0)
    yield _real(data("u8", 2, 3), data("f32", 2, 1), block=2**40)
    for dtype in FLOATS:
        yield _levels(array(dtype, [[-1, 0.6, 6.5, 2.2], [0] * 4, [1, 2, 3, 15]]), dtype, bits=4)
    yield _levels(data("f32", 3, 7), block=3)
    yield _levels(data("f32", 5, 8), bits=2, block=2, axis=0)
    yield _levels(data("f32", 2, 2, 8), bits=4, block=4)


_Q = _bytes("u8", 2, 4)

REJECTED = [
    rejected("G0307", "broadcast to [2, 2]", "dequantize(q, s, bits=4, block=4)", q=_Q, s=(2, 4)),
    rejected("G0307", "`zero` must broadcast", "dequantize(q, 1.0, z)", q=_Q, z=(2,)),
    rejected("G0307", "need an axis", "dequantize(q[0, 0], 1.0, bits=4)", q=_Q),
    rejected("G0304", "u8 or i8", "dequantize(cast(q, i32), 1.0, bits=4)", q=_Q),
    rejected("G0308", "2, 4 or 8", "dequantize(q, 1.0, bits=3)", q=_Q),
    rejected("G0308", "positive", "dequantize(q, 1.0, block=0)", q=_Q),
    rejected("G0307", "fill bytes", "quantize(x, bits=4).q", x=(2, 3)),
    rejected("G0307", "is empty", "quantize(x).q", x=(2, 0)),
]
