"""Convolution, and the ops that add overlapping windows back together."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from graphc.onnx_import.converters.common import reshaped, transposed
from graphc.onnx_import.converters.networks.windows import (
    Window,
    auto_pad,
    compact,
    declared_windows,
    padding_of,
    per_axis,
    shared_out,
    sliding_windows,
    widths_of,
)
from graphc.onnx_import.converters.padding import padded
from graphc.onnx_import.expr.demands import fits, holds
from graphc.onnx_import.expr.operations import ops, updated
from graphc.onnx_import.expr.terms import Term
from graphc.onnx_import.nodes import Converter, Node
from graphc_schema.types import Dim, product
from graphc_schema.types.sizes import is_sized, maximum


def _kernel(node: Node, w: Term) -> Sequence[Dim]:
    declared: list[int] | None = node.attr("kernel_shape")
    if declared and not fits(w.dims[2:], declared):
        raise ValueError(f"its `kernel_shape` is not that of its filters, {w.info}")
    return declared or w.dims[2:]


def _keywords(node: Node, windows: Sequence[Window]) -> dict[str, Any]:
    return {
        "stride": compact(window.stride for window in windows),
        "padding": padding_of(windows),
        "dilation": compact(window.dilation for window in windows),
        "groups": node.attr("group"),
    }


def _demand_channels(x: Term, channels: Dim, bias: Term | None, filters: Dim) -> None:
    """Groups hide from an axis map that they must agree. If they cannot, the op's rule says so."""
    fits(x.dims[1:2], [channels])
    fits(bias.dims if bias else [filters], [filters])


def conv(node: Node, x: Term, w: Term, bias: Term | None = None) -> Term:
    windows = sliding_windows(node, x, _kernel(node, w))
    if is_sized(widths := widths_of(windows)):
        x, windows = padded(x, widths), [window.bare for window in windows]
    _demand_channels(x, w.dims[1] * node.attr("group"), bias, w.dims[0])
    if bias and bias.array is not None and not bias.array.any() and bias.dims == w.dims[:1]:
        bias = None  # `torch.export` makes one up, whose length would set like layers apart
    return ops.conv(x, w, bias, **_keywords(node, windows))


def _conv_transpose(node: Node, x: Term, w: Term, bias: Term | None = None) -> Term:
    windows, mode = declared_windows(node, x.dims[2:], _kernel(node, w)), auto_pad(node)
    extras: list[Dim] = [*per_axis(node, "output_padding", len(windows), 0)]
    wanted = node.attr("output_shape")
    if wanted and len(wanted) not in (len(windows), x.rank):
        raise ValueError("its `output_shape` needs a size for each spatial axis")
    for axis, window in enumerate(windows if wanted or mode.startswith("SAME") else ()):
        # How much longer the result is than it should be, which for SAME is `length * stride`.
        excess = window.reach + extras[axis] - window.stride
        if wanted:
            excess += window.length * window.stride - wanted[axis - len(windows)]
        windows[axis] = shared_out(window, maximum(excess, 0), mode)
        extras[axis] += maximum(-excess, 0)
    _demand_channels(x, w.dims[0], bias, w.dims[1] * node.attr("group"))
    return ops.conv_transpose(
        x, w, bias, output_padding=compact(extras), **_keywords(node, windows)
    )


def _col2im(node: Node, x: Term, image_shape: Term, block_shape: Term) -> Term:
    windows = declared_windows(
        node, image_shape.sizes("image shape"), block_shape.sizes("block shape")
    )
    kernel, counts = [w.kernel for w in windows], [w.number for w in windows]
    if x.rank != 3 or not all(holds(size > 0) for size in kernel + counts):
        raise ValueError("it needs data of rank 3, and blocks that fit the image")
    leading, rank = [x.dims[0], x.dims[1] // product(kernel)], len(windows)
    key = [
        reshaped(
            transposed(w.taps(), [1, 0]),
            [size if at == axis else 1 for size in (w.kernel, w.number) for at in range(rank)],
        )
        for axis, w in enumerate(windows)
    ]
    blank = ops.zeros([*leading, *(w.length + (w.before + w.after) for w in windows)], x.dtype)
    blocks = ops.reshape(x, [*leading, *kernel, *counts])
    image = updated(blank, (slice(None), slice(None), *key), blocks, add=True)
    return padded(image, [(-before, -after) for before, after in widths_of(windows)])


CONVERTERS: dict[str, Converter] = {
    "Conv": conv,
    "ConvTranspose": _conv_transpose,
    "Col2Im": _col2im,
}
