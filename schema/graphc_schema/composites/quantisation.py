"""Packing and scaling of quantised numbers."""

from functools import reduce

from graphc_schema.composites.terms import Builder, Expansion, Term
from graphc_schema.ir.op import Op
from graphc_schema.ops import elementwise as ops
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.quantisation import DEQUANTIZE, QUANTIZE, with_length
from graphc_schema.ops.reductions import MAX, MIN
from graphc_schema.ops.shaping import PAD, STACK
from graphc_schema.types import Dim, DType, Shape

_MOST_WIDENED_BYTES = 256


def widens_weights(op: Op) -> bool:
    """Whether only a run should compute the op, and only where it stands, because its result would
    take several times the memory. An expanded `dequantize` starts with `stop_gradient` of bytes."""
    if op.definition not in (DEQUANTIZE, ops.STOP_GRADIENT):
        return False
    q = op.operands[0].info
    return q.dtype in (DType.I8, DType.U8) and q.typical_nbytes > _MOST_WIDENED_BYTES


def _split(shape: Shape, axis: int, count: Dim, length: Dim) -> Shape:
    return *shape[:axis], count, length, *shape[axis + 1 :]


def _in_blocks(x: Term, block: int | None, axis: int) -> Term:
    """A new axis after `axis` runs through a block. Zeros fill up the last."""
    length = x.shape[axis]
    if not block or (isinstance(length, int) and 0 < length <= block):
        return x.reshape(_split(x.shape, axis, 1, length))
    count = (length + (block - 1)) // block
    if (lacking := count * block - length) != 0:
        x = x.apply(PAD, 0, widths=[(0, lacking * (at == axis)) for at in range(x.info.rank)])
    return x.reshape(_split(x.shape, axis, count, block))


def _joined(blocks: Term, shape: Shape, axis: int) -> Term:
    whole = blocks.reshape(with_length(shape, axis, blocks.shape[axis] * blocks.shape[axis + 1]))
    return whole if whole.shape == shape else whole.slice(axis, 0, shape[axis])


def _unpacked(q: Term, bits: int) -> Term:
    """Shifting a field to the top and back down extends its sign, if `q` has one."""
    if bits == 8:
        return q
    tops = [q.apply(ops.LEFT_SHIFT, gap) if gap else q for gap in range(8 - bits, -1, -bits)]
    fields = [top.apply(ops.RIGHT_SHIFT, 8 - bits) for top in tops]
    stacked = q.build(STACK, *fields, axis=-1)
    return stacked.reshape(with_length(q.shape, -1, q.shape[-1] * len(fields)))


def _packed(q: Term, bits: int) -> Term:
    last, count = q.info.rank - 1, 8 // bits
    fields = (
        q.slice(last, at, q.shape[-1] // count, count).apply(ops.LEFT_SHIFT, at * bits)
        for at in range(count)
    )
    return reduce(Term.__add__, fields)


def _dequantize(
    build: Builder, q: Term, scale: Term, zero: Term | None, bits: int, block: int | None, axis: int
) -> Term:
    real = DType.F32 if scale.dtype.is_half else scale.dtype
    numbers = _unpacked(q.apply(ops.STOP_GRADIENT), bits)

    def spread(x: Term) -> Term:
        if block and x.info.rank:
            shape = (1,) * (q.info.rank - x.info.rank) + x.shape
            x = x.reshape(_split(shape, axis, shape[axis], 1))
        return x.cast(real)

    steps = (_in_blocks(numbers, block, axis) if block else numbers).cast(real)
    if zero:
        steps -= spread(zero if zero.dtype.is_float else zero.apply(ops.STOP_GRADIENT))
    y = (steps * spread(scale)).cast(scale.dtype)
    return _joined(y, numbers.shape, axis) if block else y


def _quantize(build: Builder, x: Term, bits: int, block: int | None, axis: int) -> list[Term]:
    real, top = DType.F32 if x.dtype.is_half else x.dtype, 2**bits - 1
    blocks = _in_blocks(x.cast(real), block, axis)
    low = blocks.apply(MIN, axis=axis + 1, keepdims=True).apply(ops.MINIMUM, 0)
    high = blocks.apply(MAX, axis=axis + 1, keepdims=True).apply(ops.MAXIMUM, 0)
    scale = ((high - low) / top).cast(x.dtype)
    # The levels follow from the scale as it is stored, which is 0 for a block of zeros.
    step = scale.cast(real).unless(scale <= 0, 1)
    zero = (-low / step).apply(ops.ROUND).apply(ops.MINIMUM, top)
    levels = ((blocks / step).apply(ops.ROUND) + zero).apply(ops.MINIMUM, top).cast(DType.U8)
    per_block = with_length(x.shape, axis, blocks.shape[axis])
    q = _packed(_joined(levels, x.shape, axis), bits)
    return [q, scale.reshape(per_block), zero.cast(DType.U8).reshape(per_block)]


EXPANSIONS: dict[OpDef, Expansion] = {DEQUANTIZE: _dequantize, QUANTIZE: _quantize}
