"""Ops that combine or order the elements along axes."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from graphc_schema.diagnostics.specs.typing_rules import bad_shapes
from graphc_schema.ops.attributes import (
    integer_within,
    optional,
    read_axes,
    read_axis,
    read_count,
    read_dtype,
    read_flag,
    read_float_dtype,
    read_length,
)
from graphc_schema.ops.axes import AxisMap, Dims, making, mixing, mixing_axis, resizing, typed_by
from graphc_schema.ops.definition import (
    ANY,
    FLOATS,
    NUMBERS,
    Attribute,
    DTypeSet,
    OpDef,
    Operand,
    Option,
    Trait,
    X,
)
from graphc_schema.ops.elementwise import same_type
from graphc_schema.ops.shaping import resized
from graphc_schema.types import Dim, DType, TensorInfo
from graphc_schema.types.sizes import maximum, typical
from graphc_schema.types.sizes.proofs import granted

_TRAITS = frozenset({Trait.FIELDWISE})
_KEEPDIMS = Attribute("keepdims", read_flag, False)
_LAST_AXIS = Attribute("axis", read_axis, -1)
_DDOF = Attribute("ddof", read_count, 0, alias="correction")
_DTYPE = Option("dtype", optional(read_dtype), None)


LONG_SUM = 1 << 16
"""Past so many terms, adding one after another in `f32` loses digits that matter."""


def _reducing(x: Dims, axis: int | Sequence[int] | None, keepdims: bool, **attrs: Any) -> AxisMap:
    labels = range(len(x))
    gone = labels if axis is None else [axis] if isinstance(axis, int) else axis
    result = [~at if at in gone else at for at in labels if keepdims or at not in gone]
    return AxisMap([labels], result, sizes={~at: 1 for at in gone})


_reduced = typed_by(_reducing)


def _accumulator(dtype: DType) -> DType:
    if dtype.is_float:
        return dtype
    return DType.U64 if dtype.is_unsigned else DType.I64


def _accumulated(x: TensorInfo, axis: Sequence[int], keepdims: bool) -> TensorInfo:
    return _reduced(x, axis=axis, keepdims=keepdims).with_dtype(_accumulator(x.dtype))


def _truth(x: TensorInfo, axis: Sequence[int], keepdims: bool) -> TensorInfo:
    return _reduced(x, axis=axis, keepdims=keepdims).with_dtype(DType.BOOL)


def _extreme(name: str, x: TensorInfo, axis: Sequence[int], keepdims: bool) -> TensorInfo:
    if not all(granted(x.shape[index] > 0) for index in axis):
        raise bad_shapes(name, [x], "an empty axis has no greatest or least element")
    return _reduced(x, axis=axis, keepdims=keepdims)


def _reduction(
    name: str, accepts: DTypeSet, rule: Callable[..., TensorInfo], doc: str, *more: Attribute
) -> OpDef:
    attributes = (Attribute("axis", read_axes, None), _KEEPDIMS, *more)
    return OpDef(
        name, (Operand("x", accepts), *attributes), rule, doc, traits=_TRAITS, axes=_reducing
    )


SUM = _reduction(
    "sum",
    ANY,
    _accumulated,
    "The sum; `i64` for bool and integers, `u64` for unsigned. With `dtype`, both `x` and the "
    "result are cast to that.",
    _DTYPE,
)
PROD = _reduction("prod", ANY, _accumulated, "The product, in the dtype that `sum` gives.", _DTYPE)
MEAN = _reduction(
    "mean",
    FLOATS,
    _reduced,
    "The average; NaN for an empty axis. With `dtype`, `x` is cast first, and so may be of any.",
    Option("dtype", optional(read_float_dtype), None),
)
VAR = _reduction(
    "var",
    FLOATS,
    _reduced,
    "The variance: the squared deviations over the count less `ddof`.",
    _DDOF,
)
STD = _reduction("std", FLOATS, _reduced, "The square root of `var`.", _DDOF)
MAX = _reduction("max", ANY, partial(_extreme, "max"), "The greatest element; NaN if any is.")
MIN = _reduction("min", ANY, partial(_extreme, "min"), "The least element; NaN if any is.")
ANY_OF = _reduction("any", ANY, _truth, "Whether any element is true, or not 0.")
ALL_OF = _reduction("all", ANY, _truth, "Whether every element is true, or not 0.")
COUNT_NONZERO = _reduction(
    "count_nonzero",
    ANY,
    lambda x, **attrs: _accumulated(x.with_dtype(DType.BOOL), **attrs),
    "How many elements are true, or not 0.",
)
LOGSUMEXP = _reduction("logsumexp", FLOATS, _reduced, "`log(sum(exp(x)))`, without overflow.")


def _position(name: str, doc: str) -> OpDef:
    def rule(x: TensorInfo, axis: int | None, keepdims: bool) -> TensorInfo:
        return _extreme(name, x, read_axes(axis, x), keepdims).with_dtype(DType.I64)

    return OpDef(
        name,
        (X, Attribute("axis", optional(read_axis), None), _KEEPDIMS),
        rule,
        f"{doc} Without an axis, it counts through the flattened tensor.",
        traits=_TRAITS,
        axes=_reducing,
    )


ARGMAX = _position("argmax", "The index of the first greatest element, or of the first NaN.")
ARGMIN = _position("argmin", "The index of the first least element, or of the first NaN.")


def _running(name: str, alias: str, results: str) -> OpDef:
    return OpDef(
        name,
        (X, Attribute("axis", optional(read_axis), None), _DTYPE),
        lambda x, axis: TensorInfo(_accumulator(x.dtype), (x.size,) if axis is None else x.shape),
        f"Running {results}, in the dtype that `sum` gives. Without an axis, over the flattened "
        "tensor.",
        traits=_TRAITS,
        aliases=(alias,),
        axes=lambda x, axis: making(x, shape=[math.prod(x)]) if axis is None else mixing(x, [axis]),
    )


CUMSUM = _running("cumsum", "cumulative_sum", "sums")
CUMPROD = _running("cumprod", "cumulative_prod", "products")


def _differing(x: Dims, n: int, axis: int) -> AxisMap:
    return resizing(x, {axis: maximum(x[axis] - n, 0)})


DIFF = OpDef(
    "diff",
    (Operand("x", NUMBERS), Attribute("n", integer_within(0, 1000), 1), _LAST_AXIS),
    typed_by(_differing),
    "Each element less the one before it along an axis, `n` times over.",
    traits=_TRAITS,
    axes=_differing,
)


def _sorting_work(x: TensorInfo, axis: int, **attrs: object) -> Dim:
    return x.size * typical(x.shape[axis]).bit_length()


_SORT_PARAMETERS = (X, _LAST_AXIS, Attribute("descending", read_flag, False))
SORT = OpDef(
    "sort",
    _SORT_PARAMETERS,
    same_type,
    "The elements in order. NaN counts as the greatest.",
    traits=_TRAITS,
    axes=mixing_axis,
    work=_sorting_work,
)
ARGSORT = OpDef(
    "argsort",
    _SORT_PARAMETERS,
    lambda x, **attrs: x.with_dtype(DType.I64),
    "The indices that sort. Equal elements keep their order.",
    traits=_TRAITS,
    axes=mixing_axis,
    work=_sorting_work,
)


def _topk(x: TensorInfo, k: Dim, axis: int, largest: bool) -> tuple[TensorInfo, TensorInfo]:
    if not granted(k <= x.shape[axis]):
        raise bad_shapes("topk", [x], f"k is {k}, and axis {axis} has {x.shape[axis]} elements")
    values = resized(x, axis, k)
    return values, values.with_dtype(DType.I64)


TOPK = OpDef(
    "topk",
    (X, Attribute("k", read_length), _LAST_AXIS, Attribute("largest", read_flag, True)),
    _topk,
    "The `k` greatest elements, greatest first, and their indices. Ties go to the lowest index.",
    "ai.onnx.TopK:11",
    results=("values", "indices"),
    axes=lambda x, k, axis, largest: resizing(x, {axis: k}),
    work=_sorting_work,
)
ARGTOPK = OpDef(
    "argtopk",
    TOPK.parameters,
    lambda x, **attrs: _topk(x, **attrs)[1],
    "The indices that `topk` gives.",
    traits={Trait.INTERNAL},
    axes=TOPK.axes,
    work=_sorting_work,
)
