import numpy as np
import pytest

import graphc
from tests.runtime.programs import refusal

NESTED = """
graphc: 1
params: {scale: 3}
inputs:
  x: {type: i64, default: 5}
graphs:
  twice:
    inputs: [v]
    nodes: {h: v + v, same: v, outer: x, weak: scale + 1, unused: v * 100}
    outputs: [h]
  thrice:
    inputs: [v]
    nodes: {h: v * 3}
    outputs: [h]
nodes:
  first: twice(x)
  both: thrice(twice(first))
  run:
    loop:
      times: 3
      index: i
      carry: {total: x}
      nodes:
        pick:
          if: i % 2 == 0
          then: {nodes: {h: total + 1}, outputs: [h]}
          else: {nodes: {h: twice(total)}, outputs: [h]}
      next: {total: pick}
  flat:
    loop:
      unroll: true
      scan: {row: "[1, 2]"}
      carry: {total: x}
      nodes: {new: twice(total) + row}
      next: {total: new}
  choice:
    switch: x - 4
    cases:
      - {nodes: {h: x * 10}, outputs: [h]}
      - {nodes: {h: x * 20}, outputs: [h]}
    default: x
  again: {repeat: thrice, times: 2, inputs: [x]}
outputs:
  y: both + run.total + flat.total + choice + again
"""


def watched(path, program=None, **inputs):
    with (program or graphc.loads(NESTED)).debug(path) as session:
        session.run(inputs)
    return [(seen.path, *seen.trips, seen.value.tolist()) for seen in session.watched]


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("first", [("first", 10)]),
        ("first.h", [("first.h", 10)]),
        ("first/twice/h", [("first.h", 10)]),
        ("both.h", [("both.twice.h", 20), ("both.thrice.h", 60)]),
        ("first.same", [("first.same", 5)]),
        ("first.outer", [("first.outer", 5)]),
        ("first.weak", [("first.weak", 4)]),
        ("first.unused", [("first.unused", 500)]),
        ("scale", [("scale", 3)]),
        ("/x", [("x", 5)]),
        ("run.pick", [("run.pick", 0, 6), ("run.pick", 1, 12), ("run.pick", 2, 13)]),
        ("run.1.pick", [("run.pick", 1, 12)]),
        ("run.body.1.next.total", [("run.next.total", 1, 12)]),
        ("pick.then.h", [("run.pick.then.h", 0, 6), ("run.pick.then.h", 2, 13)]),
        ("pick.else.h.v", [("run.pick.else.h.v", 1, 6)]),
        ("/run", [("run.i", 3), ("run.total", 13)]),
        (
            "run.total",
            [("run.total", 0, 5), ("run.total", 1, 6), ("run.total", 2, 12), ("run.total", 13)],
        ),
        ("flat.new", [("flat.new", 0, 11), ("flat.new", 1, 24)]),
        ("flat.1.new.h", [("flat.new.h", 1, 22)]),
        ("choice.h", [("choice.case1.h", 100)]),
        ("choice.case0.h", []),
        ("again.h", [("again.h", 0, 15), ("again.h", 1, 45)]),
    ],
)
def test_a_path_gives_its_values(path, expected):
    assert watched(path) == expected


def test_a_graph_s_name_stands_for_all_its_calls():
    assert sorted(seen[-1] for seen in watched("twice.h")) == [10, 10, 12, 20, 22]


def test_a_graph_s_output_is_not_shown_again_as_a_field_of_its_call():
    program = graphc.loads("""
graphc: 1
inputs: {x: i64}
graphs:
  split_up: {inputs: [v], outputs: {low: v - 1, high: v + 1}}
nodes: {pair: split_up(x)}
outputs: {y: pair.low * pair.high}
""")
    assert watched("pair.low", program, x=5) == [("pair.low", 4)]


def test_watching_changes_no_result():
    assert graphc.loads(NESTED).debug(["h", "total"]).run() == {"y": 60 + 13 + 24 + 100 + 45}


@pytest.mark.parametrize(
    ("path", "advice"), [("run.pik", "run.pick"), ("/h", ""), ("", "inspect"), ("first.total", "")]
)
def test_a_path_that_names_nothing_is_refused_before_the_run(path, advice):
    diagnostic = refusal(graphc.InputError, graphc.loads(NESTED).debug, [path])
    assert diagnostic.code == "G1801"
    assert advice in diagnostic.help


def test_a_compiled_file_can_be_watched(tmp_path):
    graphc.loads(NESTED).save(tmp_path / "nested.gcir")
    program = graphc.load(tmp_path / "nested.gcir")
    before = str(program.ir)
    assert [seen[1:] for seen in watched("run.pick", program)] == [(0, 6), (1, 12), (2, 13)]
    assert str(program.ir) == before


def test_values_are_kept_when_the_run_fails_and_are_copies():
    program = graphc.loads("""
graphc: 1
inputs: {xs: "i64[2]"}
nodes:
  run: {loop: {times: 3, index: i, carry: {sum: 0}, next: {sum: "sum + xs[i]"}}}
outputs: {y: run.sum}
""")
    session, xs = program.debug(["xs", "sum"]), np.array([4, 5])
    diagnostic = refusal(graphc.RunError, session.run, {"xs": xs})
    assert diagnostic.code == "G0803"
    assert diagnostic.notes[0].startswith("in trip 2 of the loop at")
    xs[:] = 0
    assert [seen.value.tolist() for seen in session.watched] == [[4, 5], 0, 4, 9]


def test_variables_and_replicas():
    session = graphc.loads("""
graphc: 1
target: {replicas: 2}
variables: {count: 0}
nodes: {own: count + replica_index()}
updates: {count: all_reduce(own)}
outputs: {y: own}
""").debug("own")
    session.run()
    session.run()
    seen = sorted((seen.replica, int(seen.value)) for seen in session.watched)
    assert seen == [(0, 0), (0, 1), (1, 1), (1, 2)]


def test_a_graph_that_is_reached_in_very_many_ways_is_searched_quickly():
    graphs = {"g0": {"inputs": ["x"], "nodes": {"deep": "x + 1"}, "outputs": ["deep"]}}
    for level in range(1, 40):
        call = f"g{level - 1}(x)"
        nodes = {"a": call, "b": {"if": "x > 9", "then": call, "else": "x"}}
        graphs[f"g{level}"] = {"inputs": ["x"], "nodes": nodes, "outputs": {"y": "a + b"}}
    spec = {"graphc": 1, "inputs": {"x": "i64"}, "graphs": graphs, "outputs": {"y": "g39(x)"}}
    assert [seen[-1] for seen in watched("a.deep", graphc.compile(spec), x=0)] == [1]


def test_a_branch_of_a_node_with_a_long_name_keeps_its_key():
    name, then = "n" * 120, {"nodes": {"h": "x + 1"}, "outputs": ["h"]}
    nodes = {name: {"if": "x > 0", "then": then, "else": "x"}}
    spec = {"graphc": 1, "inputs": {"x": "i64"}, "nodes": nodes, "outputs": [name]}
    assert watched("h", graphc.compile(spec), x=1) == [(f"{name}.then.h", 2)]


def test_an_imported_graph_is_not_taken_for_a_branch(tmp_path):
    (tmp_path / "lib.yaml").write_text("""
graphc: 1
graphs:
  default:
    inputs: [v]
    nodes:
      lib: {loop: {unroll: true, times: 1, nodes: {h: v * 2}, stack: {hs: h}}}
    outputs: {hs: lib.hs}
""")
    spec = {"graphc": 1, "imports": {"lib": str(tmp_path / "lib.yaml")}, "inputs": {"x": "i64"}}
    program = graphc.compile(spec | {"outputs": {"y": "lib.default(x)"}})
    assert watched("y.lib.h", program, x=3) == [("y.lib.h", 0, 6)]


def test_a_name_can_be_watched_as_the_spec_spells_it():
    micro, mu = "\N{MICRO SIGN}", "\N{GREEK SMALL LETTER MU}"
    program = graphc.compile({"graphc": 1, "nodes": {micro: "2"}, "outputs": {"y": micro}})
    assert watched(micro, program) == [(mu, 2)]


def test_a_value_under_vmap_has_all_rows():
    loop = {"carry": {"x": "n"}, "while": "x > 1", "next": {"x": "x // 2"}}
    graph = {"inputs": ["n"], "nodes": {"run": {"loop": loop}}, "outputs": {"y": "run.x"}}
    spec = {"graphc": 1, "graphs": {"f": graph}, "outputs": {"rows": "vmap(f, [4, 5])"}}
    assert [seen[-1] for seen in watched("f.run.x", graphc.compile(spec))] == [
        [4, 5],
        [2, 2],
        [1, 1],
    ]
