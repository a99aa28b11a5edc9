"""`float: f64`."""

import numpy as np
import pytest

import graphc
from tests.compiler.harness import V, assert_evaluates, assert_refused, build, f32, table

SCOPE = """
float: f64
constants:
  c: [0.1, 0.2, 0.3]
  single: {type: f32, value: 0.1}
  double: {type: f64, value: 0.1}
variables: {w: 0.1}
graphs:
  tenths: {outputs: {t: 'ones([3]) * 0.1'}}
  typed: {inputs: {a: 'f32[3]'}, outputs: [a]}
nodes:
  run: {loop: {times: k, carry: {t: 0.0}, next: {t: t + 0.1}}}
  stated: {expr: 0.1, type: f64}
"""
C = np.array([0.1, 0.2, 0.3])

VALUES = {
    "0.1": np.float64(0.1),
    "[0.1, 2]": np.array([0.1, 2]),
    "3": 3,
    "c": C,
    "w": np.float64(0.1),
    "single": f32(0.1),
    "run.t": np.float64(0.2),
    "0.1 if yes else 0.2": np.float64(0.1),
    "where([yes, no], 0.1, 0.2)": C[:2],
    "sqrt([2, 3])": np.sqrt([2, 3]),
    "zeros([2])": np.zeros(2),
    "ones([2], f32)": f32([1, 1]),
    "ones_like(0.5)": np.float64(1),
    "full([2], 0.1)": np.full(2, 0.1),
    "eye(2)": np.eye(2),
    "arange(0, 0.25, 0.1)": np.arange(0, 0.25, 0.1),
    "arange(2)": [0, 1],
    "one_hot(k, 3)": np.eye(3)[2],
    "all(random_normal(1, [3]) == random_normal(1, [3], f64))": True,
    "grad(sum(c * c), c)": 2 * C,
    "v * 0.1": V * f32(0.1),
    "v * c": V * f32(C),
    "c * one_hot(k, 3) + v": f32(C) * f32([0, 0, 1]) + V,
    "tenths() * v": V * f32(0.1),
    "typed(c)": f32(C),
    "[c[0], v[0]]": f32([0.1, 3]),
    "c if yes else v": f32(C),
    "(c if yes else -c) * v": V * f32(C),
}


@table({text: (text, value) for text, value in VALUES.items()})
def test_values(case):
    assert_evaluates(SCOPE, *case)


@pytest.mark.parametrize("typed", ["double", "stated", "w", "cast(c, f64)", "run.t"])
def test_a_stated_f64_does_not_give_way(typed):
    with pytest.raises(graphc.SpecError, match=r"f32.*f64"):
        build(f"{SCOPE}outputs:\n  y: v * {typed}")


def test_another_dtype_is_refused():
    assert_refused("float: «f16\noutputs: {y: x}", "G0112 f64")


def test_imports_follow_unless_they_say_otherwise(tmp_path):
    library = "graphc: 1\nimports: {nn: 'std:nn'}\nconstants: {c: 0.1}\noutputs:\n  c: c\n"
    library += "  w: nn.dense_init(0, 2, 2).weight\n"
    (tmp_path / "follows.yaml").write_text(library)
    (tmp_path / "single.yaml").write_text(f"{library}float: f32\n")
    (tmp_path / "main.yaml").write_text(
        "graphc: 1\nfloat: f64\nimports: {a: follows.yaml, b: single.yaml}\n"
        "outputs: {a: a(), b: b()}"
    )
    found = graphc.load(tmp_path / "main.yaml").run({})
    dtypes = {name: str(value.dtype) for name, value in found.items()}
    assert dtypes == {"a.c": "float64", "a.w": "float64", "b.c": "float32", "b.w": "float32"}
    assert found["a.c"] == 0.1
