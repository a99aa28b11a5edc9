"""Fourier transforms. A complex tensor is a pair of real ones."""

from functools import partial
from typing import Any

from graphc_schema.diagnostics.specs.typing_rules import bad_shapes
from graphc_schema.ops.attributes import is_dim, one_of, optional, read_axis
from graphc_schema.ops.axes import AxisMap, Dims, resizing
from graphc_schema.ops.definition import (
    FLOAT_X,
    FLOATS,
    Attribute,
    DTypeSet,
    OpDef,
    Operand,
    Trait,
    Unsuitable,
)
from graphc_schema.types import Dim, DType, TensorInfo, product
from graphc_schema.types.sizes import equal_shapes
from graphc_schema.types.sizes.proofs import granted

_WORK_OF_A_POINT = 24
_PAIR = ("re", "im")


def _read_points(value: Any, x: TensorInfo) -> Any:
    if not is_dim(value) or not granted(value >= 1):
        raise Unsuitable("a positive integer")
    return value


def _axes(x: Dims, *others: Dims, axis: int = -1, **attrs: object) -> AxisMap:
    return resizing(x, {axis % len(x): None}, *[range(len(x))] * len(others))


def _work(x: TensorInfo, *others: object, **attrs: object) -> Dim:
    return _WORK_OF_A_POINT * product(x.shape)


def _with_length(x: TensorInfo, axis: int, length: Dim) -> TensorInfo:
    return x.with_shape(length if at == axis % x.rank else size for at, size in enumerate(x.shape))


def _points(op: str, re: TensorInfo, im: TensorInfo | None, n: Dim | None, axis: int) -> Dim:
    """The length of the signal."""
    if im and not (im.rank == re.rank and granted(equal_shapes(re.shape, im.shape))):
        raise bad_shapes(op, [re, im], "the two parts must have one shape")
    if n is None and not granted(re.shape[axis] >= 1):
        raise bad_shapes(op, [re], f"axis {axis} must not be empty")
    return re.shape[axis] if n is None else n


def _complex(
    op: str, re: TensorInfo, im: TensorInfo | None, n: Dim | None, axis: int, norm: str
) -> tuple[TensorInfo, ...]:
    return (_with_length(re, axis, _points(op, re, im, n, axis)),) * 2


def _rfft(x: TensorInfo, n: Dim | None, axis: int, norm: str) -> tuple[TensorInfo, ...]:
    return (_with_length(x, axis, _points("rfft", x, None, n, axis) // 2 + 1),) * 2


def _irfft(re: TensorInfo, im: TensorInfo, n: Dim | None, axis: int, norm: str) -> TensorInfo:
    if n is None and not granted(re.shape[axis] >= 2):
        raise bad_shapes("irfft", [re], f"without `n`, axis {axis} needs at least 2 elements")
    n = 2 * (re.shape[axis] - 1) if n is None else n
    return _with_length(re, axis, _points("irfft", re, im, n, axis))


_RE, _IM = (Operand(name, FLOATS) for name in _PAIR)
_KEYWORDS = (
    Attribute("n", optional(_read_points), None),
    Attribute("axis", read_axis, -1),
    Attribute("norm", one_of("backward", "ortho", "forward"), "backward"),
)


def _complex_op(name: str, doc: str) -> OpDef:
    parameters = (_RE, _IM._replace(default=None), *_KEYWORDS)
    rule = partial(_complex, name)
    return OpDef(name, parameters, rule, doc, results=_PAIR, axes=_axes, work=_work)


FFT = _complex_op(
    "fft", "The Fourier transform of `re + i im` along an axis, which is cut or padded to `n`."
)
IFFT = _complex_op("ifft", "The inverse of `fft`. By default it is the one that divides by `n`.")
RFFT = OpDef(
    "rfft",
    (FLOAT_X, *_KEYWORDS),
    _rfft,
    "The first `n // 2 + 1` terms of `fft(x)`. The others are their conjugates.",
    results=_PAIR,
    axes=_axes,
    work=_work,
)
IRFFT = OpDef(
    "irfft",
    (_RE, _IM, *_KEYWORDS),
    _irfft,
    "The inverse of `rfft`: `n` real numbers, by default `2 * (terms - 1)`.",
    axes=_axes,
    work=_work,
)

# The primitives run along the last axis, which is not empty, and do not scale.
_WIDE = DTypeSet("f32 or f64", frozenset({DType.F32, DType.F64}), DType.F32)
_WIDE_PAIR = tuple(Operand(name, _WIDE) for name in _PAIR)
_primitive = partial(OpDef, traits={Trait.INTERNAL}, axes=_axes, work=_work)

DFT = _primitive(
    "dft", _WIDE_PAIR, lambda re, im: (re, re), "`fft` along the last axis.", results=_PAIR
)
REAL_DFT = _primitive(
    "real_dft",
    (Operand("x", _WIDE),),
    lambda x: (_with_length(x, -1, x.shape[-1] // 2 + 1),) * 2,
    "`rfft` along the last axis.",
    results=_PAIR,
)
HERMITIAN_DFT = _primitive(
    "hermitian_dft",
    (*_WIDE_PAIR, Attribute("n", _read_points)),
    lambda re, im, n: _with_length(re, -1, n),
    "`n` times `irfft`, of `n // 2 + 1` terms along the last axis.",
)
