"""Linear algebra. A batch may be padded, but a matrix that is takes the op's fallback."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from graphc_runtime.backends.jax.emitters.use import Emitter, Use, in_f32
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.linear import factors, systems


def _for_each_matrix(function: Callable[..., Any], signature: str) -> Emitter:
    """The systems that share a matrix then share its factors."""

    def emit(use: Use, *operands: Array, **attrs: object) -> Any:
        return jnp.vectorize(partial(function, **attrs), signature=signature)(*operands)

    return in_f32(emit)


def _nan_unless_finite(function: Callable[[Array], Sequence[Array]], a: Array) -> tuple[Array, ...]:
    """From a matrix that is not finite, LAPACK may never return."""
    is_finite = jnp.isfinite(a).all()
    return tuple(jnp.where(is_finite, x, jnp.nan) for x in function(jnp.where(is_finite, a, 0)))


def _substitute(a: Array, b: Array, lower: bool, **options: bool) -> Array:
    return lax.linalg.triangular_solve(a, b, left_side=True, lower=lower, **options)


def _lu(a: Array) -> tuple[Array, Array]:
    both, _, order = lax.linalg.lu(a)
    return both, order


def _try_solve(a: Array, b: Array, part: str, transposed: bool) -> tuple[Array, Array]:
    if part == "all":
        pivots, order = _lu(a)
        lower = partial(_substitute, pivots, lower=True, unit_diagonal=True, transpose_a=transposed)
        upper = partial(_substitute, pivots, lower=False, transpose_a=transposed)
        if transposed:
            x = jnp.zeros_like(b).at[order].set(lower(upper(b)), unique_indices=True)
        else:
            x = upper(lower(b[order]))
    else:
        pivots = a = jnp.tril(a) if part == "lower" else jnp.triu(a)
        x = _substitute(a, b, part == "lower", transpose_a=transposed)
    is_finite = jnp.isfinite(a).all()
    is_regular = ~is_finite | (jnp.diagonal(pivots) != 0).all()
    x = jnp.where(is_finite & jnp.isfinite(b).all(0), x, jnp.nan)
    return jnp.where(is_regular, x, 0), is_regular


def _try_cholesky(a: Array) -> tuple[Array, Array]:
    factor = jnp.tril(lax.linalg.cholesky(a, symmetrize_input=False))
    is_finite = jnp.isfinite(jnp.tril(a)).all()
    is_definite = ~is_finite | (jnp.diagonal(factor) > 0).all()
    factor = jnp.where(is_definite, factor, jnp.eye(len(a), dtype=a.dtype))
    return jnp.where(is_finite, factor, jnp.nan), is_definite


def _signs(vectors: Array, axis: int) -> Array:
    sizes = jnp.abs(vectors)
    is_large = sizes >= factors.NEARLY_LARGEST * sizes.max(axis, keepdims=True)
    return jnp.sign(jnp.take_along_axis(vectors, is_large.argmax(axis, keepdims=True), axis))


def _eigh(lower: Array) -> Sequence[Array]:
    vectors, values = lax.linalg.eigh(lower + jnp.tril(lower, -1).T, symmetrize_input=False)
    return values, vectors * _signs(vectors, 0)


def _svd(a: Array) -> Sequence[Array]:
    u, s, vh = jnp.linalg.svd(a, full_matrices=False)
    signs = _signs(vh, 1)
    return u * signs.T, jnp.abs(s), vh * signs


EMITTERS: dict[OpDef, Emitter] = {
    systems.TRY_SOLVE: _for_each_matrix(_try_solve, "(n,n),(n,k)->(n,k),()"),
    systems.TRY_CHOLESKY: _for_each_matrix(_try_cholesky, "(n,n)->(n,n),()"),
    systems.DET: _for_each_matrix(
        lambda a: jnp.where(jnp.isfinite(a).all(), jnp.linalg.det(a), jnp.nan), "(n,n)->()"
    ),
    systems.SLOGDET: _for_each_matrix(
        partial(_nan_unless_finite, jnp.linalg.slogdet), "(n,n)->(),()"
    ),
    systems.LU: _for_each_matrix(_lu, "(n,n)->(n,n),(n)"),
    systems.SUBSTITUTE: _for_each_matrix(_substitute, "(n,n),(n,k)->(n,k)"),
    factors.QR: _for_each_matrix(partial(_nan_unless_finite, jnp.linalg.qr), "(m,n)->(m,k),(k,n)"),
    factors.EIGH: _for_each_matrix(
        lambda a: _nan_unless_finite(_eigh, jnp.tril(a)), "(n,n)->(n),(n,n)"
    ),
    factors.SVD: _for_each_matrix(partial(_nan_unless_finite, _svd), "(m,n)->(m,k),(k),(k,n)"),
}
