"""Linear systems against SciPy, on every back end: at the sizes where methods change, on hard
matrices, where they fail, and under the transforms."""

import os
from functools import cache
from unittest import mock

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose, assert_array_equal

import graphc
from graphc_runtime.backends.native.emitters import EMITTERS
from graphc_runtime.backends.native.generator import source_for_this_machine
from graphc_runtime.backends.onnx.standard import STANDARD
from graphc_runtime.transforms.checks import Checked
from graphc_runtime.transforms.fallbacks import with_fallbacks
from graphc_runtime.transforms.flatten import flatten
from tests.runtime.backends.ipu.exported import IN_PROCESS
from tests.runtime.backends.native.compilers import on_x86
from tests.runtime.backends.native.support import EAGER, native_session, program_of
from tests.runtime.backends.onnx.support import FILE

BACKENDS = ["interpreter", "numpy", "native", "onnxruntime"]
ALL = {
    "x": "solve(a, b)",
    "upper": "solve_triangular(s, b)",
    "lower": "solve_triangular(s, b, lower=true)",
    "back": "grad(sum(solve(a, b) * stop_gradient(b)), b)",
    "root": "cholesky(s)",
    "det": "det(a)",
    "sign": "slogdet(a).sign",
    "log": "slogdet(a).logabsdet",
    "exp": "expm(a)",
}


def compiled(outputs, sizes=("m", "n", "k"), **types):
    bounds = {name: {"min": 0} for name in sizes}
    return graphc.compile({"graphc": 1, "sizes": bounds, "inputs": types, "outputs": outputs})


@cache
def everything(backend):
    with mock.patch.dict(os.environ, GRAPHC_CFLAGS="-O0"):
        return compiled(ALL, a="f64[m, n, n]", s="f64[m, n, n]", b="f64[m, n, k]").session(backend)


def system(m, n, k, dtype=np.float64):
    """`a` is twice or half a rotation in each direction, so it needs pivots and loses no digits."""
    random = np.random.default_rng([m, n, k])
    a = np.linalg.qr(random.normal(size=(m, n, n))).Q * random.choice([0.5, 2], (m, 1, n))
    given = {"a": a, "s": a @ a.mT + np.eye(n), "b": random.normal(size=(m, n, k))}
    return {name: x.astype(dtype) for name, x in given.items()}


def assert_solves(found, given, tolerance):
    a, s, b = (given[name].astype(np.float64) for name in "asb")
    expected = {
        "x": np.linalg.solve(a, b),
        "upper": np.linalg.solve(np.triu(s), b),
        "lower": np.linalg.solve(np.tril(s), b),
        "back": np.linalg.solve(a.mT, b),
        "root": np.linalg.cholesky(s),
        "det": np.linalg.det(a),
        "sign": np.linalg.slogdet(a).sign,
        "log": np.linalg.slogdet(a).logabsdet,
        "exp": scipy.linalg.expm(a) if a.size and "exp" in found else a,
    }
    for label, value in found.items():
        note = f"{label} of {b.shape}"
        assert value.shape == expected[label].shape, note
        assert_allclose(value, expected[label], tolerance, tolerance, err_msg=note)


SHAPES = [(0, 3, 2), (2, 0, 2), (2, 3, 0), (1, 1, 1), (3, 2, 1), (2, 8, 8), (2, 8, 9), (1, 9, 1)]
SHAPES += [(1, 16, 3), (2, 17, 17), (1, 33, 40), (1, 50, 7)]


@pytest.mark.parametrize("backend", [*BACKENDS, pytest.param(FILE, id="file")])
def test_every_size_from_one_build(backend):
    for shape in SHAPES:
        given = system(*shape)
        assert_solves(everything(backend).run(given), given, 1e-11)


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags", ["", pytest.param("-march=x86-64 -O0", marks=on_x86)], ids=["own", "narrow"]
)
def test_blocks_in_c(flags, monkeypatch):
    monkeypatch.setenv("GRAPHC_CFLAGS", flags)
    outputs = {label: ALL[label] for label in ("x", "upper", "back", "root")}
    program = compiled(outputs, a="f32[m, n, n]", s="f32[m, n, n]", b="f32[m, n, k]")
    session = native_session(program, EAGER)
    for shape in (5, 7, 2), (4, 21, 35), (1, 130, 1), (1, 301, 70), (1, 550, 2):
        given = system(*shape, np.float32)
        assert_solves(session.run(given), given, 1e-3)


@pytest.mark.parametrize("backend", ["native", IN_PROCESS], ids=["native", "ipu"])
def test_fixed_sizes(backend):
    given = system(2, 5, 3, np.float32)
    assert_solves(program_of({"outputs": ALL}, given).run(given, backend), given, 1e-4)


@pytest.mark.parametrize("backend", ["native", IN_PROCESS], ids=["native", "ipu"])
def test_a_constant_matrix_is_factored_before_the_run(backend):
    given = system(2, 5, 3, np.float32)
    sections = {"constants": {"a": given["a"], "s": given["s"]}, "outputs": {"x": ALL["x"]}}
    program = program_of(sections, {"b": given["b"]})
    assert_solves(program.run({"b": given["b"]}, backend), given, 1e-4)
    assert "_lu_" not in source_for_this_machine(program.ir)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("n", [6, 11, 40])
def test_ill_conditioned_matrices_leave_residuals_as_small_as_lapacks(backend, n):
    rotation, b = system(1, n, 1)["a"][0], np.ones((1, n, 1))
    graded = rotation * np.logspace(0, -7, n) @ rotation.T
    for a, s in (scipy.linalg.hilbert(n), graded @ graded.T), (np.vander(np.r_[:n] / n), graded):
        found = everything(backend).run({"a": a[None], "s": s[None], "b": b})
        x, root = found["x"][0], found["root"][0]
        assert abs(a @ x - b).max() <= 1e-15 * n * abs(a).max() * abs(x).max()
        assert_allclose(root @ root.T, s, 0, 1e-15 * n * abs(s).max())


@pytest.mark.parametrize("backend", BACKENDS)
def test_hard_exponentials(backend):
    """In one batch, whose matrices need from no squarings to very many."""
    a = np.array(
        [
            [[0, 0], [0, 0]],
            [[1e-200, 1e-200], [1e-200, 0]],
            [[-49, 24], [-64, 31]],
            [[0, 100], [-100, 0]],
            [[1, 1e12], [0, -1]],
            [[1, 1e8], [1e-8, -1]],
            [[-1e9, 0], [1e9, -1]],
            [[-1e30, 0], [0, 2]],
            [[2, 1], [0, 2]],
        ]
    )
    found = compiled({"y": "expm(a)"}, (), a=f"f64{list(a.shape)}").run({"a": a}, backend)["y"]
    assert_allclose(found, scipy.linalg.expm(a), 1e-11, 1e-190)


def test_an_exponential_that_overflows_spares_the_rest_of_a_diagonal():
    given = {"a": np.diag([3000.0, 1])}
    found = program_of({"outputs": {"y": "expm(a)"}}, given).run(given)["y"]
    assert_allclose(found, np.diag([np.inf, np.e]))


@pytest.mark.parametrize("backend", BACKENDS)
def test_determinants_that_are_zero_or_pass_through_extremes(backend):
    a = np.array([np.diag(x) for x in ([1e200, 1e200, -1e-300], [1e200, 1e200, 0], [-1, 0, 1])])
    outputs = {label: ALL[label] for label in ("det", "sign", "log")}
    found = compiled(outputs, (), a="f64[3, 3, 3]").run({"a": a}, backend)
    assert_allclose(found["det"], [-1e100, 0, 0], 1e-12)
    assert_array_equal(found["sign"], [-1, 0, 0])
    assert_allclose(found["log"], [np.log(1e100), -np.inf, -np.inf])


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("n", [3, 20])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_what_is_not_finite_gives_nan_and_stops_nothing(backend, n, bad):
    """The first matrix would be singular, too."""
    given = system(3, n, 2)
    clean = everything(backend).run(given)
    given["a"][0] = given["s"][0] = 0
    given["a"][0, 1, 1] = given["s"][0, 1, 1] = given["b"][1, 1, 0] = bad
    given["s"][2, 0, 1] = bad
    for label, value in everything(backend).run(given).items():
        expected = clean[label]
        expected[0] = np.nan
        if label in ("x", "upper", "lower", "back"):
            expected[1, :, 0] = np.nan
        if label == "upper":
            expected[2] = np.nan
        assert_allclose(value, expected, 1e-10, 1e-12, err_msg=label)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("n", [3, 20])
def test_one_bad_matrix_stops_the_run(backend, n):
    for name, factor, code in ("a", 0, "G0807"), ("s", -1, "G0808"):
        given = system(3, n, 2)
        given[name][1, :, 2] *= factor
        with pytest.raises(graphc.RunError) as caught:
            everything(backend).run(given)
        assert [found.code for found in caught.value.diagnostics] == [code]


GUARDED = """
graphc: 1
inputs: {a: 'f32[2, 2, 2]', trips: i64}
graphs:
  safe:
    inputs: [m]
    outputs: {y: inv(m) if det(m) != 0 else m}
nodes:
  last: a[1]
  run:
    loop:
      times: trips
      carry: {total: 'zeros([2, 2])'}
      next: {total: total + inv(last)}
outputs:
  each: vmap(safe, a)
  total: run.total
"""


@pytest.mark.parametrize("backend", [*BACKENDS, pytest.param(IN_PROCESS, id="ipu")])
def test_only_a_matrix_that_is_reached_fails_and_at_its_place(backend):
    a = np.float32([[[2, 0], [0, 4]], [[1, 2], [2, 4]]])
    session = graphc.loads(GUARDED).session(backend)
    assert_array_equal(session.run({"a": a, "trips": 0})["each"], [np.linalg.inv(a[0]), a[1]])
    with pytest.raises(graphc.RunError) as caught:
        session.run({"a": a, "trips": 1})
    assert [(found.code, found.line) for found in caught.value.diagnostics] == [("G0807", 14)]


def test_a_shared_matrix_is_factored_once_for_all_rows_and_for_the_gradient():
    given = {"a": system(1, 4, 1)["a"][0], "b": system(1, 5, 4)["b"][0]}
    sections = {
        "graphs": {"f": {"inputs": ["row", "m"], "outputs": {"x": "solve(m, row)"}}},
        "nodes": {"x": "vmap(f, b, m=a)"},
        "outputs": {"x": "x", "slope": "grad(sum(x) + slogdet(a).logabsdet, a)"},
    }
    program, inverse = program_of(sections, given), np.linalg.inv(given["a"])
    x = given["b"] @ inverse.T
    for backend in BACKENDS:
        found = program.run(given, backend)
        assert_allclose(found["x"], x, 1e-12)
        assert_allclose(found["slope"], inverse.T - np.outer(inverse.sum(0), x.sum(0)), 1e-12)
    ops = with_fallbacks(flatten(program.ir), EMITTERS).main.ops
    assert [op.operands[0].info.shape for op in ops if op.definition.name == "lu"] == [(4, 4)]


def test_the_loops_of_fallbacks_add_no_checks():
    program = program_of({"outputs": {"x": ALL["x"], "root": ALL["root"]}}, system(2, 4, 1))
    checks = Checked(with_fallbacks(program.ir, STANDARD.emitters), traces_calls=False).checks
    assert sorted(op.definition.name for op, _ in checks) == ["definite", "regular"]


def cofactors(a):
    def minor(i, j):
        return (-1) ** (i + j) * np.linalg.det(np.delete(np.delete(a, i, 0), j, 1))

    return np.array([[minor(i, j) for j in range(len(a))] for i in range(len(a))])


@pytest.mark.parametrize("n", [1, 2, 3, 4, 6])
def test_the_slopes_of_a_determinant_at_any_rank(n):
    a, direction = np.random.default_rng(n).integers(-4, 5, (2, n, n)).astype(np.float64)
    outputs = {"slope": "grad(det(a), a)", "bend": "jvp(grad(det(a), a), a, d)"}
    program = program_of({"outputs": outputs}, {"a": a, "d": direction})
    for lost in range(n + 1):
        a[:, :lost] = 0
        found = program.run({"a": a, "d": direction})
        assert_allclose(found["slope"], cofactors(a), 0, 1e-8)
        if lost <= 1 or n <= 3:
            bend = cofactors(a + 1e-20j * direction).imag * 1e20
            assert_allclose(found["bend"], bend, 0, 1e-7)


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_slope_of_expm_in_both_modes_and_under_vmap(backend):
    a, direction = np.random.default_rng(0).normal(size=(2, 3, 4, 4))
    given = {"a": a * [[[0]], [[1]], [[9]]], "d": direction * 1e30}
    outputs = {"forward": "jvp(y, a, d)", "back": "vjp(y, a, d)"}
    program = program_of({"nodes": {"y": "vmap(expm, a)"}, "outputs": outputs}, given)
    found = program.run(given, backend)
    for label, points in ("forward", given["a"]), ("back", given["a"].mT):
        pairs = zip(points, given["d"], strict=True)
        assert_allclose(found[label], [scipy.linalg.expm_frechet(*x)[1] for x in pairs], 1e-10)
