"""Systems of linear equations, and functions of matrices. Leading axes are a batch.

No primitive here fails. Those that can meet a matrix they are not defined for give a flag and a
harmless value, and a composite hands the flag to a check.
"""

from functools import partial

from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.specs.typing_rules import bad_shapes
from graphc_schema.ops import reductions
from graphc_schema.ops.attributes import one_of, read_flag, read_integer
from graphc_schema.ops.axes import AxisMap, Dims, aligned, mixing
from graphc_schema.ops.definition import (
    FLOATS,
    NUMBERS,
    Attribute,
    DTypeSet,
    Misfit,
    OpDef,
    Operand,
    Trait,
)
from graphc_schema.types import Dim, DType, Shape, TensorInfo, product
from graphc_schema.types.sizes import maximum, minimum

_WIDE = DTypeSet("f32 or f64", frozenset({DType.F32, DType.F64}), DType.F32)
_A, _B = Operand("a", FLOATS), Operand("b", FLOATS)
_WIDE_A, _WIDE_B = Operand("a", _WIDE), Operand("b", _WIDE)
_LOWER = Attribute("lower", read_flag, False)
_UNIT_DIAGONAL = Attribute("unit_diagonal", read_flag, False)
_OFFSET = Attribute("offset", read_integer, 0)
_CHECKED = frozenset({Trait.FAILS_WITHIN})
_INTERNAL = frozenset({Trait.INTERNAL})

# A multiply-add of a factorisation costs a small part of an elementwise step.
_BLOCKED_SPEEDUP = 16


def _square(op: str, a: TensorInfo, **attrs: object) -> TensorInfo:
    if a.rank < 2 or a.shape[-2] != a.shape[-1]:
        raise bad_shapes(op, [a], "its last two axes must be a square matrix")
    return a


def _batch(op: str, x: TensorInfo, y: TensorInfo, own: int) -> Shape:
    """What the operands broadcast to, without the `own` last axes of each."""
    try:
        return x.with_shape(x.shape[:-own]).broadcast(y.with_shape(y.shape[:-own])).shape
    except Fault as fault:
        raise bad_shapes(op, [x, y], f"on a batch axis, {fault.diagnostic.label}") from None


def _per_matrix(op: str, a: TensorInfo) -> TensorInfo:
    return a.with_shape(_square(op, a).shape[:-2])


def _matrix_axes(a: Dims, **attrs: object) -> AxisMap:
    return mixing(a, range(len(a))[-2:])


def _reducing_matrix(a: Dims, **attrs: object) -> AxisMap:
    return _matrix_axes(a)._replace(result=range(len(a) - 2))


def _cubic_work(a: TensorInfo, **attrs: object) -> Dim:
    return a.size * a.shape[-1] // _BLOCKED_SPEEDUP


def _solution(op: str, a: TensorInfo, b: TensorInfo, **attrs: object) -> TensorInfo:
    rows = _square(op, a).shape[-1]
    if not b.shape or b.shape[-2:][0] != rows:
        fault = bad_shapes(
            op, [a, b], f"`b` must be a vector of {rows}, or matrices of {rows} rows"
        )
        if b.rank > 1 and b.shape[-1] == rows:
            raise fault.helping(f"for a batch of vectors, write `{op}(a, b[..., None])[..., 0]`")
        raise fault
    return a.with_shape(_batch(op, a, b, 2) + b.shape[-2:])


def _solution_axes(a: Dims, b: Dims, **attrs: object) -> AxisMap:
    batch, own = range(max(len(a), len(b)) - 2), ["row", "column"][: len(b)]
    operands = [[*aligned(a[:-2], batch), "row", "inner"], [*aligned(b[:-2], batch), *own]]
    return AxisMap(operands, [*batch, *own], ["inner", *own], broadcasts=True)


def _substitution_work(a: TensorInfo, b: TensorInfo, **attrs: object) -> Dim:
    return product(_batch("solve", a, b, 2) + b.shape[-2:]) * a.shape[-1] // _BLOCKED_SPEEDUP


def _solving_work(a: TensorInfo, b: TensorInfo, **attrs: object) -> Dim:
    return _cubic_work(a) + _substitution_work(a, b)


SOLVE = OpDef(
    "solve",
    (_A, _B),
    partial(_solution, "solve"),
    "The `x` for which `a @ x` is `b`, a vector or matrices. A singular `a` stops the run.",
    traits=_CHECKED,
    axes=_solution_axes,
    work=_solving_work,
)
SOLVE_TRIANGULAR = OpDef(
    "solve_triangular",
    (_A, _B, _LOWER, _UNIT_DIAGONAL),
    partial(_solution, "solve_triangular"),
    "As `solve`, reading only the upper or the lower triangle of `a`.",
    traits=_CHECKED,
    axes=_solution_axes,
    work=_substitution_work,
)


def _of_square(name: str, doc: str, *attributes: Attribute, may_fail: bool) -> OpDef:
    return OpDef(
        name,
        (_A, *attributes),
        partial(_square, name),
        doc,
        traits=_CHECKED if may_fail else (),
        axes=_matrix_axes,
        work=_cubic_work,
    )


INV = _of_square("inv", "The inverse. A singular matrix stops the run.", may_fail=True)
CHOLESKY = _of_square(
    "cholesky",
    "The lower triangular `l` for which `l @ l.T` is the symmetric `a`, or with `upper` its "
    "transpose. A matrix that is not positive definite stops the run.",
    Attribute("upper", read_flag, False),
    may_fail=True,
)
EXPM = _of_square("expm", "The matrix exponential.", may_fail=False)

DET = OpDef(
    "det",
    (_A,),
    partial(_per_matrix, "det"),
    "The determinant.",
    "ai.onnx.Det:11",
    axes=_reducing_matrix,
    work=_cubic_work,
)
SLOGDET = OpDef(
    "slogdet",
    (_A,),
    lambda a: (_per_matrix("slogdet", a),) * 2,
    "The sign of the determinant, and the log of its magnitude; 0 and `-inf` if `a` is singular.",
    results=("sign", "logabsdet"),
    axes=_reducing_matrix,
    work=_cubic_work,
)


def _power(a: TensorInfo, n: int) -> TensorInfo:
    if n < 0 and not a.dtype.is_float:
        fault = bad_shapes("matrix_power", [a], "a negative power needs floats")
        raise Misfit(fault.helping("convert it, as in `cast(a, f32)`"), "a", DType.F32)
    return _square("matrix_power", a)


MATRIX_POWER = OpDef(
    "matrix_power",
    (Operand("a", NUMBERS), Attribute("n", read_integer)),
    _power,
    "The product of `n` copies of `a`, or of its inverse if `n` is negative.",
    traits=_CHECKED,
    axes=_matrix_axes,
    work=lambda a, n: _cubic_work(a) * n.bit_length(),
)


def diagonal_length(shape: Shape, offset: int) -> Dim:
    return maximum(minimum(shape[-2] + min(offset, 0), shape[-1] - max(offset, 0)), 0)


def _diagonal(op: str, a: TensorInfo, offset: int) -> TensorInfo:
    if a.rank < 2:
        raise bad_shapes(op, [a], "it needs two axes or more")
    return a.with_shape((*a.shape[:-2], diagonal_length(a.shape, offset)))


def _diagonal_axes(a: Dims, offset: int) -> AxisMap:
    own, result = range(len(a)), [*range(len(a) - 2), "diagonal"]
    return AxisMap([own], result, [*own[-2:], "diagonal"], {"diagonal": None})


DIAGONAL = OpDef(
    "diagonal",
    (Operand("a"), _OFFSET),
    partial(_diagonal, "diagonal"),
    "The diagonal of the last two axes, or the one that lies `offset` above it.",
    axes=_diagonal_axes,
)
TRACE = OpDef(
    "trace",
    (Operand("a"), _OFFSET),
    lambda a, offset: reductions.SUM.infer([_diagonal("trace", a, offset)], {"axis": -1})[1][0],
    "The `sum` of `diagonal(a, offset)`.",
    axes=_reducing_matrix,
)


def _diag(v: TensorInfo, k: int) -> TensorInfo:
    if v.rank not in (1, 2):
        fault = bad_shapes("diag", [v], "it takes a vector or a matrix")
        raise fault.helping("for a batch, write `diagonal(a)` or `vmap(diag, v)`")
    return _diagonal("diag", v, k) if v.rank == 2 else v.with_shape([v.shape[0] + abs(k)] * 2)


def _diag_axes(v: Dims, k: int) -> AxisMap:
    if len(v) == 2:
        return _diagonal_axes(v, k)
    return AxisMap([[0]], [1, 2], range(3), {1: None, 2: None})


DIAG = OpDef(
    "diag",
    (Operand("v"), Attribute("k", read_integer, 0)),
    _diag,
    "The matrix that has a vector as its diagonal `k`, or that diagonal of a matrix.",
    axes=_diag_axes,
)


def _outer(x: TensorInfo, y: TensorInfo) -> TensorInfo:
    if not x.shape or not y.shape:
        raise bad_shapes("outer", [x, y], "it takes no scalars; use `*`")
    return x.with_shape((*_batch("outer", x, y, 1), x.shape[-1], y.shape[-1]))


def _outer_axes(x: Dims, y: Dims) -> AxisMap:
    batch = range(max(len(x), len(y)) - 1)
    operands = [[*aligned(x[:-1], batch), "row"], [*aligned(y[:-1], batch), "column"]]
    return AxisMap(operands, [*batch, "row", "column"], broadcasts=True)


OUTER = OpDef(
    "outer",
    (Operand("x", NUMBERS), Operand("y", NUMBERS)),
    _outer,
    "The outer product of the last axes: `x[..., :, None] * y[..., None, :]`.",
    axes=_outer_axes,
)


def _flagged(matrices: TensorInfo) -> tuple[TensorInfo, TensorInfo]:
    return matrices, TensorInfo(DType.BOOL, matrices.shape[:-2])


TRY_SOLVE = OpDef(
    "try_solve",
    (
        _WIDE_A,
        _WIDE_B,
        Attribute("part", one_of("all", "lower", "upper"), "all"),
        Attribute("transposed", read_flag, False),
    ),
    lambda a, b, **attrs: _flagged(_solution("solve", a, b)),
    "For matrices `b`, the solution with a part of `a`, or with that part's transpose. It is 0 if "
    "that is singular, and else NaN if that, or the column of `b`, is not finite.",
    traits=_INTERNAL,
    results=("x", "is_regular"),
    axes=_solution_axes,
    work=lambda a, b, part, **_: (_solving_work if part == "all" else _substitution_work)(a, b),
)
TRY_CHOLESKY = OpDef(
    "try_cholesky",
    (_WIDE_A,),
    lambda a: _flagged(_square("cholesky", a)),
    "The lower factor, from the lower triangle. It is NaN if that is not finite, and the identity "
    "if it is finite and not positive definite.",
    traits=_INTERNAL,
    results=("factor", "is_definite"),
    axes=_matrix_axes,
    work=_cubic_work,
)
EXPM_SLOPE = OpDef(
    "expm_slope",
    (_A, Operand("direction", FLOATS)),
    lambda a, direction: _square("expm", a),
    "The derivative of `expm` at each matrix, along one of the same shape.",
    traits=_INTERNAL,
    axes=lambda a, direction: mixing(a, range(len(a))[-2:], range(len(a))),
    work=lambda a, direction: 8 * _cubic_work(a),
)

# Only fallbacks make the next two, so they need no derivatives.
LU = OpDef(
    "lu",
    (_WIDE_A,),
    lambda a: (_square("lu", a), TensorInfo(DType.I64, a.shape[:-1])),
    "The factors of `a[order]` by partial pivoting, in one matrix: the lower one without its "
    "diagonal of ones, and the upper one.",
    traits=_INTERNAL,
    results=("factors", "order"),
    axes=_matrix_axes,
    work=_cubic_work,
)
SUBSTITUTE = OpDef(
    "substitute",
    (_WIDE_A, _WIDE_B, _LOWER, _UNIT_DIAGONAL),
    partial(_solution, "substitute"),
    "As `solve_triangular`, for one matrix `b` for each `a`. It gives anything if `a` is singular.",
    traits=_INTERNAL,
    axes=_solution_axes,
    work=_substitution_work,
)
