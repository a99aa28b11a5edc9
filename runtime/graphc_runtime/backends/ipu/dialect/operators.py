"""What stands for each operator of the standard profile that PopART lacks, or reads otherwise."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from graphc_runtime.backends.onnx.draft import Value
from graphc_runtime.backends.onnx.emitters.arithmetic import differs
from graphc_runtime.backends.onnx.nodes import Nodes, constant, known
from graphc_schema.types import DType

DOMAIN = "ai.graphcore"

EXCLUDED = "__exclude_patterns"
_POWERS_OF_TWO = [1 << count for count in range(32)]


def as_it_is(type: str, nodes: Nodes, x: Value, *others: Value, **attrs: Any) -> Value:
    """A node that is not substituted, and has the dtype of its first input."""
    return nodes.add(type, [x, *others], [x.dtype], **attrs)[0]


def graphcore(type: str, nodes: Nodes, x: Value, *others: Value, **attrs: Any) -> Value:
    return as_it_is(f"{DOMAIN}.{type}", nodes, x, *others, **attrs)


def in_signed_order(nodes: Nodes, x: Value) -> Value:
    """An integer or a bool as an `i32` that compares alike."""
    return nodes.cast(nodes("Add", x, 1 << 31) if x.dtype is DType.U32 else x, DType.I32)


def _numbers(value: Value) -> Any:
    assert value.data
    return value.data.array.tolist()


def _cast(nodes: Nodes, x: Value, to: DType) -> Value:
    """Short integers go by way of `i32`, so that few pairs of types are needed."""
    if to is DType.BOOL:
        return differs(nodes, x, 0)
    pair = x.dtype, to
    if DType.I32 not in pair and any(dtype.is_integer and dtype.itemsize < 4 for dtype in pair):
        x = nodes.cast(x, DType.I32)
    return nodes.add("Cast", [x], [to], to=to)[0]


def _or_equal(test: str, nodes: Nodes, x: Value, y: Value) -> Value:
    return nodes("Or", nodes(test, x, y), nodes("Equal", x, y))


def _extreme(test: str, nodes: Nodes, x: Value, y: Value) -> Value:
    """PopART defines `Max` and `Min` for floats only, and they pass over a NaN."""
    wins = nodes(test, x, y)
    return nodes.where(nodes("Or", wins, nodes("IsNaN", x)) if x.dtype.is_float else wins, x, y)


def _keeping_nan(type: str, nodes: Nodes, x: Value) -> Value:
    """For an operator that PopLibs computes by comparing, and so gives 0 for a NaN."""
    return nodes.where(nodes("IsNaN", x), x, as_it_is(type, nodes, x))


def _atan(nodes: Nodes, x: Value) -> Value:
    """PopART's `Atan` is `asin(x / sqrt(1 + x * x))`, which loses digits and then overflows."""
    return graphcore("Atan2", nodes, x, constant(1, x.dtype))


def _add(nodes: Nodes, x: Value, y: Value) -> Value:
    """PopART makes a sum of two `Pad`s a `Concat`, even if they broadcast or have other readers.
    Only floats are padded by that operator."""
    settings = {EXCLUDED: ["PadSum"]} if x.dtype.is_float else {}
    return as_it_is("Add", nodes, x, y, **settings)


def _expand(nodes: Nodes, x: Value, shape: Value) -> Value:
    """PopART moves a `Cast` before an `Expand`, even one whose result a subgraph gives."""
    return as_it_is("Expand", nodes, x, shape, **{EXCLUDED: ["ExpandCast"]})


def _mod(nodes: Nodes, x: Value, y: Value, fmod: int = 0) -> Value:
    """PopART's own flooring `Mod` adds the divisor to every remainder, which may overflow."""
    if fmod:
        return as_it_is("Mod", nodes, x, y, fmod=1)
    rest = nodes("Sub", x, nodes("Mul", nodes("Div", x, y), y))
    if x.dtype.is_unsigned:
        return rest
    crosses = nodes.where(nodes("Less", y, 0), nodes("Greater", rest, 0), nodes("Less", rest, 0))
    return nodes("Add", rest, nodes.where(crosses, y, 0))


def _shift(nodes: Nodes, x: Value, count: Value, direction: str) -> Value:
    if (counts := known(count)) is not None:
        power = constant(np.take(_POWERS_OF_TWO, counts), DType.U32)
    else:
        power = nodes("Gather", constant(_POWERS_OF_TWO, DType.U32), nodes.cast(count, DType.I32))
    return nodes("Mul" if direction == "LEFT" else "Div", x, power)


def _range(nodes: Nodes, *bounds: Value) -> Value:
    return constant(np.arange(*map(_numbers, bounds)), DType.I32)


def _reduce(type: str, nodes: Nodes, x: Value, axes: Value, keepdims: int) -> Value:
    if x.dtype is not DType.U32:
        return as_it_is(type, nodes, x, axes=_numbers(axes), keepdims=keepdims)
    found = _reduce(type, nodes, in_signed_order(nodes, x), axes, keepdims)
    return nodes("Add", nodes.cast(found, DType.U32), 1 << 31)


def _reduce_extreme(
    type: str, edge: float, nodes: Nodes, x: Value, axes: Value, keepdims: int
) -> Value:
    """Some of PopLibs' kernels start at the last finite number, and so never give the `edge`."""
    found = _reduce(type, nodes, x, axes, keepdims)
    if not x.dtype.is_float:
        return found
    is_all_edge = nodes("ReduceMin", nodes("Equal", x, edge), axes, keepdims=keepdims)
    return nodes.where(is_all_edge, edge, found)


def _reshape(nodes: Nodes, x: Value, shape: Value) -> Value:
    """The shape of a scalar would be a constant with no elements, which PopART deletes."""
    return as_it_is("Reshape", nodes, x, shape) if _numbers(shape) else nodes("Squeeze", x)


def _slice(nodes: Nodes, x: Value, *operands: Value) -> Value:
    """Other steps than 1 gather. Only a slice that goes down through 0 has a negative stop."""
    cuts = list(zip(*map(_numbers, operands), strict=True))
    if plain := [cut[:3] for cut in cuts if cut[3] == 1]:
        x = as_it_is("Slice", nodes, x, *map(constant, zip(*plain, strict=True)))
    for start, stop, axis, step in cuts:
        if step != 1:
            positions = constant(np.arange(start, max(stop, -1), step), DType.I32)
            x = nodes("Gather", x, positions, axis=axis)
    return x


SUBSTITUTES: dict[str, Callable[..., Value]] = {
    "Cast": _cast,
    "Xor": differs,
    "LessOrEqual": partial(_or_equal, "Less"),
    "GreaterOrEqual": partial(_or_equal, "Greater"),
    "Max": partial(_extreme, "Greater"),
    "Min": partial(_extreme, "Less"),
    "Sign": partial(_keeping_nan, "Sign"),
    "Relu": partial(_keeping_nan, "Relu"),
    "Atan": _atan,
    "Add": _add,
    "Expand": _expand,
    "Mod": _mod,
    # PopART's `Round` takes halves away from zero.
    "Round": partial(graphcore, "NearbyInt"),
    **{f"Bitwise{op}": partial(graphcore, f"Bitwise{op}") for op in ("And", "Or", "Xor", "Not")},
    "BitShift": _shift,
    "Range": _range,
    **{f"Reduce{op}": partial(_reduce, f"Reduce{op}") for op in ("Sum", "Prod", "Mean")},
    "ReduceMax": partial(_reduce_extreme, "ReduceMax", -np.inf),
    "ReduceMin": partial(_reduce_extreme, "ReduceMin", np.inf),
    "Reshape": _reshape,
    "Slice": _slice,
}
