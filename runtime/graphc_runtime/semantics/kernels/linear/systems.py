"""Systems of linear equations, on the LAPACK that numpy has."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import Any, TypeAlias

import numpy as np
from numpy.linalg import LinAlgError

from graphc_runtime.semantics.kernels.kernel import Kernel, KernelMaker, halves_in_f32
from graphc_schema.ir.op import Op
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.linear import systems as ops
from graphc_schema.types import Array

_Method: TypeAlias = Callable[[Array, Array], Array]

_LARGEST_UNSPLIT_TRIANGLE = 32


def _is_tame(x: Array) -> bool:
    """A quick test that all is finite, which a very large element also fails."""
    return math.isfinite(np.vdot(x, x))


def _is_finite(a: Array) -> Any:
    return np.isfinite(a).all((-2, -1))


def _flags(matrices: Array) -> Any:
    return np.ones(matrices.shape[:-2], bool) if matrices.ndim > 2 else np.True_


@cache
def _upper_mask(n: int) -> Array:
    return np.tri(n, dtype=bool).T


def _substituted(a: Array, b: Array, lower: bool) -> Array:
    """numpy has no triangular solver, but its LU leaves an upper triangle as it is."""
    if (n := a.shape[-1]) <= _LARGEST_UNSPLIT_TRIANGLE:
        if lower:
            return _substituted(a[..., ::-1, ::-1], b[..., ::-1, :], False)[..., ::-1, :].copy()
        return np.linalg.solve(np.where(_upper_mask(n), a, 0), b)
    first, second = (slice(n // 2), slice(n // 2, n))[:: 1 if lower else -1]
    x = np.empty(b.shape, b.dtype)
    x[..., first, :] = known = _substituted(a[..., first, first], b[..., first, :], lower)
    rest = b[..., second, :] - a[..., second, first] @ known
    x[..., second, :] = _substituted(a[..., second, second], rest, lower)
    return x


def _sharing(method: _Method, a: Array, b: Array) -> Array:
    """The systems that share a matrix become more columns of one."""
    if a.shape[:-2] == b.shape[:-2]:
        return method(a, b)
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    sizes = (1,) * (len(batch) + 2 - a.ndim) + a.shape[:-2]
    shared = [axis for axis, size in enumerate(sizes) if size == 1]
    places = range(-len(shared) - 1, -1)
    moved = np.moveaxis(np.broadcast_to(b, batch + b.shape[-2:]), shared, places)
    x = method(a, moved.reshape(*a.shape[:-1], math.prod(moved.shape[places.start :])))
    return np.moveaxis(x.reshape(moved.shape), places, shared).copy()


def _solve_with_care(method: _Method, a: Array, b: Array) -> tuple[Array, Array]:
    is_regular = np.ones(a.shape[:-2], bool)

    def one_by_one(a: Array, b: Array) -> Array:
        x = np.full(b.shape, np.nan, b.dtype)
        for at in np.ndindex(a.shape[:-2]):
            columns = np.flatnonzero(np.isfinite(b[at]).all(0))
            try:
                if _is_finite(a[at]):
                    x[at][:, columns] = method(a[at], b[at][:, columns])
            except LinAlgError:
                x[at], is_regular[at] = 0, False
        return x

    x = _sharing(one_by_one, a, b)
    return x, np.broadcast_to(is_regular, x.shape[:-2]).copy()


def _solver(part: str, transposed: bool) -> Callable[[Array, Array], tuple[Array, Any]]:
    method: _Method = np.linalg.solve
    if part != "all":
        method = partial(_substituted, lower=(part == "lower") != transposed)

    def run(a: Array, b: Array) -> tuple[Array, Any]:
        if _is_tame(a) and _is_tame(b):
            with suppress(LinAlgError):
                x = _sharing(method, a.mT if transposed else a, b)
                return x, _flags(x)
        if part != "all":
            a = np.tril(a) if part == "lower" else np.triu(a)
        return _solve_with_care(method, a.mT if transposed else a, b)

    return run


def _substitute(op: Op) -> Kernel:
    run = _solver("lower" if op.attrs["lower"] else "upper", transposed=False)
    if op.attrs["unit_diagonal"]:
        return Kernel(lambda a, b: run(np.where(np.eye(a.shape[-1], dtype=bool), 1, a), b)[0])
    return Kernel(lambda a, b: run(a, b)[0])


def _try_cholesky(a: Array) -> tuple[Array, Any]:
    if _is_tame(a):
        with suppress(LinAlgError):
            return np.linalg.cholesky(a), _flags(a)
    factor, is_definite = np.full(a.shape, np.nan, a.dtype), np.ones(a.shape[:-2], bool)
    for at in np.ndindex(a.shape[:-2]):
        try:
            if _is_finite(np.tril(a[at])):
                factor[at] = np.linalg.cholesky(a[at])
        except LinAlgError:
            factor[at], is_definite[at] = np.eye(a.shape[-1]), False
    return factor, is_definite


def _nan_unless_finite(function: Callable[[Array], Any], a: Array) -> Any:
    found = function(a)
    if _is_tame(a):
        return found
    mend = partial(np.where, _is_finite(a))
    return (
        tuple(mend(x, np.nan) for x in found) if isinstance(found, tuple) else mend(found, np.nan)
    )


def _lu(a: Array) -> tuple[Array, Array]:
    """numpy does not give its own factors. Only a constant matrix in a fallback gets here."""
    factors, orders = a.copy(), np.broadcast_to(np.arange(a.shape[-1]), a.shape[:-1]).copy()
    for at in np.ndindex(a.shape[:-2]):
        own, order = factors[at], orders[at]
        for k in range(len(own)):
            pair = [k, k + int(np.abs(own[k:, k]).argmax())]
            own[pair], order[pair] = own[pair[::-1]], order[pair[::-1]]
            own[k + 1 :, k] /= own[k, k] or 1
            own[k + 1 :, k + 1 :] -= own[k + 1 :, k, None] * own[k, k + 1 :]
    return factors, orders


KERNELS: dict[OpDef, KernelMaker] = {
    ops.TRY_SOLVE: lambda op: Kernel(_solver(**op.attrs)),
    ops.TRY_CHOLESKY: lambda op: Kernel(_try_cholesky),
    ops.DET: halves_in_f32(lambda op: Kernel(partial(_nan_unless_finite, np.linalg.det))),
    ops.SLOGDET: halves_in_f32(lambda op: Kernel(partial(_nan_unless_finite, np.linalg.slogdet))),
    ops.LU: lambda op: Kernel(_lu),
    ops.SUBSTITUTE: _substitute,
}
