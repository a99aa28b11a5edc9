"""Where ONNX's ops mean something else than ours of the same name."""

import numpy as np
import pytest

import graphc
from tests.onnx_import.models import assert_matches_runtime, node_model, parsed, random_feeds


def run(model, **feeds):
    return graphc.compile(graphc.from_onnx(model)).run(feeds)["y0"]


@pytest.mark.parametrize("dtype", ["int8", "int32", "int64"])
def test_integer_division_truncates(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    pairs = [(a, b) for a in (low, -7, 0, 7, high) for b in (low, -2, 1, 3, high)]
    a, b = np.array(pairs, dtype).T
    model = node_model("Div", {"a": (dtype, ["n"]), "b": (dtype, ["n"])})
    expected = [abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1) for x, y in pairs]
    assert run(model, a=a, b=b).tolist() == expected


@pytest.mark.parametrize("op", ["ReduceSum", "ReduceProd", "ReduceMean", "ReduceL1", "ReduceL2"])
def test_reductions_keep_the_dtype(op):
    model = node_model(op, {"x": ("int32", [2, 3]), "axes": None}, constants={"axes": [1]})
    assert_matches_runtime(model, {"x": np.array([[-7, 2, -3], [5, 1, 1]], np.int32)})


def test_negative_power_of_an_integer():
    model = node_model("Pow", {"a": ("int32", [5]), "b": ("int64", [5])})
    assert run(model, a=[2, 1, -1, -1, 3], b=[-1, -3, -3, -2, 3]).tolist() == [0, 1, -1, 1, 27]


@pytest.mark.parametrize(
    ("op", "opset", "attributes"),
    [
        ("Softmax", 11, {"axis": 1}),
        ("LogSoftmax", 7, {}),
        ("Hardmax", 11, {"axis": 0}),
        ("Clip", 7, {"min": -0.5}),
        ("Slice", 9, {"starts": [1, -2], "ends": [9, -1], "axes": [2, 0]}),
        ("Squeeze", 11, {"axes": [1]}),
        ("Unsqueeze", 11, {"axes": [-1, 0]}),
        ("ReduceSum", 11, {"axes": [0, 2], "keepdims": 0}),
        ("TopK", 9, {"k": 2, "outputs": 2}),
        ("Split", 11, {"split": [1, 3], "axis": 2, "outputs": 2}),
        ("Dropout", 7, {"ratio": 0.3}),
        ("Elu", 7, {"alpha": 0.3}),
    ],
)
def test_older_form(op, opset, attributes):
    model = node_model(op, {"x": ("float32", ["n", 1, 4])}, opset=opset, **attributes)
    assert_matches_runtime(model, random_feeds(model, n=3))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_literals_keep_their_bits(dtype):
    info = np.finfo(dtype)
    values = np.array([0.1, -0.0, np.inf, info.max, info.smallest_subnormal, 1 / 3], dtype)
    model = node_model("Identity", {"c": None}, constants={"c": values})
    assert run(model).tobytes() == values.tobytes()


@pytest.mark.parametrize(("change", "is_layer"), [("", True), ("axes=[0]", False)])
def test_layer_norm_is_recognised_only_where_it_is_one(change, is_layer):
    axes = change or "axes=[-1]"
    model = parsed(
        f"""g (float[3, 3] x, float[3] w, float[3] b) => (y)
            <float two = {{2}}, float eps = {{0.01}}> {{
        m = ReduceMean<{axes}>(x)  d = Sub(x, m)  q = Pow(d, two)  v = ReduceMean<{axes}>(q)
        e = Add(v, eps)  s = Sqrt(e)  n = Div(d, s)  p = Mul(n, w)  y = Add(p, b) }}""",
        opset=13,
    )
    assert ("layer_norm(x, w, b, eps=0.01)" in str(graphc.from_onnx(model).to_dict())) == is_layer
    assert_matches_runtime(model)


@pytest.mark.parametrize(("divisor", "is_gelu"), [(1.4142135, True), (1.4142, False)])
def test_gelu_is_recognised_only_where_it_is_one(divisor, is_gelu):
    model = parsed(f"""g (float[9] x) => (y)
        <float r = {{{divisor}}}, float one = {{1}}, float h = {{0.5}}> {{
        s = Div(x, r)  e = Erf(s)  p = Add(e, one)  m = Mul(x, p)  y = Mul(m, h) }}""")
    assert (graphc.from_onnx(model).outputs == [{"y": "gelu(x)"}]) == is_gelu
    assert_matches_runtime(model)
