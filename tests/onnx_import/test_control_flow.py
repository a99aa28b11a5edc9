"""If, Loop, Scan and functions become the spec's own control flow and graphs."""

import itertools

import numpy as np
import pytest

import graphc
from tests.onnx_import.models import assert_matches_runtime, parsed, random_feeds

X = np.array([1.0, -2.0, 3.0], np.float32)
FUNCTION = '<domain: "local", opset_import: ["" : 21, "local" : 1]>'


def test_nested_branches_capture_outer_values():
    model = parsed("""g (float[3] x, bool[1] a, bool b) => (y, z) {
        twice = Add(x, x)
        y, z = If(a) <
            then_branch = t () => (p, q) {
                p = If(b) <then_branch = tt () => (r) { r = Mul(twice, x) },
                           else_branch = te () => (s) <float[3] k = {1, 2, 3}> { s = Identity(k) }>
                q = Neg(p) },
            else_branch = e () => (u, v) { u = Identity(twice)  v = Identity(x) }> }""")
    flags = itertools.product([False, True], repeat=2)
    assert_matches_runtime(
        model, *({"x": X, "a": np.array([a]), "b": np.array(b)} for a, b in flags)
    )


def test_untaken_branch_does_not_fail():
    model = parsed("""g (float[3] x, int64 i) => (y) <int64 three = {3}> {
        ok = Less(i, three)
        y = If(ok) <then_branch = t () => (a) { a = Gather(x, i) },
                    else_branch = e () => (b) { b = ReduceSum<keepdims=0>(x) }> }""")
    assert_matches_runtime(model, *({"x": X, "i": np.array(i)} for i in (1, 9)))


def test_loop_with_a_count_and_a_condition():
    model = parsed("""g (float[3] x, int64 n, bool go) => (y, z) <float limit = {20}> {
        y, z = Loop(n, go, x, x) <body = b (int64 i, bool c, float[3] u, float[3] v)
            => (more, v2, w) {
            w = Add(u, v)  v2 = Identity(v)  top = ReduceMax<keepdims=0>(w)
                more = Less(top, limit) }> }""")
    counts = itertools.product([-1, 0, 2, 100], [False, True])
    assert_matches_runtime(
        model, *({"x": X, "n": np.array(n), "go": np.array(go)} for n, go in counts)
    )


def test_loop_without_a_condition_ignores_its_bodys():
    model = parsed("""g (float[3] x) => (y) <int64 n = {4}> {
        y = Loop(n, "", x) <body = b (int64 i, bool c, float[3] v) => (stop, w) {
            w = Add(v, x)  stop = Not(c) }> }""")
    np.testing.assert_array_equal(graphc.compile(graphc.from_onnx(model)).run({"x": X})["y"], 5 * X)


def test_moving_window_in_a_loop():
    model = parsed("""g (float[6] x) => (y)
        <int64 n = {4}, int64 w = {3}, int64[1] a = {0}, bool go = {1}> {
        y = Loop(n, go) <body = b (int64 i, bool c) => (c2, part) {
            c2 = Identity(c)  j = Add(w, i)  s = Unsqueeze(i, a)  e = Unsqueeze(j, a)
                part = Slice(x, s, e) }> }""")
    assert_matches_runtime(model)


@pytest.mark.parametrize("directions", list(itertools.product([0, 1], repeat=3)))
def test_scan_axes_and_directions(directions):
    first, second, output = directions
    model = parsed(f"""g (float[2] h, float[t, 2] a, float[2, t] b) => (last, all) {{
        last, all = Scan<num_scan_inputs=2, scan_input_axes=[0, -1], scan_output_axes=[1],
            scan_input_directions=[{first}, {second}], scan_output_directions=[{output}],
            body = s (float[2] state, float[2] p, float[2] q) => (next, row) {{
                scaled = Mul(state, p)  next = Add(scaled, q)  row = Neg(next) }}>(h, a, b) }}""")
    assert_matches_runtime(model, random_feeds(model, t=1), random_feeds(model, t=5))


def test_functions_become_one_graph_for_each_set_of_attributes():
    model = parsed(f"""g (float[n, 3] x, float[2] other) => (y, z) {{
        a = local.Block<slope=0.5>(x)  b = local.Block<slope=0.5>(a)  y = local.Block(b)
        z = local.Block<slope=0.5>(other) }}
        {FUNCTION} Block <slope: float = 0.25> (x) => (y) {{
            t = local.Twice(x)  y = LeakyRelu<alpha: float = @slope>(t) }}
        {FUNCTION} Twice (x) => (y) {{ y = Add(x, x) }}""")
    assert list(graphc.from_onnx(model).graphs) == ["twice", "block", "block_1"]
    assert_matches_runtime(model, random_feeds(model, n=4))


def test_function_with_shapes_and_several_results():
    model = parsed(f"""g (float[n, 4] x, float[m] v) => (y, z) <int64[1] five = {{5}}> {{
        s = Shape(v)  flat, sizes = local.Flat(x, s)  y = Identity(flat)
        zero = Sub(five, five)  cut = Slice(v, zero, five)  t = Shape(cut)
        unused, more = local.Flat(cut, t)  z = ConstantOfShape(more) }}
        {FUNCTION} Flat (x, extra) => (y, s) {{
            k = Constant<value_ints=[-1]>()  y = Reshape(x, k)  own = Shape(y)
                s = Concat<axis=0>(own, extra) }}""")
    assert_matches_runtime(model, random_feeds(model, n=1, m=2), random_feeds(model, n=3, m=9))


def test_long_chain_needs_no_recursion():
    steps = " ".join(f"v{at + 1} = Add(v{at}, v0)" for at in range(5000))
    model = parsed(f"g (float[3] v0) => (v5000) {{ {steps} }}")
    found = graphc.compile(graphc.from_onnx(model)).run({"v0": X})["v5000"]
    np.testing.assert_array_equal(found, 5001 * X)
