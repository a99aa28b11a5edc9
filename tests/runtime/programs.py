"""Small programs that the runtime's tests share."""

import pytest

import graphc

BACKENDS = ["numpy", "interpreter"]

# Adds `x` to `total` once per trip, and fails at the very end if `divisor` is 0.
ACCUMULATOR = """\
graphc: 1
inputs:
  x: {type: "f32[2]", default: [1, 2]}
  trips: {type: i64, default: 1}
  divisor: {type: i64, default: 1}
variables:
  total: zeros([2])
  runs: 0
nodes:
  adding:
    loop:
      times: trips
      index: made
      carry: {sum: total}
      next: {sum: "sum.at[:].add(x)"}
updates:
  total: adding.sum
  runs: runs + 1
outputs:
  before: total
  after: adding.sum
  quotient: adding.made // divisor
"""
FOR_EVER = {"trips": 2**62}


def identity(type):
    return graphc.compile({"graphc": 1, "inputs": {"x": type}, "outputs": ["x"]})


def values_of(arrays):
    return {name: array.tolist() for name, array in arrays.items()}


def refusal(kind, action, *arguments, **options):
    """The one diagnostic of the error that the action raises."""
    with pytest.raises(kind) as caught:
        action(*arguments, **options)
    [diagnostic] = caught.value.diagnostics
    return diagnostic
