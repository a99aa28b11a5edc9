"""Forms that ONNX Runtime's default optimiser, or its kernels, get wrong when written plainly."""

import itertools

import numpy as np
import pytest
from scipy import special

import graphc
from tests.runtime.backends.onnx.support import run_exported
from tests.schema.ops.checking import build
from tests.schema.ops.sample import type_of


def assert_exports(expected, inputs, rtol=0.0, **sections):
    """`expected` has numpy's result for each expression. Each is negated, because the optimiser
    leaves a model's outputs alone. The sign of a zero counts."""
    outputs = {f"out{at}": f"-({text})" for at, text in enumerate(expected)}
    declared = {name: type_of(array) for name, array in inputs.items()}
    for label, (text, wanted) in zip(outputs, expected.items(), strict=True):
        spec = {"graphc": 1, "inputs": declared, "outputs": {label: outputs[label]}, **sections}
        program = graphc.compile(spec, optimize=False)
        for found in (run_exported(program, inputs), program.run(inputs, "onnxruntime")):
            np.testing.assert_allclose(-found[label], wanted, rtol, err_msg=text)
            zeros = wanted == 0
            assert (np.signbit(-found[label]) == np.signbit(wanted))[zeros].all(), text


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("ranks", [*itertools.product([1, 2, 3, 4], repeat=2)], ids=str)
def test_products_of_transposes(ranks, dtype):
    rng = np.random.default_rng(0)
    x, y = (rng.integers(1, 5, [3] * rank).astype(dtype) for rank in ranks)
    # Of four axes, those that the optimiser fuses, and one that it does not.
    some = [(0, 1, 3, 2), (1, 2, 0, 3), (1, 2, 3, 0), (2, 0, 1, 3)]
    orders = [itertools.permutations(range(rank)) if rank < 4 else some for rank in ranks]
    expected = {
        f"transpose(x, {list(p)}) @ transpose(y, {list(q)})": x.transpose(p) @ y.transpose(q)
        for p, q in itertools.product(*orders)
    }
    outputs = {f"out{at}": text for at, text in enumerate(expected)}
    found = run_exported(build(outputs, {"x": x, "y": y}, optimize=False), {"x": x, "y": y})
    for label, text in outputs.items():
        np.testing.assert_array_equal(found[label], expected[text], text, strict=True)


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_a_transpose_with_several_readers(dtype):
    x = np.array([[1, 2], [3, 4]], dtype)
    t = x.T
    expected = {
        "t @ t + t * t": t @ t + t * t,
        "x.T @ x.T - abs(x.T)": t @ t - t,
        "t @ t @ t": t @ t @ t,
        "t @ t if x[0, 0] < 0 else t": t,
        "t @ x + (t if x[0, 0] > 0 else x)": t @ x + t,
        "cast(t, f64) @ cast(t, f64) + cast(t, f64)": t @ t + t,
    }
    assert_exports(expected, {"x": x}, nodes={"t": "x.T"})


HELPERS = {
    "times": {"inputs": ["a", "b"], "outputs": {"y": "a * b"}},
    "plus": {"inputs": ["a", "b"], "outputs": {"y": "a + b"}},
    "dotted": {"inputs": ["a", "b"], "outputs": {"y": "a @ b"}},
    "narrowed": {"inputs": ["a"], "outputs": {"y": "cast(a, f32)"}},
    "looped": {
        "inputs": ["a"],
        "nodes": {"run": {"loop": {"times": 2, "carry": {"c": "a"}, "next": {"c": "c + a"}}}},
        "outputs": {"y": "run.c"},
    },
}


@pytest.mark.parametrize(
    ("dtype", "text"),
    [
        ("f4", "cast(cast(x, f64), f32)"),
        ("f4", "narrowed(cast(x, f64))"),
        ("f2", "x * 1"),
        ("f2", "times(x, 1) - 0"),
        ("i1", "cast(cast(x, i64), i8)"),
    ],
)
def test_a_subgraph_reads_a_value_that_could_be_dropped(dtype, text):
    x = np.array([1, 2], dtype)
    expected = {"looped(same)": 3 * x, "same + x if x[0] > 0 else x": 2 * x}
    assert_exports(expected, {"x": x}, graphs=HELPERS, nodes={"same": text})


def test_each_cast_rounds():
    x = np.array([2**53 + 2**29 + 1])
    twice = x.astype("f8").astype("f4")
    assert twice != x.astype("f4")
    assert_exports({"cast(cast(x, f64), f32)": twice}, {"x": x})


def test_constant_factors_stay_where_they_are():
    x = np.full((2, 2), 2.0**100, "f4")
    small, wanted = "2.0 ** -100", 2 * x
    expected = {
        f"(x * {small}) @ x": wanted,
        "x @ (x / 2.0 ** 100)": wanted,
        f"(x * {small}).T @ x": wanted,
        f"(x * {small} - 0) @ x": wanted,
        f"times(x, {small}) @ x": wanted,
        f"dotted(x * {small}, x)": wanted,
        f"(x * {small} if all(ones([2]) > 0) else x) @ x": wanted,
        f"(x @ ones([2, 2])) * {small} * {small}": 2 / x,
        f"dotted(x, ones([2, 2])) * {small} * {small}": 2 / x,
        f"conv(x[None], full([2, 2, 1], {small}))[0] * {small}": 2 / x,
    }
    assert_exports(expected, {"x": x}, graphs=HELPERS)


def test_a_reciprocal_overflows():
    x = np.array([1e-40], "f4")
    assert_exports({"1 / x * (x + x)": np.array([np.inf])}, {"x": x})


def test_what_only_looks_like_a_layer_norm():
    x = np.random.default_rng(0).normal(size=(4, 4, 4)).astype("f4")
    w, d = x[0, 0], x - x.mean(2, keepdims=True)

    def spread(y):
        return np.sqrt(y.mean(2, keepdims=True) + 0.01)

    expected = {
        "d / sqrt(mean(d ** 4, 2, true) + 0.01) * w + w": d / spread(d**4) * w + w,
        "e / sqrt(mean(e ** 2, 2, true) + 0.01) * w + w": -d / spread(d**2) * w + w,
        "x / sqrt(mean(x ** 2, 2) + 0.01) * w": x / spread(x**2)[..., 0] * w,
    }
    nodes = {"d": "x - mean(x, 2, true)", "e": "mean(x, 2, true) - x"}
    assert_exports(expected, {"x": x}, 1e-3, nodes=nodes, constants={"w": w})


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_the_sign_of_zero(dtype):
    x = np.array([[0.0], [-0.0], [2], [-2], [0.5], [-0.5]], dtype)
    y = np.array([1, -1, np.inf, -np.inf], dtype)
    zero, tiny = x[1], np.array([-1e-300, -0.0])
    expected = {
        "x + 0": x + 0,
        "0 + x": 0 + x,
        "x - -0.0": x - -0.0,
        "plus(x, 0)": x + 0,
        "x % y": x % y,
        "x // y": x // y,
        "where(y > 0, x, 1)": np.where(y > 0, x, 1),
        "where(y > 0, 1, x)": np.where(y > 0, 1, x),
        "where(x > 0, y, zero)": np.where(x > 0, y, zero),
        "where(y > 0, x, -x)": np.where(y > 0, x, -x),
        "where(y > 0, -0.0, y)": np.where(y > 0, -0.0, y),
        "sum(x[:, :1], 1)": x.sum(1),
        "cast(tiny, f16)": tiny.astype("f2"),
        **{f"{name}(zero)": zero for name in ("expm1", "log1p", "erf", "arctan", "tanh")},
    }
    assert_exports(expected, {"x": x, "y": y, "zero": zero, "tiny": tiny}, graphs=HELPERS)


@pytest.mark.parametrize(("dtype", "rtol"), [("f4", 2e-6), ("f8", 1e-14)])
def test_small_results_keep_their_digits(dtype, rtol):
    x = -np.array([1e-20, 1e-5, 1, 9, 18, 40, 80], dtype)
    wide = x.astype("f8")
    expected = {
        "sigmoid(x)": special.expit(wide),
        "silu(x)": wide * special.expit(wide),
        "softplus(x)": np.log1p(np.exp(wide)),
        "softmax(stack([x, x - x]), 0)[0]": special.expit(wide),
        "log_softmax(stack([x, x - x]), 0)[1]": -np.log1p(np.exp(wide)),
        "tanh(x)": np.tanh(wide),
        "erf(x)": special.erf(wide),
        "expm1(x)": np.expm1(wide),
    }
    assert_exports(expected, {"x": x}, rtol)


@pytest.mark.parametrize("channels", [1, 16])
def test_max_pool_of_minus_infinity(channels):
    least = np.finfo("f4").min
    x = np.tile(np.array([-np.inf, -np.inf, least, -np.inf], "f4"), (1, channels, 2, 1))
    expected = np.tile(np.array([-np.inf, least], "f4"), (1, channels, 1, 1))
    assert_exports({"max_pool(x, 2)": expected}, {"x": x})


def test_batch_norm_keeps_what_is_small_beside_the_mean():
    x = np.float32([[1.7e9], [1.7e9 + 128]])
    text = "batch_norm(x, [1.7e9], [10000.0], [1.0], [0.5])"
    assert_exports({text: np.float32([[0.5], [1.78]])}, {"x": x}, rtol=1e-6)


@pytest.mark.parametrize("backend", ["numpy", "onnxruntime"])
def test_a_long_sum_keeps_its_digits(backend):
    x = np.full((500_000, 2), 0.1, np.float32)
    found = build({"all": "sum(x)", "down": "sum(x, axis=0)"}, {"x": x}).run({"x": x}, backend)
    np.testing.assert_allclose([found["all"], *found["down"]], [1e5, 5e4, 5e4], rtol=1e-6)


def test_doubles_that_are_neutral_as_singles():
    x, near = np.array([0.0, 1, -3]), 1 + 1e-12
    expected = {
        "abs(x) + 1e-300": abs(x) + 1e-300,
        f"abs(x) * {near}": abs(x) * near,
        f"{near} * abs(x)": abs(x) * near,
        f"abs(x) / {near}": abs(x) / near,
    }
    assert_exports(expected, {"x": x})
