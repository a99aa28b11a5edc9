"""DequantizePacked, for the GGUF formats whose blocks hold 32 elements and one scale.

A decoder takes the blocks as rows of bytes, widened to `i32`, and gives a row of `f32` for each.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from graphc.onnx_import.converters.common import reshaped
from graphc.onnx_import.expr.operations import ops
from graphc.onnx_import.expr.terms import Term, constant
from graphc.onnx_import.nodes import Converter, Node, dtype_for
from graphc.onnx_import.refusals import Unsupported
from graphc_schema.types import DType

_ELEMENTS = 32
_NONLINEAR_LEVELS = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113]
_TWICE_FP4 = [sign * size for sign in (1, -1) for size in (0, 1, 2, 3, 4, 6, 8, 12)]


def _power_of_two(exponent: Term) -> Term:
    return ops.pow(2, exponent.cast(DType.F64)).cast(DType.F32)


def _half(blocks: Term, at: int) -> Term:
    """A column of little-endian `f16`, put together by arithmetic."""
    low, high = blocks[:, at : at + 1], blocks[:, at + 1 : at + 2]
    exponent, fraction = high // 4 % 32, high % 4 * 256 + low
    digits = ops.where(exponent > 0, fraction + 1024, fraction).cast(DType.F32)
    finite = digits * _power_of_two(ops.maximum(exponent, 1) - 25)
    size = ops.where(exponent < 31, finite, ops.where(fraction > 0, math.nan, math.inf))
    return ops.where(high < 128, size, -size)


def _four_bits(blocks: Term) -> Term:
    """The last 16 bytes hold the first 16 codes in their low halves."""
    pairs = blocks[:, -16:]
    return ops.concat([pairs % 16, pairs // 16], axis=1)


def _five_bits(blocks: Term) -> Term:
    """The four bytes before those hold the top bit of each code."""
    place = ops.arange(_ELEMENTS, dtype=DType.I32)
    top = ops.right_shift(blocks[:, -20:-16][:, place // 8], place % 8) % 2
    return _four_bits(blocks) + top * 16


def _signed_bytes(blocks: Term) -> Term:
    return blocks[:, -_ELEMENTS:].cast(DType.I8)


def _scaled(blocks: Term, codes: Term) -> Term:
    return _half(blocks, 0) * codes.cast(DType.F32)


def _levels(levels: list[int], blocks: Term) -> Term:
    return constant(levels, DType.I64)[_four_bits(blocks)].cast(DType.F32)


_FORMATS: dict[str, tuple[int, Callable[[Term], Term]]] = {
    "gguf:q4_0": (18, lambda blocks: _scaled(blocks, _four_bits(blocks) - 8)),
    "gguf:q4_1": (20, lambda blocks: _scaled(blocks, _four_bits(blocks)) + _half(blocks, 2)),
    "gguf:q5_0": (22, lambda blocks: _scaled(blocks, _five_bits(blocks) - 16)),
    "gguf:q5_1": (24, lambda blocks: _scaled(blocks, _five_bits(blocks)) + _half(blocks, 2)),
    "gguf:q8_0": (34, lambda blocks: _scaled(blocks, _signed_bytes(blocks))),
    "gguf:q8_1": (36, lambda blocks: _scaled(blocks, _signed_bytes(blocks))),
    "gguf:iq4_nl": (18, lambda blocks: _scaled(blocks, _levels(_NONLINEAR_LEVELS, blocks))),
    "gguf:mxfp4": (
        17,
        lambda blocks: _power_of_two(blocks[:, :1] - 128) * _levels(_TWICE_FP4, blocks),
    ),
}
"""The bytes in a block, and its decoder."""


def _dequantize_packed(node: Node, x: Term) -> Term:
    name, shape = node.attr("format"), node.attr("shape")
    if name not in _FORMATS:
        raise Unsupported(f"its format `{name}` is none of {', '.join(_FORMATS)}")
    (width, decode), count = _FORMATS[name], math.prod(shape) // _ELEMENTS
    if not shape or min(shape) < 0 or shape[-1] % _ELEMENTS:
        raise ValueError(f"its shape {shape} is not made of blocks of {_ELEMENTS}")
    if x.dtype is not DType.U8 or x.rank != 1:
        raise ValueError(f"{x.info} is not a list of bytes")
    # Unlike a cast, this keeps the decoding from being done ahead of the runs.
    blocks = ops.dequantize(ops.reshape(x, [count, width]), 1.0).cast(DType.I32)
    return reshaped(decode(blocks), shape).cast(dtype_for(node.attr("output_dtype")))


CONVERTERS: dict[str, Converter] = {"DequantizePacked": _dequantize_packed}
