"""The structure, the weights and the cost."""

import json
import re

import ml_dtypes
import numpy as np
import pytest
import yaml

import graphc

SPEC = """\
graphc: 1
inputs:
  x: f32[3]
assert: [all(x < 100)]
graphs:
  damp:
    inputs: [a, b]
    outputs: {c: a * 0.5 + b}
nodes:
  max: max(x)
  start: max + 1
  run:
    loop:
      times: 9
      carry: {level: start}
      while: level < 50
      nodes:
        moved: damp(level, max)
      next: {level: moved}
outputs:
  y: run.level - start
"""


def edited(text, **names):
    return re.sub(r"\b\w+\b", lambda word: names.get(word[0], word[0]), text)


def structure(old, new, as_built=False):
    programs = [graphc.loads(text) for text in (old, new)]
    found = graphc.diff(*(graphc.Program(x.ir) if as_built else x for x in programs))
    return [(change.action, change.name) for change in found.structure]


@pytest.mark.parametrize(
    "text",
    [
        "# A note\n" + SPEC.replace("a * 0.5 + b", "a*0.5+b").replace("x < 100", "x<100"),
        SPEC.replace("max + 1", "{expr: max + 1, doc: Words}") + "tests: [inputs: {x: 1}]",
        json.dumps(yaml.safe_load(SPEC), sort_keys=True),
    ],
)
def test_how_a_spec_is_written_is_no_change(text):
    found = graphc.diff(graphc.loads(SPEC), graphc.loads(text))
    assert found.is_same
    assert [*found.interface, *found.structure, *found.weights] == []


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("0.5", "0.25", [("changed", "damp/c")]),
        ("times: 9", "times: 8", [("changed", "run/times")]),
        ("x < 100", "x < 99", [("changed", "")]),
        ("[a, b]", "[b, a]", [("changed", "damp/inputs")]),
        ("while", "until", [("removed", "run/while"), ("added", "run/until")]),
        ("max + 1", "z + 1\n  z: -max", [("changed", "start"), ("added", "z")]),
    ],
)
def test_an_edit_is_listed_where_it_was_made(old, new, expected):
    assert structure(SPEC, SPEC.replace(old, new)) == expected


def test_a_new_name_is_listed_once():
    new = edited(SPEC, start="first", damp="mix", moved="on").replace("max:", "top:")
    new = new.replace("max + 1", "top + 1").replace("max)", "top)")
    renamed = ["mix", "top", "first", "run/on"]
    assert structure(SPEC, new) == [("renamed", name) for name in renamed]


def test_a_new_name_hides_no_edit_in_another_scope():
    spec = """{{graphc: 1, inputs: {{x: f32}}, nodes: {{{0}: -x}}, outputs: {{y: "f({0}, x)"}},
               graphs: {{f: {{inputs: [a, b], outputs: {{c: {0} * 2}}}}}}}}"""
    assert structure(spec.format("a"), spec.format("b")) == [("changed", "f/c"), ("renamed", "b")]


def chain(functions):
    nodes = {f"v{at + 1}": f"{name}(v{at})" for at, name in enumerate(functions)}
    spec = {"inputs": {"v0": "f32[2]"}, "nodes": nodes, "outputs": {"y": f"v{len(nodes)}"}}
    return json.dumps({"graphc": 1, **spec})


@pytest.mark.parametrize("as_built", [False, True])
def test_renumbering_does_not_drown_a_new_node(as_built):
    layers = ["tanh", "exp", "sin"] * 20
    changes = structure(chain(layers), chain([*layers[:4], "abs", *layers[4:]]), as_built)
    assert [x for x in changes if x[0] != "renamed"] == [("added", "v5"), ("changed", "v6")]


def test_a_program_without_its_spec_is_written_out_from_its_ir():
    new = SPEC.replace("a * 0.5 + b", "(a + b) * 0.5")
    old, new = (graphc.Program(graphc.loads(text).ir) for text in (SPEC, new))
    [change] = graphc.diff(old, new).structure
    assert (change.name, change.old, change.new) == ("damp/c", "a * 0.5 + b", "(a + b) * 0.5")
    assert change.line == 8


def test_a_library_has_changed_though_it_has_no_results():
    old, new = (
        graphc.loads(f"{{graphc: 1, graphs: {{f: {{inputs: [a], outputs: {{b: {body}}}}}}}}}")
        for body in ("a + 1", "a + 2")
    )
    assert not graphc.diff(old, new).is_same
    assert graphc.diff(old, old).is_same


def holding(**constants):
    outputs = {f"y{at}": name for at, name in enumerate(constants)}
    return graphc.compile({"graphc": 1, "constants": constants, "outputs": outputs})


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16, np.int8])
def test_how_far_weights_have_moved(dtype):
    random = np.random.default_rng(0)
    old = random.uniform(-120, 120, [300, 500]).astype(dtype)
    new = np.where(random.random(old.shape) < 0.1, -old, old)
    [change] = graphc.diff(holding(w=old, b=old), holding(w=new, b=old)).weights
    steps = new.astype(float) - old.astype(float)
    relative = np.linalg.norm(steps) / np.linalg.norm(old.astype(float))
    expected = np.count_nonzero(steps), old.size, np.abs(steps).max(), relative, 0
    assert (change.name, change.distance) == ("w", pytest.approx(expected))


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ([np.nan, 3, 4, 0], [np.nan, 3, np.inf, 1], (2, 4, 1, 0.2, 1)),
        ([3e200, 4e200], [3e200, 5e200], (1, 2, 1e200, 0.2, 0)),
        ([0.0, 0.0], [-0.0, 0.0], (1, 2, 0, None, 0)),
        ([2**62], [2**62 + 1], (1, 1, 1, 2.0**-62, 0)),
    ],
)
def test_extreme_weights(old, new, expected):
    found = graphc.diff(holding(w=np.array(old)), holding(w=np.array(new)))
    assert found.weights[0].distance == tuple(
        x and pytest.approx(x, rel=1e-12, abs=0) for x in expected
    )
    json.dumps(found.to_dict(), allow_nan=False)


def test_weights_are_followed_to_a_new_name_and_sorted_by_their_move():
    ones = np.ones(20)
    old = holding(a=ones, b=ones * 2, c=ones * 3)
    new = holding(a=ones * 1.1, b=ones * 4, d=ones * 3)
    changes = [(x.action, x.name, x.former_name) for x in graphc.diff(old, new).weights]
    assert changes == [("renamed", "d", "c"), ("changed", "b", None), ("changed", "a", None)]


@pytest.mark.parametrize(
    ("old", "new", "section", "name"),
    [
        ("group_size=2", "group_size=4", "structure", "y"),
        ("[1, 2, 3, 4]", "[1, 2, 3, 5]", "weights", "v"),
    ],
)
@pytest.mark.parametrize("as_built", [False, True])
def test_groups_and_the_starts_of_replicas_count(old, new, section, name, as_built):
    spec = """{graphc: 1, target: {replicas: 4}, variables: {v: "[1, 2, 3, 4][replica_index()]"},
               nodes: {y: "all_reduce(v, group_size=2)"}, outputs: [y]}"""
    spec = spec.replace("[1, 2, 3, 4][", "cast([1, 2, 3, 4], f32)[")
    programs = [graphc.loads(text) for text in (spec, spec.replace(old, new))]
    found = graphc.diff(*(graphc.Program(x.ir) if as_built else x for x in programs))
    assert not found.is_same
    assert [change.name for change in getattr(found, section)] == [name]


def test_cost_is_taken_at_sizes_that_both_allow():
    old, new = (
        graphc.loads(
            f"{{graphc: 1, sizes: {{n: {bounds}}}, inputs: {{x: 'f32[n, 8]'}},"
            f"constants: {{w: 'ones([8, {width}])'}}, outputs: {{y: x @ w}}}}"
        )
        for bounds, width in (("{}", 4), ("{max: 10}", 6))
    )
    found = graphc.diff(old, new)
    assert found.to_dict()["cost"]["multiply_adds"] == {
        "old": {"value": 10 * 8 * 4, "formula": "32 * n", "at": {"n": 10}},
        "new": {"value": 10 * 8 * 6, "formula": "48 * n", "at": {"n": 10}},
    }
    assert re.search(r"cost at n = 10\n  multiply-adds +320 +-> +480 +\+50.0%", str(found))
