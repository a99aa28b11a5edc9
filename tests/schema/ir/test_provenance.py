"""Where tensors and graphs come from: as built, after transforms, and in each format of file."""

import pytest

import graphc
from graphc.ir import Ir, Label, Origin, Role, TensorInfo
from graphc.tools.drawing import picture_of
from graphc.tools.inspection.facts import facts_of
from tests.schema.ir.gcir_bytes import join, split

SPEC = """
graphc: 1
imports: {nn: "std:nn", lib: lib.yaml}
inputs: {x: "f32[2, 2]", k: i64, flags: "bool[3]"}
nodes:
  a.while:
    loop:
      times: 3
      index: i
      carry: {y: x}
      while: flags[i]
      next: {y: y * y}
  pick: {switch: k, cases: [x + 1, x + 2], default: lib.body(x)}
  twice: {repeat: lib.body, times: 2, inputs: [pick]}
  run:
    loop: {times: 2, unroll: true, carry: {y: twice}, next: {y: sin(y)}}
  dense: nn.dense(run.y, record(weight=x, bias=x[0]))
outputs:
  slope: grad(sum(a.while.y), x)
  last: dense if k > 0 else run.y
"""
LIBRARY = "{graphc: 1, graphs: {body: {inputs: [v], outputs: {w: v * v}}}}"
ORIGINS = {
    Origin("main"),
    Origin("a.while", (Role.BODY,)),
    Origin("a.while", (Role.WHILE,)),
    Origin("a.while", (Role.WHILE, Role.TESTED)),
    Origin("a.while", (Role.WHILE, Role.SKIPPED)),
    Origin("a.while", (Role.BODY, Role.BACKWARD)),
    Origin("a.while", (Role.BODY, Role.REVERSED)),
    Origin("a.while", (Role.BODY, Role.SKIPPED)),
    Origin("pick", (Role.SEARCH,)),
    Origin("pick", (Role.CASE,), case=0),
    Origin("pick", (Role.CASE,), case=1),
    Origin("pick", (Role.DEFAULT,)),
    Origin("lib.body"),
    Origin("lib.body", (Role.REPEAT,)),
    Origin("nn.dense", in_library=True),
    Origin("last", (Role.THEN,)),
    Origin("last", (Role.ELSE,)),
}


def as_format_1(contents):
    document, arrays = split(contents)
    for graph in document["graphs"]:
        del graph["origin"]
        for tensor in graph["tensors"]:
            tensor.pop("label", None)
    return join(document, arrays, version=1)


@pytest.fixture(params=["as written", "optimised", "format 2", "format 1"])
def ir(request, tmp_path):
    (tmp_path / "lib.yaml").write_text(LIBRARY)
    (tmp_path / "spec.yaml").write_text(SPEC)
    program = graphc.load(tmp_path / "spec.yaml", optimize=request.param != "as written")
    if not request.param.startswith("format"):
        return program.ir
    program.save(file := tmp_path / "spec.gcir")
    if request.param == "format 1":
        file.write_bytes(as_format_1(file.read_bytes()))
    return graphc.load(file).ir


def test_each_graph_knows_its_origin(ir):
    assert {graph.origin for graph in ir.graphs} == ORIGINS


def test_a_tensor_has_a_label_if_the_spec_named_it(ir):
    def labels(op_name):
        return [op.output.label for op in ir.main.ops if op.definition.name == op_name]

    assert labels("sin") == [Label("next.y", ("run", 0)), Label("run.y")]
    assert labels("greater") == [None]
    [body] = {g for g in ir.graphs if g.origin == Origin("a.while", (Role.BODY,))}
    assert {Label("y"), Label("flags")} <= {tensor.label for tensor in body.inputs}


def test_names_that_look_made_up_are_kept(tmp_path):
    ir = Ir()
    callee = ir.create_graph("f'1.body")
    callee.add_output(
        callee.add_op("negative", [callee.add_input("v:0", TensorInfo("f32"))]).output
    )
    [result] = ir.main.call(callee, ir.main.add_input("x", TensorInfo("f32"))).outputs
    ir.main.name_tensor(result, Label("a/0'1"))
    ir.main.add_output(result, "y")
    graphc.Program(ir).save(tmp_path / "saved.gcir")
    for program in (graphc.Program(ir), graphc.load(tmp_path / "saved.gcir")):
        titles = {item.title for item in picture_of(program.ir, 100).root.contents()}
        assert {"a/0'1: call f'1.body", "v:0"} <= titles
        graphs = facts_of(program.compilation)["graphs"]
        assert [[value["name"] for value in g["values"]] for g in graphs] == [
            ["x", "a/0'1"],
            ["v:0"],
        ]
