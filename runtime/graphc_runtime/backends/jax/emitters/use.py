"""What an emitter is, and what it is told of its op."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import jax.numpy as jnp
from jax import Array

from graphc_runtime.analysis.ranges import Range, bounds_of
from graphc_runtime.backends.jax.padding import Padding
from graphc_schema.ir.op import Op
from graphc_schema.ir.tensor import Tensor
from graphc_schema.types import DType, Number, Shape


class Use(NamedTuple):
    op: Op
    padding: Padding
    ranges: Mapping[Tensor, Range]
    """What is known of the inputs of the op's graph."""

    @property
    def dtype(self) -> DType:
        """Of the first result."""
        return self.op.outputs[0].info.dtype

    def shape_of(self, operand: int) -> Shape:
        return self.op.operands[operand].info.shape

    def may_be_negative(self, operand: int) -> bool:
        ends = bounds_of(self.op.operands[operand], self.ranges)
        return ends is None or (ends.low >= 0) is not True

    def filled(self, x: Array, value: Number) -> Array:
        """The first operand, with a padding that cannot change the result."""
        return self.padding.filled(x, self.shape_of(0), value)


Emitter: TypeAlias = Callable[..., Array | Sequence[Array]]
"""Takes a `Use`, the operands and the attributes. Some result has elements. The caller converts
each to its dtype, fits it to its capacity and clears its padding. After a check has failed, the
operands may hold anything."""


def plain(function: Callable[..., Any]) -> Emitter:
    return lambda use, *operands, **attrs: function(*operands)


def widened(x: Array) -> Array:
    is_half = jnp.issubdtype(x.dtype, jnp.floating) and x.dtype.itemsize == 2
    return x.astype(jnp.float32) if is_half else x


def in_f32(emit: Emitter) -> Emitter:
    """Computes f16 and bf16 in f32, so that the result is rounded once."""
    return lambda use, *operands, **attrs: emit(use, *map(widened, operands), **attrs)
