"""Debugging on `native`. The interpreter, which the other tests hold to values by hand, is the
reference."""

import json

import numpy as np
import pytest

import graphc
from tests.cli import harness
from tests.runtime.programs import refusal
from tests.tools.debugging.test_sizes import PATHS, SPEC
from tests.tools.debugging.test_watch import NESTED

FOUND = """
graphc: 1
inputs: {x: "f32[600]"}
nodes:
  first: x[0]
  kept: x[x > 0]
outputs: {y: sum(kept) + first}
"""
FALLING = """
graphc: 1
inputs: {start: f32}
variables: {roots: "zeros([9000], f32)"}
graphs:
  root:
    inputs: [v]
    outputs: {y: "sum(softmax(where([true, false], sqrt(v), -inf)))"}
nodes:
  fall:
    loop:
      times: 4
      carry: {level: start, roots: roots}
      index: i
      next:
        level: level - 1
        roots: "roots.at[i].set(root(level) if i > 0 else 5.0)"
updates: {roots: fall.roots}
outputs: {y: fall.level}
"""
HEAVY_LINE = """
graphc: 1
inputs: {x: "f32[256, 256]", n: i64}
nodes:
  few: x[0] + 1
  run:
    loop:
      times: n
      carry: {h: x, total: 0.0}
      nodes:
        product: h @ x
        corner: product[0, 0] * 2
      next:
        h: product
        total: total + corner
  unused: sort(x)
outputs: {a: few, b: run.total}
"""


def seen(program, paths, feeds, backend):
    with program.debug(paths, backend=backend) as session:
        results = [session.run(feed) for feed in feeds]
    return results, [(x.path, x.trips, x.value.dtype, x.value, x.replica) for x in session.watched]


@pytest.mark.parametrize(
    ("text", "paths", "feeds"),
    [
        (NESTED, ["h", "total", "weak", "unused", "run.1.i", "/both"], [{}, {"x": 4}]),
        (SPEC, PATHS, [{"x": np.arange(n, dtype="f4") ** 2} for n in (1, 5)]),
        # The second run outgrows its room, and starts again.
        (FOUND, ["first", "kept"], [{"x": np.arange(600) - n} for n in (595, 5)]),
    ],
    ids=["nested", "sizes", "found sizes"],
)
def test_the_same_values_are_watched(text, paths, feeds):
    found, expected = (seen(graphc.loads(text), paths, feeds, x) for x in ("native", "interpreter"))
    assert expected[1]
    np.testing.assert_equal(found, expected)


def test_each_replica_is_watched():
    spec = {"graphc": 1, "target": {"replicas": 2}, "inputs": {"x": "i64"}}
    program = graphc.compile(spec | {"nodes": {"own": "x + 1"}, "outputs": ["own"]})
    _, values = seen(program, "own", [{"x": [5, 7]}], "native")
    assert {replica: value for *_, value, replica in values} == {0: 6, 1: 8}


def test_a_nan_has_the_same_report_and_changes_no_state():
    program = graphc.loads(FALLING)
    ours, theirs = (program.debug(check_nan=True, backend=x) for x in ("native", "interpreter"))
    assert ours.run({"start": 9}) == {"y": 5}
    for start in 1, np.nan:
        found, expected = (
            refusal(graphc.RunError, x.run, {"start": start}) for x in (ours, theirs)
        )
        assert str(found) == str(expected)
    assert ours.variables["roots"][:5].tolist() == [5, 1, 1, 1, 0]


@pytest.mark.parametrize("threads", [1, 3])
def test_time_goes_to_the_line_that_takes_it(threads):
    """The product is a thousand times all the rest."""
    with graphc.loads(HEAVY_LINE).debug(backend="native", threads=threads) as session:
        x = np.eye(256, dtype="f4")
        assert session.run({"x": x, "n": 0})["b"] == 0
        assert "product: h @ x" not in [line.text for line in session.profile]
        assert session.run({"x": x, "n": 100})["b"] == 200
    texts = [line.text for line in session.profile]
    assert texts[0] == "product: h @ x"
    assert "few: x[0] + 1" in texts
    assert "unused: sort(x)" not in texts


def test_the_command_watches_and_profiles(tmp_path):
    (spec := tmp_path / "spec.yaml").write_text(NESTED)
    options = ["--backend", "native", "--watch", "run.2.total", "--profile", "--json"]
    done = harness.graphc("run", spec, *options)
    assert json.loads(done.stdout) == {"y": 242}
    watched, title, headings, *_ = done.stderr.rpartition("\n\n")[2].splitlines()
    assert watched == "run.total (trip 2): i64[] = 12"
    assert title.endswith("on native")
    assert headings.split() == ["ms", "share", "line"]


def test_other_back_ends_cannot_debug():
    with pytest.raises(graphc.BackendError, match="use `interpreter` or `native`"):
        graphc.loads(NESTED).debug(backend="onnxruntime")
