"""Fourier transforms, as products with tables, and the mel filter bank."""

from __future__ import annotations

import math

from graphc.onnx_import.converters.common import fixed_dim, moved, positions, scalar
from graphc.onnx_import.expr.demands import fits, holds
from graphc.onnx_import.expr.operations import ops
from graphc.onnx_import.expr.subscripts import along
from graphc.onnx_import.expr.terms import Term
from graphc.onnx_import.nodes import Converter, Node, axis_of, dtype_for
from graphc_schema.types import Dim, DType
from graphc_schema.types.sizes import minimum

_MEL_KNEE_HERTZ = 700


def _parts(x: Term) -> list[Term]:
    """The real part, and the imaginary one if there is one. A long direct sum loses more digits
    than a fast transform would, so they are wide."""
    if x.rank < 2 or (count := fixed_dim(x.dims[-1], "number of parts")) not in (1, 2):
        raise ValueError(f"the last axis of {x.info} does not hold a real or complex number")
    wide = x.cast(DType.F64)
    return [wide[..., part] for part in range(count)]


def _positive(size: Dim, what: str) -> Dim:
    if not holds(size > 0):
        raise ValueError(f"its {what} is {size}")
    return size


def _tables(rows: Dim, columns: Dim, length: Dim, sign: int) -> tuple[Term, Term]:
    """Whole turns are taken off in integers, so that the angles stay exact."""
    steps = positions(rows, 0, 2) * ops.arange(columns) % length
    angles = steps.cast(DType.F64) * (sign * math.tau) / length
    return ops.cos(angles), ops.sin(angles)


def _transformed(parts: list[Term], length: Dim, bins: Dim, sign: int) -> Term:
    """Along the last axis, which is as if padded with zeros to `length`."""
    cos, sin = _tables(parts[0].dims[-1], bins, length, sign)
    real, imaginary = parts[0] @ cos, parts[0] @ sin
    if len(parts) == 2:
        real, imaginary = real - parts[1] @ sin, imaginary + parts[1] @ cos
    return ops.stack([real, imaginary], axis=-1)


def _real_signal(parts: list[Term], length: Dim) -> Term:
    """From half a spectrum, in which each bin but the two at the ends also stands for its twin."""
    count = parts[0].dims[-1]
    cos, sin = _tables(count, length, length, 1)
    copies = ops.where(ops.equal(ops.arange(count) * 2 % length, 0), 1, 2).cast(DType.F64)
    signal = (parts[0] * copies) @ cos
    return (signal - (parts[1] * copies) @ sin if len(parts) == 2 else signal)[..., None]


def _dft(node: Node, x: Term, length: Term | None = None, axis: Term | None = None) -> Term:
    at = axis_of(axis.integers("axis")[0] if axis else node.attr("axis", -2), x.rank)
    if at == x.rank - 1:
        raise ValueError("its axis is the one of the real and imaginary parts")
    is_inverse, is_onesided = node.attr("inverse"), node.attr("onesided")
    is_from_half, given = is_inverse and is_onesided, x.dims[at]
    size = length.sizes("length")[0] if length else 2 * (given - 1) if is_from_half else given
    half = _positive(size, "length") // 2 + 1
    used = minimum(given, half if is_from_half else size) if length else given
    parts = _parts(moved(x if used == given else x[along(at, slice(used))], at, -2))
    if is_from_half:
        y = _real_signal(parts, size)
    else:
        y = _transformed(parts, size, half if is_onesided else size, 1 if is_inverse else -1)
    return moved((y / size if is_inverse else y).cast(x.dtype), -2, at)


def _stft(
    node: Node, x: Term, step: Term, window: Term | None = None, length: Term | None = None
) -> Term:
    if x.rank != 3:
        raise ValueError(f"{x.info} is not a batch of signals")
    size = length.sizes("frame length")[0] if length else window.dims[0] if window else x.dims[1]
    if window and not fits(window.dims, [size]):
        raise ValueError(f"its window, {window.info}, is not as long as a frame")
    hop = _positive(step.sizes("frame step")[0], "frame step")
    count = _positive((x.dims[1] - _positive(size, "frame length")) // hop + 1, "number of frames")
    samples = positions(count, 0, 2) * hop + ops.arange(size)
    frames = [ops.take(part, samples, axis=1) for part in _parts(x)]
    if window:
        frames = [part * window.cast(DType.F64) for part in frames]
    bins = size // 2 + 1 if node.attr("onesided") else size
    return _transformed(frames, size, bins, -1).cast(x.dtype)


def _mel_weight_matrix(node: Node, count: Term, length: Term, *frequencies: Term) -> Term:
    """Triangles between whole bins, whose corners are evenly spaced on the mel scale."""
    bands, size = count.sizes("number of bands")[0], length.sizes("length")[0]
    rate, lowest, highest = (scalar(hertz).cast(DType.F64) for hertz in frequencies)
    low, high = (ops.log1p(hertz / _MEL_KNEE_HERTZ) for hertz in (lowest, highest))
    mels = ops.arange(bands + 2, dtype=DType.F64) * ((high - low) / (bands + 2)) + low
    corners = ops.expm1(mels) * _MEL_KNEE_HERTZ * (size + 1) // rate
    left, peak, right = corners[:-2], corners[1:-1], corners[2:]
    bins = positions(size // 2 + 1, 0, 2).cast(DType.F64)
    side = ops.where(bins < peak, peak - left, right - peak)
    weights = ops.relu(1 - ops.abs(bins - peak) / ops.maximum(side, 1))
    return weights.cast(dtype_for(node.attr("output_datatype")))


CONVERTERS: dict[str, Converter] = {
    "DFT": _dft,
    "STFT": _stft,
    "MelWeightMatrix": _mel_weight_matrix,
}
