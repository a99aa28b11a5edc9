"""Ops that move elements without changing them."""

import math
import operator
from collections.abc import Sequence
from typing import Any

from graphc_schema.diagnostics.specs.limits import MAX_OPS
from graphc_schema.diagnostics.specs.naming import too_few_inputs
from graphc_schema.diagnostics.specs.typing_rules import bad_shapes
from graphc_schema.ops.attributes import (
    Widths,
    axes_within,
    is_integer,
    read_axes,
    read_axis,
    read_integer,
    read_integers,
    read_shape,
    read_widths,
)
from graphc_schema.ops.definition import Arity, Attribute, OpDef, Operand, Trait, Unsuitable, X
from graphc_schema.ops.elementwise import same_type
from graphc_schema.types import Shape, TensorInfo

_VIEW = frozenset({Trait.VIEW})


def resized(x: TensorInfo, axis: int, size: int) -> TensorInfo:
    return x.with_shape((*x.shape[:axis], size, *x.shape[axis + 1 :]))


def _read_new_shape(value: Any, x: TensorInfo) -> Shape:
    shape = read_integers(value, x)
    if shape.count(-1) > 1 or min(shape, default=0) < -1:
        raise Unsuitable("sizes, of which one may be -1")
    known = math.prod(size for size in shape if size != -1)
    if -1 in shape and known and x.size % known == 0:
        return tuple(x.size // known if size == -1 else size for size in shape)
    if -1 in shape or known != x.size:
        raise bad_shapes("reshape", [x], f"its {x.size} elements do not fill {list(shape)}")
    return shape


RESHAPE = OpDef(
    "reshape",
    (X, Attribute("shape", _read_new_shape)),
    TensorInfo.with_shape,
    "The same elements in row-major order, in another shape. One size may be -1.",
    "ai.onnx.Reshape:14",
    _VIEW,
)


def _read_permutation(value: Any, x: TensorInfo) -> tuple[int, ...]:
    axes = tuple(range(x.rank))[::-1] if value is None else axes_within(value, x.rank, x)
    if len(axes) != x.rank:
        raise Unsuitable(f"an order of all {x.rank} axes of {x}")
    return axes


TRANSPOSE = OpDef(
    "transpose",
    (X, Attribute("axes", _read_permutation, None)),
    lambda x, axes: x.with_shape(x.shape[axis] for axis in axes),
    "Reorders the axes; without `axes`, reverses them, as `x.T` does.",
    "ai.onnx.Transpose:13",
    _VIEW,
    batch_axis=lambda x, axes: axes.index(0) if axes else None,
)


def _read_unit_axes(value: Any, x: TensorInfo) -> tuple[int, ...]:
    units = tuple(axis for axis in read_axes(value, x) if x.shape[axis] == 1)
    if value is not None and units != read_axes(value, x):
        raise Unsuitable(f"an axis of {x} with size 1")
    return units


SQUEEZE = OpDef(
    "squeeze",
    (X, Attribute("axis", _read_unit_axes, None)),
    lambda x, axis: x.with_shape(size for index, size in enumerate(x.shape) if index not in axis),
    "Removes the given axes of size 1, or all of them.",
    "ai.onnx.Squeeze:13",
    _VIEW,
)


def _read_new_axes(value: Any, x: TensorInfo) -> tuple[int, ...]:
    return tuple(sorted(axes_within(value, x.rank + len(read_integers(value, x)), "the result")))


def _expand_dims(x: TensorInfo, axis: Sequence[int]) -> TensorInfo:
    sizes = iter(x.shape)
    return x.with_shape(1 if index in axis else next(sizes) for index in range(x.rank + len(axis)))


EXPAND_DIMS = OpDef(
    "expand_dims",
    (X, Attribute("axis", _read_new_axes)),
    _expand_dims,
    "Adds axes of size 1, at the given positions of the result.",
    "ai.onnx.Unsqueeze:13",
    _VIEW,
)


def _broadcast_to(x: TensorInfo, shape: Shape) -> TensorInfo:
    if not x.broadcasts_to(shape):
        raise bad_shapes("broadcast_to", [x], f"it does not broadcast to {list(shape)}")
    return x.with_shape(shape)


BROADCAST_TO = OpDef(
    "broadcast_to",
    (X, Attribute("shape", read_shape)),
    _broadcast_to,
    "Repeats `x` along new leading axes, and along its axes of size 1.",
    "ai.onnx.Expand:13",
    _VIEW,
)

_PARTS = Operand("tensors", arity=Arity.LIST, alias="arrays")


def _concat(*parts: TensorInfo, axis: int) -> TensorInfo:
    rest = resized(parts[0], axis, 0)
    for part in parts:
        if part.rank != rest.rank or resized(part, axis, 0) != rest:
            raise bad_shapes("concat", [parts[0], part], f"they may differ on axis {axis} only")
    return resized(rest, axis, sum(part.shape[axis] for part in parts))


CONCAT = OpDef(
    "concat",
    (_PARTS, Attribute("axis", read_axis, 0)),
    _concat,
    "Joins a list of tensors along an axis that they have.",
    "ai.onnx.Concat:13",
    aliases=("concatenate",),
)


def _stack(*parts: TensorInfo, axis: int) -> TensorInfo:
    if not parts:
        raise too_few_inputs("stack", ["tensors"])
    for part in parts:
        if part != parts[0]:
            raise bad_shapes("stack", [parts[0], part], "their shapes must be equal")
    return resized(_expand_dims(parts[0], (axis,)), axis, len(parts))


STACK = OpDef(
    "stack",
    (_PARTS, Attribute("axis", lambda value, x: _read_new_axes(read_integer(value, x), x)[0], 0)),
    _stack,
    "Joins a list of tensors of one shape along a new axis.",
    traits={Trait.FIELDWISE},
)


def _read_parts(value: Any, x: TensorInfo) -> int | Shape:
    if not is_integer(value):
        return read_shape(value, x)
    if not 0 < value <= MAX_OPS:
        raise Unsuitable(f"a count from 1 to {MAX_OPS:,}, or a list of sizes")
    return int(value)


def _split(x: TensorInfo, parts: int | Shape, axis: int) -> tuple[TensorInfo, ...]:
    length = x.shape[axis]
    if isinstance(parts, int):
        if length % parts:
            raise bad_shapes("split", [x], f"{length} does not divide into {parts} equal parts")
        return (resized(x, axis, length // parts),) * parts
    if sum(parts) != length:
        raise bad_shapes(
            "split", [x], f"the sizes {list(parts)} add up to {sum(parts)}, not {length}"
        )
    return tuple(resized(x, axis, size) for size in parts)


SPLIT = OpDef(
    "split",
    (X, Attribute("parts", _read_parts, alias="sizes"), Attribute("axis", read_axis, 0)),
    _split,
    "Cuts `x` into a list: a count of equal parts, or parts of the listed sizes.",
    "ai.onnx.Split:18",
    _VIEW,
    results=(),
)


def _read_repetitions(value: Any, x: TensorInfo) -> Shape:
    counts = read_shape(value, x)
    return (1,) * (x.rank - len(counts)) + counts


TILE = OpDef(
    "tile",
    (X, Attribute("reps", _read_repetitions)),
    lambda x, reps: x.with_shape(map(operator.mul, (1,) * (len(reps) - x.rank) + x.shape, reps)),
    "Repeats the whole tensor, `reps` times along each of its last axes.",
    "ai.onnx.Tile:13",
)

FLIP = OpDef(
    "flip",
    (X, Attribute("axis", read_axes, None)),
    same_type,
    "Reverses the given axes, or all of them.",
    traits=_VIEW,
)


def _pad(x: TensorInfo, value: TensorInfo, widths: Widths) -> TensorInfo:
    if value.shape:
        raise bad_shapes("pad", [x, value], "the value must be a scalar")
    return x.with_shape(size + sum(pair) for size, pair in zip(x.shape, widths, strict=True))


PAD = OpDef(
    "pad",
    (
        X,
        Attribute("widths", read_widths, alias="pad_width"),
        Operand("value", default=0, alias="constant_values"),
    ),
    _pad,
    "Surrounds `x` with a value. `widths` is one number, one `[before, after]` pair, or a pair "
    "for each axis.",
    "ai.onnx.Pad:13",
)


def _triangle(name: str, doc: str) -> OpDef:
    def rule(x: TensorInfo, k: int) -> TensorInfo:
        if x.rank < 2:
            raise bad_shapes(name, [x], "it needs two axes or more")
        return x

    return OpDef(name, (X, Attribute("k", read_integer, 0)), rule, doc)


TRIL = _triangle("tril", "Zeroes the elements above diagonal `k` of the last two axes.")
TRIU = _triangle("triu", "Zeroes the elements below diagonal `k` of the last two axes.")
