"""Collectives within groups, and variables that start otherwise in each replica or group."""

import numpy as np
import pytest

import graphc
from tests.runtime.programs import refusal
from tests.runtime.replicas.programs import GROUPS, UFUNCS, check_groups, program


@pytest.mark.parametrize("keywords", GROUPS)
def test_each_group_keeps_to_itself(keywords):
    check_groups(keywords)


def test_groups_on_native():
    check_groups("group_size=2, stride=2", "native")


@pytest.mark.parametrize(
    "value",
    [
        "all_gather(x, stride=2)",
        *(f'all_reduce(x, op="{op}", stride=2)' for op in ("prod", "max")),
        *(f'reduce_scatter(x, op="{op}", group_size=2)' for op in UFUNCS),
    ],
)
def test_gradients_against_finite_differences(value):
    outputs = {"l": "loss", "g": "grad(loss, x)"}
    nodes = {"loss": f"sum(sin((1.0 + cast(replica_index(), f64)) * {value}))"}
    session = program(4, {"x": "f64[2]"}, outputs, nodes=nodes).session()
    x = np.random.default_rng(0).normal(size=(4, 2))
    steps = 1e-6 * np.eye(x.size).reshape(-1, *x.shape)
    ends = [[session.run({"x": x + sign * s})["l"].sum() for s in steps] for sign in (1, -1)]
    expected = np.subtract(*ends).reshape(x.shape) / 2e-6
    np.testing.assert_allclose(session.run({"x": x})["g"], expected, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize(
    ("keywords", "code"),
    [("group_size=3", "G1605"), ("stride=8", "G1605"), ("group_size=4, stride=2", "G1605")],
)
def test_groups_must_be_even(keywords, code):
    outputs = {"y": f"all_reduce(x, {keywords})"}
    assert refusal(graphc.SpecError, program, 4, {"x": "f32"}, outputs).code == code


OWN = """\
graphc: 1
params: {copies: 4}
target: {replicas: copies}
constants:
  table: [[1, 2], [3, 4], [5, 6], [7, 8]]
graphs:
  initial: {outputs: {pair: 10 * (replica_index() // 2)}}
variables:
  row: {type: "f16[2]", value: "table[replica_index()]"}
  net: record(own=initial(), shared=ones([2]))
  copy: net.own + 1
  moments: zeros_like(net)
updates:
  copy: copy + net.own
outputs: [row]
"""


@pytest.mark.parametrize("backend", ["numpy", "native", "onnxruntime"])
def test_variables_start_by_replica_and_survive_a_file(backend, tmp_path):
    graphc.loads(OWN).save(tmp_path / "own.gcir")
    built = graphc.load(tmp_path / "own.gcir")
    own = [variable.id for variable in built.ir.variables if variable.starts_by_replica]
    assert sorted(own) == ["copy", "net.own", "row"]
    with built.session(backend) as session:
        rows = np.float16([[1, 2], [3, 4], [5, 6], [7, 8]])
        np.testing.assert_array_equal(session.run()["row"], rows, strict=True)
        assert session.variables["copy"].tolist() == [1, 1, 21, 21]
        assert session.variables["moments.shared"].tolist() == [[0, 0]] * 4


def test_one_replica_has_no_rows():
    assert graphc.loads(OWN, params={"copies": 1}).run()["row"].tolist() == [1, 2]


@pytest.mark.parametrize(
    "sections",
    [
        {"variables": {"w": "all_reduce(1.0)"}},
        {"variables": {"v": "replica_index()"}, "constants": {"w": "v + 1"}},
        {"variables": {"v": "replica_index()"}, "constants": {"w": "v"}},
    ],
)
def test_what_all_replicas_share_cannot_differ(sections):
    assert refusal(graphc.SpecError, program, 2, {}, ["w"], **sections).code == "G1602"
