"""Ops that move elements without changing them."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from graphc_schema.diagnostics.specs.limits import MAX_OPS
from graphc_schema.diagnostics.specs.naming import too_few_inputs
from graphc_schema.diagnostics.specs.typing_rules import bad_shapes
from graphc_schema.ops.attributes import (
    Widths,
    axes_within,
    is_dim,
    one_of,
    optional,
    read_axes,
    read_axis,
    read_dims,
    read_integer,
    read_integers,
    read_length,
    read_offset,
    read_shape,
    read_widths,
)
from graphc_schema.ops.axes import (
    AxisMap,
    Dims,
    Labels,
    aligned,
    inserting,
    making,
    mixing,
    repeating,
    resizing,
    typed_by,
)
from graphc_schema.ops.definition import (
    Arity,
    Attribute,
    OpDef,
    Operand,
    Option,
    Trait,
    Unsuitable,
    X,
)
from graphc_schema.ops.elementwise import same_type
from graphc_schema.types import Dim, FixedShape, Shape, TensorInfo, product
from graphc_schema.types.sizes import Condition, equal, exact_quotient
from graphc_schema.types.sizes.proofs import granted

_VIEW = frozenset({Trait.VIEW})


def resized(x: TensorInfo, axis: int, size: Dim) -> TensorInfo:
    return x.with_shape((*x.shape[:axis], size, *x.shape[axis + 1 :]))


def _view(
    name: str,
    attribute: Attribute,
    axes: Callable[..., AxisMap],
    identifier: str | None,
    doc: str,
    *aliases: str,
) -> OpDef:
    return OpDef(name, (X, attribute), typed_by(axes), doc, identifier, _VIEW, aliases, axes=axes)


def _read_new_shape(value: Any, x: TensorInfo) -> Shape:
    shape = read_dims(value, x)
    given = [size for size in shape if size != -1]
    if shape.count(-1) > 1 or not all(granted(size >= 0) for size in given):
        raise Unsuitable("sizes, of which one may be -1")
    if -1 not in shape and granted(equal(product(shape), x.size)):
        return shape
    if -1 in shape and all(granted(size > 0) for size in given):
        rest = _quotient(x.shape, given)
        if granted(equal(rest * product(given), x.size)):
            return tuple([rest if size == -1 else size for size in shape])
    raise bad_shapes("reshape", [x], f"its {x.size} elements do not fill {list(shape)}")


def _quotient(dims: Shape, divisors: Sequence[Dim]) -> Dim:
    """Of their products. Cancelling sizes one by one leaves the simplest formula."""
    left, rest = list(dims), []
    for divisor in divisors:
        multiples = [at for at, dim in enumerate(left) if exact_quotient(dim, divisor)]
        if multiples:
            left[multiples[0]] //= divisor
        else:
            rest.append(divisor)
    return product(left) // product(rest)


def _reshaping(x: Dims, shape: Dims) -> AxisMap:
    """An axis is kept if it has the same size on both sides, and so have all before it together."""

    def labels(sizes: Dims, side: str) -> Labels:
        keys = [(math.prod(sizes[:at]), size) for at, size in enumerate(sizes)]
        return [
            key if key[0] and key[1] not in (0, 1) else (side, at) for at, key in enumerate(keys)
        ]

    old, new = labels(x, "old"), labels(shape, "new")
    return AxisMap([old], new, {*old} ^ {*new}, dict(zip(new, shape, strict=True)))


RESHAPE = OpDef(
    "reshape",
    (X, Attribute("shape", _read_new_shape)),
    TensorInfo.with_shape,
    "The same elements in row-major order, in another shape. One size may be -1.",
    "ai.onnx.Reshape:14",
    _VIEW,
    axes=_reshaping,
)


def _read_permutation(value: Any, x: TensorInfo) -> tuple[int, ...]:
    axes = tuple(range(x.rank))[::-1] if value is None else axes_within(value, x.rank, x)
    if len(axes) != x.rank:
        raise Unsuitable(f"an order of all {x.rank} axes of {x}")
    return axes


TRANSPOSE = _view(
    "transpose",
    Attribute("axes", _read_permutation, None),
    lambda x, axes: AxisMap([range(len(x))], axes),
    "ai.onnx.Transpose:13",
    "Reorders the axes; without `axes`, reverses them, as `x.T` does.",
    "permute_dims",
)


def _read_axis_list(value: Any, x: TensorInfo) -> FixedShape:
    return axes_within(value, x.rank, x)


def _moving(x: Dims, source: FixedShape, destination: FixedShape) -> AxisMap:
    order = [at for at in range(len(x)) if at not in source]
    for position, at in sorted(zip(destination, source, strict=True)):
        order.insert(position, at)
    return AxisMap([range(len(x))], order)


def _moveaxis(x: TensorInfo, source: FixedShape, destination: FixedShape) -> TensorInfo:
    if len(source) != len(destination):
        raise bad_shapes("moveaxis", [x], "each axis needs one destination")
    return typed_by(_moving)(x, source=source, destination=destination)


MOVEAXIS = OpDef(
    "moveaxis",
    (X, Attribute("source", _read_axis_list), Attribute("destination", _read_axis_list)),
    _moveaxis,
    "Moves one axis, or a list of them. The others keep their order.",
    traits=_VIEW,
    axes=_moving,
)


def _matrices(op: str, x: TensorInfo) -> TensorInfo:
    if x.rank < 2:
        raise bad_shapes(op, [x], "it needs two axes or more")
    return x


MATRIX_TRANSPOSE = OpDef(
    "matrix_transpose",
    (X,),
    lambda x: _moveaxis(_matrices("matrix_transpose", x), (x.rank - 1,), (x.rank - 2,)),
    "Swaps the last two axes.",
    traits=_VIEW,
    axes=lambda x: _moving(x, (len(x) - 1,), (len(x) - 2,)),
)


def _read_unit_axes(value: Any, x: TensorInfo) -> tuple[int, ...]:
    units = tuple(axis for axis in read_axes(value, x) if x.shape[axis] == 1)
    if value is None:
        if any(isinstance(equal(size, 1), Condition) for size in x.shape):
            fix = "name the axes, since a size may be 1 in one run only"
            raise Unsuitable(f"given for {x}", fix)
        return units
    if not all(granted(equal(x.shape[axis], 1)) for axis in read_axes(value, x)):
        raise Unsuitable(f"an axis of {x} with size 1")
    return read_axes(value, x)


SQUEEZE = _view(
    "squeeze",
    Attribute("axis", _read_unit_axes, None),
    lambda x, axis: AxisMap([range(len(x))], [at for at in range(len(x)) if at not in axis], axis),
    "ai.onnx.Squeeze:13",
    "Removes the given axes of size 1, or all of them.",
)


def _read_new_axes(value: Any, x: TensorInfo) -> tuple[int, ...]:
    return tuple(sorted(axes_within(value, x.rank + len(read_integers(value, x)), "the result")))


EXPAND_DIMS = _view(
    "expand_dims",
    Attribute("axis", _read_new_axes),
    lambda x, axis: inserting(dict.fromkeys(axis, 1), x),
    "ai.onnx.Unsqueeze:13",
    "Adds axes of size 1, at the given positions of the result.",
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
    axes=repeating,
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
    axes=lambda x, *rest, axis: resizing(
        x, {axis: sum(part[axis] for part in (x, *rest))}, *[range(len(x))] * len(rest)
    ),
)


def _stack(*parts: TensorInfo, axis: int) -> TensorInfo:
    if not parts:
        raise too_few_inputs("stack", ["tensors"])
    for part in parts:
        if part != parts[0]:
            raise bad_shapes("stack", [parts[0], part], "their shapes must be equal")
    return parts[0].with_shape((*parts[0].shape[:axis], len(parts), *parts[0].shape[axis:]))


STACK = OpDef(
    "stack",
    (_PARTS, Attribute("axis", lambda value, x: _read_new_axes(read_integer(value, x), x)[0], 0)),
    _stack,
    "Joins a list of tensors of one shape along a new axis.",
    traits={Trait.FIELDWISE},
    axes=lambda *parts, axis: inserting({axis: len(parts)}, *parts),
)


def _read_parts(value: Any, x: TensorInfo) -> int | Shape:
    if not is_dim(value):
        return read_shape(value, x)
    if not 0 < read_integer(value, x) <= MAX_OPS:
        raise Unsuitable(f"a count from 1 to {MAX_OPS:,}, or a list of sizes")
    return int(value)


def _split(x: TensorInfo, parts: int | Shape, axis: int) -> tuple[TensorInfo, ...]:
    length = x.shape[axis]
    if isinstance(parts, int):
        if not granted(equal(length % parts, 0)):
            raise bad_shapes("split", [x], f"{length} does not divide into {parts} equal parts")
        return (resized(x, axis, length // parts),) * parts
    if not granted(equal(sum(parts), length)):
        reason = f"the sizes {list(parts)} add up to {sum(parts)}, not {length}"
        raise bad_shapes("split", [x], reason)
    return tuple(resized(x, axis, size) for size in parts)


SPLIT = OpDef(
    "split",
    (X, Attribute("parts", _read_parts, alias="sizes"), Attribute("axis", read_axis, 0)),
    _split,
    "Cuts `x` into a list: a count of equal parts, or parts of the listed sizes.",
    "ai.onnx.Split:18",
    _VIEW,
    results=(),
    axes=lambda x, parts, axis: resizing(x, {axis: None}),
)


def _read_repetitions(value: Any, x: TensorInfo) -> Shape:
    counts = read_shape(value, x)
    return (1,) * (x.rank - len(counts)) + counts


def _tiling(x: Dims, reps: Dims) -> AxisMap:
    result, new = range(len(reps)), len(reps) - len(x)
    tiled = [at for at in result if at < new or reps[at] != 1]
    sizes: Any = {at: reps[at] if at < new else x[at - new] * reps[at] for at in tiled}
    return AxisMap([aligned(x, result)], result, tiled, sizes)


TILE = OpDef(
    "tile",
    (X, Attribute("reps", _read_repetitions)),
    typed_by(_tiling),
    "Repeats the whole tensor, `reps` times along each of its last axes.",
    "ai.onnx.Tile:13",
    axes=_tiling,
)


def _repeating_each(x: Dims, repeats: Dim, axis: int | None) -> AxisMap:
    if axis is None:
        return making(x, shape=[math.prod(x) * repeats])
    return resizing(x, {axis: x[axis] * repeats})


REPEAT = OpDef(
    "repeat",
    (X, Attribute("repeats", read_length), Attribute("axis", optional(read_axis), None)),
    typed_by(_repeating_each),
    "Each element `repeats` times in a row. Without an axis, those of the flattened tensor.",
    axes=_repeating_each,
)


def _roll(x: TensorInfo, shift: Shape, axis: FixedShape | None) -> TensorInfo:
    if len(shift) not in (1, len(axis or ())) or not shift:
        raise bad_shapes("roll", [x], "it needs one shift, or one for each of the given axes")
    return x


ROLL = OpDef(
    "roll",
    (X, Attribute("shift", read_dims), Attribute("axis", optional(_read_axis_list), None)),
    _roll,
    "Moves the elements `shift` places on, and the last ones to the front. Without an axis, "
    "through the flattened tensor.",
    axes=lambda x, shift, axis: mixing(x, range(len(x)) if axis is None else axis),
)

FLIP = OpDef(
    "flip",
    (X, Attribute("axis", read_axes, None)),
    same_type,
    "Reverses the given axes, or all of them.",
    traits=_VIEW,
    axes=lambda x, axis: mixing(x, axis),
)


def _padding(x: Dims, value: Dims, widths: Widths) -> AxisMap:
    sizes = {at: x[at] + sum(pair) for at, pair in enumerate(widths) if tuple(pair) != (0, 0)}
    return resizing(x, sizes, ())


def _pad(x: TensorInfo, value: TensorInfo, widths: Widths) -> TensorInfo:
    if value.shape:
        raise bad_shapes("pad", [x, value], "the value must be a scalar")
    return typed_by(_padding)(x, value, widths=widths)


_WIDTHS = Attribute("widths", read_widths, alias="pad_width")
_CONTINUATIONS = "edge", "reflect", "symmetric", "wrap"
PAD = OpDef(
    "pad",
    (
        X,
        _WIDTHS,
        Operand("value", default=0, alias="constant_values"),
        Option("mode", one_of("constant", *_CONTINUATIONS), "constant"),
    ),
    _pad,
    "Surrounds `x` with a value. `widths` is one number, one `[before, after]` pair, or a pair "
    'for each axis. The other modes take no value: `"edge"` repeats the ends, `"reflect"` mirrors '
    '`x` without them and `"symmetric"` with them, and `"wrap"` starts again.',
    "ai.onnx.Pad:13",
    axes=_padding,
)


def _extend(x: TensorInfo, widths: Widths, mode: str) -> TensorInfo:
    for size, pair in zip(x.shape, widths, strict=True):
        if not granted((size > 0) | (sum(pair) <= 0)):
            raise bad_shapes("pad", [x], f'`mode="{mode}"` cannot continue an empty axis')
    return _pad(x, x.with_shape(()), widths)


PADDING = OpDef(
    "padding",
    (X, _WIDTHS, Attribute("mode", one_of(*_CONTINUATIONS))),
    _extend,
    "`pad` in a mode that takes its values from `x`.",
    traits={Trait.INTERNAL},
    axes=lambda x, widths, mode: resizing(x, _padding(x, (), widths).sizes),
)


def _triangle(name: str, doc: str) -> OpDef:
    parameters = (X, Attribute("k", read_offset, 0))
    return OpDef(
        name,
        parameters,
        lambda x, k: _matrices(name, x),
        doc,
        axes=lambda x, k: mixing(x, range(len(x))[-2:]),
    )


TRIL = _triangle("tril", "Zeroes the elements above diagonal `k` of the last two axes.")
TRIU = _triangle("triu", "Zeroes the elements below diagonal `k` of the last two axes.")
