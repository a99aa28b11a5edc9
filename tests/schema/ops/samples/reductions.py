"""Reductions and sorting, against Python functions of one row."""

import itertools
import math
import operator
from functools import partial

import numpy as np
from scipy import special

from tests.schema.ops.sample import (
    ALL,
    FLOATS,
    NUMBERS,
    NUMPY,
    array,
    data,
    dtype_name,
    edges,
    rejected,
    sample,
)


def _reducing(function):
    def reference(x, axis=None, keepdims=False, **options):
        axes = range(x.ndim) if axis is None else np.array(axis, int).reshape(-1) % max(1, x.ndim)
        kept = [1 if index in axes else size for index, size in enumerate(x.shape)]
        result = np.empty(kept, object)
        for position in np.ndindex(*kept):
            key = [slice(None) if index in axes else at for index, at in enumerate(position)]
            result[position] = function(x[(*key, ...)].reshape(-1).tolist(), **options)
        return result if keepdims else result.squeeze(tuple(axes))

    return reference


def _rowwise(function, x, axis, length):
    rows = np.moveaxis(x, axis, -1)
    result = np.empty((*rows.shape[:-1], length), object)
    for position in np.ndindex(*rows.shape[:-1]):
        result[position] = function(rows[position].tolist())
    return np.moveaxis(result, -1, axis)


def _first(extreme, row):
    nans = [index for index, value in enumerate(row) if value != value]
    return nans[0] if nans else row.index(extreme(row))


def _mean(row):
    return sum(row) / len(row) if row else math.nan


def _var(row, ddof=0):
    mean = _mean(row)
    return np.divide(sum((value - mean) ** 2 for value in row), max(0, len(row) - ddof))


def _logsumexp(row):
    return special.logsumexp(row) if row else -math.inf


def _running(combine, x, axis=None):
    x, axis = (x.reshape(-1), 0) if axis is None else (x, axis)
    return _rowwise(lambda row: list(itertools.accumulate(row, combine)), x, axis, x.shape[axis])


_cumsum, _cumprod = partial(_running, operator.add), partial(_running, operator.mul)


def _order(row, descending):
    keys = [(1, 0) if value != value else (0, value) for value in row]
    return sorted(range(len(row)), key=keys.__getitem__, reverse=descending)


def _argsort(x, axis=-1, descending=False):
    return _rowwise(partial(_order, descending=descending), x, axis, x.shape[axis]).astype(int)


def _sort(x, axis=-1, descending=False):
    return np.take_along_axis(x, _argsort(x, axis, descending), axis)


def _topk(x, k, axis=-1, largest=True):
    indices = np.take(_argsort(x, axis, largest), np.arange(k), axis)
    return np.take_along_axis(x, indices, axis), indices


def _total(dtype):
    return dtype if dtype in FLOATS else "u64" if dtype.startswith("u") else "i64"


# The function of a row, the dtypes, the result's dtype, and the error allowed.
_REDUCTIONS = {
    "sum": (sum, ALL, _total, 8),
    "prod": (math.prod, ALL, _total, 8),
    "mean": (_mean, FLOATS, str, 8),
    "var": (_var, FLOATS, str, 8),
    "std": (lambda row: np.sqrt(_var(row)), FLOATS, str, 8),
    "count_nonzero": (lambda row: sum(map(bool, row)), ALL, lambda _: "i64", 0),
    "logsumexp": (_logsumexp, FLOATS, str, 8),
    "any": (any, ALL, lambda _: "bool", 0),
    "all": (all, ALL, lambda _: "bool", 0),
    "max": (lambda row: row[_first(max, row)], ALL, str, 0),
    "min": (lambda row: row[_first(min, row)], ALL, str, 0),
    "argmax": (partial(_first, max), ALL, lambda _: "i64", 0),
    "argmin": (partial(_first, min), ALL, lambda _: "i64", 0),
}
_NEED_AN_ELEMENT = ("max", "min", "argmax", "argmin")


def _hard_rows(dtype):
    if dtype not in FLOATS:
        x = edges(dtype)
        return np.stack([x, x[::-1], np.full_like(x, x.max())])
    inf, nan = math.inf, math.nan
    rows = [[1, nan, 2, nan], [inf, 1, inf, 0], [-inf] * 4, [inf, -inf, 0, -0.0], [-inf, 2, 2, 1]]
    return array(dtype, [*rows, [1000, 1000, 992, -1000]])


def _uses(op, dtypes):
    for dtype in dtypes:
        yield data(dtype, 2, 3, 4), {"axis": 1}
        yield _hard_rows(dtype), {"axis": -1}
        yield data(dtype), {}
    x = data("f32", 2, 3, 4)
    for axis in (None, 0, -2) if op.startswith("arg") else (None, 0, -2, [-1, 0], [1], []):
        for keepdims in (False, True):
            yield x, {"axis": axis, "keepdims": keepdims}
    yield data("f64"), {"keepdims": True}
    yield data("f32", 0, 3), {"axis": 1}
    if op not in _NEED_AN_ELEMENT:
        yield data("f32", 0, 3), {"axis": 0}
        yield data(dtypes[-1], 2, 0), {"keepdims": True}


def _sorting():
    for dtype in ALL:
        for x in (_hard_rows(dtype), np.tile(edges(dtype), 12)):
            for flag in (False, True):
                yield sample("sort", _sort, x, descending=flag)
                yield sample("argsort", _argsort, x, descending=flag, gives="i64")
                yield sample("topk", _topk, x, 2, largest=flag, gives=(dtype, "i64"))
    for x in (data("i32", 3, 4, 2), data("i32", 2, 0, 2)):
        for keywords in ({}, {"axis": 0}, {"axis": -2}):
            yield sample("sort", _sort, x, **keywords)
            yield sample("argsort", _argsort, x, gives="i64", **keywords)
            for k in (0, x.shape[keywords.get("axis", -1)]):
                yield sample("topk", _topk, x, k, gives=("i32", "i64"), **keywords)
    x = data("f32", 5)
    yield sample("topk", lambda x: _topk(x, 2)[0], x, form="topk({}, 2).values")
    yield sample("topk", lambda x: _topk(x, 2)[1], x, form="topk({}, 2).indices", gives="i64")


def _in_other_dtypes():
    def reference(function):
        return lambda x, dtype: function(x, dtype=NUMPY[dtype])

    for op in ("sum", "prod", "cumsum", "cumprod", "mean"):
        uses = [(array("f16", [60000, 60000, 1]), "f64"), (array("bool", [1, 1, 0]), "f32")]
        uses += [(array("u8", [200, 100]), "u8"), (array("f32", [2.5, 3.5]), "i32")] * (
            op != "mean"
        )
        for x, dtype in uses:
            yield sample(op, reference(getattr(np, op)), x, dtype=dtype, gives=dtype, ulps=2)


def samples():
    for op, (function, dtypes, gives, ulps) in _REDUCTIONS.items():
        for x, keywords in _uses(op, dtypes):
            options = {"gives": gives(dtype_name(x)), "ulps": ulps, "scale": 1}
            yield sample(op, _reducing(function), x, **options, **keywords)
    for ddof in (1, 3, 4):
        yield sample("var", _reducing(_var), data("f64", 2, 3), axis=1, ddof=ddof, ulps=8)
    yield sample("var", _reducing(_var), data("f64", 9) + 1e8, ulps=64)
    for dtype in ("f16", "bf16"):
        # In half precision, these sums would stop growing, or overflow.
        ones = array(dtype, np.ones((4096, 2)))
        yield sample("sum", _reducing(sum), ones, axis=0)
        yield sample("cumsum", _cumsum, ones, axis=0)
        yield sample("mean", _reducing(_mean), array(dtype, np.full(8, 2.0**15)))
    for dtype in ALL:
        options = {"gives": _total(dtype), "ulps": 8, "scale": 1}
        yield sample("cumsum", _cumsum, data(dtype, 3, 4), 0, **options)
        yield sample("cumsum", _cumsum, _hard_rows(dtype), axis=-1, **options)
        yield sample("cumsum", _cumsum, data(dtype), **options)
    yield sample("cumsum", _cumsum, data("i64", 2, 3))
    yield sample("cumsum", _cumsum, data("i64", 2, 0), axis=1)
    yield sample("std", np.std, data("f64", 2, 3), axis=1, ddof=1, ulps=8)
    yield sample("std", np.std, data("f64", 4), correction=1, ulps=8)
    for dtype in ALL:
        yield sample("cumprod", _cumprod, data(dtype, 3, 4), -1, gives=_total(dtype), ulps=4)
    for x in (data("f32"), data("f32", 2, 0), array("f32", [[1e-30, 1e30], [1e30, 0]])):
        yield sample("cumprod", _cumprod, x, ulps=4)
    for dtype in NUMBERS:
        yield sample("diff", np.diff, data(dtype, 2, 4))
    for n in (0, 2, 5):
        yield sample("diff", np.diff, data("f64", 4, 2), n, axis=0)
    yield from _sorting()
    yield from _in_other_dtypes()


REJECTED = [
    *(rejected("G0307", "an empty axis", f"{op}(x, 1)", x=(2, 0)) for op in _NEED_AN_ELEMENT),
    *(rejected("G0307", "an empty axis", f"{op}(x)", x=(2, 0)) for op in _NEED_AN_ELEMENT),
    *(
        rejected("G0308", "from -2 to 1", f"{op}(x, {axis})", x=(2, 3))
        for op in (*_REDUCTIONS, "cumsum", "sort", "argsort")
        for axis in (2, -3)
    ),
    rejected("G0308", "which has none", "sort(x)", x=()),
    rejected("G0308", "distinct axes", "sum(x, [0, -2])", x=(2, 3)),
    rejected("G0308", "a list of integers", "sum(x, true)", x=(2, 3)),
    rejected("G0308", "an integer", "argmax(x, [0])", x=(2, 3)),
    rejected("G0308", "true or false", "sum(x, keepdims=1)", x=(2,)),
    rejected("G0308", "a float dtype", "mean(x, dtype=i32)", x=(2,)),
    rejected("G0308", "not negative", "var(x, ddof=-1)", x=(2,)),
    rejected("G0308", "not negative", "topk(x, -1)", x=(2,)),
    rejected("G0307", "k is 3", "topk(x, 3)", x=(4, 2)),
    rejected("G0309", "build time", "sum(x, i)", x=(2,), i=data("i64")),
]
