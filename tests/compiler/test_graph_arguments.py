"""Graphs that are passed to graphs."""

from textwrap import dedent

import numpy as np
import pytest

import graphc
from graphc.sources import standard_library
from tests.compiler.harness import (
    FEEDS,
    V,
    X,
    as_output,
    assert_evaluates,
    assert_gives,
    assert_leaves,
    assert_refused,
    build,
    table,
)

GRAPHS = """
graphs:
  twice:
    graphs: {f: null}
    inputs: [a]
    outputs: {b: f(f(a))}
  four_times:
    graphs: {f: null}
    inputs: [a]
    outputs:
      b: twice(twice(a, f=f), f=f)
  by_closure:
    graphs:
      f: null
      shifted: {inputs: [z], outputs: {b: f(z) + a}}
    inputs: [a]
    outputs:
      b: twice(a, f=shifted)
  in_control:
    graphs: {f: null}
    inputs: [a]
    nodes:
      run: {loop: {times: 2, carry: {c: a}, next: {c: f(c) if yes else c}}}
    outputs: {b: run.c}
  repeated:
    graphs: {f: null}
    inputs: [a]
    nodes:
      b: {repeat: f, times: 3, inputs: [a]}
    outputs: [b]
  along:
    graphs: {f: null}
    inputs: [a]
    outputs:
      b: f(a, axis=0)
  with_scaled:
    graphs: {solver: null}
    inputs: [a]
    outputs:
      b: solver(a, f=scaled)
  scaled: {inputs: [a], outputs: {b: a * v}}
"""

VALUES = {
    "a graph that captures": ("twice(x, f=scaled)", X * V**2),
    "an op": ("twice(x, f=square)", X**4),
    "a function": ("twice(x, f=ones_like)", np.ones_like(X)),
    "an op on weak numbers": ("x * twice(3, f=square)", X * 81),
    "two graphs for one receiver": ("twice(x, f=scaled) + twice(x, f=abs)", X * V**2 + abs(X)),
    "passed on": ("four_times(x, f=scaled)", X * V**4),
    "closures of two scopes": (
        "by_closure(x, f=scaled) + by_closure(2 * x, f=scaled)",
        3 * ((X * V + X) * V + X),
    ),
    "in a loop and a branch": ("in_control(x, f=scaled)", X * V**2),
    "repeated": ("repeated(x, f=scaled)", X * V**3),
    "a repeated op": ("repeated(x, f=negative)", -X),
    "an op with a keyword": ("along(x, f=sum)", X.sum(0)),
    "a graph that takes a graph": ("with_scaled(x, solver=twice)", X * V**2),
    "the gradient of a capture": ("grad(sum(in_control(x, f=scaled)), v)", 2 * V * X.sum(0)),
}


@table(VALUES)
def test_values(case):
    assert_evaluates(GRAPHS, *case)


def test_long_forms():
    nodes = """
nodes:
  a: {call: twice, inputs: [x], graphs: {f: scaled}}
  b: {repeat: twice, times: 2, inputs: [x], graphs: {f: scaled}}
outputs: [a, b]
"""
    assert_gives(GRAPHS + nodes, {"a": X * V**2, "b": X * V**4})


@pytest.mark.parametrize("unroll", ["true", "false"])
def test_a_graph_of_a_loop_body_reads_its_rows_and_carries(unroll):
    nodes = f"""
nodes:
  run:
    loop:
      unroll: {unroll}
      scan: {{row: x}}
      carry: {{c: v}}
      graphs:
        step: {{inputs: [a], outputs: {{b: a * row + c}}}}
      next:
        c: twice(c, f=step)
outputs: {{c: run.c}}
"""
    assert_gives(GRAPHS + nodes, {"c": V * (X**2 + X + 1).prod(0)})


def test_a_value_may_have_the_name_of_the_graph_and_come_first():
    spec = """
nodes:
  a: twice(x, f=late)
  late: 2 * v
graphs:
  twice: {graphs: {f: null}, inputs: [a], outputs: {b: f(f(a))}}
  late: {inputs: [a], outputs: {b: a + late}}
outputs: [a]
"""
    assert_gives(spec, {"a": X + 4 * V})


def test_calls_with_the_same_graph_share_an_instance():
    ir = build(as_output(GRAPHS, "twice(x, f=scaled) + twice(-x, f=scaled) + twice(x, f=abs)")).ir
    names = [graph.origin.name for graph in ir.graphs]
    assert (names.count("twice"), names.count("scaled")) == (2, 1)


def test_a_passed_graph_updates_what_it_captures():
    spec = """
variables: {count: 0}
graphs:
  add: {inputs: [n], updates: {n: n + 1}}
  tick: {nodes: {done: add(count)}}
  run: {graphs: {f: null}, nodes: {_done: f()}}
nodes: {ran: run(f=tick)}
"""
    assert_leaves(spec, {"count": 2})


def test_files_pass_graphs_to_each_other(tmp_path):
    files = {
        "twice": "graphs: {f: null}\ninputs: [a]\noutputs: {b: f(f(a))}",
        "lib": """
            constants: {c: 3.0}
            graphs: {triple: {inputs: [a], outputs: {b: c * a}}}
            inputs: [a]
            outputs: {b: a + c}""",
        "main": """
            imports: {twice: twice.yaml, lib: lib.yaml}
            inputs: {a: f32}
            graphs: {own: {inputs: [z], outputs: {b: z * a}}}
            outputs:
              member: twice(a, f=lib.triple)
              whole: twice(a, f=lib)
              slope: grad(twice(a, f=own), a)""",
    }
    for name, text in files.items():
        (tmp_path / f"{name}.yaml").write_text(f"graphc: 1\n{dedent(text)}\n")
    assert graphc.check(tmp_path / "main.yaml") == []
    found = graphc.load(tmp_path / "main.yaml").run({"a": 2.0})
    assert found == {"member": 18, "whole": 8, "slope": 12}


MISTAKES = {
    "missing": ("«twice(x)", "G0220 `twice(..., f=my_graph)`"),
    "a value": ("twice(x, f=«v)", "G0221 `f` of `twice`"),
    "a call": ("twice(x, f=«scaled(x))", "G0221 without calling it"),
    "a string": ("twice(x, f=«'scaled')", "G0221"),
    "after": ("twice(x, f=«after)", "G0221"),
    "unknown": ("twice(x, f=«scalde)", "G0202 did you mean `scaled`"),
    "by position": ("twice(x, «scaled)", "G0201 pass it by name"),
    "for a tensor": ("twice(a=«scaled, f=abs)", "G0201 is a graph"),
    "under another name": ("twice(x, «g=scaled)", "G0213"),
    "twice": ("twice(x, f=abs, «f=abs)", "G0212"),
    "an op that takes more": ("twice(x, f=«add)", "G0211 it is called as `f(f(a))`"),
    "an op without the keyword": ("along(x, f=«abs)", "G0213 `axis`"),
    "beside another mistake": ("twice(«nothing, f=scaled)", "G0201"),
}


@table(MISTAKES)
def test_mistakes(case):
    assert_refused(as_output(GRAPHS, case[0]), case[1])


DECLARATIONS = {
    "in the main graph": ("graphs: {«f: null}\noutputs: {y: f(x)}", "G0220 main graph"),
    "in a loop": (
        "nodes: {r: {loop: {times: 1, graphs: {«f: null}, stack: {s: f(x)}}}}\noutputs: [r]",
        "G0112 has no caller",
    ),
    "under bind": (
        GRAPHS + "nodes: {y: {call: twice, bind: {a: x, «f: scaled}}}\noutputs: [y]",
        "G0112 `graphs: {f: ...}`",
    ),
    "recursion": (
        GRAPHS + "  g: {inputs: [a], outputs: {b: 'twice(a, f=«g)'}}\noutputs: {y: g(x)}",
        "G0206 g -> g",
    ),
    "passed to itself": (
        "graphs: {g: {graphs: {f: null}, outputs: {b: «f(f=f)}}}\noutputs: {y: g(f=g)}",
        "G0206 g -> g",
    ),
}


@table(DECLARATIONS)
def test_declarations(case):
    assert_refused(*case)


LIBRARY = """
graphc: 1
graphs:
  euler:
    graphs: {f: null}
    inputs: [start]
    nodes:
      run:
        loop:
          times: 3
          index: t
          carry: {y: start}
          next:
            y: _step(t, y, g=f)
    outputs: {end: run.y}
  _step:
    graphs: {g: null}
    inputs: [t, y]
    outputs:
      y: y + g(t, y)
"""
USER = """\
graphc: 1
imports: {{lib: "std:nn"}}
inputs: {{v: "f32[3]", k: i64}}
graphs:
  slope:
    inputs: {}
    outputs:
      dy: {}
outputs:
  end: lib.euler(v, f=slope)
"""
PASSED = "passed as `f` at <text>:10:23"


@pytest.fixture
def library(tmp_path, monkeypatch):
    (tmp_path / "nn.yaml").write_text(LIBRARY)
    monkeypatch.setattr(standard_library, "library_path", lambda address: tmp_path / "nn.yaml")


THROUGH_THE_LIBRARY = {
    "in the graph": ("[t, y]", "y + t", 8, f"in graph slope, {PASSED}"),
    "too few inputs": ("[y]", "y", 5, PASSED),
    "too many inputs": ("[t, y, z]", "y + z", 5, "it is called as `g(t, y)`"),
    "no order": ("{t: null, y: null}", "y", 5, "help: write that section as a list"),
    "a declared type": ("[t, y: f64]", "y", 6, PASSED),
    "the result": ("[t, y]", "y[:2]", 10, "`slope`, defined at <text>:5:3, which gave f32[2]"),
}


@table(THROUGH_THE_LIBRARY)
def test_a_mistake_in_a_graph_that_the_library_calls(case, library):
    *parts, line, words = case
    with pytest.raises(graphc.SpecError) as caught:
        graphc.loads(USER.format(*parts))
    [found] = caught.value.diagnostics
    assert (found.file, found.line) == ("<text>", line)
    assert words in str(found)
    assert "called at std:" not in str(found)


@pytest.mark.parametrize("backend", ["interpreter", "numpy", "native"])
def test_a_failure_in_a_graph_that_the_library_calls(backend, library):
    program = graphc.loads(USER.format("[t, y]", "y * v[t + k]"))
    with pytest.raises(graphc.RunError) as caught:
        program.session(backend).run({"v": V, "k": FEEDS["k"]})
    [found] = caught.value.diagnostics
    assert (found.file, found.line) == ("<text>", 8)
    assert found.notes == ("in the graph called at <text>:10:8",)
