"""What the collectives compute, and the shapes that a caller sees."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from click.testing import CliRunner

import graphc
from graphc.cli import main
from graphc.ir import Ir
from graphc_runtime import cores
from graphc_runtime.backends.registry import backend_named
from tests.runtime.replicas.programs import (
    check_every_collective,
    every_collective,
    program,
    uneven,
)

BACKEND = pytest.mark.parametrize("backend", ["numpy", "interpreter", "native"])
SIZED = """\
graphc: 1
params: {copies: 2, n: 1}
target: {replicas: copies}
inputs:
  x: f32[n]
  scale: {type: "f32[n]", stream: broadcast}
  shift: {type: f32, default: 1}
variables:
  total: 0.0
updates:
  total: total + sum(x)
outputs:
  y: all_reduce(x * scale) + shift + total
"""
FEEDS = {"x": [[1, 2, 3], [10, 20, 30]], "scale": [1, 2, 3]}


@BACKEND
def test_floats_are_reduced_in_the_order_of_the_replicas_on_every_run(backend):
    x = uneven(3, 6, 5)
    assert (x[0] + x[1] + x[2] != x[2] + x[1] + x[0]).any()
    x[1, 0, 0] = np.nan
    with every_collective(3, (6, 5)).session(backend) as session:
        for _ in range(10):
            check_every_collective(session.run({"x": x}), x)


@pytest.mark.parametrize(("name", "dtype"), [("f16", np.float16), ("bf16", ml_dtypes.bfloat16)])
def test_halves_are_rounded_once(name, dtype):
    x = np.random.default_rng(0).normal(size=(4, 32)).astype(dtype)
    check_every_collective(every_collective(4, (32,), name).run({"x": x}), x, np.float32)


@pytest.mark.parametrize(("name", "dtype"), [("i8", np.int8), ("u64", np.uint64)])
def test_integers_wrap(name, dtype):
    x, ops = np.iinfo(dtype).max - np.arange(8, dtype=dtype).reshape(2, 4), ["sum", "prod", "min"]
    check_every_collective(every_collective(2, (4,), name, ops).run({"x": x}), x, ops=ops)


@BACKEND
def test_scalars_bools_and_empty_tensors(backend):
    outputs = {"flags": "all_gather(x > 1)", "sum": "all_reduce(x)", "none": "all_gather(e)"}
    built = program(2, {"x": "f64", "e": "f32[0]"}, outputs)
    found = built.run({"x": [1, 2], "e": np.zeros((2, 0))}, backend)
    assert found["flags"].tolist() == [[False, True]] * 2
    assert (found["sum"].tolist(), found["none"].shape) == ([3, 3], (2, 2, 0))


@BACKEND
def test_one_replica_is_a_group_of_one_and_gains_no_axis(backend):
    x = uneven(4)
    outputs = every_collective(1, (4,)).run({"x": x}, backend)
    check_every_collective({name: array[None] for name, array in outputs.items()}, x[None])


@BACKEND
def test_a_result_may_be_overwritten_while_the_others_read_theirs(backend):
    built = program(4, {"x": "f32[4]"}, {"y": "all_reduce(x).at[replica_index()].set(0)"})
    np.testing.assert_array_equal(
        built.run({"x": np.ones((4, 4))}, backend)["y"], 4 - 4 * np.eye(4)
    )


def test_a_collective_stays_in_a_loop_that_some_replicas_skip():
    loop = {"times": "n", "carry": {"t": "x"}, "next": {"t": "t + all_reduce(x)"}}
    built = program(2, {"x": "f32", "n": "i64"}, {"y": "r.t"}, nodes={"r": {"loop": loop}})
    assert built.run({"x": [1, 2], "n": [2, 2]})["y"].tolist() == [7, 8]
    with pytest.raises(graphc.RunError, match="G1603"):
        built.run({"x": [1, 2], "n": [2, 0]})


def test_native_threads_do_not_share_trips_that_hold_a_collective():
    loop = {
        "scan": {"row": "x"},
        "stack": {"out": "all_reduce(exp(row)) + cast(replica_index(), f32)"},
    }
    built = program(2, {"x": "f32[64, 4096]"}, {"y": "r.out"}, nodes={"r": {"loop": loop}})
    x = np.random.default_rng(0).random((2, 64, 4096), np.float32)
    expected = np.exp(x).sum(0) + np.arange(2)[:, None, None]
    np.testing.assert_allclose(built.run({"x": x}, "native", threads=4)["y"], expected, rtol=1e-5)


def test_shapes_are_shown_and_inferred_as_they_are_fed():
    built = graphc.loads(SIZED)
    sides = built.inputs | built.outputs | built.variables
    shapes = {name: info.shape for name, info in sides.items()}
    assert shapes == {"x": (2, 1), "scale": (1,), "shift": (2,), "y": (2, 1), "total": (2,)}
    assert built.run(FEEDS)["y"].tolist() == [[12, 45, 100]] * 2
    with pytest.raises(graphc.InputError, match=r"f32\[2, 1\]"):
        built.session().run({"x": [1], "scale": [1]})


def test_a_compiled_file_and_a_state_file_keep_the_replicas(tmp_path):
    graphc.loads(SIZED, params={"n": 3}).save(tmp_path / "p.gcir")
    first, second = (graphc.load(tmp_path / "p.gcir").session() for _ in range(2))
    first.run(FEEDS)
    first.save_state(tmp_path / "state")
    second.load_state(tmp_path / "state")
    assert second.run(FEEDS)["y"].tolist() == [[18, 51, 106], [72, 105, 160]]
    with pytest.raises(graphc.InputError, match=r"f32\[2\] there, and f32\[3\] here"):
        graphc.loads(SIZED, params={"copies": 3}).session().load_state(tmp_path / "state")


def test_the_command_reads_a_table_with_a_row_for_each_replica(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "p.yaml").write_text(SIZED)
    (tmp_path / "x.csv").write_text("1\n2\n3\n")
    line = "run p.yaml --set copies=3 -i x=x.csv -i scale=[2] --json"
    assert json.loads(CliRunner().invoke(main, line.split()).stdout) == {"y": [[13]] * 3}


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("zeros([replica_index()])", "G0309"),
        ("zeros([all_reduce(2)])", "G0309"),
        ('all_reduce(cast(x, i32), op="mean")', "a mean needs floats"),
        ('all_reduce(x, op="avg")', "must be"),
        ("all_gather(x, replicas=3)", "replicas"),
        ("reduce_scatter(x)", "G1601"),
    ],
)
def test_refusals(text, code):
    with pytest.raises(graphc.SpecError, match=code):
        program(2, {"x": "f32"}, {"y": text})


@pytest.mark.parametrize(
    ("replicas", "sections"),
    [
        (
            2,
            {"constants": {"v": "own()"}, "graphs": {"own": {"outputs": {"i": "replica_index()"}}}},
        ),
        ("len(all_gather(1)) + 1", {"variables": {"v": 1}}),
    ],
)
def test_what_all_replicas_share_cannot_depend_on_one(replicas, sections):
    with pytest.raises(graphc.SpecError, match="G1602"):
        program(replicas, {}, {"y": "v"}, **sections)


def test_an_ir_built_by_hand_takes_the_count_from_its_target():
    ir = Ir()
    ir.target = ir.target._replace(replicas=2)
    index = ir.main.add_op("replica_index").output
    ir.main.add_output(ir.main.add_op("all_gather", [index]).output, "y")
    assert graphc.Program(ir).run()["y"].tolist() == [[0, 1], [0, 1]]
    ir.target = ir.target._replace(replicas=3)
    with pytest.raises(ValueError, match="disagree with the program's target"):
        graphc.Program(ir).run()


def test_cores_are_divided_once(monkeypatch):
    def set_quota(text):
        files = {Path("/sys/fs/cgroup/cpu.max"): text}
        monkeypatch.setattr(Path, "read_text", lambda path: files[path])

    divide = backend_named("native").divide
    monkeypatch.delenv("GRAPHC_THREADS", raising=False)
    assert [divide({}, 6, 2), divide({"threads": 8}, 6, 4)] == [{"threads": 3}, {"threads": 2}]
    set_quota("max 100000\n")
    assert cores.share_of_cores(range(8), [range(8)] * 3) == 2
    assert cores.share_of_cores(range(4), [range(4, 8)]) == 4
    assert cores.share_of_cores(range(2), [range(2)] * 3) == 1
    set_quota("400000 100000\n")
    assert cores.share_of_cores(range(8), [range(8)]) == 2
