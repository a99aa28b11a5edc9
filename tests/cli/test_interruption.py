"""Signals, `--timeout` and the progress bar, in real processes."""

import re
import shutil
import signal
import sys
import time
from pathlib import Path

import pytest

from tests.cli.harness import (
    PATIENCE_SECONDS,
    files_in,
    finished,
    graphc,
    graphc_process,
    on_terminal,
    started,
)
from tests.runtime.backends.ipu.machine import is_running

pytestmark = pytest.mark.slow

# The product of integer matrices is one numpy call, and at this size it takes minutes.
SPEC = """\
graphc: 1
inputs:
  trips: {type: i64, default: 1}
  fill: {type: i64, default: 0}
variables:
  runs: 0
nodes:
  spin:
    loop:
      times: trips
      carry: {v: 1}
      next: {v: v * 3 % 1000003}
  total:
    if: fill > 0
    then:
      nodes:
        square: broadcast_to(fill, [6000, 6000])
      outputs:
        total: sum(square @ square)
    else: 0
updates:
  runs: runs + 1
outputs:
  v: spin.v
  total: total
"""
RUN = ["run", "slow.yaml", "--state", "state", "-o", "out.npz"]
LONG_WORK = {
    "a loop": ["-i", f"trips={2**62}"],
    "one numpy call": ["-i", "fill=1"],
    "many runs": ["--runs", 10**12],
}
# Says when the first run has been under way for a moment, so that no test guesses at start-up.
ANNOUNCING = """
import threading
from graphc.__main__ import run as main
from graphc_runtime.backends.numpy.program import SimulatedProgram

def announce(self, arguments, run=SimulatedProgram.run):
    SimulatedProgram.run = run
    threading.Timer(0.2, print, ["running"], {"flush": True}).start()
    return run(self, arguments)

SimulatedProgram.run = announce
main()
"""
HIDE_CURSOR, SHOW_CURSOR = "\x1b[?25l", "\x1b[?25h"


@pytest.fixture(autouse=True)
def files_stay_as_they_were(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("slow.yaml").write_text(SPEC)
    assert graphc(*RUN).status == 0
    before = files_in(".")
    # A test runner in the background ignores Ctrl-C, and its children would inherit that.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    # So it is with `nohup`.
    on_hangup = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    yield
    signal.signal(signal.SIGINT, previous)
    signal.signal(signal.SIGHUP, on_hangup)
    shutil.rmtree("state.checkpoints", ignore_errors=True)
    assert files_in(".") == before


@pytest.mark.parametrize("work", LONG_WORK)
def test_ctrl_c(work):
    arguments = *RUN, *LONG_WORK[work], "--backend", "numpy"
    with started(*arguments, command=[sys.executable, "-c", ANNOUNCING]) as process:
        assert process.stdout.readline() == "running\n"
        process.send_signal(signal.SIGINT)
        status, stdout, stderr = finished(process)
    assert (status, stdout) == (130, "")
    assert re.fullmatch(r"interrupted\n(.* holds a checkpoint after run .*\n)?", stderr)


def test_ctrl_c_that_the_system_hands_to_another_thread():
    signalling = ANNOUNCING.replace('print, ["running"], {"flush": True}', "raise_signal, [SIGINT]")
    command = [sys.executable, "-c", f"from signal import SIGINT, raise_signal{signalling}"]
    result = graphc_process(*RUN, *LONG_WORK["a loop"], "--backend", "numpy", command=command)
    assert result == (130, "", "interrupted\n")


def wait_for(find):
    give_up = time.monotonic() + PATIENCE_SECONDS
    while not (found := find()):
        assert time.monotonic() < give_up
        time.sleep(0.01)
    return found


@pytest.mark.parametrize(
    ("number", "backend"),
    [(signal.SIGHUP, "numpy"), (signal.SIGTERM, "native"), (signal.SIGTERM, "onnxruntime")],
)
def test_other_signals_act_as_ctrl_c_does(number, backend):
    with started(*RUN, *LONG_WORK["a loop"], "--backend", backend) as process:
        wait_for(Path(".state.lock").exists)
        time.sleep(0.2)
        process.send_signal(number)
        assert finished(process) == (128 + number, "", f"stopped by {number.name}\n")


def test_a_signal_that_was_ignored_stays_so():
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    with started(*RUN, *LONG_WORK["a loop"]) as process:
        wait_for(Path(".state.lock").exists)
        process.send_signal(signal.SIGHUP)
        process.terminate()
        assert finished(process).status == 143


def test_sigterm_removes_a_draft_though_the_output_is_never_read(tmp_path_factory):
    spec = tmp_path_factory.mktemp("spec") / "long.yaml"
    spec.write_text("graphc: 1\noutputs:\n  y: arange(100000)\n")
    with started("run", spec, "--json", "-o", "out.npz") as process:
        wait_for(lambda: list(Path().glob(".out.npz.*.tmp")))
        process.terminate()
        assert process.wait(PATIENCE_SECONDS) == 143


@pytest.mark.parametrize("command", ["run", "test"])
def test_sigterm_ends_the_c_compiler(command, tmp_path_factory):
    folder = tmp_path_factory.mktemp("compiler")
    (folder / "s.yaml").write_text("{graphc: 1, outputs: {y: 1}, tests: [{}]}")
    (folder / "cc").write_text(
        f'#!/bin/sh\ncase "$*" in *program0.c*) ln -s $$ {folder}/pid; exec sleep 600;; esac\n'
        'exec cc "$@"\n'
    )
    (folder / "cc").chmod(0o700)
    env = {"CC": str(folder / "cc"), "GRAPHC_CACHE_DIR": str(folder / "cache")}
    with started(command, folder / "s.yaml", "--backend", "native", env=env) as process:
        wait_for((folder / "pid").is_symlink)
        process.terminate()
        assert finished(process).status == 143
    assert not is_running(int((folder / "pid").readlink().name))
    assert list((folder / "cache/native").iterdir()) == []


@pytest.mark.parametrize("work", LONG_WORK)
def test_timeout(work):
    status, stdout, stderr = graphc_process(*RUN, *LONG_WORK[work], "--timeout", 0.2)
    assert (status, stdout) == (3, "")
    assert stderr.startswith("error[G0810]: the run was stopped at its timeout of 0.2 s")
    if work == "a loop":
        assert "--> slow.yaml:" in stderr


def test_progress_shows_on_a_terminal_and_ctrl_c_gives_the_cursor_back():
    with on_terminal(*RUN, *LONG_WORK["many runs"]) as (process, terminal):
        assert "running" in terminal.read_until("running.*%")
        process.send_signal(signal.SIGINT)
        shown = terminal.read_until()
        assert finished(process)[:2] == (130, "")
    assert shown.rfind(SHOW_CURSOR) >= shown.rfind(HIDE_CURSOR)
    assert "interrupted" in shown


def test_no_progress_shows_off_a_terminal():
    stderr = graphc(*RUN, *LONG_WORK["many runs"], "--timeout", 0.8).stderr
    assert stderr.startswith("error[G0810]")
    assert "running" not in stderr
