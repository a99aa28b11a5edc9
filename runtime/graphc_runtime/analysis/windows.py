"""Where the windows of a convolution or a pool lie."""

from typing import NamedTuple, cast

from graphc_schema.ir.op import Op
from graphc_schema.ops.attributes import FixedWidths
from graphc_schema.ops.networks import window_padding
from graphc_schema.types import FixedShape, Shape


class Windows(NamedTuple):
    """Each field has an entry for each spatial axis. `positions` counts the windows. Only that
    and a convolution's kernel may hold sizes."""

    kernel: Shape
    stride: FixedShape
    dilation: FixedShape
    padding: FixedWidths
    positions: Shape

    @property
    def widths(self) -> FixedWidths:
        """The padding of all the axes, with the batch and the channels."""
        return ((0, 0), (0, 0), *self.padding)

    def pool_slices(self) -> list[tuple[int, list[slice]]]:
        """Each spatial axis of the padded input, and the slices along it that a pool combines."""
        axes = zip(cast(FixedShape, self.kernel), self.stride, self.positions, strict=True)
        return [
            (axis, [slice(at, at + (count - 1) * step + 1, step) for at in range(size)])
            for axis, (size, step, count) in enumerate(axes, 2)
        ]


def windows_of(op: Op) -> Windows:
    kernel = op.attrs.get("kernel") or op.operands[1].info.shape[2:]
    dilation = op.attrs.get("dilation", (1,) * len(kernel))
    padding = cast(FixedWidths, window_padding(op.attrs["padding"], kernel, dilation))
    stride = op.attrs["stride"] or op.attrs["kernel"]
    return Windows(kernel, stride, dilation, padding, op.output.info.shape[2:])
