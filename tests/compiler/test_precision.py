"""A float that literals alone make keeps its digits until it meets a type."""

import math

import numpy as np
import pytest

import graphc
from tests.compiler.harness import (
    FEEDS,
    assert_evaluates,
    assert_gives,
    assert_refused,
    build,
    table,
)

ROOTS = np.sqrt([2.0, 3.0])
SCOPE = """
constants:
  gravity: 9.81
  steps: eye(2) * 0.1
  narrow: {type: "f32[2]", value: "sqrt([2, 3])"}
variables:
  level: 0.1
graphs:
  window: {params: {n: 2}, outputs: {y: "sqrt(arange(2.0, 2 + n))"}}
  twice: {outputs: {y: window() * 2}}
  same: {inputs: {a: "f64[2]"}, outputs: {y: a}}
nodes:
  _one: cast([1, 1], f64)
  _roots: sqrt([2, 3])
  _stated: {expr: "sqrt([2, 3])", type: "f32[2]"}
  _wide: {expr: "sqrt([2, 3])", type: "f64[2]"}
  _rate: 0.1 if k < 1 else (0.2 if k * 2 < 5 else 0.3)
  _case: {switch: k, cases: [0.5, 0.6, 0.7], default: 0.8}
"""


@table(
    {
        text: (text, np.asarray(value))
        for text, value in {
            "cast(log([2, 3]), f64)": np.log([2.0, 3.0]),
            "cast(eye(2) * 0.1, f64)": np.eye(2) * 0.1,
            "cast(arange(0, 0.3, 0.1), f64)": np.arange(0, 0.3, 0.1),
            "cast([sum(_roots), 0.1], f64)": [ROOTS.sum(), 0.1],
            "cast(zeros([2]).at[1].set(0.1), f64)": [0, 0.1],
            "cast(split(_roots, 2)[1], f64)": ROOTS[1:],
            "cast(_roots[k - 1], f64)": ROOTS[1],
            "cast(where(yes, 0.1, 0.2), f64)": 0.1,
            "cast(sqrt([1e60, 1e-60]), f64)": [1e30, 1e-30],
            "cast(twice(), f64)": 2 * ROOTS,
            "full([2], _roots, f64)": ROOTS,
            "_one * _roots": ROOTS,
            "_roots * _one": ROOTS,
            "concat([_roots, _one])": [*ROOTS, 1, 1],
            "_roots.at[0].set(_one[0])": [1, ROOTS[1]],
            "_roots if yes else _one": ROOTS,
            "same(_roots)": ROOTS,
            "_wide": ROOTS,
            "cast(ones_like(_roots) * 0.1, f64)": [0.1, 0.1],
            "_one * gravity": [9.81, 9.81],
            "cast(steps * gravity, f64)": np.eye(2) * 0.1 * 9.81,
            "cast(narrow, f64)": np.float64(np.float32(ROOTS)),
            "cast(level, f64)": float(np.float32(0.1)),
            "_one * _rate": [0.2, 0.2],
            "cast(_case, f64)": 0.7,
            "cast(exp([100, 101]) / exp([100]), f32)": np.float32([1, math.e]),
            "cast(round(exp([20])), i64)": [round(math.exp(20))],
            "_roots": np.float32(ROOTS),
            "cast(_stated, f64)": np.float64(np.float32(ROOTS)),
            "cast(cast(_roots, f32), f64)": np.float64(np.float32(ROOTS)),
            "cast(ones([1], f32) * 0.1, f64)": [float(np.float32(0.1))],
        }.items()
    }
)
def test_digits_are_kept(case):
    assert_evaluates(SCOPE, *case)


def test_sources_carries_and_params():
    spec = """
    constants:
      q: {type: "f64[2, 2]", value: eye(2) * 0.1}
      r: {type: "f64[2]", value: roots}
    graphs:
      scaled: {params: {by: 1.0}, inputs: [a], outputs: {y: a * by}}
    nodes:
      roots: sqrt([2, 3])
      run: {loop: {times: 2, carry: {a: r}, next: {a: a * roots}}}
    outputs: {q: q, cubes: run.a, scaled: "scaled(q, by=roots[0])"}
    """
    assert_gives(
        spec, {"q": np.eye(2) * 0.1, "cubes": ROOTS**3, "scaled": np.eye(2) * 0.1 * 2**0.5}
    )


def test_random_numbers_are_those_of_their_dtype():
    found = build(
        "outputs: {a: 'cast(random_uniform(1, [4]), f64)', b: 'random_uniform(1, [4])'}"
    ).run(FEEDS)
    assert found["a"].tolist() == found["b"].tolist()


def test_a_gradient_follows_both_readings():
    spec = """
    nodes:
      w: sqrt([2, 3])
      loss: sum(square(cast(w, f64))) + cast(sum(w * v[:2]), f64)
    outputs: {g: "grad(loss, w)"}
    """
    assert_gives(spec, {"g": np.float32(2 * ROOTS + [3, 1])})


def test_a_gradient_does_not_follow_a_constant_back():
    spec = """
    constants: {a: 0.1, b: a * 3}
    outputs: {g: "grad(cast(a, f64) * b, a)"}
    """
    assert_gives(spec, {"g": 0.3})


def test_a_gradient_passes_a_stated_type_and_only_the_branch_that_is_taken():
    spec = """
    constants: {c: 3.0, zero: 0.0}
    nodes: {d: {expr: c, type: f32}}
    outputs:
      stated: grad(d * d + c, c)
      chosen: grad(cast(zero * 6 if yes else log(zero), f64), zero)
      guarded: cast(0.1 if yes else take([0.1, 0.2], 2), f32)
    """
    assert_gives(spec, {"stated": 7.0, "chosen": 6.0, "guarded": 0.1})


def test_no_f64_reaches_the_device_unasked():
    spec = {
        "graphc": 1,
        "inputs": {"x": "f16[2]"},
        "constants": {"w": [0.1, 0.2]},
        "nodes": {"loss": "sum(square(x * cast(w * 2, f16)))"},
        "outputs": {"loss": "loss", "slope": "grad(loss, w)"},
    }
    assert graphc.check(spec, target="ipu") == []


def test_a_stated_f32_does_not_become_f64():
    spec = """
    nodes:
      stated: {expr: 0.1, type: f32}
    outputs:
      y: «cast(1, f64) * stated
    """
    assert_refused(spec, "G0303")


@pytest.mark.parametrize("backend", ["numpy", "onnxruntime"])
def test_a_guarded_index_stays_guarded(backend):
    spec = {
        "graphc": 1,
        "inputs": {"i": "i64"},
        "outputs": {"y": "cast(sqrt([4, 9])[i] if i < 2 else 0.5, f64)"},
    }
    assert graphc.compile(spec).run({"i": 7}, backend)["y"] == 0.5
