"""Stops a run at the first 64-bit result that does not fit the device's 32 bits.

So in a run that ends, each 64-bit tensor had the value that it has on any other back end. The tests
need no more than 32 bits themselves, and take for granted that the op's operands fit.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from graphc_runtime.backends.ipu.dtypes import NARROWED
from graphc_runtime.backends.ipu.transforms.ranges import Ranges, held, terms_of
from graphc_runtime.backends.ipu.transforms.stopping import stop_unless
from graphc_schema.composites import EXPANSIONS, expand
from graphc_schema.composites.terms import Builder, Term
from graphc_schema.diagnostics.runs.ipu_support import overflow_on_ipu
from graphc_schema.ir.module import Ir
from graphc_schema.ir.op import Op
from graphc_schema.ir.rewriter import Copy, Rewriter
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops import elementwise as ops
from graphc_schema.ops.collectives import ALL_REDUCE, REDUCE_SCATTER
from graphc_schema.ops.creation import FULL
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.indexing import SCATTER_ADD
from graphc_schema.ops.linear.products import CROSS, EINSUM, MATMUL, TENSORDOT, VECDOT
from graphc_schema.ops.reductions import ALL_OF, CUMSUM, DIFF, PROD, SUM
from graphc_schema.ops.shaping import EXPAND_DIMS
from graphc_schema.types import DType

_COMPUTING_COMPOSITES = (ops.SQUARE, EINSUM, FULL, TENSORDOT, VECDOT, CROSS, DIFF)


def guard_against_overflow(ir: Ir) -> Ir:
    if any(_hides_arithmetic(op) for graph in ir.graphs for op in graph.ops):
        ir = _Expander(ir).run()
    overflowing = Ranges(ir).overflowing
    return _Guard(ir, overflowing).run() if overflowing else ir


def _hides_arithmetic(op: Op) -> bool:
    return op.definition in _COMPUTING_COMPOSITES and op.output.info.dtype in NARROWED


class _Expander(Rewriter):
    def rewrite_op(self, op: Op, copy: Copy) -> Sequence[Tensor]:
        if _hides_arithmetic(op):
            return expand(op, copy.target, copy.all(op.operands))
        return super().rewrite_op(op, copy)


class _Guard(Rewriter):
    def __init__(self, source: Ir, overflowing: set[Op]) -> None:
        super().__init__(source)
        self._overflowing = overflowing

    def rewrite_op(self, op: Op, copy: Copy) -> Sequence[Tensor]:
        results = super().rewrite_op(op, copy)
        if op in self._overflowing:
            build, dtype = Builder(copy.target, op, EXPANSIONS), op.output.info.dtype
            terms = [Term(build, tensor) for tensor in (*results, *copy.all(op.operands))]
            fault = partial(overflow_on_ipu, op.definition.name, dtype, NARROWED[dtype])
            stop_unless(_TESTS[op.definition](op, *terms), fault)
        return results


def _float(x: Term) -> Term:
    return x.cast(DType.F32)


def _is_near(result: Term, estimate: Term) -> Term:
    """A result that has wrapped is off by 2**32 or more, which a float's few digits show well. An
    estimate is NaN only for a product with a 0 in it, which fits."""
    return ((estimate - _float(result)).apply(ops.ABS) > 2.0**31).apply(ops.LOGICAL_NOT)


def _as_in_floats(op: Op, result: Term, *operands: Term) -> Term:
    return _is_near(result, result.build(op.definition, *map(_float, operands), **op.attrs))


def _power_fits(op: Op, result: Term, x: Term, y: Term) -> Term:
    size = _float(x).apply(ops.ABS).apply(ops.POW, _float(y))
    is_negative = (x < 0).apply(ops.LOGICAL_AND, y.apply(ops.BITWISE_AND, 1) > 0)
    return _is_near(result, size.unless(is_negative, -size))


def _shift_fits(op: Op, result: Term, x: Term, count: Term) -> Term:
    gives_zero = (count < 0).apply(ops.LOGICAL_OR, count > 63)
    factor = result.build.scalar(2, DType.F32).apply(ops.POW, _float(count))
    return _is_near(result, _float(x) * factor.unless(gives_zero, 0))


def _cast_fits(op: Op, result: Term, x: Term) -> Term:
    if not x.dtype.is_float:
        return _is_near(result, _float(x))
    # Only a `u64` saturates at its least value on every back end, and NaN gives 0 on all.
    x, (low, high) = _float(x), held(result.dtype)
    is_beyond = x.apply(ops.GREATER_EQUAL, high + 1)
    return (is_beyond.apply(ops.LOGICAL_OR, x < low) if low else is_beyond).apply(ops.LOGICAL_NOT)


def _total_fits(add_up: Callable[..., Term], addends: Sequence[Term], count: int) -> Term:
    """Exact, where floats would cancel: this is long addition, in digits so short that `count` of
    them cannot overflow. The last column holds all the high bits of the total."""
    width = max(1, 30 - count.bit_length())
    *lower, top = range(0, 32, width)
    carry: Term | int = 0
    for shift in lower:
        digits = (
            x.apply(ops.RIGHT_SHIFT, shift).apply(ops.BITWISE_AND, (1 << width) - 1)
            for x in addends
        )
        carry = (add_up(*digits) + carry).apply(ops.RIGHT_SHIFT, width)
    column = add_up(*(x.apply(ops.RIGHT_SHIFT, top) for x in addends)) + carry
    low, high = held(column.dtype)
    return (column > high >> top).apply(ops.LOGICAL_OR, column < low >> top).apply(ops.LOGICAL_NOT)


def _sum_fits(op: Op, result: Term, *operands: Term) -> Term:
    addends, indices = operands[:2], operands[2:]

    def add_up(*digits: Term) -> Term:
        return result.build(op.definition, *digits, *indices, **op.attrs)

    return _total_fits(add_up, [x.cast(result.dtype) for x in addends], terms_of(op))


def _matmul_fits(op: Op, result: Term, x: Term, y: Term) -> Term:
    """Each product must fit too."""
    axis = -1
    if y.info.rank > 1:
        x, axis = x.apply(EXPAND_DIMS, axis=-1), -2
        y = y.apply(EXPAND_DIMS, axis=-3)
    products = x * y
    each = _is_near(products, _float(x) * _float(y)).apply(ALL_OF)
    totals = _total_fits(lambda digits: digits.apply(SUM, axis=axis), [products], terms_of(op))
    return each.apply(ops.LOGICAL_AND, totals)


def _collective_fits(op: Op, result: Term, x: Term) -> Term:
    return (_sum_fits if op.attrs["op"] == "sum" else _as_in_floats)(op, result, x)


_TESTS: dict[OpDef, Callable[..., Term]] = {
    **dict.fromkeys((ops.ADD, ops.SUBTRACT, ops.MULTIPLY, ops.NEGATIVE, ops.ABS), _as_in_floats),
    ops.FLOOR_DIVIDE: lambda op, result, x, y: _is_near(result, _float(x) / _float(y)),
    ops.BITWISE_NOT: lambda op, result, x: _is_near(result, -1 - _float(x)),
    ops.POW: _power_fits,
    ops.LEFT_SHIFT: _shift_fits,
    ops.CAST: _cast_fits,
    PROD: _as_in_floats,
    **dict.fromkeys((SUM, CUMSUM, SCATTER_ADD), _sum_fits),
    MATMUL: _matmul_fits,
    **dict.fromkeys((ALL_REDUCE, REDUCE_SCATTER), _collective_fits),
}
"""Each takes the op, its result on the device and its operands, and tells where the result fits."""
