"""The routines of c/linear/small_systems.h, as the stores that they amount to for one matrix."""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce

from graphc_runtime.backends.native.kernels.buffers import Buffer, Storage
from graphc_runtime.backends.native.kernels.formulas import MULTIPLY_ADD
from graphc_runtime.backends.native.kernels.values import Value, applied
from graphc_runtime.backends.native.straight.steps import Store
from graphc_schema.ops import elementwise as ops
from graphc_schema.ops.definition import OpDef
from graphc_schema.types import DType, product


def _op(definition: OpDef, *operands: Value) -> Value:
    is_test = definition in (ops.LESS, ops.GREATER, ops.EQUAL)
    return applied(definition, DType.BOOL if is_test else operands[-1].dtype, *operands)


def _less_product(x: Value, factor: Value, y: Value) -> Value:
    return _op(MULTIPLY_ADD, _op(ops.NEGATIVE, factor), y, x)


def _over(x: Value, divisor: Value) -> Value:
    """As in BLAS, by the reciprocal, which need not wait for `x`."""
    return _op(ops.MULTIPLY, x, _op(ops.DIVIDE, Value.filled(1, x.dtype), divisor))


def _at(matrix: Value, row: int, column: int) -> Value:
    return matrix.picked(0, row).picked(0, column)


def _like(value: Value) -> Value:
    """Memory that only the trace has."""
    return Value.of(Buffer("", value.dtype, product(value.shape), Storage.LOCAL, 0), value.shape)


def lu(a: Value, order: Value, n: int) -> Iterator[Store]:
    """Each row with a larger element changes places with the pivot's, so no index is unknown."""
    zero, one = Value.filled(0, a.dtype), Value.filled(1, a.dtype)
    yield Store(order, Value.of(None, (n,)))
    for k in range(n - 1):
        for i in range(k + 1, n):
            test = _op(ops.GREATER, *(_op(ops.ABS, _at(a, row, k)) for row in (i, k)))
            yield Store(is_larger := _like(test), test)
            for rows in a, order:
                pair = rows.sliced(0, k, 2, i - k)
                yield Store(pair, _op(ops.WHERE, is_larger, rows.sliced(0, i, 2, k - i), pair))
        pivot = _op(ops.WHERE, _op(ops.EQUAL, _at(a, k, k), zero), one, _at(a, k, k))
        for i in range(k + 1, n):
            yield Store(factor := _at(a, i, k), _op(ops.DIVIDE, factor, pivot))
            rest, above = (a.picked(0, row).sliced(0, k + 1, n - k - 1) for row in (i, k))
            yield Store(rest, _less_product(rest, factor, above))


def substitute(x: Value, t: Value, n: int, lower: bool, is_unit: bool) -> Iterator[Store]:
    rows = range(n) if lower else range(n)[::-1]
    for count, i in enumerate(rows):
        rest = row = x.picked(0, i)
        for j in rows[:count]:
            rest = _less_product(rest, _at(t, i, j), x.picked(0, j))
        yield Store(row, rest if is_unit else _over(rest, _at(t, i, i)))


def cholesky(a: Value, flag: Value, n: int) -> Iterator[Store]:
    def every(tests: list[Value]) -> Value:
        return reduce(lambda x, y: _op(ops.LOGICAL_AND, x, y), tests)

    zero, infinity, nan = (Value.filled(float(x), a.dtype) for x in ("0", "inf", "nan"))
    is_finite, is_definite = _like(flag), _like(flag)
    lower = [_at(a, i, j) for i in range(n) for j in range(i + 1)]
    yield Store(is_finite, every([_op(ops.LESS, _op(ops.ABS, x), infinity) for x in lower]))
    yield Store(is_definite, Value.filled(True, DType.BOOL))
    for k in range(n):
        pivot = _at(a, k, k)
        yield Store(is_definite, every([is_definite, _op(ops.GREATER, pivot, zero)]))
        # The roots come last, so that no pivot waits for one.
        for j in range(k + 1, n):
            share = _op(ops.DIVIDE, _at(a, j, k), pivot)
            for i in range(j, n):
                yield Store(_at(a, i, j), _less_product(_at(a, i, j), share, _at(a, i, k)))
        yield Store(pivot, _op(ops.SQRT, pivot))
        for i in range(k + 1, n):
            yield Store(_at(a, i, k), _over(_at(a, i, k), pivot))
    for i in range(n):
        for j in range(n):
            spoilt = _op(ops.WHERE, is_finite, Value.filled(i == j, a.dtype), nan)
            own = _at(a, i, j) if j <= i else zero
            yield Store(_at(a, i, j), _op(ops.WHERE, every([is_finite, is_definite]), own, spoilt))
    yield Store(flag, _op(ops.LOGICAL_OR, is_definite, _op(ops.LOGICAL_NOT, is_finite)))
