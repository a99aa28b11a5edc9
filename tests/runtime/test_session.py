"""Variables, who owns which array, and runs that do not finish."""

import itertools
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest

import graphc
from graphc_runtime.timeouts import Deadline, Timeout
from tests.runtime.programs import ACCUMULATOR, BACKENDS, FOR_EVER, refusal, values_of

AFTER_ONE_RUN = {"runs": 1, "total": [1, 2]}


@pytest.fixture(params=BACKENDS)
def backend(request):
    return request.param


@pytest.fixture
def session(backend):
    session = graphc.loads(ACCUMULATOR).session(backend)
    session.run()
    return session


@pytest.fixture
def eager_switching():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(before)


def test_variables_last_from_run_to_run(session):
    outputs = session.run({"x": [10, 20], "trips": 2})
    assert values_of(outputs) == {"before": [1, 2], "after": [21, 42], "quotient": 2}
    assert values_of(session.variables) == {"runs": 2, "total": [21, 42]}


def test_sessions_share_no_state(backend):
    program = graphc.loads(ACCUMULATOR)
    one, other = program.session(backend), program.session(backend)
    one.run()
    assert values_of(other.variables) == {"runs": 0, "total": [0, 0]}


def test_a_variable_can_be_assigned(session):
    session.variables["total"] = np.float64([5, 6])
    np.testing.assert_array_equal(session.run()["after"], np.float32([6, 8]), strict=True)


@pytest.mark.parametrize(
    ("name", "value", "code"),
    [("totl", [1, 2], "G0702"), ("total", 0, "G0703"), ("runs", 0.5, "G0704")],
)
def test_a_wrong_assignment_changes_nothing(session, name, value, code):
    assert refusal(graphc.InputError, session.variables.__setitem__, name, value).code == code
    assert values_of(session.variables) == AFTER_ONE_RUN


def test_variables_are_a_mapping(session):
    assert (len(session.variables), "total" in session.variables) == (2, True)
    assert session.variables.get("totl") is None
    with pytest.raises(KeyError, match="did you mean `total`"):
        session.variables["totl"]


def test_a_closed_session_keeps_its_variables_and_does_not_run(session):
    with session as entered:
        assert entered is session
    session.close()
    assert refusal(graphc.RunError, session.run).code == "G0821"
    assert values_of(session.variables) == AFTER_ONE_RUN


ALIASES = """\
graphc: 1
inputs:
  x: f32[2, 2]
  fallback: {type: "f32[2]", default: [7, 8]}
constants:
  c: [1.0, 2.0]
variables:
  last: zeros([2, 2])
  grown: zeros([2, 2])
nodes:
  run:
    loop:
      times: 2
      carry: {v: x, g: grown}
      next: {v: "v.at[0].add(1)", g: g + v}
updates: {last: x, grown: run.g}
outputs:
  same: x
  again: x
  view: x.T
  row: x[0]
  constant: c
  default: fallback
  old: last
  changed: run.v
  new: run.g
"""


@pytest.mark.parametrize("optimize", [False, True])
def test_arrays_that_cross_the_interface_share_nothing(backend, optimize):
    session = graphc.loads(ALIASES, optimize=optimize).session(backend)
    x, assigned = np.float32([[1, 2], [3, 4]]), np.ones((2, 2), np.float32)
    session.variables["grown"] = assigned
    first, read = session.run({"x": x}), session.variables["grown"]
    kept = values_of(first)
    second = session.run({"x": x * 2})
    assert values_of(first) == kept
    assert (x.tolist(), assigned.tolist()) == ([[1, 2], [3, 4]], [[1, 1], [1, 1]])
    assert read.tolist() == [[4, 6], [7, 9]]

    arrays = [x, assigned, read, *first.values(), *second.values()]
    assert not any(np.shares_memory(*pair) for pair in itertools.combinations(arrays, 2))
    for array in (*arrays, session.variables["last"]):
        array[...] = np.nan
    third = values_of(session.run({"x": np.zeros((2, 2))}))
    assert (third["constant"], third["default"]) == ([1, 2], [7, 8])
    assert (third["old"], third["new"]) == ([[2, 4], [6, 8]], [[10, 16], [19, 25]])


def test_a_variable_does_not_follow_the_input_that_it_was_set_to(backend):
    session, x = graphc.loads(ALIASES).session(backend), np.ones((2, 2), np.float32)
    session.run({"x": x})
    x[...] = 5
    assert session.variables["last"].tolist() == [[1, 1], [1, 1]]


def assert_untouched_and_usable(session):
    assert values_of(session.variables) == AFTER_ONE_RUN
    assert session.run()["after"].tolist() == [2, 4]


def test_a_failed_run_changes_no_variable(session):
    diagnostic = refusal(graphc.RunError, session.run, {"trips": 3, "divisor": 0})
    assert (diagnostic.code, diagnostic.line) == ("G0802", len(ACCUMULATOR.splitlines()))
    assert_untouched_and_usable(session)


def test_a_run_that_times_out_changes_no_variable(session):
    diagnostic = refusal(graphc.RunError, session.run, FOR_EVER, timeout=0.02)
    assert diagnostic.code == "G0810"
    assert "0.02 s" in diagnostic.message
    assert_untouched_and_usable(session)


def test_an_interrupted_run_changes_no_variable(session):
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.05, 0.5)
            session.run(FOR_EVER)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
    assert_untouched_and_usable(session)


@pytest.mark.parametrize(
    "timeout", [60, np.float32(60), float("inf"), pytest.param(1 << 2000, id="huge")]
)
def test_a_timeout_that_is_not_reached(session, timeout):
    assert session.run(timeout=timeout)["after"].tolist() == [2, 4]


@pytest.mark.parametrize("timeout", [0, -1, float("nan"), "5"])
def test_a_timeout_is_a_positive_number(session, timeout):
    assert "timeout" in refusal(graphc.InputError, session.run, timeout=timeout).message
    assert_untouched_and_usable(session)


def test_an_interrupt_that_python_drops_is_repeated():
    def spin(_):
        for _ in itertools.count():
            pass

    def drop_the_first(_):
        with suppress(Timeout):
            spin(None)
        spin(None)

    with pytest.raises(Timeout), Deadline(0.05) as deadline:
        deadline.run(drop_the_first, None)


def test_a_timeout_stops_its_own_thread_only(backend):
    program = graphc.loads(ACCUMULATOR)
    with ThreadPoolExecutor(1) as pool:
        stopped = pool.submit(program.run, FOR_EVER, backend, timeout=0.05)
        while not stopped.done():
            assert program.run({"trips": 3}, backend)["after"].tolist() == [3, 6]
    assert refusal(graphc.RunError, stopped.result).code == "G0810"


@pytest.mark.usefixtures("eager_switching")
def test_threads_that_share_a_session_lose_no_update(session):
    with ThreadPoolExecutor(4) as pool:
        seen = pool.map(lambda _: session.run({"trips": 5})["before"][0], range(100))
    assert sorted(seen) == list(range(1, 501, 5))
    assert values_of(session.variables) == {"runs": 101, "total": [501, 1002]}


def test_an_assignment_during_a_run_is_not_lost(session):
    def assign():
        session.variables["total"] = [100, 100]

    assigner = threading.Thread(target=assign)

    class StartsTheAssigner:
        """Read while the run is under way, just before the run reads the variables."""

        def __array__(self, dtype=None, copy=None):
            assigner.start()
            assigner.join(0.1)
            return np.float32([1, 1])

    assert session.run({"x": StartsTheAssigner()})["after"].tolist() == [2, 3]
    assigner.join()
    assert session.variables["total"].tolist() == [100, 100]


@pytest.mark.usefixtures("eager_switching")
def test_threads_that_share_a_program_do_not_mix_their_arrays(backend):
    program = graphc.loads("""
graphc: 1
params: {n: 1}
inputs: {x: "f32[n]"}
nodes:
  run:
    loop:
      times: 20
      carry: {v: zeros_like(x)}
      next: {v: (v + x * 2) - x}
outputs: {y: run.v}
""")

    def is_right(value):
        x = np.full(2000 + value % 3, value, np.float32)
        return np.array_equal(program.run({"x": x}, backend)["y"], x * 20)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_right, range(60)))
