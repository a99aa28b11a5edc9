"""Where the windows of a convolution or a pool lie."""

from typing import NamedTuple

from graphc_schema.ir.op import Op
from graphc_schema.ops.attributes import Widths
from graphc_schema.ops.networks import window_padding
from graphc_schema.types import Shape


class Windows(NamedTuple):
    """Each field has an entry for each spatial axis. `positions` counts the windows."""

    kernel: Shape
    stride: Shape
    dilation: Shape
    padding: Widths
    positions: Shape

    @property
    def widths(self) -> Widths:
        """The padding of all the axes, with the batch and the channels."""
        return ((0, 0), (0, 0), *self.padding)

    def pool_slices(self) -> list[tuple[int, list[slice]]]:
        """Each spatial axis of the padded input, and the slices along it that a pool combines."""
        return [
            (axis, [slice(at, at + (count - 1) * step + 1, step) for at in range(size)])
            for axis, (size, step, _, _, count) in enumerate(zip(*self, strict=True), 2)
        ]


def windows_of(op: Op) -> Windows:
    kernel = op.attrs.get("kernel") or op.operands[1].info.shape[2:]
    dilation = op.attrs.get("dilation", (1,) * len(kernel))
    padding = window_padding(op.attrs["padding"], kernel, dilation)
    stride = op.attrs["stride"] or kernel
    return Windows(kernel, stride, dilation, padding, op.output.info.shape[2:])
