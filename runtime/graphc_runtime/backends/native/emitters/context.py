"""What an emitter works with."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from graphc_runtime.backends.native.emit.builder import Builder
from graphc_runtime.backends.native.emit.scopes import Scopes
from graphc_runtime.backends.native.kernels.values import Value
from graphc_schema.ir.op import Op
from graphc_schema.types import DType, TensorInfo


class Context(NamedTuple):
    build: Builder
    scopes: Scopes
    op: Op

    @property
    def result(self) -> TensorInfo:
        return self.op.output.info


Emitter: TypeAlias = Callable[..., Value]
"""Takes a context, the operands' values and the attributes. No result is empty."""


def in_f32(emitter: Emitter) -> Emitter:
    """Computes in f32 for half-precision operands, and so rounds only once."""

    def widened(cx: Context, *operands: Value | None, **attrs: Any) -> Value:
        wide = (cx.build.cast(x, DType.F32) if x and x.dtype.is_half else x for x in operands)
        return cx.build.cast(emitter(cx, *wide, **attrs), cx.result.dtype)

    return widened
