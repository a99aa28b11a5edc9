"""Ops that reduce each window of an image to one number, and MaxUnpool."""

from __future__ import annotations

from collections.abc import Sequence

from graphc.onnx_import.converters.common import brief, reshaped, transposed, widened
from graphc.onnx_import.converters.networks.windows import (
    Window,
    auto_pad,
    compact,
    declared_windows,
    padding_of,
    per_axis,
    sliding_windows,
    widths_of,
)
from graphc.onnx_import.converters.padding import padded
from graphc.onnx_import.expr.demands import holds
from graphc.onnx_import.expr.operations import ops, updated
from graphc.onnx_import.expr.terms import Term, apply
from graphc.onnx_import.nodes import Converter, Node
from graphc_schema.types import DType, Number, product
from graphc_schema.types.sizes import is_sized, minimum


def _windows(node: Node, x: Term) -> tuple[list[Window], list[Window]]:
    """The windows as declared, and with the further padding that does what `ceil_mode` asks."""
    windows = sliding_windows(node, x, per_axis(node, "kernel_shape", x.rank - 2, 1))
    rounds_up = node.attr("ceil_mode") and auto_pad(node) == "NOTSET"
    complete = list(map(_rounded_up, windows)) if rounds_up else windows
    if not all(holds(window.number > 0) for window in complete):
        raise ValueError(f"its window does not fit {x.info}")
    return windows, complete


def _rounded_up(window: Window) -> Window:
    """A last window may hang over the end, but may not start in the padding."""
    after = minimum(window.after + window.stride - 1, window.reach - 1)
    longer = window._replace(after=after)
    is_needless = longer.number == window.number
    return window if is_needless else longer


def _is_dilated(windows: Sequence[Window]) -> bool:
    return any(window.reach != window.kernel for window in windows)


def _unfolded(x: Term, windows: Sequence[Window], fill: Number | None) -> Term:
    """Each spatial axis counts windows, and a new last axis holds the elements of one."""
    x = padded(x, widths_of(windows), fill)
    for axis, window in reversed(list(enumerate(windows, 2))):
        x = ops.take(x, window.taps(), axis=axis)
    x = transposed(x, [0, 1, *range(2, x.rank, 2), *range(3, x.rank, 2)])
    return reshaped(x, [*x.dims[: -len(windows)], product(window.kernel for window in windows)])


def _pooled(op: str, x: Term, windows: Sequence[Window]) -> Term:
    """`max_pool` or `avg_pool`, also with dilation and with padding of any width."""
    fill, reduce = (x.dtype.lowest, ops.max) if op == "max_pool" else (None, ops.mean)
    if _is_dilated(windows):
        return reduce(_unfolded(x, windows, fill), axis=-1)
    sides = ((side, w.kernel) for w in windows for side in (w.before, w.after))
    padding = padding_of(windows)
    if is_sized(padding) or any(side >= kernel for side, kernel in sides):
        x, padding = padded(x, widths_of(windows), fill), 0
    kernel, stride = compact(w.kernel for w in windows), compact(w.stride for w in windows)
    return apply(op, x, kernel, stride=None if stride == kernel else stride, padding=padding)[0]


def _max_pool(node: Node, x: Term) -> list[Term | None]:
    (_, windows), by_columns = _windows(node, x), bool(node.attr("storage_order"))
    y = _pooled("max_pool", x, windows)
    return [y, _winners(x, y, windows, by_columns) if node.wants(1) else None]


def _winners(x: Term, y: Term, windows: Sequence[Window], by_columns: bool) -> Term:
    """Where in the flattened `x` the first greatest element of each window lies."""
    order = [0, 1, *(range(2, x.rank)[::-1] if by_columns else range(2, x.rank))]
    numbers = ops.reshape(ops.arange(product(x.dims)), [x.dims[axis] for axis in order])
    places = _unfolded(transposed(numbers, order), windows, -1)
    values = _unfolded(x, windows, None)
    wins = ops.equal(values, y[..., None])
    wins = wins | ops.isnan(values) if x.dtype.is_float else wins
    first = ops.argmax((wins & (places >= 0)).cast(DType.U8), axis=-1, keepdims=True)
    return ops.take_along_axis(places, first, -1)[..., 0]


def average_pool(node: Node, x: Term) -> Term:
    declared, windows = _windows(node, x)
    if not node.attr("count_include_pad"):
        counted = [window.bare for window in declared]
    else:
        # The standard does not say whether what hangs over with `ceil_mode` is padding. PyTorch,
        # which has no dilated windows, does not count it; ONNX's tests, which have, do.
        counted = windows if _is_dilated(windows) else declared
    mean = _pooled("avg_pool", x, windows)
    if counted == windows:
        return mean
    # Pooling ones gives the share of each window that counts.
    rest = [
        whole._replace(
            length=part.length + (part.before + part.after),
            before=whole.before - part.before,
            after=whole.after - part.after,
        )
        for whole, part in zip(windows, counted, strict=True)
    ]
    return mean / _pooled("avg_pool", ops.ones([1, 1, *(w.length for w in rest)], x.dtype), rest)


def _powers(x: Term, p: int) -> Term:
    if p <= 0:
        raise ValueError("its `p` is not positive")
    x = widened(x)
    return ops.square(x) if p == 2 else ops.abs(x) if p == 1 else ops.abs(x) ** p


def _root(x: Term, p: int) -> Term:
    return ops.sqrt(x) if p == 2 else x if p == 1 else x ** (1 / p)


def lp_norm(x: Term, p: int, axis: int | list[int]) -> Term:
    """It keeps the axes, and is `f32` for half precision, whose powers soon overflow."""
    return _root(ops.sum(_powers(x, p), axis=axis, keepdims=True), p)


def _lp_pool(node: Node, x: Term) -> Term:
    (_, windows), p = _windows(node, x), node.attr("p")
    mean = _pooled("avg_pool", _powers(x, p), windows)
    return _root(mean * product(window.kernel for window in windows), p).cast(x.dtype)


def _spatial_axes(x: Term) -> int | list[int]:
    if x.rank < 2:
        raise ValueError("its data needs a batch axis and a channel axis")
    return brief(range(2, x.rank))


def _max_unpool(node: Node, x: Term, indices: Term, shape: Term | None = None) -> Term:
    windows = declared_windows(node, x.dims[2:], node.attr("kernel_shape"))
    lengths = [(w.length - 1) * w.stride + (w.kernel - w.before - w.after) for w in windows]
    dims = shape.sizes("output shape") if shape else [*x.dims[:2], *lengths]
    return ops.reshape(updated(ops.zeros([product(dims)], x.dtype), indices, x), dims)


CONVERTERS: dict[str, Converter] = {
    "MaxPool": _max_pool,
    "AveragePool": average_pool,
    "LpPool": _lp_pool,
    "GlobalMaxPool": lambda node, x: ops.max(x, axis=_spatial_axes(x), keepdims=True),
    "GlobalAveragePool": lambda node, x: ops.mean(x, axis=_spatial_axes(x), keepdims=True),
    "GlobalLpPool": lambda node, x: lp_norm(x, node.attr("p"), _spatial_axes(x)).cast(x.dtype),
    "MaxUnpool": _max_unpool,
}
