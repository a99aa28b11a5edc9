"""Products with quantised weights, and products of bytes."""

from __future__ import annotations

from typing import NamedTuple

from graphc_runtime.backends.native.idioms.matching import (
    Copied,
    Mismatch,
    Rewrite,
    demand,
    made_by,
)
from graphc_schema.composites.terms import Term
from graphc_schema.ir.op import Op
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.attributes import read_integer
from graphc_schema.ops.axes import AxisMap, Dims, making
from graphc_schema.ops.definition import Attribute, OpDef, Operand
from graphc_schema.ops.elementwise import BITWISE_XOR, CAST, SUBTRACT
from graphc_schema.ops.linear.products import MATMUL
from graphc_schema.ops.quantisation import DEQUANTIZE
from graphc_schema.ops.reductions import SUM
from graphc_schema.ops.shaping import TRANSPOSE
from graphc_schema.types import DType, TensorInfo, product

_BYTES = DType.U8, DType.I8
_MOST_LANES = 16
_LONGEST_SUM_IN_I32 = 2**31 // 383**2
_LEAST_WEIGHTS = 1024


def _keeping_rows(x: Dims, *weights: Dims, **attrs: object) -> AxisMap:
    whole = making(x, *weights, shape=(None, None))
    (_, summed), *others = whole.operands
    return AxisMap([(0, summed), *others], whole.result, {*whole.whole} - {0})


QUANTISED_PRODUCT = OpDef(
    "quantised_product",
    (
        Operand("x"),
        Operand("q", shared=False),
        Operand("scale", shared=False),
        Operand("zero", shared=False, default=None),
        Attribute("bits", read_integer),
        Attribute("block", read_integer),
    ),
    lambda x, q, *_, **__: x.with_shape((x.shape[0], q.shape[0])),
    "`x @ dequantize(q, scale, zero).T`, for matrices. `scale` and `zero` broadcast to the blocks.",
    axes=_keeping_rows,
    work=lambda x, q, *_, **__: x.size * q.shape[0] // _MOST_LANES,
)

BYTE_PRODUCT = OpDef(
    "byte_product",
    (Operand("x"), Operand("y", shared=False)),
    lambda x, y: TensorInfo(DType.I32, (x.shape[0], y.shape[1])),
    "`x @ y` in `i32`, for matrices of bytes of which just one has signs.",
    axes=_keeping_rows,
    work=lambda x, y: x.size * y.shape[1] // (4 * _MOST_LANES),
)


def _as_rows(x: Term) -> Term:
    return x.reshape((product(x.shape[:-1]), x.shape[-1]))


def quantised_product(op: Op) -> Rewrite:
    """`x @ w.T` or `w @ x`, where the blocks of `w` run along its rows and fill whole vectors."""
    x, y = op.operands
    turn = made_by(y, TRANSPOSE)
    source = turn and turn.attrs["axes"] == (1, 0) and made_by(turn.operands[0], DEQUANTIZE)
    is_on_the_left = not source
    if not (source := source or made_by(x, DEQUANTIZE)):
        raise Mismatch
    q, scale, zero = source.inputs
    assert q and scale
    info, bits = source.output.info, source.attrs["bits"]
    demand(info.rank == 2 and info.is_fixed and info.fixed_size >= _LEAST_WEIGHTS)
    demand(q.info.dtype in _BYTES and info.dtype is not DType.F64)
    demand(y.info.rank <= 2 or not is_on_the_left)
    depth = info.fixed_shape[1]
    if block := source.attrs["block"]:
        demand(source.attrs["axis"] == 1)
    else:
        demand(all(own.info.shape[-1:] in ((), (1,)) for own in source.operands[1:]))
    block = min(block or depth, depth)
    demand(not depth % block and not block % (_MOST_LANES * 8 // bits))

    def rewrite(copied: Copied) -> Term:
        rows = copied(y if is_on_the_left else x).cast(DType.F32)
        is_turned = is_on_the_left and y.info.rank == 2
        rows = rows.mT if is_turned else _as_rows(rows)
        weights = copied(q), copied(scale), copied(zero) if zero else None
        result = rows.build(QUANTISED_PRODUCT, rows, *weights, bits=bits, block=block)
        result = result.mT if is_turned else result.reshape(op.output.info.shape)
        return result.cast(info.dtype)

    return rewrite


class _Centred(NamedTuple):
    """Bytes less their zero point, which is the same along the axis that is summed."""

    numbers: Tensor
    zero: Tensor | None

    @staticmethod
    def of(x: Tensor, summed: int) -> _Centred:
        numbers: Tensor | None
        if op := made_by(x, DEQUANTIZE):
            numbers, scale, zero = op.inputs
            demand(scale and scale.is_constant and (scale.data == 1).all())
            demand(op.attrs["bits"] == 8 and not op.attrs["block"])
        elif op := made_by(x, SUBTRACT):
            numbers, zero = _uncast(op.operands[0]), _uncast(op.operands[1])
        else:
            numbers, zero = _uncast(x), None
        assert numbers
        demand(numbers.info.dtype in _BYTES and numbers.info.shape == x.info.shape)
        if zero:
            demand(zero.info.dtype in _BYTES or _holds_bytes(zero))
            demand((1, 1, *zero.info.shape)[summed] == 1)
        return _Centred(numbers, zero)


def _uncast(x: Tensor) -> Tensor:
    """A cast that follows a subtraction could not have kept its values."""
    return op.operands[0] if (op := made_by(x, CAST)) else x


def _holds_bytes(x: Tensor) -> bool:
    return x.is_constant and bool(((x.data >= -128) & (x.data < 256) & (x.data % 1 == 0)).all())


def byte_product(op: Op) -> Rewrite:
    """A product that is exact in `i32`, or its cast. The zero points are multiplied out."""
    matmul = op if op.definition is MATMUL else made_by(op.operands[0], MATMUL)
    if not matmul:
        raise Mismatch
    (x, y), own = matmul.operands, matmul.output.info.dtype
    demand(own in (DType.F64, DType.I32, DType.I64) or (own is DType.F32 and op is matmul))
    demand(op is matmul or op.output.info.dtype in (DType.I32, DType.I64, DType.F32))
    demand(y.info.rank == 2 and y.info.is_fixed and y.info.fixed_size >= _LEAST_WEIGHTS)
    depth = y.info.fixed_shape[0]
    demand(depth <= _LONGEST_SUM_IN_I32 and not depth % 4)
    left, right = _Centred.of(x, -1), _Centred.of(y, -2)

    def rewrite(copied: Copied) -> Term:
        a, b = copied(left.numbers), copied(right.numbers)
        a_zero, b_zero = (zero and copied(zero).cast(DType.I32) for _, zero in (left, right))
        if a.dtype is b.dtype:
            # Flipping the top bit takes 128 from a byte without a sign, and adds it to one with.
            shift = -128 if a.dtype is DType.U8 else 128
            a = a.apply(BITWISE_XOR, -shift).cast(DType.I8 if shift < 0 else DType.U8)
            a_zero = a_zero + shift if a_zero else a.build.scalar(shift, DType.I32)
        total = _as_rows(a).build(BYTE_PRODUCT, _as_rows(a), b).reshape(op.output.info.shape)
        if a_zero:
            sums = b.apply(SUM, axis=0).cast(DType.I32)
            total -= a_zero * (sums - b_zero * depth if b_zero else sums).reshape(b.shape[1:])
        if b_zero:
            sums = a.cast(DType.I32).apply(SUM, axis=-1, keepdims=True).cast(DType.I32)
            total -= sums * b_zero.reshape(b_zero.shape[-1:])
        return total.cast(op.output.info.dtype)

    return rewrite
