"""A failure names its place in the spec and the calls that led there, however the code was
inlined, hoisted or nested."""

import re

import pytest

import graphc

SPEC = """\
graphc: 1
inputs:
  x: i64[3]
  k: i64
graphs:
  leaf:
    inputs: [a]
    nodes:
      run:
        loop:
          times: k
          carry: {total: a}
          next:
            total: >-
              total if k == 0 else
              FAILING
    outputs: {y: run.total}
  middle:
    inputs: [a]
    outputs:
      y: leaf(a + k * k) if k > 0 else a
nodes:
  safe: leaf(k) if k < 0 else k
  run:
    loop:
      times: 2
      carry: {total: safe}
      next:
        total: middle(total)
outputs: {y: run.total}
"""
OUT_OF_RANGE = "index 5 is out of range for a length of 3"


@pytest.mark.parametrize(
    ("failing", "message"),
    [
        ("total // (k - 5)", "integer division by zero"),
        ("total % (k - 5) + 1", "integer division by zero"),
        ("sum(x // (k - 5))", "integer division by zero"),
        ("x[k]", OUT_OF_RANGE),
        ("x[-k]", "index -5 is out of range for a length of 3"),
        ("x[k * 0 + 9223372036854775807]", "index 9223372036854775807 is out of range for a"),
        ("x[cast(-k, u64)]", f"index {2**64 - 5} is out of range for a length of 3"),
        ("sum(x[x + k])", OUT_OF_RANGE),
        ("sum(take_along_axis(x, x + k, 0))", OUT_OF_RANGE),
        ("sum(x.at[k].set(total))", OUT_OF_RANGE),
        ("sum(x.at[x + k].add(total))", OUT_OF_RANGE),
        ("sum(dynamic_slice(x, k, 2))", "a window of 2 from index 5 is out of range"),
        ("total ** -k", "negative power -5"),
    ],
)
def test_failure_has_its_place_and_calls(failing, message, configuration):
    session = configuration.load(SPEC.replace("FAILING", failing))
    with pytest.raises(graphc.RunError) as raised:
        session.run({"x": [0, 1, 2], "k": 5})
    [error] = raised.value.diagnostics
    assert message in error.message
    assert error.line == 16
    calls = [re.fullmatch(r"in the graph called at .*:(\d+):\d+", note) for note in error.notes]
    assert [int(call[1]) for call in calls] == [21, 29]


def test_failed_run_changes_no_variable(configuration):
    session = configuration.load("""\
graphc: 1
inputs: {k: i64}
variables:
  counts: zeros([3], i64)
nodes:
  new: counts.at[k].add(1)
assert:
  - new[k] < 2
updates: {counts: new}
outputs: {k: k}
""")
    session.run({"k": 1})
    with pytest.raises(graphc.RunError, match=r"assertion failed: new\[k\] < 2") as raised:
        session.run({"k": 1})
    assert (raised.value.diagnostics[0].line, raised.value.diagnostics[0].column) == (8, 5)
    assert session.variables["counts"].tolist() == [0, 1, 0]
