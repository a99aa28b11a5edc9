"""Whatever happens to one replica ends the run, changes no variable and leaves no thread."""

import _thread
import threading

import pytest

import graphc
from tests.runtime.replicas.programs import FAIL, OTHER, SKIP, SPIN, STEP, TROUBLE


def replica_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("replica ")]


@pytest.fixture(params=["numpy", "interpreter", "native"])
def session(request):
    with graphc.loads(TROUBLE).session(request.param) as session:
        yield session
        assert replica_threads() == []
        assert session.variables["count"].tolist() == [0] * 4
        assert session.run({"mode": [STEP] * 4})["total"].tolist() == [4] * 4


def failure_of(session, modes, **options):
    with pytest.raises(graphc.RunError) as raised:
        session.run({"mode": modes}, **options)
    [diagnostic] = raised.value.diagnostics
    return diagnostic


def test_replicas_that_go_different_ways(session):
    found = failure_of(session, [STEP, SKIP, STEP, OTHER])
    assert (found.code, found.line) == ("G1603", 17)
    assert found.notes == (
        "replicas 0 and 2 reached the `all_reduce` of i64[] at <text>:17:11",
        "replica 1 finished",
        "replica 3 reached the `all_reduce` of i64[] at <text>:18:11",
    )


def test_a_failure_comes_before_the_disorder_that_it_causes(session):
    found = failure_of(session, [STEP, FAIL, SKIP, FAIL])
    assert (found.code, found.notes) == ("G0801", ("in replicas 1 and 3",))


def test_a_failure_stops_a_replica_that_would_never_end(session):
    found = failure_of(session, [SPIN, STEP, FAIL, STEP])
    assert (found.code, found.notes) == ("G0801", ("in replica 2",))


def test_the_timeout(session):
    assert failure_of(session, [STEP, STEP, SPIN, STEP], timeout=0.1).code == "G0810"


def test_ctrl_c(session):
    def interrupt_once_running():
        while len(replica_threads()) < 4:
            threading.Event().wait(0.01)
        _thread.interrupt_main()

    if threading.current_thread() is not threading.main_thread():
        pytest.skip("only the main thread is interrupted")
    threading.Thread(target=interrupt_once_running, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        session.run({"mode": [STEP, SPIN, STEP, STEP]})
