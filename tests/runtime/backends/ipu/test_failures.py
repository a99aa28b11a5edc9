"""What the IPU back ends do when the stand-in for PopART fails, and what they leave behind."""

import gc
import os
import signal
import sys
from pathlib import Path

import pytest

import graphc
from tests.cli import harness
from tests.runtime.backends.ipu.machine import (
    COMPILE_FAILS,
    COUNTER,
    Machine,
    children,
    held,
    is_running,
    wait_until,
)
from tests.runtime.programs import refusal, values_of

RUN = ["run", "counter.yaml", "--backend", "ipu", "--state", "state"]
# A call into C that keeps Python's lock and never returns, like a long compile.
COMPILE_HANGS = """
import ctypes

def hang(*arguments):
    open("compiling", "w").close()
    ctypes.PyDLL(None).pause()

popart.InferenceSession.prepareDevice = hang
"""
RUN_HANGS = COMPILE_HANGS.replace("prepareDevice", "run").replace("compiling", "running")


@pytest.fixture(autouse=True)
def machine(sdk_python, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("counter.yaml").write_text(COUNTER)
    gc.collect()
    before = held()
    yield Machine(sdk_python, tmp_path, monkeypatch)
    assert held() == before


def new_session():
    return graphc.loads(COUNTER).session("ipu")


def failure_that_keeps_the_state():
    assert harness.graphc("run", "counter.yaml", "--state", "state").status == 0
    before = Path("state").read_bytes()
    message = harness.failure(3, *RUN)
    assert Path("state").read_bytes() == before
    return message


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"STANDIN_IPUS": 0}, ["G1402", "1 IPU", "ipu-model"]),
        ({"STANDIN_OUT_OF_MEMORY": 1}, ["G1404", "graphc check --target ipu", "tile"]),
        ({"STANDIN_DIE_IN": "prepareDevice"}, ["G1406", "SIGABRT"]),
        ({"STANDIN_DIE_IN": "run"}, ["G1406", "SIGABRT"]),
    ],
    ids=["no device", "out of memory", "death in the compile", "death in a run"],
)
def test_a_failure_has_a_code_and_the_status_3(machine, variables, words):
    machine.set(**variables)
    message = failure_that_keeps_the_state()
    assert [word for word in words if word not in message] == []


def test_a_death_in_a_test_is_not_that_tests_failure(machine):
    machine.set(STANDIN_DIE_IN="run")
    Path("counter.yaml").write_text(COUNTER + "tests:\n  - expect: {count: 1}\n")
    assert "G1406" in harness.failure(3, "test", "counter.yaml", "--backend", "ipu")


def test_a_run_with_64_bit_integers_needs_no_warning():
    result = harness.graphc(*RUN)
    assert (result.status, result.stderr) == (0, "")


def test_a_compile_error_is_passed_on_and_the_device_released(machine):
    machine.alter(COMPILE_FAILS)
    message = failure_that_keeps_the_state()
    assert "G1405]: PopART could not compile the program: Could not lower an op" in message
    assert machine.events() == ["attach", "detach"]


@pytest.mark.parametrize(
    ("report", "shown"), [("lambda self: 'Tile 7\\n  code'", True), ("failing('none')", False)]
)
def test_out_of_memory_gives_the_summary_if_there_is_one(machine, report, shown):
    machine.set(STANDIN_OUT_OF_MEMORY=1)
    machine.alter(f"popart.OutOfMemoryException.getSummaryReport = {report}")
    found = refusal(graphc.BackendError, new_session)
    assert (found.code, found.notes[-2:] == ("Tile 7", "  code")) == ("G1404", shown)
    assert machine.events()[-1] == "detach"


def test_another_chip_is_refused_and_released(machine):
    program = graphc.loads(COUNTER + "target: {chip: c600}\n")
    found = refusal(graphc.BackendError, program.session, "ipu")
    assert (found.code, machine.events()) == ("G1403", ["attach", "detach"])


def test_heavy_logging_blocks_nothing_and_its_tail_explains_a_death(machine):
    machine.alter(
        "def run(*arguments):\n"
        "    for descriptor in (1, 2):\n"
        "        os.write(descriptor, b'noise\\n' * 500_000 + b'link down \\xff\\x1b[2J\\n')\n"
        "    os._exit(7)\n"
        "popart.InferenceSession.run = run"
    )
    message = failure_that_keeps_the_state()
    assert "ended with the status 7" in message
    assert "it wrote: link down \ufffd\\x1b[2J" in message
    assert message.count("noise") < 10


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ("outputs: {y: 'cast(x, f64) * 2'}", "G12"),
        ("outputs: {y: 'x[:, None] @ x[None]'}", "G1301"),
    ],
)
def test_what_the_device_cannot_take_is_refused_before_any_compile(machine, change, code):
    Path("spec.yaml").write_text(f"graphc: 1\ninputs:\n  x: f32[20000]\n{change}\n")
    with pytest.raises(graphc.BackendError) as caught:
        graphc.load("spec.yaml").session("ipu")
    assert {(d.code[: len(code)], d.line) for d in caught.value.diagnostics} == {(code, 4)}
    assert machine.events() == []
    without_sdk = graphc.load("spec.yaml").session
    assert refusal(graphc.BackendError, without_sdk, "ipu", ipu_python="missing").code == "G1401"


def test_state_outlasts_a_crash(machine):
    machine.set(STANDIN_DIE_IN="run:2")
    with new_session() as session:
        session.run()
        assert refusal(graphc.RunError, session.run).code == "G1406"
        machine.set(STANDIN_IPUS=0, STANDIN_DIE_IN=None)
        assert refusal(graphc.RunError, session.run).code == "G1402"
        machine.set(STANDIN_IPUS=None)
        assert values_of(session.run()) == {"before": [1, 2], "count": 2}
    assert (machine.events().count("compile"), machine.events().count("cache_hit")) == (1, 1)


def test_an_error_in_a_run_changes_no_variable(machine):
    machine.alter("popart.InferenceSession.run = failing('Host sync timed out')")
    with new_session() as session:
        found = refusal(graphc.RunError, session.run)
    assert found.message == "PopART could not run the program: Host sync timed out"
    assert values_of(session.variables) == {"total": [0, 0], "runs": 0}


def test_a_runner_that_is_killed_between_runs_is_replaced():
    others = children()
    with new_session() as session:
        session.run()
        [runner] = children() - others
        os.kill(runner, signal.SIGKILL)
        assert "SIGKILL" in refusal(graphc.RunError, session.run).message
        assert session.run()["count"] == 2


def test_a_timeout_ends_the_runner_and_the_next_run_starts_another(machine):
    others = children()
    machine.set(STANDIN_HANG_IN="run")
    with new_session() as session:
        assert refusal(graphc.RunError, session.run, timeout=0.2).code == "G0810"
        assert children() == others
        machine.set(STANDIN_HANG_IN=None)
        assert session.run()["count"] == 1


def test_after_ctrl_c_the_next_run_starts_another_runner(machine):
    machine.alter(
        "import signal\n"
        "if not os.path.exists('interrupted'):\n"
        "    def run(*arguments):\n"
        "        open('interrupted', 'w').close()\n"
        "        os.kill(os.getppid(), signal.SIGUSR1)\n"
        "        signal.pause()\n"
        "    popart.InferenceSession.run = run"
    )
    earlier = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with new_session() as session:
            with pytest.raises(KeyboardInterrupt):
                session.run()
            assert session.run()["count"] == 1
    finally:
        signal.signal(signal.SIGUSR1, earlier)


@pytest.mark.parametrize(
    ("code", "mark", "stop", "status"),
    [
        (RUN_HANGS, "running", signal.SIGINT, 130),
        (COMPILE_HANGS, "compiling", signal.SIGINT, 130),
        (COMPILE_HANGS, "compiling", signal.SIGKILL, -signal.SIGKILL),
    ],
    ids=["ctrl-c in a run", "ctrl-c in the compile", "killed in the compile"],
)
def test_the_runner_ends_with_the_command(machine, code, mark, stop, status):
    machine.alter(code)
    with harness.started(*RUN) as process:
        wait_until(Path(mark).exists)
        [runner] = children(process.pid)
        process.send_signal(stop)
        assert harness.finished(process).status == status
    wait_until(lambda: not is_running(runner))
    assert not Path("state").exists()


def test_a_forked_copy_leaves_the_runner_to_its_parent():
    script = (
        "import graphc, os, sys\n"
        "session = graphc.load('counter.yaml').session('ipu')\n"
        "os.waitpid(os.fork() or sys.exit(), 0)\n"
        "print(session.run()['count'])"
    )
    assert harness.graphc_process("-c", script, command=[sys.executable]).stdout == "1\n"


def test_a_dropped_session_detaches(machine):
    new_session().run()
    assert machine.events()[-1] == "detach"
