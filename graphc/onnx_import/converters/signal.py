"""Fourier transforms, and the mel filter bank."""

from __future__ import annotations

from graphc.onnx_import.converters.common import fixed_dim, positions, scalar
from graphc.onnx_import.expr.demands import fits, holds
from graphc.onnx_import.expr.operations import ops
from graphc.onnx_import.expr.terms import Term, apply
from graphc.onnx_import.nodes import Converter, Node, axis_of, dtype_for
from graphc_schema.types import Dim, DType

_MEL_KNEE_HERTZ = 700


def _parts(x: Term) -> list[Term]:
    """The real part, and the imaginary one if there is one."""
    if x.rank < 2 or (count := fixed_dim(x.dims[-1], "number of parts")) not in (1, 2):
        raise ValueError(f"the last axis of {x.info} does not hold a real or complex number")
    return [x[..., part] for part in range(count)]


def _positive(size: Dim, what: str) -> Dim:
    if not holds(size > 0):
        raise ValueError(f"its {what} is {size}")
    return size


def _forward(parts: list[Term], is_onesided: bool, n: Dim, axis: int = -1) -> Term:
    if is_onesided and len(parts) == 2:
        raise ValueError("a complex signal has no one-sided spectrum")
    return ops.stack(apply("rfft" if is_onesided else "fft", *parts, n=n, axis=axis), axis=-1)


def _dft(node: Node, x: Term, length: Term | None = None, axis: Term | None = None) -> Term:
    at = axis_of(axis.integers("axis")[0] if axis else node.attr("axis", -2), x.rank)
    if at == x.rank - 1:
        raise ValueError("its axis is the one of the real and imaginary parts")
    is_inverse, is_onesided = node.attr("inverse"), node.attr("onesided")
    is_from_half, given, parts = is_inverse and is_onesided, x.dims[at], _parts(x)
    size = length.sizes("length")[0] if length else 2 * (given - 1) if is_from_half else given
    n = _positive(size, "length")
    if is_from_half:
        imaginary = parts[1] if len(parts) == 2 else ops.zeros(parts[0].dims, x.dtype)
        return ops.irfft(parts[0], imaginary, n=n, axis=at)[..., None]
    if is_inverse:
        return ops.stack(apply("ifft", *parts, n=n, axis=at), axis=-1)
    return _forward(parts, is_onesided, n, at)


def _stft(
    node: Node, x: Term, step: Term, window: Term | None = None, length: Term | None = None
) -> Term:
    # PyTorch leaves out the last axis of a real signal, and ONNX Runtime accepts that.
    x = x[..., None] if x.rank == 2 else x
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
        frames = [part * window for part in frames]
    return _forward(frames, node.attr("onesided"), size)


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
