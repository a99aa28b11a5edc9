"""Pad, whose widths may be negative, and then cut."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from graphc.onnx_import.converters.common import scalar
from graphc.onnx_import.expr.demands import holds, surely
from graphc.onnx_import.expr.operations import ops
from graphc.onnx_import.expr.run_values import Integer, as_size, integers
from graphc.onnx_import.expr.subscripts import along
from graphc.onnx_import.expr.terms import Like, Term, as_term, constant
from graphc.onnx_import.nodes import Converter, Node, axis_of
from graphc_schema.types import Dim
from graphc_schema.types.sizes import maximum, minimum

Widths: TypeAlias = "Sequence[tuple[Dim, Dim]]"

# For each mode, the element of an axis that stands at a position, which may lie outside it.
_SOURCES: dict[str, Callable[[Term, Integer], Term]] = {
    "edge": lambda at, length: ops.clip(at, 0, length - 1),
    "wrap": lambda at, length: at % length,
    "reflect": lambda at, length: ops.abs(
        (at + (length - 1)) % ops.maximum(2 * length - 2, 1) - (length - 1)
    ),
}


def padded(x: Term, widths: Widths, value: Like | None = None) -> Term:
    """Surrounds `x` with a value, by default zero, and cuts where a width is negative."""
    added = [[maximum(width, 0) for width in pair] for pair in widths]
    if any(pair != [0, 0] for pair in added):
        x = ops.pad(x, added) if value is None else ops.pad(x, added, value)
    return _cut(x, widths)


def _cut(x: Term, widths: Widths) -> Term:
    def bounds(length: Dim, before: Dim, after: Dim) -> slice:
        start = None if surely(before >= 0) else maximum(-before, 0)
        if surely(after >= 0):
            return slice(start, None)
        if isinstance(after, int):
            return slice(start, after)
        return slice(start, maximum(length + minimum(after, 0), 0))

    return x[tuple(bounds(length, *pair) for length, pair in zip(x.dims, widths, strict=True))]


def _continued(x: Term, widths: Widths, mode: str) -> Term:
    """What is cut off is gone before the rest is repeated."""
    x = _cut(x, widths)
    for axis, pair in enumerate(widths):
        (before, after), length = (maximum(width, 0) for width in pair), x.dims[axis]
        if (before, after) != (0, 0):
            if not holds(length > 0):
                raise ValueError(f"axis {axis} has no elements to repeat")
            at = ops.arange(length + (before + after))
            x = x[along(axis, _SOURCES[mode](at if before == 0 else at - before, length))]
    return x


def _gathered(node: Node, x: Term, axis: int, pair: Sequence[Term], fill: Like | str) -> Term:
    """For widths of the run, whose signs no formula knows. `fill` is a value, or a mode."""
    (before, after), length = pair, x.dims[axis]
    at = ops.arange(as_size(before + after + length))
    if not isinstance(fill, str):
        at, x = at - before, ops.pad(x, [[0, int(own == axis)] for own in range(x.rank)], fill)
        return x[along(axis, ops.where((at >= 0) & (at < length), at, length))]
    first = ops.relu(-before)
    rest = length - first - ops.relu(-after)
    node.require((rest > 0) | (ops.maximum(before, after) <= 0))
    return x[along(axis, first + _SOURCES[fill](at - ops.relu(before), rest))]


def _pad(
    node: Node,
    x: Term,
    pads: Term | None = None,
    value: Term | None = None,
    axes: Term | None = None,
) -> Term:
    sizes = integers(pads, "padding") if pads else node.attr("pads")
    chosen = [axis_of(at, x.rank) for at in axes.integers("axes")] if axes else range(x.rank)
    if len(sizes) != 2 * len(chosen) or len(set(chosen)) < len(chosen):
        raise ValueError("it needs two widths for each of some distinct axes")
    given = dict(zip(chosen, zip(sizes, sizes[len(chosen) :], strict=False), strict=True))
    number, mode = node.attr("value"), node.choice("mode", ("constant", *_SOURCES))
    value = constant(number, x.dtype) if number else value
    is_zero = value is None or (value.is_fixed and not any(value.fixed("value").tobytes()))
    value = scalar(value) if value and not is_zero and mode == "constant" else None
    widths: list[tuple[Dim, Dim]] = [(0, 0)] * x.rank
    for axis, (before, after) in given.items():
        if isinstance(before, Term) or isinstance(after, Term):
            fill = mode if mode in _SOURCES else value or constant(0, x.dtype)
            x = _gathered(node, x, axis, [as_term(before), as_term(after)], fill)
        elif holds(x.dims[axis] + before + after >= 0):
            widths[axis] = before, after
        else:
            raise ValueError(f"it cuts off more than {x.info} has")
    return _continued(x, widths, mode) if mode in _SOURCES else padded(x, widths, value)


CONVERTERS: dict[str, Converter] = {"Pad": _pad}
