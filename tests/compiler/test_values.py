"""Weak and static values, lists, and indexing."""

import subprocess
import sys

import numpy as np
import pytest

from tests.compiler.harness import (
    V,
    X,
    as_output,
    assert_evaluates,
    assert_refused,
    assert_stops,
    f32,
)

SCOPE = """
params: {n: 3, z: 0, mode: fast, T: f32, dims: [2, 3]}
constants: {c: 2, t: [1, 2, 0]}
graphs:
  same: {inputs: [a], outputs: [a]}
  pick: {inputs: [a, i], outputs: {y: "a[i]"}}
  biased: {inputs: [a, b], outputs: {y: a if b == null else a + b}}
"""

VALUES = {
    "n / 2 * v": 1.5 * V,
    "2 ** -1": 0.5,
    "-7 // 2 + -7 % 2": -7 // 2 + -7 % 2,
    "n / 0.0": np.inf,
    "(1 << 100) >> 99": 2,
    "0.1 * cast(v, f64)": 0.1 * V.astype(np.float64),
    "same(n) * cast(v, f16)": 3 * V.astype(np.float16),
    "maximum(n, 2.5) * cast(v, f64)": 3 * V.astype(np.float64),
    "where(true, 1, 2.5)": 1.0,
    "where(n > 2, 1, 2) * v": V,
    "cast(k, u8) - 3": np.uint8(255),
    "cast(-1.5, i8)": np.int8(-1),
    "full([2], 0.1, f64)": np.full(2, 0.1),
    "zeros_like(v, i32)": np.zeros(3, np.int32),
    "[v, [1, 2, 3]]": np.stack([V, f32([1, 2, 3])]),
    "[1, 2, 3] * v": f32([1, 2, 3]) * V,
    "reshape(x, [-1] + dims[:1])": X.reshape(-1, 2),
    "v[: prod(shape(x)) // 3]": V[:2],
    "zeros([same(c) + 1])": f32([0, 0, 0]),
    "zeros(t[:2])": f32([[0, 0]]),
    "dims == shape(x)": True,
    "T == float32 and same(mode) != 'slow'": True,
    "biased(v, null)": V,
    "biased(v, v)": 2 * V,
    "v != null": True,
    "x[k - 1, t]": X[1, [1, 2, 0]],
    "x[..., None, c:]": X[..., None, 2:],
    "pick(dims, 1) * v": 3 * V,
    "dims[k - 1]": 3,
    "v.at[[0, 0]].add(1)": f32([5, 1, 2]),
    "x.at[0].set([7, 8, 9])": f32([[7, 8, 9], X[1]]),
    "all(random_normal([cast(-k, i8), k, 300], [4]) == random_normal([-2, 2, 300], [4]))": True,
    # What is never reached does not fail.
    "1 if z == 0 else n // z": 1,
    "k if yes else n // z": 2,
    "z > 0 and n // z > 1": False,
    "dims[5] if no else 1": 1,
    "v[0] if yes else pick(v, c + 5)": 3.0,
    "x @ x if z > 0 else v": V,
}

MISTAKES = {
    "«k + 1.0": ["G0305 cast(..., f32)"],
    "«v * k": ["G0303 cast(k, f32)"],
    "«k / 2": ["G0304 must be a float"],
    "«cast(k, u8) + -1": ["G0306 does not fit u8"],
    "«cast(v, f16) * 1e6": ["G0306 65504"],
    "«1 << 63": ["G0306 does not fit i64"],
    "«1 << 200": ["G0607 128 bits"],
    "«not 1": ["G0304 x != 0"],
    "«[1, 2] * 2": ["G0315 joins"],
    "«[v, 1]": ["G0311 record("],
    "zeros(«[k])": ["G0309 build time"],
    "«zeros_like(v, 0)": ["G0308 dtype"],
    "max(n, «1)": ["G0308 maximum(a, b)"],
    "min(v, «v)": ["G0309 minimum(a, b)"],
    "«v[1.0]": ["G0316 integer"],
    "v.«ndim": ["G0310 len(shape(x))"],
    "same(v).«a": ["G0310 one output"],
    "«mode": ['G0310 "fast"'],
    # What every run would reach fails the build.
    "«n % z": ["G0802 division by zero"],
    "«k // 0": ["G0802 division by zero"],
    "«k ** -1": ["G0805 negative power"],
    "«dims[5]": ["G0803 index 5"],
    "«x[:, c + 1]": ["G0803 index 3"],
    "zeros([«n // z]) if no else v": ["G0802 division by zero"],
    # Independent mistakes are all reported, and what depends on them is not.
    "«x @ x + «v @ x + «k / 2 + v": ["G0302", "G0302", "G0304"],
    "«v + k + v + «x @ x": ["G0303", "G0302"],
    "add(«x @ x, «v @ x)": ["G0302", "G0302"],
    "(«x @ x)[«k / 2]": ["G0302", "G0304"],
    "«x @ x if no else «v @ x": ["G0302", "G0302"],
}


@pytest.mark.parametrize("expression", VALUES)
def test_value(expression):
    assert_evaluates(SCOPE, expression, VALUES[expression])


@pytest.mark.parametrize("expression", MISTAKES)
def test_mistake(expression):
    assert_refused(as_output(SCOPE, expression), *MISTAKES[expression])


@pytest.mark.parametrize(
    ("expression", "expected"),
    [("k if no else «n // z", "G0802"), ("«dims[5] if yes else 1", "G0803"), ("«x[k]", "G0803")],
)
def test_a_failure_that_depends_on_an_input_stops_the_run(expression, expected):
    assert_stops(as_output(SCOPE, expression), expected)


def test_each_output_has_its_own_mistakes():
    spec = """outputs: {a: "«'s'", b: «[1, [2]], c: «x @ x, d: «record(e=record())}"""
    assert_refused(spec, "G0310", "G0311", "G0302", "G0310 no result")


def test_checking_plain_arithmetic_does_not_import_numpy(tmp_path):
    path = tmp_path / "spec.yaml"
    path.write_text("graphc: 1\ninputs: {a: 'f32[2 * 2]'}\noutputs: {y: relu(a + a * 0.5)}")
    code = "import sys, graphc; print(graphc.check(sys.argv[1]), 'numpy' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", code, path], capture_output=True, check=True)
    assert done.stdout.split() == [b"[]", b"False"]
