"""Jobs of real ranks, all on this machine."""

import json
import os
import signal
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

import graphc
from tests.cli.harness import PATIENCE_SECONDS
from tests.corpus import CASES
from tests.runtime.backends.ipu.machine import children, is_running
from tests.runtime.replicas.launching import GRAPHC, finished, mpiexec, started
from tests.runtime.replicas.programs import SKIP, SPIN, STEP, TROUBLE

RUN = [*GRAPHC, "run", "spec.yaml", "--mpi", "--state", "state"]


@pytest.fixture(autouse=True)
def old_state(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("spec.yaml").write_text(TROUBLE)
    session = graphc.load("spec.yaml").session()
    session.variables["count"] = [1, 2, 3, 4]
    session.save_state("state")
    return Path("state").read_bytes()


@pytest.mark.parametrize(
    ("ranks", "checks"),
    [
        (2, "collectives native messages_in_pieces sizes training failures state cores"),
        (4, "collectives replica_groups messages_in_pieces training failures groups"),
    ],
)
def test_sessions_with_a_communicator(ranks, checks):
    script = ["-m", "mpi4py", "-m", "tests.runtime.replicas.each_rank", *checks.split()]
    done = mpiexec("-n", ranks, sys.executable, *script)
    assert (done.returncode, done.stdout.split()) == (0, checks.split()), done.stderr


def test_run_prints_once_and_resumes():
    done = mpiexec("-n", 2, *RUN, "-i", "mode=[0,0,0,0]", "--runs", 2, "--json", "-o", "out.npz")
    assert (done.returncode, json.loads(done.stdout)) == (0, {"total": [4] * 4}), done.stderr
    assert np.load("out.npz")["total"].tolist() == [4] * 4
    session = graphc.load("spec.yaml").session()
    session.load_state("state")
    assert session.variables["count"].tolist() == [9, 10, 11, 12]


def test_the_tests_go_on_after_one_that_fails():
    Path("spec.yaml").write_text(
        TROUBLE + "tests:\n  - {inputs: {mode: [0, 0, 0, 3]}, expect: {total: [4, 4, 4, 4]}}\n"
        "  - {inputs: {mode: [0, 0, 0, 0]}, expect: {total: [4, 4, 4, 4]}}\n"
    )
    done = mpiexec(
        "-n", 2, *GRAPHC, "test", "spec.yaml", CASES / "replicas", "--mpi", "--junit", "j"
    )
    assert (done.returncode, done.stdout.count("error[G0801]")) == (1, 1), done.stderr
    assert done.stdout.endswith("4 passed, 1 failed\n")
    assert Path("j").read_text().count("<testcase") == 5


@pytest.mark.parametrize(
    ("first", "second", "status", "words"),
    [
        (f"-i mode=[{STEP},{STEP},{STEP},{SKIP}]", None, 3, "error[G1603]"),
        (f"-i mode=[{STEP},{STEP},{STEP},{SPIN}] --timeout 0.2", None, 3, "error[G0810]"),
        ("-i mode=[0,0,0,0]", "-i mode=absent.npy", 1, "note: in rank 1"),
    ],
)
def test_a_failure_ends_the_job_with_one_message(first, second, status, words, old_state):
    done = mpiexec("-n", 1, *RUN, *first.split(), ":", "-n", 1, *RUN, *(second or first).split())
    assert (done.returncode, done.stdout, done.stderr.count("error[")) == (status, "", 1)
    assert words in done.stderr
    assert "Traceback" not in done.stderr
    assert Path("state").read_bytes() == old_state


def wait_until(holds):
    give_up = time.monotonic() + PATIENCE_SECONDS
    while not holds():
        assert time.monotonic() < give_up
        time.sleep(0.02)


# Says its process id once it is inside the run.
ANNOUNCING = """\
import os, threading, time
from graphc.__main__ import run

def announce():
    while sum(thread.name.startswith("replica ") for thread in threading.enumerate()) < 2:
        time.sleep(0.01)
    os.symlink(str(os.getpid()), "running")

threading.Thread(target=announce, daemon=True).start()
run()
"""


@pytest.mark.parametrize(
    ("number", "status", "words"),
    [(signal.SIGKILL, 137, "signal 9"), (signal.SIGINT, 130, "interrupted")],
)
def test_a_signal_to_one_rank_ends_the_job(number, status, words, old_state):
    arguments = [*RUN[len(GRAPHC) :], "-i", f"mode=[{STEP},{STEP},{SPIN},{STEP}]"]
    second = [sys.executable, "-c", ANNOUNCING, *arguments]
    with started("-n", 1, *GRAPHC, *arguments, ":", "-n", 1, *second) as job:
        wait_until(lambda: Path("running").is_symlink() or job.poll() is not None)
        ranks, victim = children(job.pid), int(Path("running").readlink().name)
        assert victim in ranks
        os.kill(victim, number)
        done = finished(job)
    assert done.returncode == status, done.stderr
    assert done.stderr.count(words) == 1, done.stderr
    wait_until(lambda: not any(map(is_running, ranks)))
    assert Path("state").read_bytes() == old_state


def test_a_job_waits_its_turn_at_the_state():
    session = graphc.load("spec.yaml").session()
    with ExitStack() as jobs:
        with session.resume("state"):
            job = jobs.enter_context(started("-n", 2, *RUN, "-i", "mode=[0,0,0,0]"))
            assert "waiting for another run" in job.stderr.readline()
            session.variables["count"] = [10, 20, 30, 40]
            session.save_state("state")
        assert finished(job).returncode == 0
    session.load_state("state")
    assert session.variables["count"].tolist() == [14, 24, 34, 44]
