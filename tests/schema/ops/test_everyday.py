"""What the samples do not show of the everyday functions: dense ranges, the signs of zeros, open
sizes, weak numbers and the corners of gradients."""

import math

import numpy as np
import pytest
from scipy import special

import graphc
from tests.schema.ops.checking import build
from tests.schema.ops.sample import edges

EACH_BACKEND = pytest.mark.parametrize("backend", ["numpy", "interpreter", "native", "onnxruntime"])


def _reference(text, **values):
    names = vars(special) | vars(np) | {"lgamma": special.gammaln}
    with np.errstate(all="ignore"):
        return eval(text, names, values)


@EACH_BACKEND
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_special_functions_keep_their_digits(dtype, backend):
    """In f64, SciPy's own error counts too."""
    x = np.concatenate([np.linspace(0.01, 27, 4001), np.logspace(-30, 30, 601)]).astype(dtype)
    wide = x.astype(np.float64)
    lgamma = special.gammaln(wide)
    # SciPy's `gammaln` and `digamma` are not so close at their roots, nor its `erfc` in the tail.
    floor = float(dtype is np.float64)
    cases = {
        "erfc(x)": (np.vectorize(math.erfc)(wide), 0),
        "erfc(-x)": (special.erfc(-wide), 0),
        "lgamma(x)": (lgamma, floor),
        "digamma(x)": (special.digamma(wide), floor),
        "polygamma(1, x)": (special.polygamma(1, wide), 0),
        "polygamma(4, x)": (special.polygamma(4, wide), 1e-30),
        "lgamma(-x)": (special.gammaln(-wide), np.abs(lgamma) + 1),
    }
    outputs = {f"y{at}": text for at, text in enumerate(cases)}
    found = build(outputs, {"x": x}).run({"x": x}, backend)
    for label, text in outputs.items():
        exact, scale = cases[text]
        with np.errstate(all="ignore"):
            places = np.spacing(np.maximum(np.abs(exact), scale).astype(dtype))
            assert np.nanmax(np.abs(found[label] - exact) / places) <= 10, text
            assert (np.isfinite(found[label]) == np.isfinite(places)).all(), text


@EACH_BACKEND
def test_zeros_have_numpys_signs_and_whole_results_are_exact(backend):
    signed = ["arctan2(x, y)", "copysign(x, y)", "hypot(x, y)", "trunc(x / 4)", "reciprocal(x)"]
    signed += ["round(x / 400, 2)", "lgamma(abs(x) * 0 + [1, 2])"]
    exact = ["log10(tens)", "log2(twos)", "hypot(5 * twos, 12 * twos)"]
    for dtype in ("f32", "f64"):
        y = edges(dtype)[:-1]
        inputs = {"x": y[:, None], "y": y, "tens": 10.0 ** np.arange(11)}
        inputs["twos"] = 2.0 ** np.arange(-120, 120)
        inputs = {name: x.astype(y.dtype) for name, x in inputs.items()}
        outputs = {f"y{at}": text for at, text in enumerate(signed + exact)}
        found = build(outputs, inputs).run(inputs, backend)
        for label, text in outputs.items():
            wanted = _reference(text, **{k: x.astype(np.float64) for k, x in inputs.items()})
            if text in exact:
                np.testing.assert_array_equal(found[label], wanted, text)
            is_number = ~np.isnan(wanted)
            assert (np.signbit(found[label]) == np.signbit(wanted))[is_number].all(), text


@EACH_BACKEND
def test_one_build_serves_every_size(backend):
    texts = [
        "linspace(p[0], 3, n)",
        "linspace(-1, n, m, endpoint=False)",
        "searchsorted(sort(x), p)",
        'searchsorted(sort(p), x, side="right")',
        "interp(x, sort(p), p * p)",
        "interp(x, p, p * p, period=0.7)",
        *(f'pad(p, [n, 3], mode="{mode}")' for mode in ("edge", "reflect", "symmetric", "wrap")),
        "roll(x, -2)",
        "roll(p, n)",
        "repeat(p, n)",
        "diff(x, 2)",
        "cumprod(x)",
        "tensordot(x, p, 0)",
        "meshgrid(x, p)[1]",
    ]
    outputs = {f"y{at}": text for at, text in enumerate(texts)}
    sizes, types = {"n": {"min": 0}, "m": {"min": 1}}, {"x": "f64[n]", "p": "f64[m]"}
    spec = {"graphc": 1, "sizes": sizes, "inputs": types, "outputs": outputs}
    session, random = graphc.compile(spec).session(backend), np.random.default_rng(0)
    for n, m in (0, 1), (1, 1), (2, 5), (9, 2), (16, 33):
        inputs = {"x": random.normal(size=n), "p": random.normal(size=m)}
        found = session.run(inputs)
        for label, text in outputs.items():
            wanted = _reference(text, n=n, m=m, **inputs)
            rtol = 1e-6 if found[label].dtype == np.float32 else 1e-12
            assert found[label].shape == wanted.shape, text
            np.testing.assert_allclose(found[label], wanted, rtol, err_msg=f"{text} at {n}, {m}")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("arctan2(1, -1)", 0.75 * math.pi),
        ("hypot(3e200, 4e200)", 5e200),
        ("lgamma(10)", math.log(362880)),
        ("erfc(20)", math.erfc(20)),
        ("log10(1000)", 3),
        ("round(pi, 10)", 3.1415926536),
        ("round(10 ** 30 + 250, -2) - 10 ** 30", 200),
        ("trunc(10 ** 30 + 1) - 10 ** 30", 1),
        ("0.1 if isfinite(1e300) else 0", 0.1),
        ("linspace(0.1, 0.4, 4)[1]", 0.2),
        ("sum([0.1, 0.2], dtype=f64)", 0.3),
        ("round([0.123, 0.456], 2)[1]", 0.46),
        ("round(record(a=0.126, b=15), 2).a", 0.13),
    ],
)
def test_numbers_without_a_type_keep_the_digits_of_f64(text, expected):
    inputs = {"x": np.ones(())}
    assert build({"y": f"x * ({text})"}, inputs).run(inputs)["y"] == pytest.approx(expected, 1e-15)


def test_grids_have_their_nearest_numbers():
    found = build({"a": "linspace(-1, 1, 201)", "b": "linspace(0, 1, 11, dtype=f64)"}, {}).run()
    np.testing.assert_array_equal(found["a"], (np.arange(-100, 101) / 100).astype(np.float32))
    np.testing.assert_array_equal(found["b"], np.linspace(0, 1, 11))


def test_each_derivative_of_lgamma_is_the_next_polygamma():
    inputs, text, outputs = {"x": np.array([-2.3, 0.2, 1.5, 40])}, "lgamma(x)", {}
    for order in range(5):
        outputs[f"y{order}"] = text = f"grad(sum({text}), x)"
    for order, found in enumerate(build(outputs, inputs).run(inputs).values()):
        np.testing.assert_allclose(found, special.polygamma(order, inputs["x"]), 1e-13)


@pytest.mark.parametrize(
    ("loss", "x", "expected"),
    [
        ("hypot(x[0], x[1])", [0, 0], [0, 0]),
        ("hypot(x[0], x[1])", [3e30, 4e30], [0.6, 0.8]),
        ("arctan2(x[0], x[1])", [0, 0], [0, 0]),
        ("arctan2(x[0], x[1])", [1e-30, 0], [0, -1e30]),
        ("logaddexp(x[0], x[1])", [-np.inf, -np.inf], [0.5, 0.5]),
        ("logaddexp(x[0], x[1])", [-np.inf, 3], [0, 1]),
        ("std(x)", [2, 2], [0, 0]),
        ("sum(cumprod(x))", [2, 0, 3], [1, 8, 0]),
        ("sum(round(x, 1) + trunc(x))", [0.26, 1e30], [0, 0]),
        ("sum(interp(x, [0, 1, 2], [0, 3, 4]))", [-np.inf, 0, 1, 2, 9], [0, 3, 1, 1, 0]),
        ("sum(interp([-inf, 0.25, inf], [0, 1], x))", [5, 6], [1.75, 1.25]),
        ("sum(linspace(x[0], x[1], 3))", [1, 1], [1.5, 1.5]),
        ('sum(pad(x, 2, mode="edge"))', [1, 1, 1], [3, 1, 3]),
    ],
)
def test_gradients_at_corners(loss, x, expected):
    inputs = {"x": np.float32(x)}
    found = build({"g": f"grad({loss}, x)"}, inputs).run(inputs)["g"]
    np.testing.assert_allclose(found, expected, 1e-6)
