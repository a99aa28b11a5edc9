"""A model's named dimensions become sizes, and the spec is right at each that it takes."""

import itertools
import json

import numpy as np
import onnx
import pytest

import graphc
from tests.onnx_import.models import assert_matches_runtime, parsed, sizes_taken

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
    "range by a size": "r = Range(zero, m_, n_)  y = Expand(r, second)",
    "maximum of nothing": "c = Slice(x, third, end, second)  y = ReduceMax(c, second)",
    "branch between shapes": """c = Less(n_, m_)
        t = If(c) <then_branch = t () => (r) { r = Identity(s) },
                   else_branch = e () => (r2) { r2 = Add(s, s) }>  y = ConstantOfShape(t)""",
    "branch that knows its condition": """c = Equal(n_, two)
        y = If(c) <then_branch = t () => (r) { r = Einsum<equation="abc,a->abc">(x, scale) },
                   else_branch = e () => (r2) { r2 = Neg(x) }>""",
    "branch that needs its condition": """c = Greater(m_, two)
        y = If(c) <then_branch = t () => (r) { k = Add(third, second)  r, i = TopK<axis=1>(x, k) },
                   else_branch = e () => (r2) { r2 = Neg(x) }>""",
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


def sizes_and_assertions(model, params=None):
    spec = graphc.from_onnx(model, params).to_dict()
    sizes = spec.get("sizes", {})
    return {name: own or {} for name, own in sizes.items()}, spec.get("assert", [])


@pytest.mark.parametrize("name", BODIES)
def test_one_session_takes_all_sizes(name):
    model = model_of(BODIES[name])
    session = graphc.compile(graphc.from_onnx(model)).session()
    assert sizes_taken(model, session.run, SIZES) == SIZES


GRID = [{"n": n, "m": m} for n, m in itertools.product(range(1, 8), repeat=2)]
TABLE = "t = Constant<value=float[5]{1, 2, 3, 4, 5}>()"
# Each has the sizes that the spec must take, and what it must say beside `n` and `m`.
DEMANDS = {
    "an index": ("y = Gather<axis=1>(x, two)", "m > 2", {"m": {"min": 3}}),
    "a table by a range": (
        f"{TABLE}  r = Range(zero, m_, one)  y = Gather(t, r)",
        "m <= 5",
        {"m": {"min": 0, "max": 5}},
    ),
    "a table by a slice": (
        f"{TABLE}  c = Slice(t, first, m1)  u = Unsqueeze(c, second)  y = Add(x, u)",
        "m <= 5",
        {"m": {"min": 0, "max": 5}},
    ),
    "a table by a sum": (
        f"{TABLE}  k = Add(n_, m_)  r = Range(n_, k, one)  y = Gather(t, r)",
        "n + m <= 5",
        "m + n <= 5",
    ),
    "pairs": (
        "t = Concat<axis=0>(first, last, third)  y = Reshape(x, t)",
        "m % 2 == 0",
        {"m": {"min": 0, "multiple_of": 2}},
    ),
    "halves, with the rest left to -1": (
        "h = Div(m1, third)  t = Concat<axis=0>(last, h, third)  y = Reshape(x, t)",
        "m % 2 == 0",
        {"m": {"multiple_of": 2}},
    ),
    "halves of halves": (
        """h = Div(m1, third)  t = Concat<axis=0>(last, h, third)  r = Reshape(x, t)
        q = Div(h, third)  u = Concat<axis=0>(last, q, third)  y = Reshape(r, u)""",
        "m % 4 == 0",
        {"m": {"multiple_of": 4}},
    ),
    "pairs across rows": (
        "t = Concat<axis=0>(last, third)  y = Reshape(x, t)",
        "n * m % 2 == 0",
        "3 * m * n == 2 * (3 * m * n // 2)",
    ),
    "a length that would be read as a copy": (
        """c = Slice(x, second, end, second)  k = Sub(m1, second)
        t = Concat<axis=0>(k, last)  y = Reshape(c, t)""",
        "m > 1",
        {"m": {"min": 2}},
    ),
    "a divisor": (
        "d = Sub(m1, second)  q = Div(five, d)  y = ConstantOfShape(q)",
        "m > 1",
        {"m": {"min": 2}},
    ),
    "a rank": ("q = Squeeze(x)  y = Transpose(q)", "n > 1 < m", {"n": {"min": 2}, "m": {"min": 2}}),
    "a rank by a branch": (
        """c = Equal(m_, one)
        q = If(c) <then_branch = t () => (r) { r = Squeeze(x, second) },
                   else_branch = e () => (r2) { r2 = Identity(x) }>  y = Transpose(q)""",
        "m > 1",
        {"m": {"min": 2}},
    ),
    "a branch that cannot be imported": (
        """c = Greater(m_, two)
        y = If(c) <then_branch = t () => (r) { f8 = Cast<to=17>(x)  r = Cast<to=1>(f8) },
                   else_branch = e () => (r2) { r2 = Neg(x) }>""",
        "m <= 2",
        {"m": {"min": 0, "max": 2}},
    ),
    "a broadcast": ("u = Transpose<perm=[1, 0, 2]>(x)  y = Add(x, u)", "n == m", {}),
    "an expansion": ("t = Concat<axis=0>(five, second)  y = Expand(x, t)", "m == 5", {}),
    "given parts": (
        "t = Concat<axis=0>(third, five)  y, z = Split<axis=1>(x, t)",
        "m == 7",
        {},
    ),
    "a check whose result is not read": (
        "k = Concat<axis=0>(five)  v, i = TopK<axis=1>(x, k)  y = Shape(v)",
        "m >= 5",
        {"m": {"min": 5}},
    ),
}


@pytest.mark.parametrize("name", DEMANDS)
def test_a_demand_rules_out_only_the_sizes_that_fail_it(name):
    body, condition, said = DEMANDS[name]
    model = model_of(body)
    session = graphc.compile(graphc.from_onnx(model)).session()
    assert sizes_taken(model, session.run, GRID) == [x for x in GRID if eval(condition, dict(x))]
    sizes, assertions = sizes_and_assertions(model)
    if isinstance(said, str):
        assert assertions == [said]
    else:
        assert (assertions, {name: sizes[name] for name in said}) == ([], said)


@pytest.mark.parametrize(
    "body",
    [
        "y = Squeeze(x)",
        """c = Equal(m_, one)
        y = If(c) <then_branch = t () => (r) { r = Squeeze(x, second) },
                   else_branch = e () => (r2) { r2 = Identity(x) }>""",
        """f = Cast<to=1>(m1)  r = Sqrt(f)  k = Cast<to=7>(r)  c = Slice(x, first, k, second)
        e = Add(k, second)  z = ConstantOfShape(e)  y = Einsum<equation="abc,d->abd">(c, z)""",
    ],
)
def test_a_dimension_that_cannot_stay_open_is_a_param(body):
    model = model_of(body)
    spec = graphc.from_onnx(model)
    assert "m" in spec.params
    assert sizes_taken(model, graphc.compile(spec).run, SIZES) == SIZES


def test_a_dimension_that_the_model_tests_for_zero_may_be_zero():
    model = parsed("""g (float[n, 4] x, float[past, 4] k) => (y) <int64 zero = {0}> {
        s = Shape(k)  p = Gather(s, zero)  c = Greater(p, zero)
        y = If(c) <then_branch = t () => (r) { r = Concat<axis=0>(k, x) },
                   else_branch = e () => (r2) { r2 = Neg(x) }> }""")
    session = graphc.compile(graphc.from_onnx(model)).session()
    sizes = [{"n": 3, "past": 0}, {"n": 1, "past": 2}]
    assert sizes_taken(model, session.run, sizes) == sizes


def test_a_dimension_that_must_be_a_number_needs_a_value():
    model = parsed("g (float[n, 4] x, int64[1, k] i) => (y) { y = GatherND(x, i) }")
    with pytest.raises(graphc.SpecError, match="--set k=SIZE"):
        graphc.from_onnx(model)
    program = graphc.compile(graphc.from_onnx(model, {"k": 2}))
    assert program.session().run({"x": np.eye(4), "i": [[3, 3]]})["y"].tolist() == [1]
    with pytest.raises(graphc.SpecError, match="k == 2"):
        program.run({"x": np.eye(4), "i": [[3]]})


@pytest.mark.parametrize("rounding", ["Floor", "Ceil", "Identity"])
@pytest.mark.parametrize("op", ["Mul", "Div"])
@pytest.mark.parametrize("factor", [0.5, 1.5, 3, 0.6, 0.7, 0.9, 1 / 3, 1.3, 0.13, 2**0.5])
def test_a_formula_through_floats_is_exact(factor, op, rounding):
    model = parsed(f"""g (float[n] x) => (y) <float k = {{{float(factor)!r}}}> {{
        s = Shape(x)  f = Cast<to=1>(s)  g = {op}(f, k)  h = {rounding}(g)  t = Cast<to=7>(h)
        y = ConstantOfShape(t) }}""")
    if (spec := graphc.from_onnx(model)).params:
        assert factor not in (0.5, 1.5, 3)
        return
    [length], most = graphc.compile(spec).outputs["y"].shape, spec.to_dict()["sizes"]["n"]["max"]
    n = np.concatenate([np.arange(1, 20_000), np.arange(most - 20_000, most + 1)])
    real = {"Mul": np.multiply, "Div": np.divide}[op](n.astype(np.float32), np.float32(factor))
    wanted = np.ceil(real) if rounding == "Ceil" else np.floor(real)
    np.testing.assert_array_equal(eval(length, {"n": n}), wanted)


def test_floats_that_decide_no_shape_bound_no_size():
    model = model_of("f = Cast<to=1>(m_)  h = Mul(f, scale)  r = Floor(h)  y = Cast<to=7>(r)")
    assert sizes_and_assertions(model) == ({"n": {"min": 0}, "m": {"min": 0}}, [])


def test_arithmetic_on_shapes_leaves_no_nodes():
    spec = graphc.from_onnx(model_of(BODIES["reshape by a shape"])).to_dict()
    assert spec["inputs"] == [{"x": "f32[n, m, 3]"}]
    assert (spec.get("nodes"), spec["outputs"]) == (None, [{"y": "reshape(x, [m, -1])"}])


def test_a_dimension_that_is_set_is_a_param_and_right_for_other_values():
    model = model_of(DEMANDS["a table by a slice"][0])
    spec = graphc.from_onnx(model, {"m": 4})
    assert (spec.params, [*spec.sizes]) == ({"m": 4}, ["n"])
    assert sizes_taken(model, graphc.compile(spec).run, SIZES) == SIZES[:3]
    with pytest.raises(graphc.SpecError, match="broadcast"):
        graphc.from_onnx(model, {"m": 6})


@pytest.mark.parametrize("name", ["a rank", "a rank by a branch", "a broadcast", "an expansion"])
def test_a_dimension_that_is_set_to_1_chooses_that_case(name):
    model = model_of(DEMANDS[name][0])
    program, choices = graphc.compile(graphc.from_onnx(model, {"m": 1})), [{"n": 3, "m": 1}]
    assert sizes_taken(model, program.run, [*choices, {"n": 3, "m": 2}]) == choices


def test_the_next_way_is_tried_where_one_leads_nowhere():
    model = parsed("""g (float[n, 3] x) => (y) {
        q = Squeeze(x)  y = Einsum<equation="a->">(q) }""")
    assert graphc.from_onnx(model).inputs == [{"x": "f32[1, 3]"}]


def test_frozen_dimension_is_a_number():
    spec = graphc.from_onnx(model_of(BODIES["size"]), freeze={"n": 2})
    assert (spec.params, [*spec.sizes], spec.inputs) == ({}, ["m"], [{"x": "f32[2, m, 3]"}])


def test_the_name_of_a_foreign_dimension_is_not_taken_for_its_formula():
    model = parsed("""g (float[past] a, float[now] b, float[total] c) => (y) {
        both = Concat<axis=0>(a, b)  y = Add(both, c) }""")
    model.graph.input[2].type.tensor_type.shape.dim[0].dim_param = "past + 1"
    assert graphc.from_onnx(model).inputs[2] == {"c": "f32[now + past]"}


def with_metadata(text):
    model = parsed("g (float[n] a, float[m] b) => (y) { y = Concat<axis=0>(a, b) }")
    model.graph.input[1].type.tensor_type.shape.dim[0].dim_param = "minimum(n // 2, 3) + 1"
    model.metadata_props.add(key="graphc.sizes", value=text)
    return model


def test_stated_bounds_and_formulas_are_kept():
    bounds = {"min": 4, "max": 12, "multiple_of": 2}
    model = with_metadata(json.dumps({"n": bounds}))
    assert sizes_and_assertions(model) == ({"n": bounds}, [])
    assert graphc.from_onnx(model).inputs[1] == {"b": "f32[minimum(n // 2, 3) + 1]"}
    assert graphc.from_onnx(model, freeze={"n": 4}).inputs == [{"a": "f32[4]"}, {"b": "f32[3]"}]
    with pytest.raises(graphc.SpecError, match="from 4 to 12"):
        graphc.from_onnx(model, {"n": 5})


@pytest.mark.parametrize(
    "own", ["[", "1", '{"min": "1"}', '{"min": 1.5}', '{"min": 3, "max": 2}', '{"step": 1}']
)
def test_malformed_bounds_are_refused(own):
    with pytest.raises(graphc.SpecError, match=r"graphc\.sizes"):
        graphc.from_onnx(with_metadata(f'{{"n": {own}}}'))


def test_unnamed_dimensions_are_sizes_too():
    model = parsed("g (float[?, ?] x, float[rows, 1] b) => (y) { y = Add(x, b) }")
    assert graphc.from_onnx(model).inputs == [{"x": "f32[rows, x_dim1]"}, {"b": "f32[rows, 1]"}]


def test_unnamed_dimensions_of_inputs_with_like_names_differ():
    model = parsed("g (float[?] a, float[?] b) => (y) { y = Concat<axis=0>(a, b) }")
    feeds = {"in.put": np.ones(2, np.float32), "in/put": np.zeros(3, np.float32)}
    for at, name in enumerate(feeds):
        model.graph.input[at].name = model.graph.node[0].input[at] = name
    assert_matches_runtime(model, feeds)


def test_a_size_that_is_renamed_can_be_set(tmp_path):
    onnx.save(parsed("g (float[T, 2] x) => (y) { y = Neg(x) }"), tmp_path / "m.onnx")
    [name] = graphc.from_onnx(tmp_path / "m.onnx").sizes
    assert graphc.load(tmp_path / "m.onnx", params={name: 5}).inputs["x"].shape == (5, 2)


def test_a_carry_keeps_its_shape_even_if_only_that_is_used():
    model = parsed("""g (float[n, m] x, int64 k) => (y) <float[2, 1] start = {0, 0}> {
        q = Loop(k, "", start) <body = b (int64 i, bool go, float[?, ?] v) => (go, w) {
            w = Add(v, x) }>  y = Shape(q) }""")
    assert graphc.from_onnx(model).inputs[0] == {"x": "f32[2, 1]"}
