"""Ops that make tensors, random ones among them."""

import math
from functools import partial
from typing import Any

from graphc_schema.diagnostics.specs.limits import MAX_TENSOR_BYTES
from graphc_schema.diagnostics.specs.naming import too_few_inputs
from graphc_schema.diagnostics.specs.typing_rules import bad_attribute, bad_shapes, does_not_fit
from graphc_schema.ops.attributes import (
    one_of,
    optional,
    read_dtype,
    read_flag,
    read_float_dtype,
    read_fraction,
    read_length,
    read_number,
    read_offset,
    read_shape,
)
from graphc_schema.ops.axes import AxisMap, Dims, broadcasting, making, repeating
from graphc_schema.ops.definition import (
    FLOAT_X,
    FLOATS,
    INTEGERS,
    Arity,
    Attribute,
    OpDef,
    Operand,
    Option,
    Trait,
    X,
)
from graphc_schema.types import Dim, DType, Shape, Size, TensorInfo, default_dtype
from graphc_schema.types.sizes import Truth, found_in, is_sized, maximum
from graphc_schema.types.sizes.proofs import granted

_SHAPE = Attribute("shape", read_shape)
_DTYPE = Attribute("dtype", read_dtype, DType.F32)
_SEED = Operand("seed", INTEGERS, shared=False)


ZEROS = OpDef("zeros", (_SHAPE, _DTYPE), TensorInfo, "A tensor of zeros.", axes=repeating)
ONES = OpDef("ones", (_SHAPE, _DTYPE), TensorInfo, "A tensor of ones.", axes=repeating)


def _full(value: TensorInfo, shape: Shape, dtype: DType | None) -> TensorInfo:
    if not value.broadcasts_to(shape):
        raise bad_shapes("full", [value], f"it does not broadcast to {list(shape)}")
    return TensorInfo(dtype or value.dtype, shape)


FULL = OpDef(
    "full",
    (_SHAPE, Operand("value", alias="fill_value"), Attribute("dtype", optional(read_dtype), None)),
    _full,
    "A tensor filled with `value`, in its dtype unless another is given.",
    traits={Trait.UNBATCHED},
    axes=repeating,
)


def _full_like(x: TensorInfo, value: TensorInfo) -> TensorInfo:
    if not value.broadcasts_to(x.shape):
        raise bad_shapes("full_like", [x, value], "the value must broadcast to the tensor")
    return x


FULL_LIKE = OpDef(
    "full_like",
    (X, Operand("value", alias="fill_value"), Option("dtype", optional(read_dtype), None)),
    _full_like,
    "A tensor of the type of `x`, or of its shape and another dtype, filled with `value`.",
    traits={Trait.FIELDWISE},
    axes=broadcasting,
)

IOTA = OpDef(
    "iota",
    (Attribute("length", read_length),),
    lambda length: TensorInfo(DType.I64, (length,)),
    "The integers from 0 up to `length`.",
    traits={Trait.INTERNAL},
    axes=lambda length: making(shape=[length]),
)


def check_size_fits(value: Dim, dtype: DType, unless: Truth = False) -> None:
    """A size that outgrows 32 bits is past a limit, which a run checks as it starts. One that data
    decides is not yet known then."""
    if dtype.is_float:
        low, high = (1 - dtype.overflow, dtype.overflow - 1)
    else:
        low, high = dtype.bounds
    is_narrow = high < (DType.I64 if found_in(value) else DType.I32).bounds[1]
    fits = (value >= low) & (value <= high) if is_narrow else low < 0 or value >= 0
    if not granted(unless | fits):
        raise does_not_fit(value, dtype, f"numbers from {low} to {high}")


def _size(value: Dim, dtype: DType) -> TensorInfo:
    if dtype is not DType.BOOL:
        check_size_fits(value, dtype)
    return TensorInfo(dtype)


SIZE = OpDef(
    "size",
    (Attribute("value", read_offset), Attribute("dtype", read_dtype, DType.I64)),
    _size,
    "A formula of the run's sizes, as a scalar. As a bool, it tells whether that is above 0.",
    traits={Trait.INTERNAL},
)


def _read_bound(value: Any, x: TensorInfo) -> float | Dim | None:
    return value if value is None or isinstance(value, Size) else read_number(value, x)


def arange_bounds(start: Any, stop: Any) -> tuple[Any, Any]:
    """As in numpy, a first argument that stands alone is the stop."""
    if stop is not None:
        return 0 if start is None else start, stop
    if start is None:
        raise too_few_inputs("arange", ["stop"])
    return 0, start


def _arange(start: Any, stop: Any, step: float, dtype: DType | None) -> TensorInfo:
    start, stop = arange_bounds(start, stop)
    dtype = dtype or default_dtype([start, stop, step])
    if step == 0:
        raise bad_attribute("arange", "step", "a number other than 0", "0")
    if is_sized([start, stop]):
        return _sized_range(start, stop, step, dtype)
    exact = float not in map(type, (start, stop, step))
    steps = -((start - stop) // step) if exact else (stop - start) / step
    length = math.ceil(min(max(steps, 0), MAX_TENSOR_BYTES + 1))
    for index in (0, 1, length - 1):
        if 0 <= index < length:
            dtype.check_fits(start + index * step)
    return TensorInfo(dtype, (length,))


def _sized_range(start: Any, stop: Any, step: Any, dtype: DType) -> TensorInfo:
    for name, number in {"start": start, "stop": stop, "step": step}.items():
        if type(number) is float and number % 1:
            fault = bad_attribute("arange", name, "whole where a bound is a size", str(number))
            raise fault.helping("count first and scale then, as in `arange(n, dtype=f32) * 0.1`")
    start, stop, step = (int(x) if type(x) is float else x for x in (start, stop, step))
    length = maximum(-((start - stop) // step), 0)
    for end in (start, start + (length - 1) * step):
        check_size_fits(end, dtype, unless=length <= 0)
    return TensorInfo(dtype, (length,))


ARANGE = OpDef(
    "arange",
    (
        Attribute("start", _read_bound, None),
        Attribute("stop", _read_bound, None),
        Attribute("step", read_number, 1),
        Attribute("dtype", optional(read_dtype), None),
    ),
    _arange,
    "Numbers from `start` up to `stop`; `arange(n)` counts from 0. `f32` if any argument is a "
    "float, else `i64`.",
    axes=lambda **attrs: making(shape=[None]),
)


def _linspace(start: TensorInfo, stop: TensorInfo, num: Dim, endpoint: bool) -> TensorInfo:
    return start.with_shape((num, *start.broadcast(stop).shape))


def _spacing(start: Dims, stop: Dims, num: Dim, endpoint: bool) -> AxisMap:
    bounds = broadcasting(start, stop)
    return bounds._replace(result=["num", *bounds.result], whole=["num"], sizes={"num": num})


LINSPACE = OpDef(
    "linspace",
    (
        Operand("start", FLOATS),
        Operand("stop", FLOATS),
        Attribute("num", read_length, 50),
        Attribute("endpoint", read_flag, True),
        Option("dtype", optional(read_float_dtype), None),
    ),
    _linspace,
    "`num` evenly spaced numbers from `start` to `stop`, along a new first axis. Without "
    "`endpoint`, they end one step short.",
    traits={Trait.UNBATCHED},
    axes=_spacing,
)


def _grid_axes(*vectors: Dims, indexing: str) -> AxisMap:
    order = [*range(len(vectors))]
    result = order[:2][::-1] + order[2:] if indexing == "xy" else order
    return AxisMap([[at] for at in order], result)


def _meshgrid(*vectors: TensorInfo, indexing: str) -> tuple[TensorInfo, ...]:
    if not vectors:
        raise too_few_inputs("meshgrid", ["vectors"])
    if any(x.rank != 1 for x in vectors):
        raise bad_shapes("meshgrid", vectors, "each must have one axis")
    order: Any = _grid_axes(*(x.shape for x in vectors), indexing=indexing).result
    return tuple(x.with_shape(vectors[at].shape[0] for at in order) for x in vectors)


MESHGRID = OpDef(
    "meshgrid",
    (
        Operand("vectors", shared=False, arity=Arity.REST),
        Attribute("indexing", one_of("xy", "ij"), "xy"),
    ),
    _meshgrid,
    'A list of the vectors, each spread over the grid of them all. With `"ij"` their axes are in '
    'order; `"xy"` swaps the first two.',
    traits={Trait.UNBATCHED},
    results=(),
    axes=_grid_axes,
)

EYE = OpDef(
    "eye",
    (
        Attribute("n", read_length, alias="N"),
        Attribute("m", optional(read_length), None, alias="M"),
        Attribute("k", read_offset, 0),
        _DTYPE,
    ),
    lambda n, m, k, dtype: TensorInfo(dtype, (n, n if m is None else m)),
    "A matrix of `n` rows and `m` columns, with ones on diagonal `k`.",
    axes=lambda n, m, k, dtype: making(shape=[n, n if m is None else m]),
)


def _seeded(op: str, seed: TensorInfo, shape: Shape, dtype: DType) -> TensorInfo:
    if seed.rank > 1:
        raise bad_shapes(op, [seed], "a seed is an integer or a list of integers")
    return TensorInfo(dtype, shape)


def _random(name: str, doc: str) -> OpDef:
    return OpDef(
        name,
        (_SEED, _SHAPE, Attribute("dtype", read_float_dtype, DType.F32)),
        partial(_seeded, name),
        doc,
        traits={Trait.NEEDS_SEED, Trait.UNBATCHED},
        axes=making,
        work=lambda seed, shape, dtype: 16 * math.prod(shape) + 4096 * seed.size,
    )


RANDOM_UNIFORM = _random("random_uniform", "Uniform from 0 up to 1, as a pure function of `seed`.")
RANDOM_NORMAL = _random("random_normal", "Standard normal, as a pure function of `seed`.")


def _random_bits_axes(seed: Dims, shape: Dims) -> AxisMap:
    rows = range(len(seed[:-1]))
    drawn: dict[Any, Dim] = dict(enumerate(shape, len(rows)))
    return AxisMap([[*rows, "seed"][: len(seed)]], [*rows, *drawn], {"seed", *drawn}, drawn)


RANDOM_BITS = OpDef(
    "random_bits",
    (_SEED, _SHAPE),
    lambda seed, shape: TensorInfo(DType.U32, (*seed.shape[:-1], *shape)),
    "Words of Threefry-2x32 with 20 rounds: a tensor of `shape` for each row of `seed`.",
    traits={Trait.NEEDS_SEED, Trait.UNBATCHED, Trait.INTERNAL},
    axes=_random_bits_axes,
)
DROPOUT = OpDef(
    "dropout",
    (FLOAT_X, _SEED, Attribute("rate", read_fraction, 0.5, alias="p")),
    lambda x, seed, rate: _seeded("dropout", seed, x.shape, x.dtype),
    "0 where `random_uniform(seed, shape(x)) < rate`, and `x / (1 - rate)` elsewhere.",
    traits={Trait.NEEDS_SEED},
    axes=lambda x, seed, rate: making(x, seed, shape=x),
    work=lambda x, seed, rate: 16 * x.size + 4096 * seed.size,
)
