"""What the stand-in computes, above all where PopART departs from ONNX."""

import numpy as np
import pytest
from numpy import float16, float32, int32, uint32
from scipy import special

from tests.runtime.backends.ipu.standin_models import model, prepare, step

F = float32([-2.5, -0.5, 1e-10, 0.5, 1.5])
G = float32([1, -2, -3, 0.25, 4])
M = np.arange(6, dtype=float32).reshape(2, 3)
U = uint32([0xFFFF_FFF0, 7, 0x8000_0000])
V = uint32([0x8000_0001, 9, 3])
NAN = np.nan
WINDOW = "<axes = [1], sizes = [2]>"
TANH_GELU = F / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (F + 0.044715 * F**3)))

CASES = [
    ("y = Add(a, b)", [U, V], U + V),
    ("y = Mul(a, b)", [U, V], U * V),
    ("y = Max(a, b)", [U, V], np.maximum(U, V)),
    ("y = Less(a, b)", [U, V], U < V),
    ("y = Div(a, b)", [int32([-7, 7]), int32([2, 2])], int32([-3, 3])),
    ("y = Mod(a, b)", [int32([-7, 7]), int32([2, -2])], int32([1, -1])),
    ("y = Exp(a)", [float16(F)], np.exp(float16(F))),
    ("y = Sigmoid(a)", [F * 10], special.expit(F * 10)),
    ("y = Softplus(a)", [float32([-20, 0, 20])], float32([0, np.log(2), 20])),
    ("y = Atan(a)", [float32([1, 1e4, 1e20, np.inf])], float32([np.pi / 4, np.pi / 2, 0, NAN])),
    ("y = Relu(a)", [float32([NAN, -1, 2])], float32([0, 0, 2])),
    ("y = Sign(a)", [float32([NAN, -3, 2])], float32([0, -1, 1])),
    ("y = Max(a, b)", [float32([NAN, 1]), float32([2, NAN])], float32([2, 1])),
    ("y = ReduceMax(a)", [float32([-np.inf] * 2)], float32([np.finfo(float32).min])),
    ("y = ReduceMin(a)", [float32([np.inf] * 2)], float32([np.finfo(float32).max])),
    ("y = Round(a)", [F], float32([-3, -1, 0, 1, 2])),
    ("y = ArgMax<keepdims = 0>(a)", [U], int32(0)),
    ("y = ArgMin<axis = 1>(a)", [M], int32([[0], [0]])),
    ("k = Constant<value = int64[1] {2}>() v, y = TopK(a, k)", [G], int32([4, 0])),
    ("y = Gather(a, b)", [G, int32([4, -1, 5])], float32([4, NAN, NAN])),
    ("y = Gather<axis = -1>(a, b)", [M[:, None], int32(1)], M[1:]),
    ("y = Where(a, b, c)", [U < V, U, V], np.minimum(U, V)),
    ("e = Constant<value = float[0] {}>() y = Concat<axis = 0>(e, a)", [F], F),
    (
        "k = Constant<value = int64 {4294967299}>() n = Abs(k) y = Cast<to = 1>(n)",
        [],
        float32(3),
    ),
    ("y = @Atan2(a, b)", [F, G], np.arctan2(F, G)),
    ("y = @BitwiseAnd(a, b)", [U, V], U & V),
    ("y = @BitwiseOr(a, b)", [U, V], U | V),
    ("y = @BitwiseXor(a, b)", [U, V], U ^ V),
    ("y = @BitwiseXnor(a, b)", [U, V], ~(U ^ V)),
    ("y = @BitwiseNot(a)", [U], ~U),
    ("n = @Nop(a) y = @Detach(n)", [F], F),
    ("y = @Expm1(a)", [F], np.expm1(F)),
    ("y = @Log1p(a)", [F[1:]], np.log1p(F[1:])),
    ("y = @Fmod(a, b)", [F, G], np.fmod(F, G)),
    ("y = @Fmod(a, b)", [int32([-7, 7]), int32([2, -2])], int32([-1, 1])),
    ("y = @Gelu(a)", [F], float32(TANH_GELU)),
    ("y = @GeluErf(a)", [F], F * special.ndtr(F)),
    ("y = @Swish(a)", [F], F * special.expit(F)),
    ("y = @Square(a)", [F], F * F),
    ("y = @Scale<scale = 2.0>(a)", [F], F * 2),
    ("y = @NearbyInt(a)", [F], np.rint(F)),
    ("y = @Reshape<shape = [3, 2]>(a)", [M], M.reshape(3, 2)),
    ("y = @Reverse<dimensions = [1]>(a)", [M], M[:, ::-1]),
    ("y = @Slice<starts = [1], ends = [3], axes = [1]>(a)", [M], M[:, 1:]),
    ("y = @Subsample<strides = [1, 2]>(a)", [M], M[:, ::2]),
    ("y, i = @Sort(a)", [G], np.sort(G)),
    ("v, y = @Sort<descending = 1>(a)", [G], int32(np.argsort(-G))),
    ("y = @Init<shape = [2], data_type = 6, tensor_type = 0, init_type = 1>()", [], int32([0, 0])),
    (
        "y = @Init<shape = [1], data_type = 11, tensor_type = 0, init_type = 0>()",
        [],
        float32([NAN]),
    ),
    (f"y = @DynamicSlice{WINDOW}(a, b)", [M, uint32([1])], M[:, 1:]),
    (f"y = @DynamicSlice{WINDOW}(a, b)", [M, uint32([2])], M[:, 1:] * NAN),
    (
        f"y = @DynamicUpdate{WINDOW}(a, b, c)",
        [M, int32(1), -M[:, :2]],
        float32([[0, 0, -1], [3, -3, -4]]),
    ),
    (f"y = @DynamicUpdate{WINDOW}(a, b, c)", [M, int32(-1), -M[:, :2]], M * NAN),
    (
        f"y = @DynamicAdd{WINDOW}(a, b, c)",
        [M, int32(0), -M[:, :2]],
        float32([[0, 0, 2], [0, 0, 5]]),
    ),
    (
        "y = @ScatterReduce<axis_size = 3>(a, b)",
        [G, int32([0, 2, 0, 2, 2])],
        float32([-2, 0, 2.25]),
    ),
    (
        "y, m, s = @GroupNormalization<num_groups = 1, epsilon = 0.0>(a, b, c)",
        [M, G[:3], F[:3]],
        (M - M.mean(1, keepdims=True)) / M.std(1, keepdims=True) * G[:3] + F[:3],
    ),
]


@pytest.mark.parametrize(("nodes", "operands", "expected"), CASES, ids=[case[0] for case in CASES])
def test_operator(nodes, operands, expected):
    inputs = dict(zip("abc", operands, strict=False))
    declared = ", ".join(
        f"{x.dtype.name.replace('float32', 'float')}{list(x.shape) or ''} {name}"
        for name, x in inputs.items()
    )
    result = step(prepare(model(declared, nodes.replace("@", "ai.graphcore."))), **inputs)["y"]
    tolerance = {"float16": 1e-3, "float32": 1e-5}.get(expected.dtype.name, 0)
    np.testing.assert_allclose(result, expected, rtol=tolerance, strict=True)


DOUBLING = """
    m = Constant<value = int64 {4}>()
    y, stack, counts = Loop(m, c, x) <body = body (int64 i, bool k, float a)
            => (bool more, float b, float item, int32 count) {
        b = Add(a, a) more = Less(b, limit) item = Identity(b) count = Cast<to = 6>(i)
    }>"""


@pytest.mark.parametrize(
    ("start", "limit", "last", "rows"),
    [(True, 99, 16, [2, 4, 8, 16]), (True, 3, 4, [2, 4, NAN, NAN]), (False, 99, 1, [NAN] * 4)],
)
def test_a_stack_has_m_rows_and_garbage_after_the_exit(start, limit, last, rows):
    session = prepare(model("float x, float limit, bool c", DOUBLING), ["y", "stack", "counts"])
    results = step(session, x=float32(1), limit=float32(limit), c=start)
    assert results["y"] == last
    np.testing.assert_array_equal(results["stack"], rows)
    np.testing.assert_array_equal(results["counts"] == range(4), ~np.isnan(rows))


@pytest.mark.parametrize(("condition", "expected"), [(True, 2), (False, -3)])
def test_if_runs_one_branch_on_what_it_captures(condition, expected):
    nodes = """y = If(c) <then_branch = yes () => (float t) { t = Abs(a) },
        else_branch = no () => (float e) { e = Neg(b) }>"""
    session = prepare(model("bool c, float a, float b", nodes))
    assert step(session, c=condition, a=float32(-2), b=float32(3))["y"] == expected


@pytest.mark.parametrize(("second", "expected"), [("f", 3), ("g", 9)])
def test_the_first_body_under_a_name_serves_every_call(second, expected):
    nodes = f"""
        z = ai.graphcore.Call<callee = f (float a) => (float b) {{ b = Neg(a) }}>(x)
        y = ai.graphcore.Call<callee = {second} (float a) => (float b) {{ b = Mul(a, a) }}>(z)"""
    assert step(prepare(model("float x", nodes)), x=float32(3))["y"] == expected
