"""Orthogonal factors of matrices, and what follows from them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.specs.typing_rules import bad_shapes
from graphc_schema.ops import reductions
from graphc_schema.ops.attributes import (
    axes_within,
    optional,
    read_flag,
    read_fraction,
    read_number,
)
from graphc_schema.ops.axes import AxisMap, Dims, aligned, typed_by
from graphc_schema.ops.definition import (
    FLOAT_X,
    FLOATS,
    Attribute,
    OpDef,
    Operand,
    Trait,
    Unsuitable,
)
from graphc_schema.types import Dim, DType, FixedShape, Shape, TensorInfo
from graphc_schema.types.sizes import minimum
from graphc_schema.types.sizes.proofs import granted

NEARLY_LARGEST = 0.99
"""Of a vector's elements that reach this part of the greatest magnitude, the first is positive.
With 1, rounding would choose the sign of a vector such as [1, -1]."""

_A = Operand("a", FLOATS)
_RTOL = Attribute("rtol", optional(read_fraction), None, alias="rcond")


def _sides(name: str, a: TensorInfo, *, square: bool = False) -> tuple[Dim, Dim]:
    if a.rank < 2:
        raise bad_shapes(name, [a], "it needs a matrix in the last two axes")
    rows, columns = a.shape[-2:]
    if square and rows != columns:
        raise bad_shapes(name, [a], "the matrix must be square")
    return rows, columns


def _of_each_matrix(
    name: str,
    doc: str,
    shapes: Callable[[Dim, Dim, Dim], Sequence[Shape]],
    *attributes: Attribute,
    results: tuple[str, ...] | None = None,
    square: bool = False,
    dtype: DType | None = None,
) -> OpDef:
    """`shapes` gives each result's own axes, from the rows, the columns and the fewer of them."""

    def rule(a: TensorInfo, **attrs: object) -> tuple[TensorInfo, ...]:
        m, n = _sides(name, a, square=square)
        own = shapes(m, n, minimum(m, n))
        return tuple(TensorInfo(dtype or a.dtype, (*a.shape[:-2], *shape)) for shape in own)

    def axes(a: Dims, **attrs: object) -> AxisMap:
        batch, made = range(len(a) - 2), ["first", "second"][: len(shapes(1, 1, 1)[0])]
        whole = ["row", "column", *made]
        return AxisMap([[*batch, "row", "column"]], [*batch, *made], whole, dict.fromkeys(made))

    return OpDef(name, (_A, *attributes), rule, doc, results=results, axes=axes, work=_work)


def _work(a: TensorInfo, *others: TensorInfo, **attrs: object) -> Dim:
    return a.size * minimum(*a.shape[-2:])


QR = _of_each_matrix(
    "qr",
    "`q` with orthonormal columns and an upper triangle `r`, whose product is `a`.",
    lambda m, n, k: [(m, k), (k, n)],
    results=("q", "r"),
)
EIGH = _of_each_matrix(
    "eigh",
    "The ascending eigenvalues of a symmetric matrix, and a unit eigenvector in each column. "
    "It reads the lower triangle.",
    lambda m, n, k: [(m,), (m, m)],
    results=("eigenvalues", "eigenvectors"),
    square=True,
)
EIGVALSH = _of_each_matrix(
    "eigvalsh", "The eigenvalues that `eigh` gives.", lambda m, n, k: [(m,)], square=True
)
SVD = _of_each_matrix(
    "svd",
    "The reduced singular value decomposition: `a` is `u @ diag(s) @ vh`, and `s` descends.",
    lambda m, n, k: [(m, k), (k,), (k, n)],
    results=("u", "s", "vh"),
)
SVDVALS = _of_each_matrix("svdvals", "The singular values, descending.", lambda m, n, k: [(k,)])
MATRIX_RANK = _of_each_matrix(
    "matrix_rank",
    "How many singular values lie above `rtol` times the greatest.",
    lambda m, n, k: [()],
    _RTOL,
    dtype=DType.I64,
)
PINV = _of_each_matrix(
    "pinv",
    "The pseudo-inverse. Singular values up to `rtol` times the greatest count as 0.",
    lambda m, n, k: [(n, m)],
    _RTOL,
)


def _lstsq(a: TensorInfo, b: TensorInfo, rtol: float | None) -> TensorInfo:
    rows, columns = _sides("lstsq", a)
    if not b.shape or b.shape[max(0, b.rank - 2)] != rows:
        raise bad_shapes("lstsq", [a, b], f"`b` must be a vector or a matrix of {rows} rows")
    try:
        batch = a.with_shape(a.shape[:-2]).broadcast(b.with_shape(b.shape[:-2]))
    except Fault as fault:
        raise bad_shapes("lstsq", [a, b], f"on a batch axis, {fault.diagnostic.label}") from None
    return a.with_shape((*batch.shape, columns, *b.shape[1:][-1:]))


def _lstsq_axes(a: Dims, b: Dims, rtol: float | None) -> AxisMap:
    batch, sides = range(max(len(a), len(b)) - 2), ["side"] * (len(b) > 1)
    left = [*aligned(a[:-2], batch), "row", "column"]
    right = [*aligned(b[:-2], batch), "row", *sides]
    return AxisMap([left, right], [*batch, "column", *sides], ["row", "column"], broadcasts=True)


LSTSQ = OpDef(
    "lstsq",
    (_A, Operand("b", FLOATS), _RTOL),
    _lstsq,
    "The shortest `x` that brings `a @ x` closest to `b`, which is a vector if it has one axis. "
    "`rtol` is as in `pinv`.",
    axes=_lstsq_axes,
    work=_work,
)
LEAST_SQUARES = replace(
    LSTSQ,
    name="least_squares",
    doc="`lstsq` for matrices `b`, which one more leading axis cannot give another meaning.",
    traits={Trait.INTERNAL},
)

_NAMED_ORDERS = ("fro", "nuc", "inf", "-inf")
_MATRIX_ORDERS = (None, 1, -1, 2, -2, *_NAMED_ORDERS)


def _read_order(value: Any, x: TensorInfo) -> float | str:
    """An infinity becomes its name, which a file can hold."""
    if isinstance(value, float) and math.isinf(value):
        return str(value)
    if value in _NAMED_ORDERS:
        return str(value)
    try:
        return float(read_number(value, x))
    except Unsuitable:
        raise Unsuitable('a number, "fro" or "nuc"') from None


def _norm_axes(x: Dims, axis: FixedShape | None, keepdims: bool, **attrs: object) -> AxisMap:
    return reductions.SUM.axes(x, axis=axis, keepdims=keepdims)


def _norm(
    x: TensorInfo, ord: float | str | None, axis: FixedShape | None, keepdims: bool
) -> TensorInfo:
    lengths = [x.shape[at] for at in (range(x.rank) if axis is None else axis)]
    if len(lengths) not in (1, 2) and (ord is not None or axis is not None):
        raise bad_shapes("norm", [x], "`axis` must name the one axis of a vector, or two")
    if len(lengths) == 1 and ord in ("fro", "nuc"):
        raise bad_shapes("norm", [x], f'"{ord}" is a norm of matrices, and needs two axes')
    if len(lengths) == 2 and ord not in _MATRIX_ORDERS:
        orders = '"fro", "nuc", 1, 2, inf, -1, -2 or -inf'
        raise bad_shapes("norm", [x], f"the `ord` of a matrix is {orders}")
    compared = lengths[:1] if ord == "-inf" else []
    if len(lengths) == 2 and ord in (-1, -2):
        compared = lengths if ord == -2 else lengths[1:]
    if not all(granted(length > 0) for length in compared):
        raise bad_shapes("norm", [x], "an empty axis has no least element")
    return typed_by(_norm_axes)(x, axis=axis, keepdims=keepdims)


NORM = OpDef(
    "norm",
    (
        FLOAT_X,
        Attribute("ord", optional(_read_order), None),
        Attribute("axis", optional(lambda value, x: axes_within(value, x.rank, x)), None),
        Attribute("keepdims", read_flag, False),
    ),
    _norm,
    "numpy's norm of vectors along one axis, or of matrices along two. By default, the root of "
    "the sum of all squares.",
    axes=_norm_axes,
)
