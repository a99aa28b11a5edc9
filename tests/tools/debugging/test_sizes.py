"""A debugging session serves every size, and shows what the pinned build would."""

import numpy as np
import pytest

import graphc
from tests.runtime.programs import refusal

SPEC = """\
graphc: 1
sizes: [n]
inputs:
  x: f32[n]
graphs:
  fold:
    params: {m: null}
    inputs:
      v: f32[m]
    nodes:
      half: m // 2
    outputs:
      w: v[:half] + v[m - half:]
nodes:
  scale: 1 / sqrt(n)
  long: n > 2
  dims: shape(x[:, None])
  folded: fold(x)
  run:
    loop:
      scan: {v: x}
      carry: {total: x}
      next: {total: total * scale + v}
      stack: {roots: sqrt(total)}
  pick:
    if: long
    then:
      nodes: {rest: "x[3:] + ones([n - 3])"}
      outputs: {y: sum(rest)}
    else: 0.0
outputs:
  y: sum(run.roots) + sum(folded) + pick
"""
PATHS = ["n", "scale", "long", "dims", "fold.half", "folded", "run.total", "run.roots"]


def seen(session, n):
    session.watched.clear()
    session.run({"x": np.arange(n, dtype=np.float32)})
    return {
        (w.path, w.trips): (w.value.dtype, w.value.shape, w.value.tolist()) for w in session.watched
    }


def test_watched_values_have_the_shapes_and_numbers_of_each_run():
    with graphc.loads(SPEC).debug(PATHS) as session:
        for n in 4, 1, 5:
            found = seen(session, n)
            assert found == seen(graphc.loads(SPEC, params={"n": n}).debug(PATHS), n)
            assert found["dims", ()][2] == [n, 1]
            assert found["run.roots", ()][1] == (n, n)


def test_a_value_under_a_guard_shows_only_if_the_sizes_take_it():
    with graphc.loads(SPEC).debug("rest") as session:
        shapes = [[shape for _, shape, _ in seen(session, n).values()] for n in (1, 3, 5)]
    assert shapes == [[], [(0,)], [(2,)]]


@pytest.mark.parametrize("x", [[1, 2, -3], [-1], [1, np.nan]])
def test_a_nan_is_reported_as_in_the_pinned_build(x):
    found, expected = (
        refusal(
            graphc.RunError, graphc.loads(SPEC, params=params).debug(check_nan=True).run, {"x": x}
        )
        for params in ({}, {"n": len(x)})
    )
    assert str(found) == str(expected)


def test_the_profile_adds_up_the_runs_of_all_sizes():
    with graphc.loads(SPEC).debug() as session:
        for n in 2, 5:
            seen(session, n)
    assert [line.ops for line in session.profile if "roots: sqrt" in line.text] == [7]
