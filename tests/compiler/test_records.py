"""Records, wherever a value goes."""

import numpy as np
import pytest

from tests.compiler.harness import (
    V,
    as_output,
    assert_evaluates,
    assert_gives,
    assert_refused,
    f32,
)

SCOPE = """
params: {cfg.a: 1, cfg.b: 2.5}
constants:
  net.w: [1.0, 2.0]
  net.b: 0.5
  rows.0: [1.0, 2.0]
  rows.1: [3.0, 4.0]
  layers.0.w: 1.0
  layers.1.w: 2.0
  twice: "[net, net * 2]"
graphs:
  two: {inputs: [a], outputs: [p: a, q: a * 2]}
  affine: {inputs: [m.w: "f32[2]", m.b: f32, a], outputs: {y: m.w * a + m.b}}
"""

VALUES = {
    "net - 0.5 * net": {"w": [0.5, 1.0], "b": 0.25},
    "where(net > 0.7, net, 0)": {"w": [1.0, 2.0], "b": 0.0},
    "zeros_like(net, i64)": {"w": [0, 0], "b": 0},
    "cast(cfg, f16)": {"a": np.float16(1), "b": np.float16(2.5)},
    "v * (cfg * 2).b": 5 * V,
    "sum(leaves(sum(square(net))))": 5.25,
    "stack([net, net * 2], axis=-1)": {"w": [[1.0, 2.0], [2.0, 4.0]], "b": [0.5, 1.0]},
    "stack(layers)": {"w": [1.0, 2.0]},
    "concat(rows)": [1.0, 2.0, 3.0, 4.0],
    "layers[len(layers) - 1].w + layers[-2].w": 3.0,
    "[layers[1], layers[0]]": {"0.w": 2.0, "1.w": 1.0},
    "twice[1].b": 1.0,
    "two(v)[1]": 2 * V,
    "topk(v, 2)": {"values": [3.0, 2.0], "indices": [0, 2]},
    "affine(net, 2)": [2.5, 4.5],
    "affine(a=2, m=record(w=[1, 1], b=0))": [2.0, 2.0],
    "net if no else record(w=[0, 1], b=0)": {"w": [0.0, 1.0], "b": 0.0},
    "net == null": False,
}

MISTAKES = {
    "«net + rows": "G0314 different fields",
    "«net @ v": "G0310 select a field",
    "«net * k": "G0303 in the field `b`",
    "two(v).«z": "G0207 `p` and `q`",
    "layers[«k]": "G0309 unroll: true",
    "«[net, net][k]": "G0309 unroll: true",
    "«layers[2]": "G0207 `0` and `1`",
    "«len(net)": "G0310 a record of `b` and `w`",
    "affine(«record(w=net.w), 1)": "G0207 no field `b`",
    "net if no else «record(w=[0, 1], b=k)": "G0410 in the result `b`",
}


@pytest.mark.parametrize("expression", VALUES)
def test_value(expression):
    assert_evaluates(SCOPE, expression, VALUES[expression])


@pytest.mark.parametrize("expression", MISTAKES)
def test_mistake(expression):
    assert_refused(as_output(SCOPE, expression), MISTAKES[expression])


def test_leaves_sort_numbers_by_value():
    fields = ", ".join(f"w.{number}: {number}" for number in range(12))
    assert_evaluates(f"constants: {{{fields}}}", "leaves(w)", list(range(12)))


def test_feeds_and_outputs_use_dotted_names():
    spec = "inputs: {p.a: f32, p.b.0: 'f32[3]'}\noutputs: {q: p * 2}"
    assert_gives(spec, {"q.a": 2.0, "q.b.0": 2 * V}, {"p.a": f32(1), "p.b.0": V})


def test_unpacking():
    spec = """
    nodes:
      best, at: topk(v, 1)
      head, tail: split(v, [1, 2])
    outputs: [best, at, head, tail]
    """
    assert_gives(spec, {"best": [3.0], "at": [0], "head": V[:1], "tail": V[1:]})


def test_what_cannot_be_unpacked():
    spec = """
    nodes:
      «a, b: v
      «c, d: split(v, 3)
      «e, f: record(p=1, q=2)
    outputs: [a, c, e]
    """
    assert_refused(spec, "G0218 f32[3]", "G0218 3 items", "G0214 no order")
