import pytest

import graphc
from graphc.ir import Ir, TensorInfo
from graphc_runtime.transforms.dead_code import remove_dead_code
from tests.runtime.transforms.support import after, build, evaluate, op_names


def test_assert_keeps_its_unused_call_loop_and_carry():
    source = build("""
inputs: {n: i64}
graphs:
  count:
    nodes:
      run:
        loop: {times: n, carry: {k: 0}, assert: [k < 2], next: {k: k + 1}}
    outputs: {k: run.k}
  both:
    outputs: {unused: count(), used: -n}
nodes: {pair: both()}
outputs: {y: pair.used}
""")
    ir = after(remove_dead_code, source)
    assert evaluate(ir, n=2) == {"y": -2}
    with pytest.raises(graphc.RunError, match="k < 2"):
        evaluate(ir, n=3)


def test_carry_that_only_feeds_another_or_the_condition_stays():
    source = build("""
inputs: {n: i64}
nodes:
  run:
    loop:
      while: k < n
      carry: {a: 0, b: 1, k: 0, idle: 1}
      next: {a: b, b: a + b, k: k + 1, idle: idle * 2}
outputs: {y: run.a}
""")
    ir = after(remove_dead_code, source)
    assert len(ir.main.sites[-1].carried) == 3
    assert evaluate(ir, n=10) == {"y": 55}


def test_shared_graph_keeps_what_any_site_needs():
    source = build("""
inputs: {x: i64}
graphs:
  three:
    inputs: [a]
    outputs: {twice: a + a, square: a * a, negated: -a}
nodes: {first: three(x), second: three(first.twice)}
outputs: {y: second.square}
""")
    ir = after(remove_dead_code, source)
    assert sorted(op_names(*ir.graphs[1:])) == ["add", "multiply"]
    assert evaluate(ir, x=3) == {"y": 36}


def test_main_graph_keeps_its_inputs_and_variables():
    source = build("inputs: {x: i64, idle: i64}\nvariables: {v: 1}\noutputs: {y: x}")
    program = graphc.Program(after(remove_dead_code, source))
    assert (set(program.inputs), set(program.variables)) == ({"x", "idle"}, {"v"})


@pytest.mark.parametrize("results", [(0,), (1,), (2,), (0, 1, 2)])
def test_graph_that_is_both_a_body_and_a_callee(results):
    ir, number = Ir(), TensorInfo("i64", ())
    step = ir.create_graph("step")
    trip = step.add_input("trip", number)
    step.add_input("again", TensorInfo("bool", ()))
    total = step.add_input("total", number)
    step.add_output(step.add_op("less", [trip, total]).output)
    step.add_output(step.add_op("add", [total, total]).output)
    main = ir.main
    x, go = main.add_input("x", number), main.add_input("go", TensorInfo("bool", ()))
    [looped] = main.loop(step, 3, carried=[x]).outputs
    main.add_output(looped, "looped")
    outputs = [*main.call(step, x, go, looped).outputs, x]
    for index in results:
        main.add_output(outputs[index], f"y{index}")

    expected = {"looped": 8} | {f"y{index}": [True, 16, 1][index] for index in results}
    assert evaluate(after(remove_dead_code, ir), x=1, go=True) == expected
