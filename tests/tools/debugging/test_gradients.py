import pytest

import graphc
from graphc.tools.inspection.facts import facts_of
from tests.tools.debugging.test_watch import watched

THROUGH_SITES = """
graphc: 1
inputs:
  x: {type: f32, default: 2}
graphs:
  square:
    inputs: [a]
    nodes: {h: a * a, weak: 7, outer: x}
    outputs: [h]
nodes:
  one: square(x)
  run:
    loop:
      times: 2
      carry: {level: x}
      nodes: {new: square(level)}
      next: {level: new}
  again: {repeat: square, times: 2, inputs: [x]}
  pick:
    if: x > 0
    then: {nodes: {cube: x * x * x}, outputs: [cube]}
    else: x
  slope: grad(one + run.level + again + pick, x)
  inline: grad(square(x + 1), x)
"""


def program(output):
    return graphc.loads(f"{THROUGH_SITES}outputs: {{y: '{output}'}}\n")


@pytest.mark.parametrize(("output", "y"), [("slope + inline", 86), ("grad(slope, x)", 110)])
@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("one.h", [("one.h", 4)]),
        ("one.weak", [("one.weak", 7)]),
        ("one.outer", [("one.outer", 2)]),
        ("run.level", [("run.level", 0, 2), ("run.level", 1, 4), ("run.level", 16)]),
        ("run.new.h", [("run.new.h", 0, 4), ("run.new.h", 1, 16)]),
        ("again.h", [("again.h", 0, 4), ("again.h", 1, 16)]),
        ("cube", [("pick.then.cube", 8)]),
        ("inline.h", [("inline.h", 9)]),
    ],
)
def test_a_value_that_grad_goes_through_shows_once(path, expected, output, y):
    built = program(output)
    assert watched(path, built) == expected
    assert built.debug(path, check_nan=True).run() == {"y": y}


def test_inspect_lists_the_names_that_grad_goes_through():
    graphs = facts_of(program("slope").compilation)["graphs"]
    types = {value["name"]: value["type"] for graph in graphs for value in graph["values"]}
    assert [types[name] for name in ("h", "level", "new", "cube")] == ["f32[]"] * 4


def test_a_branch_without_names_takes_none_from_its_namesake():
    def choosing(then):
        nodes = {"pick": {"if": "a > 0", "then": then, "else": "a"}}
        return {"inputs": ["a"], "nodes": nodes, "outputs": ["pick"]}

    graphs = {
        "named": choosing({"nodes": {"h": "a * 2"}, "outputs": ["h"]}),
        "plain": choosing("a * 3"),
    }
    nodes = {"first": "named(x)", "second": "plain(first)"}
    spec = {"graphc": 1, "inputs": {"x": "f32"}, "graphs": graphs, "nodes": nodes}
    built = graphc.compile(spec | {"outputs": ["second"]})
    assert watched("h", built, x=1) == [("first.pick.then.h", 2)]
