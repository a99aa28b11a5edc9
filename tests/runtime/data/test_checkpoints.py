"""However a job is stopped, the same call goes on to the results of one that never was."""

import linecache
import random
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import graphc

# Any run that is lost, repeated or out of order changes both variables. Native updates `table` in
# place.
SPEC = """
graphc: 1
sizes: [n]
inputs:
  x: i64[n]
variables:
  hash: 1
  table: zeros([8192], i64)
nodes:
  new: (hash * 31 + sum(x * arange(n))) % 1000003
updates:
  hash: new
  table: table.at[new % 8192].add(hash)
outputs:
  y: x + new
  odd: x[x % 2 == 1]
  loss: cast(new, f32)
"""
ROWS = np.arange(23)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def program():
    return graphc.loads(SPEC)


def results(session, rows=ROWS, **options):
    options = {"batch": 5, "epochs": 3, "shuffle": True, "checkpoints": "kept"} | options
    outputs = session.run_each({"x": rows}, log="log.csv", **options)
    arrays = {name: array.tobytes() for name, array in {**outputs, **session.variables}.items()}
    return arrays, Path("log.csv").read_text()


def stop_after(epoch, error=KeyboardInterrupt):
    def on_progress(progress):
        if progress.ends_epoch and progress.epoch == epoch:
            raise error

    return on_progress


def first_run(session, **options):
    reports = []
    results(session, on_progress=reports.append, **options)
    return reports[0].run


@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_an_interrupt_at_any_line(program, backend):
    def interrupted_at(line):
        """Gives the lines of the job's loop that were reached, if there were fewer."""
        reached, is_running = 0, False

        def trace(frame, event, argument):
            nonlocal reached, is_running
            if "graphc_runtime" not in frame.f_code.co_filename:
                return None
            if frame.f_code.co_qualname == "Job.run":
                is_running = event != "return"
            # A real interrupt cannot come between a `with` and its exit, as one from here could.
            is_with = (
                linecache.getline(frame.f_code.co_filename, frame.f_lineno).lstrip()[:5] == "with "
            )
            reached += is_running and event == "line" and not is_with
            if reached == line:
                raise KeyboardInterrupt
            return trace

        sys.settrace(trace)
        try:
            results(program.session(backend), checkpoint_every=1e-9, epochs=1)
        finally:
            sys.settrace(None)
        return reached

    expected = results(program.session(backend), epochs=1)
    for line in random.Random(0).sample(range(1, interrupted_at(-1) * 3 // 4), 20):
        with pytest.raises(KeyboardInterrupt):
            interrupted_at(line)
        assert results(program.session(backend), epochs=1) == expected, line
        assert [path.name for path in Path().iterdir()] == ["log.csv"]


def test_a_checkpoint_does_not_read_the_data_while_another_thread_does():
    class Stream:
        """Like a file, it has one position."""

        shape, moved = (200_000,), threading.Event()

        def __getitem__(self, rows):
            self.rows = rows
            if threading.current_thread() is threading.main_thread():
                self.moved.set()
            elif rows.start:
                self.moved.wait(0.3)
            return np.arange(self.rows.start, self.rows.stop)

    session = graphc.loads("graphc: 1\nsizes: [n]\ninputs: {x: 'i64[n]'}\noutputs: [x]").session()
    options = {"batch": 50_000, "checkpoints": "kept", "checkpoint_every": 1e-9}
    assert np.array_equal(session.run_each({"x": Stream()}, **options)["x"], np.arange(200_000))


def test_a_job_goes_on_where_it_stopped(program):
    for epoch in (1, 2):
        with pytest.raises(KeyboardInterrupt):
            results(program.session(), on_progress=stop_after(epoch))
    [state] = Path("kept").glob("*/state.safetensors")
    assert program.session().load_state(state) == []
    assert first_run(program.session()) == 11


@pytest.mark.parametrize(
    "change", [{"seed": 1}, {"batch": 4}, {"epochs": 4}, {"rows": ROWS[::-1]}, "state", "spec"]
)
def test_another_job_starts_afresh_and_leaves_the_checkpoint(program, change):
    with pytest.raises(KeyboardInterrupt):
        results(program.session(), on_progress=stop_after(1))
    other = (graphc.loads(SPEC.replace("31", "37")) if change == "spec" else program).session()
    if change == "state":
        other.variables["hash"] = 2
    with pytest.warns(UserWarning, match="is of another program, state, data or options"):
        assert first_run(other, **change if isinstance(change, dict) else {}) == 1
    assert first_run(graphc.loads(SPEC + "# A comment changes nothing.").session()) == 6


def test_a_failure_leaves_no_checkpoint_but_the_log_so_far(program):
    with pytest.raises(ZeroDivisionError):
        results(program.session(), on_progress=stop_after(1, ZeroDivisionError))
    assert not Path("kept").exists()
    assert len(Path("log.csv").read_text().splitlines()) == 6


@pytest.mark.parametrize("name", ["state.safetensors", "0.rows"])
def test_a_damaged_checkpoint_is_named(program, name):
    with pytest.raises(KeyboardInterrupt):
        results(program.session(), on_progress=stop_after(1))
    [path] = Path("kept").glob(f"*/{name}")
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(graphc.InputError, match=f"delete `{path.parent}` to start"):
        results(program.session())


def test_variables_that_diverge_do_not_replace_the_last_sound_ones():
    spec = "graphc: 1\ninputs: {x: f32}\nvariables: {w: 1.0}\nupdates: {w: w * x}\noutputs: [w]"
    session = graphc.loads(spec).session()
    options = {"checkpoints": "kept", "checkpoint_every": 1e-9, "on_progress": stop_after(1)}
    with pytest.raises(KeyboardInterrupt):
        session.run_each({"x": [2, 3, np.nan, 1]}, epochs=2, **options)
    session.load_state(*Path("kept").glob("*/state.safetensors"))
    assert session.variables["w"] == 6
