import pytest

import graphc
from graphc.ir import Ir, TensorInfo
from graphc_runtime.transforms.hoist import hoist_invariants
from graphc_runtime.transforms.pipeline import run_passes
from tests.runtime.transforms.support import after, build, evaluate, op_names

INPUTS = {"x": "i64[3]", "bad": "i64", "zero": "i64", "n": "i64", "go": "bool"}
FEED = {"x": [1, 2, 3], "bad": 7, "zero": 0}
GRAPHS = {
    "checked": {"inputs": ["a"], "assert": ["a < 0"], "outputs": {"b": "a + 1"}},
    "divided": {"inputs": ["a", "b"], "outputs": {"c": "a + bad * bad + b // zero"}},
}
FAILURES = {
    "bad // zero": "G0802",
    "bad % zero": "G0802",
    "sum(fmod(x, zero))": "G0802",
    "bad // 0": "G0802",
    "x[bad]": "G0803",
    "x[7]": "G0803",
    "sum(take(x, x + bad))": "G0803",
    "sum(take_along_axis(x, x + bad, 0))": "G0803",
    "sum(x.at[bad].set(1))": "G0803",
    "sum(x.at[bad].add(1))": "G0803",
    "sum(dynamic_slice(x, bad, 2))": "G0804",
    "sum(dynamic_update(x, x[:2], bad))": "G0804",
    "bad ** -bad": "G0805",
    "checked(bad)": "G0801",
    "divided(total, bad)": "G0802",
    "(bad // zero if bad > 0 else 0)": "G0802",
}
GUARDS = {
    "zero trips": lambda step: {"times": "n", "next": {"total": step}},
    "while": lambda step: {"times": 2, "while": "go", "next": {"total": step}},
    "branch": lambda step: {"times": 2, "next": {"total": f"{step} if go else total"}},
    "inner loop": lambda step: {
        "times": 2,
        "nodes": {
            "inner": {"loop": {"times": "n", "carry": {"total": "total"}, "next": {"total": step}}}
        },
        "next": {"total": "inner.total"},
    },
}


def looping(loop, inputs=INPUTS):
    nodes = {"run": {"loop": {"carry": {"total": 5}, **loop}}}
    return build(
        {"inputs": inputs, "graphs": GRAPHS, "nodes": nodes, "outputs": {"y": "run.total"}}
    )


@pytest.mark.parametrize("guard", GUARDS)
@pytest.mark.parametrize("failing", FAILURES)
def test_failure_happens_only_where_it_is_reached(failing, guard):
    source = looping(GUARDS[guard](f"total + {failing}"))
    for ir in (after(hoist_invariants, source), run_passes(source)):
        for backend in ("interpreter", "numpy"):
            session = graphc.Program(ir).session(backend)
            assert session.run(FEED | {"n": 0, "go": False})["y"] == 5
            with pytest.raises(graphc.RunError, match=FAILURES[failing]):
                session.run(FEED | {"n": 1, "go": True})


def test_op_that_constants_show_to_be_safe_moves():
    ir = run_passes(looping({"times": "n", "next": {"total": "total + bad // 2 + x[1]"}}))
    assert op_names(ir.main.sites[0].body) == ["add", "add"]
    assert evaluate(ir, **FEED, n=2, go=True) == {"y": 5 + 2 * (7 // 2 + 2)}


def test_op_leaves_two_loops():
    ir = after(hoist_invariants, looping(GUARDS["inner loop"]("total + bad * bad")))
    assert "multiply" in op_names(ir.main)
    assert "multiply" not in op_names(*ir.graphs[1:])
    assert evaluate(ir, **FEED, n=3, go=True) == {"y": 5 + 2 * 3 * 49}


def test_op_leaves_a_call_and_its_failing_neighbour_stays():
    source = looping({"times": "n", "next": {"total": "divided(total, bad)"}})
    ir = after(hoist_invariants, source)
    assert op_names(ir.main) == ["multiply", "loop"]
    assert evaluate(ir, **FEED | {"zero": 2}, n=2, go=True) == {"y": 5 + 2 * (49 + 3)}


def test_loop_that_may_not_end_stays_inside():
    endless = {"while": "k != bad", "carry": {"k": 8}, "next": {"k": "k | 8"}}
    nodes = {"inner": {"loop": endless}}
    ir = run_passes(looping({"times": "n", "nodes": nodes, "next": {"total": "total + inner.k"}}))
    assert graphc.Program(ir).run(FEED | {"n": 0, "go": True}, timeout=20)["y"] == 5


@pytest.mark.parametrize(("times", "moves"), [("n", False), (2, True)])
def test_large_result_moves_only_if_the_loop_is_sure_to_run(times, moves):
    loop = {"times": times, "next": {"total": "total + sum(large * large)"}}
    ir = after(hoist_invariants, looping(loop, INPUTS | {"large": "i64[4096, 4096]"}))
    assert ("multiply" in op_names(ir.main)) == moves


def test_loops_that_share_a_body_still_do():
    ir = Ir()
    number = TensorInfo("i64", ())
    body = ir.create_graph("body")
    body.add_input("trip", number)
    body.add_output(body.add_input("again", TensorInfo("bool", ())))
    total, step = body.add_input("total", number), body.add_input("step", number)
    square = body.add_op("multiply", [step, step]).output
    body.add_output(body.add_op("add", [total, square]).output)
    value = ir.main.add_input("x", number)
    for _ in range(2):
        [value] = ir.main.loop(body, 3, carried=[value], fixed=[value]).outputs
    ir.main.add_output(value, "y")

    result = after(hoist_invariants, ir)
    first, second = result.main.sites
    assert first.body is second.body
    assert op_names(first.body) == ["add"]
    assert evaluate(result, x=2) == {"y": 14 + 3 * 14**2}
