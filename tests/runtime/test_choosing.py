"""The back end `auto`."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

import graphc
from graphc.cli import main
from graphc_runtime.analysis import slowness
from graphc_runtime.choosing import FallbackWarning

SUMS = """
graphc: 1
sizes: [n]
inputs: {x: "i64[n]"}
nodes:
  run: {loop: {times: n * n, index: i, carry: {total: 0}, next: {total: total + i + 1}}}
outputs: {total: run.total}
tests:
  - {name: few, inputs: {x: [0, 0]}, expect: {total: 10}}
"""
COUNTING = """
graphc: 1
inputs: {n: i64}
variables: {seen: "zeros([8192], i64)"}
nodes:
  marked: seen.at[3].add(1)
  run: {loop: {while: k < n, carry: {k: "marked[3] * 0"}, next: {k: k + 1}}}
updates: {seen: marked}
outputs: {k: run.k}
"""
BEYOND_THE_SIMULATOR = 200_000_000


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("GRAPHC_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(slowness, "_LEAST_COMPILE", 0.05)


@pytest.fixture
def patient(monkeypatch):
    monkeypatch.setattr(slowness, "_LEAST_COMPILE", 1000.0)


def summed(session, n):
    assert session.run({"x": np.zeros(n, "i8")}) == {"total": n**2 * (n**2 + 1) // 2}
    return session.backend


def test_the_sizes_of_a_run_decide():
    session = graphc.loads(SUMS).session("auto")
    assert [summed(session, n) for n in (3, 5000, 3)] == ["numpy", "native", "native"]


def test_small_losses_add_up(monkeypatch):
    monkeypatch.setattr(slowness, "_PYTHON_OP", 1e-4)
    session = graphc.loads(SUMS).session("auto")
    used = [summed(session, 3) for _ in range(100)]
    assert (used[0], used[-1]) == ("numpy", "native")


def test_a_long_run_starts_again_and_counts_once():
    session = graphc.loads(COUNTING).session("auto")
    assert session.run({"n": BEYOND_THE_SIMULATOR}) == {"k": BEYOND_THE_SIMULATOR}
    assert session.backend == "native"
    session.run({"n": 1})
    assert session.variables["seen"].sum() == 2


def test_replicas_start_again_together():
    session = graphc.loads(COUNTING + "target: {replicas: 2}").session("auto", threads=2)
    assert session.run({"n": [1, BEYOND_THE_SIMULATOR]})["k"].tolist() == [1, BEYOND_THE_SIMULATOR]
    assert session.variables["seen"].sum(axis=1).tolist() == [1, 1]


@pytest.mark.usefixtures("patient")
def test_a_short_run_compiles_nothing_but_takes_what_is_cached(tmp_path):
    def backend():
        session = graphc.loads(COUNTING).session("auto")
        assert session.run({"n": 5}) == {"k": 5}
        return session.backend

    assert backend() == "numpy"
    assert not list(tmp_path.rglob("*.so"))
    graphc.loads(COUNTING).session("native")
    assert backend() == "native"


def test_a_timeout_holds_after_the_move():
    session = graphc.loads(COUNTING).session("auto")
    with pytest.raises(graphc.RunError, match="G0810"):
        session.run({"n": 2**62}, timeout=0.5)
    assert not session.variables["seen"].any()


@pytest.mark.parametrize(
    ("text", "feeds", "result"),
    [(SUMS, {"x": [0] * 1000}, 500_000_500_000), (COUNTING, {"n": 5_000_000}, 5_000_000)],
    ids=["foreseen", "found out"],
)
def test_without_a_compiler_it_says_so_once(text, feeds, result, monkeypatch):
    monkeypatch.setenv("CC", "no-such-cc")
    session = graphc.loads(text).session("auto")
    with pytest.warns(FallbackWarning, match="no-such-cc") as caught:
        results = [[*session.run(feeds).values()] for _ in range(2)]
    assert (results, session.backend, len(caught)) == ([[result]] * 2, "numpy", 1)


@pytest.mark.parametrize("options", [{"threads": 0}, {"providers": ["cpu"]}])
def test_wrong_options_are_refused_at_once(options):
    with pytest.raises(graphc.BackendError, match="G0823"):
        graphc.loads(SUMS).session("auto", **options)


def test_the_command_says_which_ran(tmp_path, monkeypatch):
    monkeypatch.setattr(slowness, "_PYTHON_OP", 1e-4)
    (spec := tmp_path / "sums.yaml").write_text(SUMS)

    def told(*options):
        done = CliRunner().invoke(main, ["run", str(spec), "-i", "x=[0, 0]", "--json", *options])
        assert json.loads(done.stdout) == {"total": 10}
        return done.stderr.rpartition("\n\n")[2]

    assert told() == CliRunner().invoke(main, ["test", str(spec)]).stderr == "ran on numpy\n"
    assert told("--runs", "500") == "ran on native\n"
    assert told("--backend", "numpy") == ""
