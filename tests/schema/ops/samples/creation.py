"""Ops that make tensors."""

import numpy as np

from tests.schema.ops import threefry
from tests.schema.ops.sample import ALL, FLOATS, INTEGERS, NUMBERS, data, edges, rejected, sample


def _untyped(function):
    return lambda *arguments, dtype=None, **keywords: function(*arguments, **keywords)


def _range(*arguments, dtype=None):
    return np.array(range(*arguments), object)


def _eye(n, m=None, k=0, dtype=None):
    return np.eye(n, m, k)


def _fills():
    for op, reference in (("zeros", np.zeros), ("ones", np.ones)):
        for dtype in ALL:
            yield sample(op, _untyped(reference), [2, 3], dtype=dtype, gives=dtype)
            like = getattr(np, f"{op}_like")
            yield sample(op, like, data(dtype), form=f"{op}_like({{}})")
        for shape in (3, [], [2, 0]):
            yield sample(op, reference, shape, gives="f32")
    for dtype in ALL:
        yield sample("full", np.full, [2, 3], edges(dtype)[-1, ...], gives=dtype)
        yield sample("full", _untyped(np.full), [2], 1, dtype=dtype, gives=dtype)
        yield sample("eye", _eye, 3, dtype=dtype, gives=dtype)
    for value, dtype in ((7, "i64"), (0.1, "f32"), (True, "bool"), ([1, 2], "i64")):
        yield sample("full", np.full, [3, 2], value, gives=dtype)
    yield sample("full", np.full, [], data("f16"), gives="f16")
    yield sample("full", np.full, [0], data("f16"), gives="f16")
    yield sample("full", _untyped(np.full), 2, 0.1, dtype="f64", gives="f64")
    yield sample("full", _untyped(np.full), 2, 2**64 - 1, dtype="u64", gives="u64")
    yield sample("full", _untyped(np.full), [2, 3], data("i8", 3), dtype="f16", gives="f16")
    for arguments in ((0,), (2, 0), (2, 4), (4, 2, -1), (3, None, 2), (3, 3, 9), (3, 3, -9)):
        yield sample("eye", _eye, *arguments, gives="f32")


def _ranges():
    for dtype in NUMBERS:
        yield sample("arange", _range, 1, 100, 7, dtype=dtype, gives=dtype)
    yield sample("arange", _range, 2, dtype="bool", gives="bool")
    for arguments in ((5,), (0,), (-3,), (2, 5), (5, 0), (5, -4, -3), (0, 1, 2**100)):
        yield sample("arange", _range, *arguments, gives="i64")
    yield sample("arange", _range, -(2**63), 2**63, 2**63 + 5, gives="i64")
    yield sample("arange", _range, 2**64 - 1, 0, -(2**62), dtype="u64", gives="u64")
    yield sample("arange", _range, 127, -129, -85, dtype="i8", gives="i8")
    yield sample("arange", np.arange, stop=4, gives="i64")
    yield sample("arange", np.arange, 1, stop=8, step=3, gives="i64")
    for arguments in ((3.0,), (2.5,), (0, 1, 0.1), (1, -1, -0.25), (-2, 0.0), (1, 1.3, 0.1)):
        yield sample("arange", np.arange, *arguments, gives="f32", ulps=1)
    yield sample("arange", _untyped(np.arange), 0.0, 4.5, 2.0, dtype="i32", gives="i32")


def _random():
    distributions = (
        ("random_uniform", threefry.uniform, {}),
        ("random_normal", threefry.normal, {"ulps": 8, "scale": 4}),
    )
    for op, reference, options in distributions:
        for dtype in INTEGERS:
            yield sample(op, reference, edges(dtype), [3], gives="f32", **options)
            yield sample(op, reference, edges(dtype)[-1, ...], [], gives="f32", **options)
        for dtype in FLOATS:
            for shape in ([], [0, 2], 3, [7, 9]):
                yield sample(op, reference, data("i64"), shape, dtype=dtype, gives=dtype, **options)
        for seed in (0, -1, 2**40, [3, 4], [data("i32"), 2]):
            yield sample(op, reference, seed, [5], gives="f32", **options)
    for dtype in FLOATS:
        for x in (data(dtype, 5, 7), edges(dtype), data(dtype), data(dtype, 0)):
            yield sample("dropout", threefry.dropout, x, data("i64"), 0.25, ulps=1)
    for dtype in INTEGERS:
        yield sample("dropout", threefry.dropout, data("f32", 9), data(dtype, 2))
    for rate in (0, 1, 0.9):
        yield sample("dropout", threefry.dropout, edges("f32"), 3, rate=rate, ulps=2)


def _grids():
    for dtype in FLOATS:
        yield sample("linspace", np.linspace, data(dtype), data(dtype, 2), 5, ulps=4, scale=1)
    for arguments in (0, 1), (-1, 1, 21), (2, 3, 1), (2, 3, 0), (0.1, 0.1, 7), (0, 3e38, 4):
        yield sample("linspace", np.linspace, *arguments, gives="f32", ulps=1)
    yield sample("linspace", np.linspace, 1, 0, 10, endpoint=False, gives="f32")
    yield sample("linspace", _untyped(np.linspace), 0.1, 0.7, 4, dtype="f64", gives="f64")
    for dtype in ALL:
        x = data(dtype, 2)
        yield sample("meshgrid", np.meshgrid, x, [1, 2, 3], gives=(dtype, "i64"))
        yield sample("full_like", np.full_like, data(dtype, 3, 2), x)
    vectors = data("f32", 2), data("f32", 3), data("f32", 4)
    for indexing in ("xy", "ij"):
        yield sample("meshgrid", np.meshgrid, *vectors, indexing=indexing, gives=("f32",) * 3)
    yield sample("meshgrid", np.meshgrid, data("f32", 0), gives=("f32",))
    yield sample("full_like", np.full_like, data("f32", 2), -np.inf)
    yield sample(
        "full_like", lambda *_, dtype: [0.1] * 2, data("i8", 2), 0.1, dtype="f64", gives="f64"
    )


def samples():
    yield from _grids()
    yield from _fills()
    yield from _ranges()
    yield from _random()


REJECTED = [
    rejected("G0308", "not negative", "zeros([2, -1])"),
    rejected("G0308", "integers", "ones([[2]])"),
    rejected("G0609", "limit", "zeros([2 ** 40, 2 ** 40])"),
    rejected("G0307", "broadcast to [3]", "full([3], x)", x=(2,)),
    rejected("G0306", "300 does not fit u8", "full([3], 300, u8)"),
    rejected("G0308", "other than 0", "arange(0, 4, 0)"),
    rejected("G0308", "a finite number", "arange(inf)"),
    rejected("G0306", "299 does not fit i8", "arange(300, dtype=i8)"),
    rejected("G0306", "0.5 does not fit i32", "arange(0, 2, 0.5, i32)"),
    rejected("G0609", "limit", "arange(0, 1, 1e-300)"),
    rejected("G0211", "stop", "arange()"),
    rejected("G0211", "stop", "arange(step=2)"),
    rejected("G0308", "not negative", "linspace(0, 1, -1)"),
    rejected("G0308", "a float dtype", "linspace(0, 1, dtype=i32)"),
    rejected("G0307", "one axis", "meshgrid(x, x)[0]", x=(2, 2)),
    rejected("G0307", "must broadcast", "full_like(x, [1, 2])", x=(3,)),
    rejected("G0308", "not negative", "eye(-1)"),
    rejected("G0308", "an integer", "eye(2, k=0.5)"),
    rejected("G0307", "a seed is", "random_uniform([[1]], [2])"),
    rejected("G0304", "an integer", "random_normal(0.5, [2])"),
    rejected("G0308", "a float dtype", "random_uniform(1, [2], i32)"),
    rejected("G0307", "a seed is", "dropout(x, [[1]], 0.5)", x=(2,)),
    rejected("G0308", "from 0 to 1", "dropout(x, 1, 1.5)", x=(2,)),
    rejected("G0308", "finite", "dropout(x, 1, nan)", x=(2,)),
]
