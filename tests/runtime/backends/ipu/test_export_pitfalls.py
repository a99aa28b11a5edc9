"""Programs that PopART's default rewrites, or its kernels, would get wrong if exported plainly."""

import numpy as np
import pytest
from scipy import special

import graphc
from tests.runtime.backends.ipu.exported import run_exported
from tests.runtime.programs import values_of
from tests.schema.ops.checking import build

INF, NAN, LEAST = np.inf, np.nan, np.finfo(np.float32).min


def run(spec, **inputs):
    return values_of(run_exported(graphc.compile({"graphc": 1, **spec}), inputs))


@pytest.mark.parametrize(("c", "expected"), [(True, [4, 9, 25]), (False, [2, -3, -5])])
def test_ifs_that_differ_only_in_their_branches(c, expected):
    spec = {
        "inputs": {"c": "bool", "x": "f32", "z": "f32"},
        "nodes": {
            "first": {"if": "c", "then": "x + 1", "else": "x - 1"},
            "same_inputs": {"if": "c", "then": "x * x", "else": "-x"},
            "same_types": {"if": "c", "then": "z * z", "else": "-z"},
        },
        "outputs": {"y": "stack([first, same_inputs, same_types])"},
    }
    assert run(spec, c=c, x=3, z=5) == {"y": expected}


def test_loops_that_differ_only_in_their_bodies():
    def looping(step):
        return {"loop": {"times": 3, "carry": {"v": "x"}, "next": {"v": step}}}

    spec = {"inputs": {"x": "f32"}, "nodes": {"a": looping("v + 1"), "b": looping("v * 2")}}
    assert run({**spec, "outputs": {"y": "stack([a.v, b.v])"}}, x=3) == {"y": [6, 24]}


@pytest.mark.parametrize(
    ("text", "rows", "reference"),
    [("(p + q) * p", 2, lambda p, q: (p + q) * p), ("p + q", 1, np.add)],
    ids=["read again", "broadcast"],
)
def test_a_sum_of_padded_tensors(text, rows, reference):
    a, b = np.float32([[1, 2], [3, 4]]), np.float32([[5, 6], [7, 8]])[:rows]
    spec = {
        "inputs": {"a": "f32[2, 2]", "b": f"f32[{rows}, 2]"},
        "nodes": {"p": "pad(a, [[0, 0], [0, 2]])", "q": "pad(b, [[0, 0], [2, 0]])"},
        "outputs": {"y": text},
    }
    expected = reference(np.pad(a, [(0, 0), (0, 2)]), np.pad(b, [(0, 0), (2, 0)]))
    assert run(spec, a=a, b=b) == {"y": expected.tolist()}


def test_a_broadcast_that_a_graph_both_gives_and_casts():
    wide = {
        "nodes": {"all": "broadcast_to(v, [2])"},
        "outputs": {"a": "all", "b": "cast(all, f32)"},
    }
    spec = {
        "inputs": {"x": "i32"},
        "graphs": {"wide": {"inputs": ["v"], **wide}},
        "nodes": {"both": "wide(x)"},
        "outputs": {"a": "both.a", "b": "both.b"},
    }
    program = graphc.compile({"graphc": 1, **spec}, optimize=False)
    assert values_of(run_exported(program, {"x": 3})) == {"a": [3, 3], "b": [3, 3]}


ROWS = [
    [-INF, -INF],
    [INF, INF],
    [-INF, LEAST],
    [INF, -LEAST],
    [-INF, INF],
    [-INF, NAN],
    [INF, NAN],
]
TAILS = [-INF, -1e30, -1e20, -80, -20, -1, -1e-20, 0, 1e-6, 20, 3000, 1e4, 1e20, INF, NAN]


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("name", ["max", "min", "argmax", "argmin", "sort"])
def test_rows_of_infinities(name, dtype):
    with np.errstate(over="ignore"):
        x = np.array(ROWS, dtype)
    found = run_exported(build({"y": f"{name}(x, 1)"}, {"x": x}), {"x": x})
    np.testing.assert_array_equal(found["y"], getattr(np, name)(x, 1))


def test_windows_of_infinities():
    x = np.float32([[ROWS]])
    found = run_exported(build({"y": "max_pool(x, [1, 2])"}, {"x": x}), {"x": x})
    np.testing.assert_array_equal(found["y"], x.max(-1, keepdims=True))


@pytest.mark.parametrize(
    ("text", "reference"),
    [
        ("softplus(x)", lambda x: np.logaddexp(x, 0)),
        ("arctan(x)", np.arctan),
        ("arcsin(x)", np.arcsin),
        ("relu(x)", lambda x: np.maximum(x, 0)),
        ("sign(x)", np.sign),
        ("sigmoid(x)", special.expit),
        ("log1p(x)", np.log1p),
        ("expm1(x)", np.expm1),
    ],
)
def test_tails(text, reference):
    x = np.float32(TAILS)
    found = run_exported(build({"y": text}, {"x": x}), {"x": x})
    with np.errstate(all="ignore"):
        expected = reference(x.astype(np.float64)).astype(np.float32)
    np.testing.assert_allclose(found["y"], expected, rtol=2e-6)
