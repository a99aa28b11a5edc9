import numpy as np
import pytest

import graphc
from tests.runtime.programs import refusal


def checked(expression, dtype="f32", **nodes):
    spec = {"graphc": 1, "inputs": {"x": f"{dtype}[3]"}, "nodes": nodes}
    return graphc.compile(spec | {"outputs": {"y": expression}}).debug(check_nan=True)


@pytest.mark.parametrize(
    ("expression", "x", "message", "label"),
    [
        ("sqrt(x) + 1", [1, -4, -9], "`sqrt` made a NaN", "sqrt(-4.0) is nan at [1]"),
        ("-1 / x", [1, 2, 0], "`divide` made an infinity", "divide(-1.0, 0.0) is -inf at [2]"),
        ("x - x", [1, np.inf, 0], "`subtract` made a NaN", "subtract(inf, inf) is nan at [1]"),
        ("exp(x)", [np.inf, 100, 0], "`exp` made an infinity", "exp(100.0) is inf at [1]"),
        ("sum(x)", [3e38, 3e38, 0], "`sum` made an infinity", "the result is inf"),
        ("cast(x, f16)", [1, 1e5, 0], "`cast` made an infinity", "cast(100000.0) is inf at [1]"),
        ("softmax(x)", [-np.inf] * 3, "`softmax` made a NaN", "the result is nan at [0]"),
        ("x + log(zeros([3]))", [1, 2, 3], "`log` made an infinity", "log(0.0) is -inf at [0]"),
    ],
)
def test_the_op_that_makes_it_is_named(expression, x, message, label):
    diagnostic = refusal(graphc.RunError, checked(expression).run, {"x": np.float32(x)})
    assert (diagnostic.code, diagnostic.message, diagnostic.label) == ("G1802", message, label)


@pytest.mark.parametrize("dtype", ["f16", "bf16", "f64"])
def test_every_float_dtype_is_checked(dtype):
    assert refusal(graphc.RunError, checked("log(x)", dtype).run, {"x": [1, -1, 1]}).code == "G1802"


@pytest.mark.parametrize(
    "expression",
    [
        "softmax(where(x > 0, x, -inf))",
        "max(x + full([3], -inf))",
        "pad(x, [[1, 0]], value=-inf)",
        "sqrt(x) if min(x) > 0 else x",
    ],
)
def test_masks_and_untaken_branches_pass(expression):
    session = checked(expression, unused="log(x)")
    assert not np.isnan(session.run({"x": [1, -1, 2]})["y"]).any()


def test_a_given_nan_is_reported_at_its_input():
    diagnostic = refusal(graphc.RunError, checked("x").run, {"x": [1, 2, np.nan]})
    assert diagnostic.message == "input `x` holds a NaN at [2] before the run begins"


@pytest.mark.parametrize(
    ("unroll", "note"),
    [
        (False, "in trip 2 of the loop at <text>:8:5"),
        (True, "in trip 2 of the unrolled loop `run`"),
    ],
)
def test_the_line_the_call_and_the_trip_are_given_and_no_state_changes(unroll, note):
    session = graphc.loads(f"""
graphc: 1
variables: {{level: 2.5}}
graphs:
  root: {{inputs: [v], outputs: {{r: sqrt(v)}}}}
nodes:
  run:
    loop:
      times: 5
      unroll: {unroll}
      carry: {{v: level, total: 0.0}}
      next: {{v: v - 1, total: total + root(v - 1)}}
updates: {{level: run.v}}
outputs: {{y: run.total}}
""").debug(check_nan=True)
    diagnostic = refusal(graphc.RunError, session.run)
    assert diagnostic.span.line == 5
    assert diagnostic.notes == ("in the graph called at <text>:12:39", note)
    assert session.variables["level"] == 2.5
