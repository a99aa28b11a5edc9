"""The texts that several tests type."""

from tests.tools.lsp.editor import CURSOR

HEAD = "graphc: 1\ninputs:\n  x: f32[2, 3]\n"

LIBRARY = """\
graphc: 1
graphs:
  scale:
    doc: Multiplies by a factor.
    params: {factor: 2}
    inputs: [v]
    outputs:
      scaled: v * factor
  square_up:
    inputs: [m]
    outputs:
      y: m @ m
"""

MODEL = """\
graphc: 1
imports:
  lib: lib.yaml
  nn: std:nn
params: {steps: 5}
inputs:
  x: f32[2, 3]
  xs: f32[steps, 3]
constants:
  net.weight: ones([4, 3])
  net.bias: zeros([4])
graphs:
  halves:
    inputs: [whole]
    nodes:
      half: whole / 2
    outputs:
      - low: half
      - high: half + 1
nodes:
  a, b: halves(x)
  pair: halves(xs)
  run:
    loop:
      scan: {row: xs}
      index: i
      carry:
        total: zeros([3])
      nodes:
        grown: total + row
      next: {total: grown}
      stack: {totals: grown}
  y: nn.dense(a + b, net)
  z: sum(lib.scale(run.totals, factor=3), axis=0)
outputs:
  out: y
  rest: z + pair.low
"""


def at(text, marked):
    """The text, with a cursor where a piece of it has one."""
    return replaced(text, marked.replace(CURSOR, ""), marked)


def replaced(text, old, new):
    assert text.count(old) == 1
    return text.replace(old, new)
