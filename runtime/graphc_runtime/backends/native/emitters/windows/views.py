"""The windows of an op, as a view of its padded input."""

from graphc_runtime.analysis.windows import windows_of
from graphc_runtime.backends.native.emit.builder import Builder
from graphc_runtime.backends.native.emitters.layout import padded
from graphc_runtime.backends.native.kernels.values import Value, is_long, loads_in
from graphc_schema.ops.attributes import Widths
from graphc_schema.types import Number


def channels_last(rank: int) -> list[int]:
    return [0, *range(2, rank), 1]


def has_channels_last(x: Value) -> bool:
    images = [load for load in loads_in(x.node) if load.strides[1] and any(load.strides[2:])]
    return is_long(x.shape[1]) and bool(images) and all(load.strides[1] == 1 for load in images)


def padded_images(
    build: Builder, x: Value, fill: Number, widths: Widths, *, is_last: bool
) -> Value:
    """In memory, and with the channels last there if it says so."""
    order = channels_last(x.rank) if is_last else list(range(x.rank))
    moved = padded(
        build, x.transposed(order), Value.filled(fill, x.dtype), tuple(widths[at] for at in order)
    )
    is_ready = moved.view and (not is_last or moved.load.strides[-1] in (0, 1))
    return (moved if is_ready else build.copy(moved)).transposed_back(order)


def windows(
    build: Builder, x: Value, fill: Number, *, is_last: bool, of_images: bool = False
) -> Value:
    """`[batch, channels, *kernel, *positions]`. With `of_images`, the batch takes the channels'
    place in memory."""
    found, order = windows_of(build.op), [*((1, 0) if of_images else (0, 1)), *range(2, x.rank)]
    x = padded_images(build, x.transposed(order), fill, found.widths, is_last=is_last).transposed(
        order
    )
    moves = [(0, 1), (1, 1), *enumerate(found.dilation, 2), *enumerate(found.stride, 2)]
    return x.remapped((*x.shape[:2], *found.kernel, *found.positions), moves)
