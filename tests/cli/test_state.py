"""`--state`: whose file it is, what may be saved there, and runs that share it."""

import json
import signal
from contextlib import ExitStack
from pathlib import Path

import pytest
from safetensors.numpy import load_file

import graphc as library
from tests.cli.harness import COUNTER, failure, files_in, finished, graphc, started

RUN = ["run", "counter.yaml", "--state", "state"]
WAITING = "waiting for another run that uses "


@pytest.fixture(autouse=True)
def after_one_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("counter.yaml").write_text(COUNTER)
    assert graphc(*RUN).status == 0


def count_of(spec):
    return json.loads(graphc("run", spec, "--state", "state", "--json").stdout)["count"]


def test_a_renamed_spec_is_told_how_to_go_on():
    before = files_in(".")
    Path("counter.yaml").rename("tally.yaml")
    assert "`name: counter`" in failure(1, "run", "tally.yaml", "--state", "state")
    assert Path("state").read_bytes() == before[Path("state")]
    Path("tally.yaml").write_text("name: counter\n" + COUNTER)
    assert count_of("tally.yaml") == 2


def test_an_edited_spec_and_its_gcir_go_on():
    Path("counter.yaml").write_text(COUNTER.replace("runs + 1", "runs + 10"))
    assert count_of("counter.yaml") == 11
    graphc("build", "counter.yaml", "-o", "other.gcir")
    assert count_of("other.gcir") == 21


def test_a_run_that_diverges_changes_no_file_unless_it_is_allowed_to():
    Path("s.yaml").write_text(
        "{graphc: 1, inputs: {x: f32}, variables: {v: 0.0}, updates: {v: v + log(x)}, outputs: [v]}"
    )
    command = ["run", "s.yaml", "--state", "s.state", "-o", "out.npz", "--json"]
    assert graphc(*command, "-i", "x=1").status == 0
    before = files_in(".")
    assert "`v` has come to hold `-inf`" in failure(3, *command, "-i", "x=0")
    assert files_in(".") == before
    assert graphc(*command, "-i", "x=0", "--allow-non-finite").status == 0
    assert graphc(*command, "-i", "x=1").stdout == '{"v": -Infinity}\n'
    assert "`v` has come to hold `nan`" in failure(3, *command, "-i", "x=-1")


def test_runs_take_turns_under_any_name_of_the_file():
    Path("link").symlink_to("state")
    session = library.load("counter.yaml").session()
    with ExitStack() as processes:
        with session.resume("state"):
            one = processes.enter_context(started(*RUN))
            other = processes.enter_context(started(*RUN[:-1], "link"))
            assert one.stderr.readline() == f"{WAITING}state\n"
            assert other.stderr.readline() == f"{WAITING}link\n"
            session.run()
            session.save_state("state")
        assert (finished(one).status, finished(other).status) == (0, 0)
    assert load_file("state")["runs"] == 4
    assert {path.name for path in Path().iterdir()} == {"counter.yaml", "state", "link"}


def test_a_killed_run_holds_no_lock():
    session = library.load("counter.yaml").session()
    with started(*RUN, "--runs", 10**12, "--watch", "y") as process:
        assert process.stdout.readline().startswith("y")
        with session.resume("state", on_wait=process.kill):
            assert process.wait() == -signal.SIGKILL
            assert session.variables["runs"] == 1
    assert {path.name for path in Path().iterdir()} == {"counter.yaml", "state"}
