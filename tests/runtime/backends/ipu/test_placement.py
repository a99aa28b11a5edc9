"""Copies between IPUs, and the order of pipeline stages and execution phases."""

import random

import numpy as np
import pytest

import graphc
from graphc_runtime.transforms.ipu_copies import insert_ipu_copies
from graphc_schema.ir.sites import LoopSite
from graphc_schema.ir.verifier import verify
from tests.runtime.backends.random_specs import random_case
from tests.runtime.backends.test_agreement import history

HEAD = {"graphc": 1, "target": {"ipus": 3}, "inputs": {"x": "f32[2]"}}


def on(ipu, expr, **more):
    return {"expr": expr, "place": {"ipu": ipu, **more}}


def copies_in(ir):
    ops = [op for graph in ir.graphs for op in graph.ops if op.is_ipu_copy]
    return [(op.operands[0].name, op.attrs["source"], op.attrs["destination"]) for op in ops]


def assert_every_read_is_local(ir):
    def same_ipu(one, other):
        return one.is_constant or other.is_constant or (one.ipu or 0) == (other.ipu or 0)

    verify(ir)
    for graph in ir.graphs:
        for op in graph.ops:
            if not op.site:
                wanted = op.attrs["source"] if op.is_ipu_copy else op.placement.ipu or 0
                assert all(t.is_constant or (t.ipu or 0) == wanted for t in op.operands)
                continue
            for branch, inner in enumerate(op.called_graphs):
                assert all(same_ipu(*pair) for pair in op.site.bindings(branch))
                assert all(map(same_ipu, inner.outputs[::-1], op.outputs[::-1]))
            if isinstance(op.site, LoopSite):
                assert all(map(same_ipu, op.site.parts.carried, op.site.parts.next_carried))
    assert all(same_ipu(*pair) for pair in ir.main.updates.items())


@pytest.mark.parametrize("optimize", [True, False])
def test_one_copy_for_each_tensor_and_destination(optimize, tmp_path):
    nodes = {"a": "exp(x)", "b": on(1, "a * a + 1"), "c": on(1, "b - a"), "d": on(2, "c * a")}
    program = graphc.compile(HEAD | {"nodes": nodes, "outputs": ["d"]}, optimize=optimize)
    assert copies_in(program.ir) == [("a", 0, 1), ("c", 1, 2), ("a", 0, 2)]
    assert "ipu_copy(a, source=0, destination=1)" in str(program.ir)
    a = np.exp(np.float32([0, 1]))
    program.save(tmp_path / "placed.gcir")
    for built in program, graphc.load(tmp_path / "placed.gcir"):
        np.testing.assert_allclose(built.run({"x": [0, 1]})["d"], (a * a + 1 - a) * a, rtol=1e-6)
    assert copies_in(insert_ipu_copies(program.ir)) == copies_in(program.ir)


def test_an_input_lies_where_it_is_first_read():
    spec = HEAD | {"variables": {"w": [1.0, 2.0]}, "nodes": {"y": on(2, "x * w")}, "outputs": ["y"]}
    ir = graphc.compile(spec).ir
    assert (copies_in(ir), ir.main.tensors["x"].ipu, ir.main.tensors["w"].ipu) == ([], 2, 2)


def test_a_carry_goes_back_for_the_next_trip():
    nodes = {"a": on(1, "v + 1"), "b": on(2, "a * 2")}
    loop = {"times": 3, "carry": {"v": "x"}, "nodes": nodes, "next": {"v": "b"}}
    program = graphc.compile(HEAD | {"nodes": {"run": {"loop": loop}}, "outputs": {"y": "run.v"}})
    assert copies_in(program.ir) == [("a", 1, 2), ("b", 2, 1)]
    assert program.run({"x": [0, 1]})["y"].tolist() == [14, 22]


def scattered(data, chance):
    """The spec with a random IPU for most of its nodes."""
    if isinstance(data, list):
        return [scattered(item, chance) for item in data]
    if not isinstance(data, dict):
        return data
    result = {key: scattered(value, chance) for key, value in data.items()}
    for name, node in dict(result.get("nodes", {})).items():
        if chance.random() < 0.7:
            long_form = node if isinstance(node, dict) else {"expr": node}
            result["nodes"][name] = long_form | {"place": {"ipu": chance.randrange(3)}}
    return result


@pytest.mark.parametrize("seed", range(25))
def test_placement_changes_no_result(seed):
    chance = random.Random(seed)
    case = random_case(chance, 14)
    expected = history(graphc.compile(case.spec).session("interpreter"), case.feeds)
    spec = scattered(case.spec, chance) | {"target": {"ipus": 3}}
    program = graphc.compile(spec, optimize=bool(seed % 2))
    assert_every_read_is_local(program.ir)
    np.testing.assert_equal(history(program.session(), case.feeds), expected)


@pytest.mark.parametrize("key", ["pipeline_stage", "execution_phase"])
@pytest.mark.parametrize(
    "reader",
    [
        lambda early: early("late"),
        lambda early: early("unnumbered"),
        lambda early: {"call": "double", "inputs": ["late"], "place": early("")["place"]},
        lambda early: {"if": "late[0] > 0", "then": early("x * 2"), "else": "x"},
        lambda early: {
            "loop": {
                "times": 2,
                "carry": {"v": "x"},
                "nodes": {"a": early("v * 2")},
                "next": {"v": "a + late"},
            }
        },
    ],
    ids=["direct", "through another node", "in a call", "under a condition", "in the next trip"],
)
def test_a_value_cannot_go_back(key, reader):
    def spec(number):
        def early(expr):
            return {"expr": f"-({expr})", "place": {key: number}}

        nodes = {"late": on(0, "exp(x)", **{key: 2}), "unnumbered": "late + 1", "y": reader(early)}
        graphs = {"double": {"inputs": ["v"], "outputs": {"y": "v * 2"}}}
        return HEAD | {"graphs": graphs, "nodes": nodes, "outputs": ["y"]}

    graphc.compile(spec(2))
    graphc.compile(spec(3))
    with pytest.raises(graphc.SpecError) as error:
        graphc.compile(spec(1))
    assert {diagnostic.code for diagnostic in error.value.diagnostics} == {"G0431"}
