"""Pools keep the channels where their input has them."""

import math
from typing import Any

from graphc_runtime.backends.native.emit.builder import Builder, Emitter, in_f32
from graphc_runtime.backends.native.emitters.reductions import reduced
from graphc_runtime.backends.native.emitters.windows.views import (
    channels_last,
    has_channels_last,
    windows,
)
from graphc_runtime.backends.native.kernels.nest_plans import Reduction
from graphc_runtime.backends.native.kernels.nests import neutral
from graphc_runtime.backends.native.kernels.values import Value
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.elementwise import ADD, DIVIDE, MAXIMUM
from graphc_schema.ops.networks import AVG_POOL, MAX_POOL
from graphc_schema.types import FixedShape


def over_windows(build: Builder, x: Value, reduction: Reduction, *, is_last: bool) -> Value:
    """Reduces `[batch, channels, ...]` to the op's result."""
    if not is_last:
        return build.reshaped(reduced(build, x, reduction), build.result.shape)
    moved = x.transposed(channels_last(x.rank))
    result = reduced(build, moved, reduction._replace(axes=[at - 1 for at in reduction.axes]))
    images, channels, *positions = build.result.shape
    order = channels_last(build.result.rank)
    return build.reshaped(result, (images, *positions, channels)).transposed_back(order)


def _pooled(build: Builder, x: Value, combine: OpDef) -> Value:
    is_last = has_channels_last(x)
    each = windows(build, x, neutral(combine, x.dtype), is_last=is_last)
    return over_windows(build, each, Reduction(combine, range(2, x.rank)), is_last=is_last)


def _avg_pool(build: Builder, x: Value, kernel: FixedShape, **_: Any) -> Value:
    count = Value.filled(math.prod(kernel), x.dtype)
    return build.apply(DIVIDE, x.dtype, _pooled(build, x, ADD), count)


EMITTERS: dict[OpDef, Emitter] = {
    MAX_POOL: in_f32(lambda build, x, **_: _pooled(build, x, MAXIMUM)),
    AVG_POOL: in_f32(_avg_pool),
}
