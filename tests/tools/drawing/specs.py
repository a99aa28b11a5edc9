"""Specs that several of the drawing tests share."""

import json

RNN = """\
graphc: 1
name: rnn
params: {steps: 5}
inputs:
  xs: f32[steps, 4]
variables:
  w: ones([4, 4])
graphs:
  cell:
    inputs: [h, x]
    outputs:
      new: tanh(x @ w + h)  # one step
nodes:
  run:
    loop:
      scan: {row: xs}
      carry:
        state: zeros([4])
      nodes:
        moved:
          if: any(row != 0)
          then: cell(state, row)
          else: -state
      next: {state: moved}
updates:
  w: w * 2
outputs:
  final: run.state
"""

HOSTILE = [
    "</script><script>window.hacked = 1</script>",
    '<img src=x onerror="window.hacked = 1">',
    r'a"b\\c\N\G\n\l' + "'\\",
    "&amp; &lt; &#60; ]]> --> <!-- {{script}}",
    '"] --> b1 & end; %%{init}%% #35; `a` *b* $$c$$',
    ">]; b1 -> b2 } // /* fa:fa-car _é_",
]


def hostile_spec(text):
    """The text is the program's name, its doc, two external names and a comment."""
    quoted = json.dumps(text)
    return (
        f"graphc: 1\nname: {quoted}\ndoc: {quoted}\n"
        "inputs: {x: f32}\n"
        f"nodes:\n  doubled: x * 2  # {text}\n"
        "outputs: {y: doubled}\n"
        f"external_names:\n  inputs:\n    x: {quoted}\n  outputs:\n    y: {quoted}\n"
    )
