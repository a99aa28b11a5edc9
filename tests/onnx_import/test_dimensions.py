"""A spec that was imported for one size of a named dimension is right for the others."""

import numpy as np
import onnx
import pytest

import graphc
from tests.onnx_import.models import assert_matches_runtime, parsed, random_feeds

SIZES = [{"n": 1, "m": 1}, {"n": 2, "m": 5}, {"n": 7, "m": 4}, {"n": 3, "m": 12}]
CONSTANTS = """<int64 zero = {0}, int64 one = {1}, int64 two = {2}, int64[1] first = {0},
    int64[1] second = {1}, int64[1] third = {2}, int64[1] last = {-1}, int64[1] far = {-100},
    int64[1] end = {9223372036854775807}, int64[1] five = {5}, float[2] scale = {0.5, 1.5}>"""
SIZE_OF = "s = Shape(x)  n_ = Gather(s, zero)  m_ = Gather(s, one)  m1 = Unsqueeze(m_, first)"
BODIES = {
    "reshape by a shape": "t = Concat<axis=0>(m1, last)  y = Reshape(x, t)",
    "reshape that copies": "t = Concat<axis=0>(first, last)  r = Reshape(x, t)  y = Shape(r)",
    "flatten": "f = Flatten<axis=2>(x)  y = Shape(f)",
    "size": "k = Size(x)  f = Cast<to=1>(k)  y = Div(x, f)",
    "range": "r = Range(zero, m_, one)  y = Mul(r, n_)",
    "range backwards": "d = Neg(two)  y = Range(m_, zero, d)",
    "range of floats": """f = Cast<to=1>(m_)  z = Cast<to=1>(zero)  d = Gather(scale, one)
        y = Range(z, f, d)""",
    "halves": "h = Div(m1, third)  y = Slice(x, h, end, second)",
    "truncation": """d = Sub(n_, m_)  q = Div(d, two)  r = Mod<fmod=1>(d, two)  p = Mul(q, m_)
        y = Add(p, r)""",
    "clamped slice": "c = Slice(x, first, five, second)  y = Shape(c)",
    "backward slice": "y = Slice(x, far, far, second, last)",
    "reversal": "y = Slice(x, m1, far, second, last)",
    "expand": "t = Concat<axis=0>(m1, second, second, second)  y = Expand(x, t)",
    "torch's expand": """t = Concat<axis=0>(m1, last, last, last)  k = Shape(t)
        ones = ConstantOfShape<value=int64[1]{1}>(k)  e = Equal(t, last)  u = Where(e, ones, t)
        y = Expand(x, u)""",
    "sizes through floats": """two_ = Slice(s, first, third)  f = Cast<to=1>(two_)
        g = Mul(f, scale)
        h = Ceil(g)  t = Cast<to=7>(h)  y = ConstantOfShape(t)""",
    "sizes through int32": """c = Cast<to=6>(s)  d = Add(c, c)  t = Cast<to=7>(d)
        y = ConstantOfShape(t)""",
    "sizes that wrap": "d = Sub(s, five)  y = Cast<to=2>(d)",
    "concat": "c = Concat<axis=1>(x, x)  y = Shape(c)",
    "tile": "t = Concat<axis=0>(second, second, m1)  y = Tile(x, t)",
    "topk": "k = Min(m1, third)  y, i = TopK<axis=1>(x, k)",
    "last maximum": "y = ArgMax<axis=1, select_last_index=1>(x)",
    "triangle": "d = Sub(m_, two)  y = Trilu(x, d)",
    "one hot": "r = Range(zero, n_, one)  y = OneHot(r, m_, scale)",
    "squeeze": "y = Squeeze(x)",
    "einsum": 'e = Einsum<equation="abc,adc->abd">(x, x)  y = Shape(e)',
    "static branch": """c = Greater(m_, two)
        y = If(c) <then_branch = t () => (r) { r = Concat<axis=0>(x, x) },
                   else_branch = e () => (r2) { r2 = Neg(x) }>""",
    "trips": """c = Equal(one, one)
        z, y = Loop(m_, c, x) <body = b (int64 i, bool go, float[n, m, 3] v) => (go2, w, row) {
            go2 = Identity(go)  w = Add(v, x)  row = Gather<axis=1>(w, i) }>""",
}


def model_of(body):
    return parsed(f"g (float[n, m, 3] x) => (y) {CONSTANTS} {{ {SIZE_OF}  {body} }}")


@pytest.mark.parametrize("name", BODIES)
def test_other_sizes_match(name):
    model = model_of(BODIES[name])
    assert_matches_runtime(model, *(random_feeds(model, **sizes) for sizes in SIZES))


def test_arithmetic_on_shapes_leaves_no_nodes():
    spec = graphc.from_onnx(model_of(BODIES["reshape by a shape"]), {"m": 4}).to_dict()
    assert spec["params"] == {"n": 1, "m": 4}
    assert spec["inputs"] == [{"x": "f32[n, m, 3]"}]
    assert (spec.get("nodes"), spec["outputs"]) == (None, [{"y": "reshape(x, [m, -1])"}])


def test_frozen_dimension_is_no_param():
    spec = graphc.from_onnx(model_of(BODIES["size"]), freeze={"n": 2})
    assert (spec.params, spec.inputs) == ({"m": 1}, [{"x": "f32[2, m, 3]"}])


def test_a_rank_that_a_size_decides_is_asserted():
    model = model_of("q = Squeeze(x)  y = Transpose(q)")
    program = graphc.compile(graphc.from_onnx(model, {"n": 2, "m": 2}))
    x = random_feeds(model, n=4, m=5)["x"]
    np.testing.assert_array_equal(program.run({"x": x})["y"], x.T)
    with pytest.raises(graphc.SpecError, match="assertion failed"):
        program.run({"x": x[:1]})


def test_defaults_grow_until_the_model_fits():
    model = parsed("""g (float[batch, 1, h, w] x, float[1, 1, 5, 5] k) => (y) { y = Conv(x, k) }""")
    assert graphc.from_onnx(model).params == {"batch": 1, "h": 5, "w": 5}


def test_dimension_that_is_named_as_a_sum():
    model = parsed("""g (float[1, past] a, float[1, 2] b, float[1, total] c) => (y) {
        both = Concat<axis=1>(a, b)  y = Add(both, c) }""")
    model.graph.input[2].type.tensor_type.shape.dim[1].dim_param = "past + 2"
    assert graphc.from_onnx(model).params == {"past": 1, "past_2": 3}


def test_unnamed_dimensions_are_params_too():
    model = parsed("g (float[?, 2] x) => (y) { y = Neg(x) }")
    assert_matches_runtime(model, {"x": np.ones((5, 2), np.float32)})


@pytest.mark.parametrize(
    "site",
    [
        "q = local.Tight(x)",
        """c = Cast<to=9>(k)  q = If(c) <then_branch = t () => (a) { a = Squeeze(x) },
            else_branch = e () => (b) { b = Squeeze(x) }>""",
        """q = Loop(k, "", one) <body = b (int64 i, bool go, float[?, ?] v) => (go, w) {
            w = Add(v, x) }>""",
    ],
)
def test_a_check_stays_when_only_a_shape_is_used(site):
    model = parsed(f"""g (float[n, m] x, int64 k) => (y) <float[1, 1] one = {{0}}> {{
        {site}  y = Shape(q) }}
        <domain: "local", opset_import: ["" : 21]> Tight (x) => (y) {{ y = Squeeze(x) }}""")
    spec = graphc.from_onnx(model)
    with pytest.raises(graphc.SpecError):
        graphc.compile(spec, {"n": 3, "m": 2})


def test_defaults_are_such_that_the_spec_builds():
    model = parsed("""g (float[n, m] x) => (y) <int64 i = {2}> { y = Gather<axis=1>(x, i) }""")
    assert graphc.from_onnx(model).params == {"n": 1, "m": 3}


def test_a_mask_as_long_as_past_and_present():
    model = parsed("""g (float[1, past] a, float[1, now] b, float[1, total] mask) => (y) {
        both = Concat<axis=1>(a, b)  t = Transpose(both)  y = MatMul(mask, t) }""")
    assert graphc.from_onnx(model).params == {"past": 1, "now": 1, "total": 2}
    assert_matches_runtime(model, random_feeds(model, past=5, now=2, total=7))


def test_a_branch_that_has_no_types_at_size_1():
    model = model_of("""c = Greater(m_, two)
        y = If(c) <then_branch = t () => (r) { k = Add(third, second)  r, i = TopK<axis=1>(x, k) },
                   else_branch = e () => (r2) { r2 = Neg(x) }>""")
    assert_matches_runtime(model, *(random_feeds(model, **sizes) for sizes in SIZES))


def test_unnamed_dimensions_of_inputs_with_like_names_differ():
    model = parsed("g (float[?] a, float[?] b) => (y) { y = Concat<axis=0>(a, b) }")
    feeds = {"in.put": np.ones(2, np.float32), "in/put": np.zeros(3, np.float32)}
    for at, name in enumerate(feeds):
        model.graph.input[at].name = model.graph.node[0].input[at] = name
    assert_matches_runtime(model, feeds)


def test_a_param_that_is_renamed_can_be_set(tmp_path):
    onnx.save(parsed("g (float[T, 2] x) => (y) { y = Neg(x) }"), tmp_path / "m.onnx")
    [name] = graphc.from_onnx(tmp_path / "m.onnx").params
    assert graphc.load(tmp_path / "m.onnx", params={name: 5}).inputs["x"].shape == (5, 2)


def test_given_parts_must_cover_a_named_dimension():
    model = parsed("g (float[n] x) => (y, z) <int64[2] parts = {2, 3}> { y, z = Split(x, parts) }")
    assert_matches_runtime(model, random_feeds(model, n=5))
    with pytest.raises(graphc.SpecError, match="assertion failed"):
        graphc.compile(graphc.from_onnx(model), {"n": 7})
