"""Orthogonal factors of hard matrices, and what follows from them, against scipy."""

from functools import cache
from textwrap import dedent

import numpy as np
import pytest
import scipy.linalg

import graphc
from graphc_runtime.backends.native.generator import source_for_this_machine
from tests.linear.hard_matrices import error_in_ulps, hard_matrices
from tests.runtime.backends.native.compilers import on_x86
from tests.schema.ops.checking import build, evaluate
from tests.schema.ops.sample import NUMPY
from tests.schema.ops.samples.factors import leading_signs

SHAPES = [(1, 1), (2, 2), (6, 6), (1, 4), (4, 1), (3, 5), (19, 17), (17, 22), (0, 3), (3, 0)]
NODES = {"q, r": "qr(a)", "w, v": "eigh(h)", "u, s, vh": "svd(a)"}
OUTPUTS = {name: name for names in NODES for name in names.split(", ")} | {
    "x": "lstsq(a, b)",
    "rank": "matrix_rank(a)",
}
SETTINGS = [
    ("numpy", "f64"),
    ("native", "f64"),
    pytest.param("native", "f32", marks=pytest.mark.slow),
    pytest.param("onnxruntime", "f32", marks=pytest.mark.slow),
]
on_each_backend = pytest.mark.parametrize(("backend", "dtype"), SETTINGS)


@cache
def session(backend, dtype, m="m", n="n"):
    spec = {
        "graphc": 1,
        "sizes": {size: {"min": 0} for size in ("count", m, n) if isinstance(size, str)},
        "inputs": {
            "a": f"{dtype}[count, {m}, {n}]",
            "h": f"{dtype}[count, {n}, {n}]",
            "b": f"{dtype}[{m}]",
        },
        "nodes": NODES,
        "outputs": OUTPUTS,
    }
    return graphc.compile(spec).session(backend)


def factored(running, a, h):
    """For each matrix, the results and the inputs by name."""
    b = np.cos(np.arange(a.shape[1])).astype(a.dtype)
    found = {"a": a, "h": h, **running.run({"a": a, "h": h, "b": b})}
    return [{name: x[at] for name, x in found.items()} | {"b": b} for at in range(len(a))]


def hard_cases(running, dtype, m, n):
    a, h = hard_matrices(m, n, NUMPY[dtype]), hard_matrices(n, n, NUMPY[dtype], symmetric=True)
    found = factored(running, np.stack([*a.values()]), np.stack([*h.values()]))
    return dict(zip(a, found, strict=True))


def assert_are_factors(name, found):
    a, h, q, r, w, v, u, s, vh = (found[key].astype(float) for key in [*"ahqrwvus", "vh"])
    dtype, identity = found["a"].dtype, np.eye(len(s))
    values, eigenvalues = scipy.linalg.svdvals(a), scipy.linalg.eigvalsh(h, driver="ev")
    size, radius = values.max(initial=0), abs(eigenvalues).max(initial=0)
    claims = {
        "q r": (q @ r, a, size),
        "q": (q.T @ q, identity, 1),
        "w": (w, eigenvalues, radius),
        "v w v.T": (v * w @ v.T, h, radius),
        "v": (v.T @ v, np.eye(len(w)), 1),
        "s": (s, values, size),
        "u s vh": (u * s @ vh, a, size),
        "u": (u.T @ u, identity, 1),
        "vh": (vh @ vh.T, identity, 1),
    }
    for claim, sides in claims.items():
        assert error_in_ulps(*sides, dtype) < 24 + 2 * max(a.shape), (name, a.shape, claim)
    assert not np.tril(r, -1).any() and not np.signbit(s).any(), name
    assert (np.diff(w) >= 0).all() and (np.diff(s) <= 0).all(), name
    assert (leading_signs(v) > 0).all() and (leading_signs(vh.T) > 0).all(), name


@on_each_backend
def test_hard_matrices(backend, dtype):
    for shape in SHAPES:
        for name, found in hard_cases(session(backend, dtype), dtype, *shape).items():
            assert_are_factors(name, found)


@pytest.mark.slow
@pytest.mark.parametrize(("sides", "shape"), [((6, 5), (6, 5)), ((), (90, 70))])
def test_native_code_for_small_shapes_and_for_large_ones(sides, shape):
    for name, found in hard_cases(session("native", "f64", *sides), "f64", *shape).items():
        assert_are_factors(name, found)


@pytest.mark.slow
def test_rotations_converge_soon_on_repeated_values_and_give_nan_if_cut_short(monkeypatch):
    a = hard_matrices(48, 48, np.float64)["repeated"]
    for sweeps, expected in (22, scipy.linalg.svdvals(a)), (2, np.nan):
        monkeypatch.setattr("graphc_schema.composites.fallbacks.factors._MOST_SWEEPS", sweeps)
        found = build({"s": "svdvals(a)"}, {"a": a}).run({"a": a}, "onnxruntime")
        np.testing.assert_allclose(found["s"], expected, 1e-13)


@on_x86
@pytest.mark.slow
def test_native_code_with_the_narrowest_vectors(monkeypatch):
    monkeypatch.setenv("GRAPHC_CFLAGS", "-march=x86-64 -O0")
    for name, found in hard_cases(session("native", "f64", 19, 18), "f64", 19, 18).items():
        assert_are_factors(name, found)


@on_each_backend
def test_signs_of_qr_are_lapacks(backend, dtype):
    for shape in (6, 6), (3, 5), (4, 1):
        cases = hard_cases(session(backend, dtype), dtype, *shape)
        for name in ("random", "zero", "identity", "reversal", "laplacian", "tiny"):
            expected = scipy.linalg.qr(cases[name]["a"], mode="economic")[0]
            np.testing.assert_allclose(cases[name]["q"], expected, atol=1e-5, err_msg=name)


@on_each_backend
def test_least_squares_and_rank(backend, dtype):
    for shape in SHAPES:
        cases = hard_cases(session(backend, dtype), dtype, *shape)
        for name in ("random", "deficient", "repeated", "zero", "ones", "huge", "tiny"):
            a, b, x, rank = (cases[name][key] for key in ("a", "b", "x", "rank"))
            cutoff = max(shape) * np.finfo(a.dtype).eps
            expected, _, expected_rank, _ = np.linalg.lstsq(a.astype(float), b, cutoff)
            scale = max(abs(expected).max(initial=0), 1 / (abs(a).max(initial=0) or np.inf))
            assert error_in_ulps(x, expected, scale, a.dtype) < 300, (name, shape)
            assert rank == expected_rank, (name, shape)


@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_the_residual_does_not_grow_with_the_condition(backend):
    a = scipy.linalg.hilbert(10)
    found = session(backend, "f64").run({"a": a[None], "h": a[None], "b": a.sum(1)})
    np.testing.assert_allclose(a @ found["x"][0], a.sum(1), rtol=1e-14)


@pytest.mark.parametrize("backend", ["numpy", pytest.param("native", marks=pytest.mark.slow)])
def test_many_rows_in_f32_keep_what_is_small_and_drop_what_is_nothing(backend):
    t = np.linspace(0, 1, 200_000)
    a = np.stack([t**0, t**0, t, t**2, t**3], 1).astype(np.float32)
    inputs = {"a": a[None], "h": np.eye(5)[None], "b": a @ np.float32([1, 1, 2, 3, 4])}
    found = session(backend, "f32").run(inputs)
    np.testing.assert_allclose(found["x"][0], [1, 1, 2, 3, 4], rtol=2e-3)


@on_each_backend
def test_a_matrix_that_is_not_finite_spoils_only_its_own_results(backend, dtype):
    a = np.random.default_rng(0).normal(size=(5, 3, 3)).astype(NUMPY[dtype])
    h = a + a.mT
    a[1:4, 2, 1] = h[1:4, 2, 1] = np.nan, np.inf, -np.inf
    unread = h.copy()
    unread[4, 0, 2] = np.nan
    first, *spoiled, last = factored(session(backend, dtype), a, unread)
    assert_are_factors("first", first)
    assert_are_factors("last", last | {"h": h[4]})
    for found in spoiled:
        assert all(np.isnan(found[name]).all() for name in OUTPUTS if name != "rank")
        assert found["rank"] == 0


def test_a_matrix_that_lapack_gives_up_on_has_nan_for_factors(monkeypatch):
    def svd(a, real=np.linalg.svd, **options):
        if (a == 7).any():
            raise np.linalg.LinAlgError
        return real(a, **options)

    monkeypatch.setattr(np.linalg, "svd", svd)
    found = evaluate("svdvals(a)", a=np.float32([[[7]], [[-2]]]))
    np.testing.assert_array_equal(found, [[np.nan], [2]])


def test_a_singular_value_that_overflows_gives_no_plausible_solution():
    assert np.isnan(evaluate("lstsq(a, a[0] / 4)", a=np.float32([[3e38, 3e38], [3e38, 0]]))).any()


@on_each_backend
def test_an_empty_batch(backend, dtype):
    inputs = {"a": np.zeros((0, 3, 2)), "h": np.zeros((0, 2, 2)), "b": np.zeros(3)}
    found = session(backend, dtype).run(inputs)
    assert [found[name].shape for name in ("q", "w", "vh")] == [(0, 3, 2), (0, 2), (0, 2, 2)]


def test_c_holds_only_the_routines_that_a_program_uses():
    spec = {"graphc": 1, "inputs": {"a": "f32[30, 20]"}, "outputs": {"r": "qr(a).r"}}
    source = source_for_this_machine(graphc.compile(spec).ir)
    assert "make_reflector" in source
    assert not any(word in source for word in ("diagonalize", "malloc"))


def test_an_infinite_order_survives_a_file(tmp_path):
    spec = {"graphc": 1, "inputs": {"x": "f32[2]"}, "outputs": {"y": "norm(x, -inf)"}}
    graphc.compile(spec).save(tmp_path / "norm.gcir")
    assert graphc.load(tmp_path / "norm.gcir").run({"x": [-3, 4]})["y"] == 3


@pytest.mark.parametrize("backend", ["numpy", pytest.param("native", marks=pytest.mark.slow)])
def test_each_row_of_a_vmap_and_each_trip_of_a_loop(backend):
    spec = """
        graphc: 1
        inputs: {a: "f64[40, 3, 3]", b: "f64[40, 3]"}
        graphs:
          nuclear: {inputs: [x], outputs: {y: 'norm(x, "nuc")'}}
        nodes:
          run:
            loop: {times: 3, carry: {x: a}, next: {x: qr(x).r @ qr(x).q / norm(b)}}
        outputs:
          each: vmap(lstsq, a, b)
          shared: vmap(lstsq, a, b=b[0])
          nuclear: vmap(nuclear, a)
          iterated: run.x
    """
    random = np.random.default_rng(0)
    a, b = random.normal(size=(40, 3, 3)), random.normal(size=(40, 3))
    found, x = graphc.loads(dedent(spec)).run({"a": a, "b": b}, backend), a
    for _ in range(3):
        q, r = np.linalg.qr(x)
        x = r @ q / np.linalg.norm(b)
    np.testing.assert_allclose(found["iterated"], x, atol=1e-14)
    np.testing.assert_allclose(found["each"], np.linalg.solve(a, b[..., None])[..., 0])
    np.testing.assert_allclose(found["shared"], np.linalg.solve(a, b[0]))
    np.testing.assert_allclose(found["nuclear"], np.linalg.norm(a, "nuc", (1, 2)))
