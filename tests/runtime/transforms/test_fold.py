import pytest

import graphc
from graphc_runtime.transforms.fold import fold_constants
from tests.runtime.transforms.support import after, build, evaluate, op_names


def test_op_that_would_fail_stays_in_its_branch():
    source = build("""
inputs: {go: bool}
graphs:
  ratio:
    inputs: [{k: i64}]
    outputs: {y: 6 // k if go else k}
outputs: {y: ratio(0)}
""")
    ir = after(fold_constants, source)
    assert evaluate(ir, go=False) == {"y": 0}
    with pytest.raises(graphc.RunError, match="division by zero"):
        evaluate(ir, go=True)


def test_shared_graph_is_not_split_by_its_constant_arguments():
    source = build("""
inputs: {x: i64}
graphs:
  scaled:
    inputs: [{k: i64}]
    outputs: {y: x * (k + 1)}
outputs: {a: scaled(1), b: scaled(2)}
""")
    ir = after(fold_constants, source)
    first, second = ir.main.sites
    assert first.callee is second.callee
    assert evaluate(ir, x=5) == {"a": 10, "b": 15}


def test_initial_value_of_a_carry_or_variable_is_no_constant():
    source = build("""
variables: {v: 2}
nodes:
  run:
    loop: {times: 3, carry: {k: 1}, next: {k: k * 2}}
updates: {v: v * 3}
outputs: {y: run.k + v}
""")
    session = graphc.Program(after(fold_constants, source)).session("interpreter")
    assert [session.run()["y"] for _ in range(2)] == [8 + 2, 8 + 6]


@pytest.mark.parametrize(("length", "folded"), [(10, True), (100_000, False)])
def test_only_small_constants_are_made(length, folded):
    ir = after(
        fold_constants, build(f"inputs: {{x: i64}}\noutputs:\n  y: x + arange({length}) * 2")
    )
    assert ("multiply" not in op_names(ir.main)) == folded
    assert evaluate(ir, x=1) == {"y": list(range(1, 2 * length, 2))}
