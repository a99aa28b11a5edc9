"""Weights as small integers, with a scale and a zero point for each block of them."""

from typing import Any

from graphc_schema.diagnostics.specs.typing_rules import bad_shapes, wrong_dtype
from graphc_schema.ops.attributes import is_integer, optional, read_axis, read_integer
from graphc_schema.ops.axes import AxisMap, Dims, broadcasting, resizing
from graphc_schema.ops.definition import (
    FLOAT_X,
    FLOATS,
    INTEGERS,
    NUMBERS,
    Attribute,
    OpDef,
    Operand,
    Unsuitable,
)
from graphc_schema.types import Dim, DType, Shape, TensorInfo
from graphc_schema.types.sizes import equal
from graphc_schema.types.sizes.proofs import granted


def _read_bits(value: Any, x: TensorInfo) -> int:
    if not is_integer(value) or value not in (2, 4, 8):
        raise Unsuitable("2, 4 or 8")
    return int(value)


def _read_block(value: Any, x: TensorInfo) -> int:
    if read_integer(value, x) < 1:
        raise Unsuitable("a positive integer")
    return int(value)


def _read_block_axis(value: Any, x: TensorInfo) -> int:
    """A scalar has no axis, and needs none."""
    return read_axis(value, x) if x.rank else read_integer(value, x)


_BITS = Attribute("bits", _read_bits, 8)
_BLOCK = Attribute("block", optional(_read_block), None)


def with_length(shape: Shape, axis: int, length: Dim) -> Shape:
    return tuple(length if at == axis % len(shape) else dim for at, dim in enumerate(shape))


def _per_block(shape: Shape, block: int | None, axis: int) -> Shape:
    return with_length(shape, axis, (shape[axis] + (block - 1)) // block if block else 1)


def _dequantize(
    q: TensorInfo,
    scale: TensorInfo,
    zero: TensorInfo | None,
    bits: int,
    block: int | None,
    axis: int,
) -> TensorInfo:
    if bits < 8 and q.dtype.itemsize > 1:
        raise wrong_dtype("dequantize", "q", "u8 or i8", q, f"pack {8 // bits} numbers to a byte")
    if not q.rank and (bits < 8 or block):
        raise bad_shapes("dequantize", [q], "packed numbers and blocks need an axis")
    shape = with_length(q.shape, -1, q.shape[-1] * (8 // bits)) if q.rank else ()
    wanted = _per_block(shape, block, axis) if block else shape
    for name, info in ("scale", scale), ("zero", zero):
        if info and not info.broadcasts_to(wanted):
            each = f"block of {block} along axis {axis}" if block else "number"
            reason = f"`{name}` must broadcast to {list(wanted)}, one for each {each}"
            raise bad_shapes("dequantize", [q, info], reason)
    return scale.with_shape(shape)


def _dequantize_axes(q: Dims, *others: Dims, bits: int, block: int | None, axis: int) -> AxisMap:
    sizes: dict[Any, None] = dict.fromkeys([len(q) - 1] * (bits < 8) + [axis] * bool(block))
    return broadcasting(q, *others)._replace(whole=sizes.keys(), sizes=sizes)


DEQUANTIZE = OpDef(
    "dequantize",
    (
        Operand("q", INTEGERS, shared=False),
        Operand("scale", FLOATS),
        Operand("zero", NUMBERS, shared=False, default=None),
        _BITS,
        _BLOCK,
        Attribute("axis", _read_block_axis, -1),
    ),
    _dequantize,
    "`(q - zero) * scale`, computed in each run so that [weights stay small](quantisation.md). "
    "With 4 or 2 `bits`, each byte of `q` holds several numbers of the last axis, lowest bits "
    "first. With a `block`, that many neighbours along `axis` share a scale and a zero.",
    axes=_dequantize_axes,
)


def _quantize(x: TensorInfo, bits: int, block: int | None, axis: int) -> tuple[TensorInfo, ...]:
    if not granted(x.shape[axis] > 0):
        raise bad_shapes("quantize", [x], f"axis {axis} is empty")
    if not granted(equal(x.shape[-1] % (8 // bits), 0)):
        raise bad_shapes("quantize", [x], f"the last axis must fill bytes of {8 // bits} numbers")
    q = TensorInfo(DType.U8, with_length(x.shape, -1, x.shape[-1] // (8 // bits)))
    scale = x.with_shape(_per_block(x.shape, block, axis))
    return q, scale, scale.with_dtype(DType.U8)


QUANTIZE = OpDef(
    "quantize",
    (FLOAT_X, _BITS, _BLOCK, Attribute("axis", read_axis, -1)),
    _quantize,
    "What `dequantize` takes to give nearly `x`. The levels of each block, by default all of "
    "`axis`, span its elements and 0.",
    results=("q", "scale", "zero"),
    axes=lambda x, bits, block, axis: resizing(
        x, dict.fromkeys([axis] + [len(x) - 1] * (bits < 8))
    ),
)
