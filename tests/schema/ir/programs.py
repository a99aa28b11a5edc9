"""Small programs that the IR's tests share."""

import numpy as np

import graphc
from graphc.ir import Ir, TensorInfo, verify

VECTOR = TensorInfo("f32", (2,))
FLAG = TensorInfo("bool")
INDEX = TensorInfo("i64")

NESTED = """\
graphc: 1
name: nested
inputs:
  xs: f32[3, 2]
  at: i64
variables:
  total: [1.0, 2.0]
constants:
  w: [[1.0, 2.0], [0.5, -1.0]]
graphs:
  add_to:
    inputs: [acc, amount]
    updates:
      acc: acc + amount
  cell:
    inputs: [h, x]
    outputs:
      new: h @ w + x
nodes:
  run:
    loop:
      scan: {x: xs}
      reverse: true
      carry:
        h: zeros([2])
      nodes:
        new:
          if: any(x != 0)
          then: cell(h, x)
          else: h
      next: {h: new}
      stack: {states: new}
  kept: add_to(total, run.h)
  picked:
    expr: run.states[at]
    place: {ipu: 0}
outputs:
  picked: picked
  total: after(kept, total)
"""
NESTED_INPUTS = {"xs": np.float32([[1, 2], [0, 0], [3, 4]]), "at": np.int64(0)}
# The last row gives [3, 4], the zero row keeps it, and the first gives [3, 4] @ w + [1, 2].
NESTED_OUTPUTS = {"picked": [6, 4], "total": [7, 6]}


def as_lists(outputs):
    return {name: array.tolist() for name, array in outputs.items()}


def compiled(text):
    return graphc.loads(f"graphc: 1\n{text}", optimize=False).ir


def run(ir, **inputs):
    verify(ir)
    return as_lists(graphc.Program(ir).run(inputs))


def main_with(*names):
    main = Ir().main
    return main, *(main.add_input(name, VECTOR) for name in names)


def binary_graph(ir, op, id=None):
    graph = ir.create_graph(id or op)
    result = graph.add_op(op, [graph.add_input("a", VECTOR), graph.add_input("b", VECTOR)]).output
    graph.add_output(result)
    return graph


def accumulator(ir, id="accumulate"):
    """Adds `amount` to `acc`, which it takes by reference."""
    graph = ir.create_graph(id)
    acc, amount = graph.add_input("acc", VECTOR), graph.add_input("amount", VECTOR)
    graph.add_update(acc, graph.add_op("add", [acc, amount]).output)
    return graph


def loop_body(ir):
    """Carries `h * scale + row`, and stacks the `h` that each trip began with."""
    body = ir.create_graph("body")
    body.add_input("iteration", INDEX)
    body.add_output(body.add_input("condition", FLAG))
    h, row, scale = (body.add_input(name, VECTOR) for name in ("h", "row", "scale"))
    body.add_output(body.add_op("add", [body.add_op("multiply", [h, scale]).output, row]).output)
    body.add_output(h)
    return body
