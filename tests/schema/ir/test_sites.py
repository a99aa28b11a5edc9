"""Call, Loop and If, and the maps between their graphs and the parent."""

import numpy as np
import pytest

import graphc
from graphc.ir import CallSite, IfSite, IrError, LoopSite, TensorInfo, verify
from tests.schema.ir.programs import (
    FLAG,
    INDEX,
    NESTED,
    VECTOR,
    accumulator,
    binary_graph,
    compiled,
    loop_body,
    main_with,
    run,
)

ROWS = TensorInfo("f32", (3, 2))


@pytest.fixture
def call():
    main, x, y = main_with("x", "y")
    return main.call(binary_graph(main.ir, "subtract"), x, y)


@pytest.fixture
def loop():
    main, start, scale = main_with("start", "scale")
    rows = main.add_input("rows", ROWS)
    return main.loop(loop_body(main.ir), carried=start, scanned=rows, fixed=scale)


@pytest.fixture
def conditional():
    main, x, y = main_with("x", "y")
    then, otherwise = binary_graph(main.ir, "add"), binary_graph(main.ir, "subtract")
    return main.conditional(main.add_input("flag", FLAG), then, otherwise, [x, y], [y, x])


def results_of(site, **inputs):
    main = site.op.graph
    for tensor in () if main.outputs else site.outputs:
        main.add_output(tensor)
    return list(run(main.ir, **inputs).values())


def test_a_call_maps_each_index_to_itself(call):
    main, [callee] = call.op.graph, call.called_graphs
    assert (main.sites, main.ops, call.op.site) == ([call], [call.op], call)
    assert (list(call.inputs), call.outputs) == (main.inputs, call.op.outputs)
    assert [call.graph_to_parent_input_index(index) for index in (0, 1)] == [0, 1]
    assert [call.parent_to_graph_input_index(index) for index in (0, 1)] == [0, 1]
    assert call.graph_to_parent_output_index(0) == call.parent_to_graph_output_index(0) == 0
    for inner, outer in zip(
        callee.inputs + callee.outputs, call.inputs + call.outputs, strict=True
    ):
        assert (call.graph_to_parent(inner), call.parent_to_graph(outer)) == (outer, inner)
    assert call.modified_inputs == []
    assert results_of(call, x=[5, 7], y=[1, 2]) == [[4, 5]]


def test_inputs_go_by_position_by_mapping_or_both():
    main, x, y = main_with("x", "y")
    callee = binary_graph(main.ir, "add")
    a, b = callee.inputs
    sites = [
        main.call(callee, [[x], (y,)]),
        main.call(callee, inputs_dict={b: y, a: x}),
        main.call(callee, x, inputs_dict={b: y}),
    ]
    assert [site.inputs for site in sites] == [(x, y)] * 3


MISUSES = {
    "too many inputs": lambda x, g: ([x, x, x], None),
    "too few inputs.*add/b": lambda x, g: ([x], None),
    "add/a of graph add is given twice": lambda x, g: ([x, x], {g.inputs[0]: x}),
    "add/b is a tensor of another graph": lambda x, g: ([x, g.inputs[1]], None),
    "x is not an input of graph add": lambda x, g: ([x], {x: x}),
    "expected a tensor": lambda x, g: ([x, 1.5], None),
    "expected a tensor, found 'x'": lambda x, g: ([x], {g.inputs[1]: "x"}),
    r"is f32\[2\], not f32\[3, 2\]": lambda x, g: ([x, x.graph.tensors["rows"]], None),
}
SITE_MAKERS = {
    "call": lambda main, g, given, by: main.call(g, given, inputs_dict=by),
    "repeat": lambda main, g, given, by: main.repeat(g, 2, given, inputs_dict=by),
    "conditional": lambda main, g, given, by: main.conditional(
        main.tensors["flag"], g, g, given, given, by, by
    ),
}


@pytest.mark.parametrize("kind", SITE_MAKERS)
@pytest.mark.parametrize("words", MISUSES)
def test_each_misuse_is_its_own_error_and_leaves_no_trace(kind, words):
    main, x = main_with("x")
    main.add_input("rows", ROWS)
    main.add_input("flag", FLAG)
    callee = binary_graph(main.ir, "add")
    before = str(main.ir)
    with pytest.raises(IrError, match=words):
        SITE_MAKERS[kind](main, callee, *MISUSES[words](x, callee))
    assert str(main.ir) == before


def test_a_graph_cannot_call_itself_the_main_graph_or_a_stranger(call):
    [callee], main = call.called_graphs, call.op.graph
    for graph in (callee, main, binary_graph(graphc.ir.Ir(), "add")):
        with pytest.raises(IrError, match="cannot call"):
            callee.call(graph, callee.inputs)


def test_a_loops_carry_k_is_input_k_plus_2_and_output_k(loop):
    [body] = loop.called_graphs
    assert [tensor.id for tensor in loop.inputs[2:]] == ["start", "rows", "scale"]
    assert [tensor.info for tensor in loop.inputs[:2]] == [INDEX, FLAG]
    assert [tensor.info for tensor in loop.outputs] == [VECTOR, ROWS]
    for index in range(5):
        assert loop.graph_to_parent_input_index(index) == index
        assert loop.parent_to_graph_input_index(index) == index
    assert [loop.graph_to_parent_output_index(index) for index in (1, 2)] == [0, 1]
    assert [loop.parent_to_graph_output_index(index) for index in (0, 1)] == [1, 2]
    assert loop.graph_to_parent(body.outputs[1]) is loop.outputs[0]
    assert loop.parent_to_graph(loop.inputs[3]).id == "body/row"


def test_a_loop_scans_carries_and_stacks(loop):
    results = results_of(loop, start=[1, 2], scale=[2, 1], rows=[[1, 1], [2, 2], [3, 3]])
    assert results == [[19, 8], [[1, 2], [3, 3], [8, 5]]]


def test_a_loop_that_scans_needs_that_many_trips(loop):
    main = loop.op.graph
    for trips in (2, main.add_input("n", INDEX)):
        with pytest.raises(IrError, match="needs constant trips, equal to their length"):
            main.loop(loop.body, trips, None, loop.carried, loop.scanned, loop.fixed)


def test_the_inputs_of_else_follow_those_of_then(conditional):
    site, (then, otherwise) = conditional, conditional.called_graphs
    assert [tensor.id for tensor in site.inputs] == ["flag", "x", "y", "y", "x"]
    assert [site.graph_to_parent_input_index(k) for k in (0, 1)] == [1, 2]
    assert [site.graph_to_parent_input_index(k, branch=1) for k in (0, 1)] == [3, 4]
    assert [site.parent_to_graph_input_index(i) for i in (1, 2, 3, 4)] == [0, 1, 0, 1]
    assert [site.branch_of_parent_input(i) for i in (1, 2, 3, 4)] == [0, 0, 1, 1]
    assert site.graph_to_parent_output_index(0, 1) == site.parent_to_graph_output_index(0, 1) == 0
    assert site.graph_to_parent(otherwise.inputs[0]).id == "y"
    assert site.graph_to_parent(otherwise.outputs[0], branch=1) is site.outputs[0]
    assert site.parent_to_graph(site.inputs[3]) is then.inputs[1]
    assert results_of(site, x=[5, 7], y=[1, 2], flag=True) == [[6, 9]]
    assert results_of(site, x=[5, 7], y=[1, 2], flag=False) == [[-4, -5]]


def test_unnamed_results_of_an_if_are_named_after_both_branches():
    main, x = main_with("x")
    branches = [main.ir.create_graph(id) for id in ("yes", "no")]
    for branch, name in zip(branches, ("hot", "cold"), strict=True):
        branch.add_output(branch.add_input(name, VECTOR))
    site = main.conditional(main.add_input("flag", FLAG), *branches, x, x)
    assert site.outputs[0].id == "hot_or_cold"


def test_branches_must_agree_and_a_condition_is_one_bool(conditional):
    main, (x, y) = conditional.op.graph, conditional.then_inputs
    then = conditional.then_branch
    with pytest.raises(IrError, match="a condition is one bool"):
        main.conditional(x, then, then, [x, y], [x, y])
    with pytest.raises(IrError, match="has 0 outputs, and its site needs 1"):
        main.conditional(conditional.condition, then, main.ir.create_graph("empty"), [x, y])


@pytest.mark.parametrize(
    ("kind", "method", "arguments"),
    [
        ("call", "graph_to_parent_input_index", [2]),
        ("call", "graph_to_parent_input_index", [-1]),
        ("call", "graph_to_parent_input_index", [0, 1]),
        ("call", "parent_to_graph_input_index", [2]),
        ("call", "graph_to_parent_output_index", [1]),
        ("call", "parent_to_graph_output_index", [-1]),
        ("loop", "graph_to_parent_output_index", [0]),
        ("loop", "graph_to_parent_output_index", [3]),
        ("loop", "parent_to_graph_output_index", [2]),
        ("conditional", "parent_to_graph_input_index", [0]),
        ("conditional", "branch_of_parent_input", [0]),
        ("conditional", "branch_of_parent_input", [5]),
        ("conditional", "graph_to_parent_input_index", [2, 0]),
        ("conditional", "graph_to_parent_input_index", [0, 2]),
        ("conditional", "parent_to_graph_output_index", [0, -1]),
    ],
)
def test_an_index_without_a_counterpart(request, kind, method, arguments):
    with pytest.raises(IndexError):
        getattr(request.getfixturevalue(kind), method)(*arguments)


def test_a_tensor_without_a_counterpart(conditional):
    with pytest.raises(ValueError, match="flag has no counterpart"):
        conditional.parent_to_graph(conditional.condition)
    with pytest.raises(ValueError, match="subtract/a has no counterpart"):
        conditional.graph_to_parent(conditional.else_branch.inputs[0], branch=0)


@pytest.mark.parametrize(("times", "expected"), [(0, [9, 9]), (3, [6, 3])])
def test_repeat_is_a_loop_over_one_call(times, expected):
    main, x, y = main_with("x", "y")
    callee = binary_graph(main.ir, "subtract")
    site = main.repeat(callee, times, x, y)
    [op] = site.body.ops
    assert (type(site), type(op.site), op.called_graphs) == (LoopSite, CallSite, (callee,))
    assert (site.carried, site.fixed) == ((x,), (y,))
    assert results_of(site, x=[9, 9], y=[1, 2]) == [expected]


def test_a_negative_repeat_is_refused_and_leaves_no_trace():
    main, x, y = main_with("x", "y")
    callee = binary_graph(main.ir, "add")
    with pytest.raises(ValueError, match="-1"):
        main.repeat(callee, -1, x, y)
    assert main.ir.graphs == [main.ir.main, callee]


def test_trips_may_be_a_numpy_integer():
    main, x, y = main_with("x", "y")
    site = main.repeat(binary_graph(main.ir, "add"), np.int32(2), x, y)
    assert results_of(site, x=[1, 1], y=[1, 2]) == [[3, 5]]


def test_repeat_tells_an_update_from_a_result_that_was_added_after_it():
    main, x, start = main_with("x", "start")
    step = main.ir.create_graph("step")
    v, acc = step.add_input("v", VECTOR), step.add_input("acc", VECTOR)
    step.add_update(acc, step.add_op("add", [acc, v]).output)
    step.add_output(step.add_op("add", [v, v]).output)
    site = main.repeat(step, 3, x, start)
    assert results_of(site, x=[1, 2], start=[0, 0]) == [[8, 16], [7, 14]]


def test_every_kind_of_site_lists_its_modified_inputs():
    main, x = main_with("x")
    v, w = (main.tensors.add_variable(id, np.float32([0, 0])) for id in "vw")
    callee = accumulator(main.ir)
    assert main.call(callee, v, x).modified_inputs == [v]
    assert main.repeat(callee, 2, v, x).modified_inputs == [v]
    site = main.conditional(main.add_input("flag", FLAG), callee, callee, [v, x], [w, x])
    assert site.modified_inputs == [v, w]
    verify(main.ir)


def test_a_compiled_capture_is_passed_through_every_site_on_its_way():
    main = graphc.loads(NESTED, optimize=False).ir.main
    loop, update = main.sites
    [branch] = loop.body.sites
    [call] = branch.then_branch.sites
    assert [type(site) for site in (loop, branch, call)] == [LoopSite, IfSite, CallSite]
    assert update.modified_inputs == [main.tensors["total"]]
    tensor = call.callee.inputs[-1]
    for site in (call, branch, loop):
        assert tensor in tensor.graph.captures
        tensor = site.graph_to_parent(tensor)
    assert tensor is main.tensors["w"]


def test_a_compiled_branch_that_updates_lists_its_modified_input():
    main = compiled("""
inputs: {flag: bool}
variables: {count: 0}
graphs:
  bump: {inputs: [n], updates: {n: n + 1}}
nodes:
  maybe: {if: flag, then: bump(count)}
""").main
    [site] = main.sites
    assert site.modified_inputs == [main.tensors["count"]]


@pytest.mark.parametrize(
    ("second", "is_shared"),
    [
        ("g(y, 2)", True),
        ("g(longer, 2)", False),
        ("g(y, 2, scale=3)", False),
        ("g(y, 5)", False),
        ('{expr: "g(y, 2)", place: {ipu: 1}}', False),
    ],
)
def test_two_uses_share_a_graph_when_all_that_shaped_it_is_equal(second, is_shared):
    ir = compiled(f"""
target: {{ipus: 2}}
inputs: {{x: "f32[2]", y: "f32[2]", longer: "f32[3]"}}
graphs:
  g:
    params: {{scale: 1}}
    inputs: [v, copies]
    outputs:
      y: tile(v, [copies]) * scale
nodes:
  a: g(x, 2)
  b: {second}
outputs: [a, b]
""")
    one, other = (site.callee for site in ir.main.sites)
    assert (one is other) == is_shared


def test_a_nested_graph_is_not_shared_between_the_instances_that_it_captures_from():
    ir = compiled("""
inputs: {x: f32}
graphs:
  outer:
    params: {k: 1}
    inputs: [v]
    graphs:
      inner: {inputs: [u], outputs: {y: u * v + k}}
    outputs: {y: inner(v)}
outputs:
  a: outer(x, k=1)
  b: outer(x, k=2)
""")
    assert len({site.callee.sites[0].callee for site in ir.main.sites}) == 2
    assert run(ir, x=3) == {"a": 10, "b": 11}


def test_calls_nested_deeper_than_a_back_end_can_follow():
    ir = graphc.ir.Ir()
    callee = ir.create_graph("innermost")
    for depth in range(6000):
        caller = ir.create_graph(f"level {depth}")
        caller.call(callee)
        callee = caller
    ir.main.call(callee)
    with pytest.raises(graphc.RunError, match="nested"):
        graphc.Program(ir).run()
