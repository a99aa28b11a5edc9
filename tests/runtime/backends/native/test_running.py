"""Failures, interruptions, threads and forks."""

import json
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from click.testing import CliRunner

import graphc
from graphc.cli import main
from tests.runtime.backends.native.support import EAGER, NO_INLINING, native_session, program_of

ENDLESS = {"while": "k >= 0", "carry": {"k": "n"}, "next": {"k": "(k + 1) % 7"}}
ENDLESS_PROGRAMS = {
    "alone": {"nodes": {"run": {"loop": ENDLESS}}, "outputs": ["run"]},
    "on every thread": {
        "nodes": {
            "run": {
                "loop": {
                    "times": 64,
                    "index": "i",
                    "nodes": {
                        "inner": {"loop": ENDLESS | {"carry": {"k": "n * i if i > 40 else -1"}}}
                    },
                    "stack": {"all": "inner.k"},
                }
            }
        },
        "outputs": ["run"],
    },
}


@pytest.fixture(params=ENDLESS_PROGRAMS)
def endless(request):
    session = native_session(program_of(ENDLESS_PROGRAMS[request.param], {"n": 1}), EAGER)
    yield session
    assert session.run({"n": -1})


def test_timeout_stops_an_endless_loop(endless):
    with pytest.raises(graphc.RunError) as error:
        endless.run({"n": 1}, timeout=0.1)
    assert error.value.diagnostics[0].code == "G0810"
    assert "nodes.run" in error.value.diagnostics[0].file


def place_of_timeout(sections, n, thresholds=()):
    """A run that never polls ends by itself, and its timeout then has no place."""
    session = native_session(program_of(sections, {"n": n}), thresholds)
    with pytest.raises(graphc.RunError, match="G0810") as error:
        session.run({"n": n}, timeout=0.1)
    return str(error.value.diagnostics[0].file)


def squaring(times, first):
    return {"loop": {"times": times, "carry": {"j": first}, "next": {"j": "j * j + 1"}}}


def test_timeout_stops_many_calls_of_a_short_loop():
    short = {"inputs": ["a"], "nodes": {"inner": squaring("n", "a")}, "outputs": {"y": "inner.j"}}
    outer = {"times": 8000, "carry": {"k": "n"}, "next": {"k": "short(k)"}}
    sections = {"graphs": {"short": short}, "nodes": {"run": {"loop": outer}}, "outputs": ["run"]}
    assert "nodes.run" in place_of_timeout(sections, 1_000_000, NO_INLINING)


def test_timeout_stops_a_tree_of_calls():
    results = ["a * a + 1", *(f"g{n}(g{n}(a))" for n in range(32))]
    graphs = {f"g{n}": {"inputs": ["a"], "outputs": {"y": y}} for n, y in enumerate(results)}
    sections = {"graphs": graphs, "outputs": {"y": "g32(n)"}}
    assert "graphs.g" in place_of_timeout(sections, 1, NO_INLINING)


def test_timeout_stops_a_loop_around_one_with_a_negative_count(tmp_path):
    np.save(tmp_path / "count.npy", -1000)
    outer = {"times": 10**10, "carry": {"k": "n"}, "next": {"k": "inner.j"}}
    outer["nodes"] = {"inner": squaring("count", "k * k + 1")}
    sections = {"nodes": {"run": {"loop": outer}}, "outputs": ["run"]}
    sections["constants"] = {"count": {"file": str(tmp_path / "count.npy")}}
    assert "nodes.run" in place_of_timeout(sections, 1)


def test_timeout_stops_a_loop_around_one_that_may_exit_early():
    inner = squaring(100_000, "k")["loop"] | {"until": "j == 0"}
    outer = {"times": 50_000, "carry": {"k": "n"}, "next": {"k": "inner.j"}}
    outer["nodes"] = {"inner": {"loop": inner}}
    sections = {"nodes": {"run": {"loop": outer}}, "outputs": ["run"]}
    assert "nodes.run" in place_of_timeout(sections, 1)


@pytest.mark.parametrize("name", ENDLESS_PROGRAMS)
def test_ctrl_c_stops_an_endless_loop(name):
    script = f"""
import os, signal, threading
from tests.runtime.backends.native.support import EAGER, native_session, program_of
session = native_session(program_of({ENDLESS_PROGRAMS[name]}, {{"n": 1}}), EAGER)
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    session.run({{"n": 1}})
except KeyboardInterrupt:
    print("stopped", len(session.run({{"n": -1}})) > 0)
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=60
    )
    assert done.stdout == "stopped True\n", done.stderr


def test_the_first_failure_wins_when_threads_share_the_trips():
    loop = {"scan": {"i": "indices"}, "stack": {"all": "x[i] + 1"}}
    inputs = {"x": np.ones(4, "f4"), "indices": np.r_[[0] * 700, 9, [5] * 299]}
    session = native_session(
        program_of({"nodes": {"run": {"loop": loop}}, "outputs": ["run"]}, inputs), EAGER
    )
    for _ in range(50):
        with pytest.raises(graphc.RunError, match="index 9 is out of range"):
            session.run(inputs)


def square_of(size):
    x = np.random.default_rng(size).integers(-3, 4, (size, size)).astype("f4")
    return program_of({"outputs": {"y": "x @ x + 1"}}, {"x": x}), x


def test_an_arena_that_no_machine_has():
    outputs = {"y": "sum(cumsum(broadcast_to(x, [6000000, 6000000]), 0))"}
    with pytest.raises(graphc.RunError, match="out of memory"):
        program_of({"outputs": outputs}, {"x": np.float32(1)}).run({"x": 1.0}, "native")


def test_runs_on_several_threads():
    program, x = square_of(150)

    def work(number):
        return all(
            (program.run({"x": x + number}, "native")["y"] == (x + number) @ (x + number) + 1).all()
            for _ in range(30)
        )

    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(work, range(4)))


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")
def test_fork_while_the_pool_is_busy():
    program, x = square_of(150)
    busy, own, expected, is_over = (
        native_session(program),
        native_session(program),
        x @ x + 1,
        threading.Event(),
    )

    def keep_busy():
        while not is_over.is_set():
            busy.run({"x": x})

    thread = threading.Thread(target=keep_busy)
    thread.start()
    try:
        for _ in range(10):
            if not (child := os.fork()):
                signal.alarm(20)
                os._exit(
                    0 if all((own.run({"x": x})["y"] == expected).all() for _ in range(5)) else 1
                )
            assert os.waitpid(child, 0)[1] == 0
    finally:
        is_over.set()
        thread.join()


def test_inputs_of_any_layout():
    program, x = square_of(6)
    unaligned = np.frombuffer(b"\0" + x.tobytes(), "f4", offset=1).reshape(6, 6)
    session = native_session(program)
    for given in x.T, x[::-1], np.broadcast_to(x[0], (6, 6)), unaligned:
        np.testing.assert_array_equal(session.run({"x": given})["y"], given @ given + 1)


def test_a_specs_text_does_not_reach_the_source(tmp_path):
    text = '*/ #error "@{0}" \\'
    spec = {
        "graphc": 1,
        "name": text,
        "inputs": {"x": "f32[40]"},
        "assert": ['x[0] > 0 or "*/" == "@"'],
    }
    spec |= {"nodes": {"int": "x + 1", "größe": "int * 2"}, "outputs": ["int", "größe"]}
    spec["external_names"] = {"inputs": {"x": text}}
    path = tmp_path / "spec.json"
    path.write_text(json.dumps(spec))
    assert '#error "@' not in CliRunner().invoke(main, ["build", str(path), "--emit", "c"]).stdout
    assert graphc.load(path).run({text: np.ones(40)}, "native")["größe"][0] == 4


@pytest.mark.parametrize("threads", [0, "many", 1000, True])
def test_wrong_number_of_threads(threads):
    with pytest.raises(graphc.BackendError, match="from 1 to 256"):
        square_of(2)[0].session("native", threads=threads)
