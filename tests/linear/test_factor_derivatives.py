"""Derivatives of the orthogonal factors against JAX, and where JAX has none, against formulas."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import graphc
from tests.schema.ops.sample import NUMPY
from tests.transforms.differences import build


def _symmetric(a):
    return jnp.tril(a) + jnp.tril(a, -1).T


# Nothing here depends on a sign that each library may choose.
FUNCTIONS = {
    "concat([qr(a).q.T, qr(a).r], axis=1)": lambda a: jnp.hstack(
        [jnp.linalg.qr(a).Q.T, jnp.linalg.qr(a).R]
    ),
    "eigh(a.T @ sin(a)).eigenvectors ** 2 * eigvalsh(a.T @ sin(a))": lambda a: (
        lambda w, v: v**2 * w
    )(*jnp.linalg.eigh(_symmetric(a.T @ jnp.sin(a)))),
    "svd(a).u ** 3 * svdvals(a) @ svd(a).vh": lambda a: (lambda u, s, vh: u**3 * s @ vh)(
        *jnp.linalg.svd(a, full_matrices=False)
    ),
    "pinv(a)": jnp.linalg.pinv,
    "lstsq(a, cos(a[:, 0]))": lambda a: jnp.linalg.pinv(a) @ jnp.cos(a[:, 0]),
}


def random(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def slope(loss, a, dtype="f64", **others):
    """The same in both modes."""
    inputs = {"a": np.asarray(a, NUMPY[dtype]), **others}
    outputs = {"back": "grad(y, a)", "forward": "jvp(y, a, ones_like(a))"}
    found = build({"nodes": {"y": loss}}, inputs, outputs).run(inputs)
    tolerance = 1e-12 if dtype == "f64" else 1e-2
    np.testing.assert_allclose(found["forward"], found["back"].sum(), tolerance, tolerance)
    return found["back"]


@pytest.mark.slow
@pytest.mark.parametrize("text", FUNCTIONS)
def test_both_modes_and_both_orders_with_open_sizes(text):
    spec = {
        "graphc": 1,
        "sizes": ["m", "n"],
        "inputs": {"a": "f64[m, n]"},
        "nodes": {"y": f"sum(sin({text}))", "t": "cos(a)", "g": "grad(y, a)", "d": "jvp(y, a, t)"},
        "outputs": {"g": "g", "d": "d", "gg": "vjp(g, a, t)", "dg": "jvp(g, a, t)"},
    }
    session = graphc.compile(spec).session()
    gradient = jax.grad(lambda a: jnp.sin(FUNCTIONS[text](a)).sum())
    for a in random(4, 3), random(3, 4):
        with jax.enable_x64():
            g, bent = map(np.asarray, jax.jit(lambda a: jax.jvp(gradient, [a], [jnp.cos(a)]))(a))
        found = session.run({"a": a})
        for name, x in {"g": g, "d": (g * np.cos(a)).sum(), "gg": bent, "dg": bent}.items():
            np.testing.assert_allclose(found[name], x, 1e-8, 1e-10, err_msg=name)


def test_values_alone_at_repeated_values():
    turn = np.linalg.qr(random(4, 4))[0]
    for a in np.eye(4), np.zeros((4, 4)), turn * [2, 2, 0, 0] @ turn.T:
        np.testing.assert_allclose(slope("sum(eigvalsh(a) ** 2)", a), 2 * a, atol=1e-13)
        np.testing.assert_allclose(slope("sum(svd(a).s ** 2)", a), 2 * a, atol=1e-13)


def test_one_vector_while_the_others_repeat():
    found = slope("eigh(a).eigenvectors[0, 2]", np.diag([1, 1, 3]))
    np.testing.assert_allclose(found, [[0, 0, 0.25], [0, 0, 0], [0.25, 0, 0]])


@pytest.mark.parametrize(
    ("loss", "diagonal"),
    [
        ("eigh(a).eigenvectors * sqrt(eigvalsh(a)) @ eigh(a).eigenvectors.T", [1, 1, 2, 3]),
        ("svd(a).u * svdvals(a) @ svd(a).vh", [1, 1, 2, 3]),
        ("grad(det(a), a)", [0, 0, 2, 3]),
    ],
)
def test_a_derivative_that_lacks_terms_is_nan_and_not_wrong(loss, diagonal):
    assert np.isnan(slope(f"sum(w * ({loss}))", np.diag(diagonal), w=random(4, 4))).any()


@pytest.mark.parametrize("name", ["cholesky", "eigvalsh"])
def test_a_symmetric_matrix_has_jaxs_gradient_and_a_triangle_has_its_own(name):
    a, function = random(3, 3) @ random(3, 3).T + np.eye(3), getattr(jnp.linalg, name)
    with jax.enable_x64():
        whole = jax.grad(lambda a: jnp.sin(function(a)).sum())(a)
        lower = jax.grad(lambda a: jnp.sin(function(_symmetric(a))).sum())(a)
    np.testing.assert_allclose(slope(f"sum(sin({name}(a)))", a), whole, atol=1e-13)
    np.testing.assert_allclose(slope(f"sum(sin({name}(a)))", np.tril(a)), lower, atol=1e-13)


@pytest.mark.parametrize("dtype", ["f64", "f16"])
def test_least_squares_of_an_identity_also_under_vmap(dtype):
    b = np.array([1, 2, 3], NUMPY[dtype])
    expected = -np.outer(np.ones(3), b)
    for loss in ("sum(lstsq(a, b))", "sum(pinv(a) @ b)", "sum(vmap(lstsq, a[None], b[None]))"):
        np.testing.assert_allclose(slope(loss, np.eye(3), dtype, b=b), expected, atol=1e-13)


@pytest.mark.parametrize("function", ["lstsq(a @ c, b)", "pinv(a @ c) @ b"])
def test_at_a_constant_rank_that_is_not_full(function):
    a, c, b = np.eye(5, 2), np.eye(2, 4, 1), random(5)

    def by_normal_equations(a):
        return jnp.sin(c.T @ jnp.linalg.solve(a.T @ a, a.T @ b)).sum()

    with jax.enable_x64():
        expected = jax.jit(jax.grad(by_normal_equations))(a)
    np.testing.assert_allclose(slope(f"sum(sin({function}))", a, c=c, b=b), expected, atol=1e-13)


@pytest.mark.parametrize("order", ["null", 0.5, 1, 3, -1, "inf", '"nuc"', 2])
def test_a_norm_is_flat_at_zero(order):
    assert not slope(f"norm(a, {order})", np.zeros((2, 2) if order in ('"nuc"', 2) else 3)).any()


@pytest.mark.parametrize("size", [1e-35, 1e-18, 1e19, 1e37])
def test_the_slope_of_a_norm_at_extreme_scales(size):
    np.testing.assert_allclose(slope("norm(a)", [3 * size, 4 * size], "f32"), [0.6, 0.8], 1e-6)
