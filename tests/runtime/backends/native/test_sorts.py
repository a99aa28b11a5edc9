"""Each way to sort, on both sides of the lengths at which the next takes over."""

import numpy as np
import pytest

import graphc

LENGTHS = [5, 16, 17, 33, 64, 65, 200, 4096, 4097]


def with_ties_and_extremes(dtype, shape):
    rng = np.random.default_rng(0)
    if dtype.is_float:
        usual, rare = rng.normal(size=shape).round(2), [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0]
    else:
        usual, rare = rng.integers(*dtype.bounds, shape, dtype.numpy), [*dtype.bounds, 0, 1]
    rare = rng.choice(np.array(rare, dtype.numpy), shape)
    return np.where(rng.random(shape) < 0.3, rare, usual.astype(dtype.numpy))


def order_of(row, sign):
    """Python's sort is stable."""
    keys = [(sign * (x != x), 0 if x != x else sign * x) for x in row.tolist()]
    return sorted(range(len(keys)), key=keys.__getitem__)


@pytest.mark.parametrize("dtype", ["f16", "f32", "f64", "i8", "i32", "u32", "i64", "u64"])
def test_sorts(dtype):
    outputs = {
        f"{op}{+down}": f"{op}(x, descending={str(down).lower()})"
        for op in ("sort", "argsort")
        for down in (False, True)
    }
    spec = {"graphc": 1, "sizes": ["n"], "inputs": {"x": f"{dtype}[2, n]"}, "outputs": outputs}
    session = graphc.compile(spec).session("native")
    for n in LENGTHS:
        x = with_ties_and_extremes(graphc.DType.parse(dtype), (2, n))
        found = session.run({"x": x})
        for down, sign in enumerate([1, -1]):
            order = np.array([order_of(row, sign) for row in x])
            np.testing.assert_array_equal(found[f"argsort{down}"], order)
            np.testing.assert_array_equal(found[f"sort{down}"], np.take_along_axis(x, order, 1))
