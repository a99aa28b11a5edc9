"""What every rank does in `test_mpi.py`. Each check that passes prints its name on rank 0."""

import os
import sys
from pathlib import Path
from unittest import mock

import numpy as np
from mpi4py import MPI
from threadpoolctl import threadpool_info

import graphc
from graphc_runtime.replicas.launch import ranks_of
from graphc_runtime.timeouts import NEVER
from tests.runtime.replicas import programs
from tests.runtime.replicas.programs import FAIL, OTHER, SKIP, SPIN, STEP, TROUBLE

WORLD = MPI.COMM_WORLD
IS_LAST = WORLD.rank == WORLD.size - 1


def error_of(work, *arguments, **options):
    """The one that every rank has raised."""
    try:
        work(*arguments, **options)
    except graphc.Error as error:
        [text] = set(WORLD.allgather(f"{type(error).__name__}: {error}"))
        return text
    raise AssertionError("nothing was raised")


def collectives(backend="numpy"):
    for shape in (4, 3), (4, 5003):
        x = programs.uneven(4, *shape)
        with programs.every_collective(4, shape).session(backend, communicator=WORLD) as session:
            programs.check_every_collective(session.run({"x": x}), x)


def replica_groups():
    for keywords in programs.GROUPS:
        programs.check_groups(keywords, communicator=WORLD)


def native():
    collectives("native")


@mock.patch("graphc_runtime.thresholds.LARGEST_MPI_BYTES", 9999)
def messages_in_pieces():
    collectives()
    x = programs.uneven(4, 20001)
    built = programs.program(
        4, {"x": "f32[20001]", "e": "f32[0]"}, {"y": "all_reduce(x)", "z": "all_gather(e)"}
    )
    found = built.run({"x": x, "e": np.zeros((4, 0))}, communicator=WORLD)
    assert (found["y"] == programs.in_order("sum", x)).all()
    assert found["z"].shape == (4, 4, 0)


def sizes():
    for backend in "numpy", "interpreter", "native":
        session = programs.open_collectives(4).session(backend, communicator=WORLD)
        # As many bytes on each rank, so that only the sizes tell the messages apart.
        text = error_of(session.run, {"x": programs.uneven(4, *((8, 1) if IS_LAST else (4, 2)))})
        assert "G1612" in text
        assert f"rank {WORLD.size - 1} got inputs with m = 1, n = 8" in text, text
        for shape in (4, 3), (0, 3), (8, 5003):
            x = programs.uneven(4, *shape)
            programs.check_every_collective(session.run({"x": x}), x)


def training():
    _, data = programs.training_data()
    _, alone = programs.trained_weights("numpy", 4, data)
    _, shared = programs.trained_weights("numpy", 4, data, communicator=WORLD)
    np.testing.assert_equal(shared, alone)


def failures():
    session = graphc.loads(TROUBLE).session(communicator=WORLD)
    for modes, timeout, *parts in [
        ([STEP, STEP, SKIP, SKIP], None, "RunError: error[G1603]", "replicas 2 and 3 finished"),
        ([STEP, STEP, STEP, OTHER], None, "RunError: error[G1603]", "replica 3 reached"),
        ([SPIN, STEP, STEP, FAIL], None, "RunError: error[G0801]", "in replica 3"),
        ([STEP, STEP, STEP, SPIN], 0.2, "RunError: error[G0810]"),
        ([STEP] * (3 if IS_LAST else 4), None, "InputError", f"in rank {WORLD.size - 1}"),
    ]:
        text = error_of(session.run, {"mode": modes}, timeout=timeout)
        assert all(part in text for part in parts), text
    call = (
        (lambda: session.save_state("never")) if IS_LAST else lambda: session.run({"mode": [0] * 4})
    )
    assert "G1612" in error_of(call)
    session.run({"mode": [STEP] * 4})
    assert session.variables["count"].tolist() == [4] * 4


def state():
    path = Path(f"state{WORLD.rank}")
    first, second = (graphc.loads(TROUBLE).session(communicator=WORLD) for _ in range(2))
    assert "state0" in error_of(second.load_state, path)
    first.variables["count"] = [1, 2, 3, 4]
    first.save_state(path)
    assert path.exists() == (WORLD.rank == 0)
    second.load_state(path)
    assert second.variables["count"].tolist() == [1, 2, 3, 4]


def cores():
    ranks = ranks_of(WORLD)
    assert ranks.cores() <= max(1, len(os.sched_getaffinity(0)) // WORLD.size)
    with ranks.running(NEVER, 1):
        assert all(pool["num_threads"] <= ranks.cores() for pool in threadpool_info())


def groups():
    half = WORLD.Split(WORLD.rank % 2)
    built = programs.program(2, {"x": "i64"}, {"y": "all_reduce(x)"})
    found = built.run({"x": [WORLD.rank % 2, 10]}, communicator=half)
    assert found["y"].tolist() == [10 + WORLD.rank % 2] * 2


for name in sys.argv[1:]:
    globals()[name]()
    WORLD.Barrier()
    if WORLD.rank == 0:
        print(name, flush=True)
