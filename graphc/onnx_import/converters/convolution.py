"""Convolution, and the ops that add overlapping windows back together."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from graphc.onnx_import.converters.windows import Window, compact, padding_of, sliding_windows
from graphc.onnx_import.nodes import Converter, Node
from graphc.onnx_import.operations import ops
from graphc.onnx_import.sizes import Size, example
from graphc.onnx_import.terms import Term


def _kernel(node: Node, w: Term) -> Sequence[Size]:
    declared: list[int] | None = node.attr("kernel_shape")
    if declared and declared != [example(size) for size in w.dims[2:]]:
        raise ValueError(f"its `kernel_shape` is not that of its filters, {w.info}")
    return declared or w.dims[2:]


def _keywords(node: Node, windows: Sequence[Window]) -> dict[str, Any]:
    return {
        "stride": compact(window.stride for window in windows),
        "padding": padding_of(windows),
        "dilation": compact(window.dilation for window in windows),
        "groups": node.attr("group"),
    }


def _conv(node: Node, x: Term, w: Term, bias: Term | None = None) -> Term:
    return ops.conv(x, w, bias, **_keywords(node, sliding_windows(node, x, _kernel(node, w))))


CONVERTERS: dict[str, Converter] = {"Conv": _conv}
