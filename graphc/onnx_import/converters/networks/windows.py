"""Where the windows of a convolution or a pool lie, along each spatial axis."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from graphc.onnx_import.converters.common import positions
from graphc.onnx_import.expr.operations import ops
from graphc.onnx_import.expr.terms import Term
from graphc.onnx_import.nodes import Node
from graphc_schema.types import Dim
from graphc_schema.types.sizes import maximum


class Window(NamedTuple):
    """The windows along one axis of `length` elements, padded by `before` and `after`."""

    length: Dim
    kernel: Dim
    stride: int
    dilation: int
    before: Dim
    after: Dim

    @property
    def reach(self) -> Dim:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def number(self) -> Dim:
        return (self.length + (self.before + self.after - self.reach + self.stride)) // self.stride

    @property
    def bare(self) -> Window:
        return self._replace(before=0, after=0)

    def taps(self) -> Term:
        """A row for each window, of the positions that it reads in the padded axis."""
        starts, offsets = positions(self.number, 0, 2), ops.arange(0, self.reach, self.dilation)
        return (starts if self.stride == 1 else starts * self.stride) + offsets


def per_axis(node: Node, name: str, count: int, least: int) -> list[int]:
    """An attribute that holds `count` numbers, which default to the least that they may be."""
    numbers: list[int] = node.attr(name) or [least] * count
    if len(numbers) != count or min(numbers, default=least) < least:
        raise ValueError(f"its `{name}` must hold {count} numbers of at least {least}")
    return numbers


def declared_windows(node: Node, lengths: Sequence[Dim], kernel: Sequence[Dim]) -> list[Window]:
    """The windows with the padding that `pads` gives."""
    count = len(lengths)
    if not count or len(kernel) != count:
        raise ValueError(f"its kernel has {len(kernel)} axes, and its data {count} spatial ones")
    strides, dilations = (per_axis(node, name, count, 1) for name in ("strides", "dilations"))
    pads = per_axis(node, "pads", 2 * count, 0)
    return list(map(Window, lengths, kernel, strides, dilations, pads[:count], pads[count:]))


def auto_pad(node: Node) -> str:
    mode: str = node.attr("auto_pad") or "NOTSET"
    if mode not in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"):
        raise ValueError(f"there is no `auto_pad` called {mode}")
    if mode != "NOTSET" and any(node.attr("pads", ())):
        raise ValueError("it has both `auto_pad` and `pads`")
    return mode


def shared_out(window: Window, total: Dim, mode: str) -> Window:
    """Halves some padding. The odd element goes to the end for SAME_UPPER, else to the start."""
    less, more = total // 2, (total + 1) // 2
    before, after = (less, more) if mode == "SAME_UPPER" else (more, less)
    return window._replace(before=before, after=after)


def sliding_windows(node: Node, x: Term, kernel: Sequence[Dim]) -> list[Window]:
    windows, mode = declared_windows(node, x.dims[2:], kernel), auto_pad(node)
    if not mode.startswith("SAME"):
        return windows
    return [shared_out(window, _same_padding(window), mode) for window in windows]


def _same_padding(window: Window) -> Dim:
    """The least that lets a window start at every stride of the axis."""
    if window.reach == 1:
        return 0
    return maximum(window.reach - 1 - (window.length - 1) % window.stride, 0)


def compact(values: Iterable[Any]) -> Any:
    """One number where all axes have the same."""
    items = list(values)
    is_uniform = all(item == items[0] and not isinstance(item, list) for item in items)
    return items[0] if is_uniform else items


def padding_of(windows: Iterable[Window]) -> Any:
    """The shortest spelling of a `padding` attribute."""
    return compact(w.before if w.before == w.after else [w.before, w.after] for w in windows)


def widths_of(windows: Iterable[Window]) -> list[tuple[Dim, Dim]]:
    """The padding of every axis, from the batch on."""
    return [(0, 0), (0, 0), *((window.before, window.after) for window in windows)]
