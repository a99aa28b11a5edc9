"""Kernels that combine elements along axes."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from graphc_runtime.semantics.kernels.kernel import Kernel, KernelMaker, halves_in_f32
from graphc_schema.ir.op import Op
from graphc_schema.ops import reductions as ops
from graphc_schema.ops.definition import OpDef
from graphc_schema.types import DType


def _accumulator(op: Op) -> np.dtype[Any]:
    dtype = op.output.info.dtype
    return (DType.F32 if dtype.is_half else dtype).numpy


def _reduction(function: np.ufunc) -> KernelMaker:
    def make(op: Op) -> Kernel:
        combine: Callable[..., Any] = function.reduce
        dtype = _accumulator(op)
        axis, keepdims = op.attrs["axis"], op.attrs["keepdims"]
        if not axis:
            return Kernel(operator.methodcaller("astype", dtype))
        return Kernel(lambda x: combine(x, axis, dtype, None, keepdims))

    return halves_in_f32(make)


def _position(method: str) -> KernelMaker:
    def make(op: Op) -> Kernel:
        find = operator.methodcaller(method, op.attrs["axis"], keepdims=op.attrs["keepdims"])
        return Kernel(find)

    return halves_in_f32(make)


def _cumsum(op: Op) -> Kernel:
    return Kernel(operator.methodcaller("cumsum", op.attrs["axis"], _accumulator(op)))


KERNELS: dict[OpDef, KernelMaker] = {
    ops.SUM: _reduction(np.add),
    ops.PROD: _reduction(np.multiply),
    ops.MAX: _reduction(np.maximum),
    ops.MIN: _reduction(np.minimum),
    ops.ANY_OF: _reduction(np.logical_or),
    ops.ALL_OF: _reduction(np.logical_and),
    ops.ARGMAX: _position("argmax"),
    ops.ARGMIN: _position("argmin"),
    ops.CUMSUM: halves_in_f32(_cumsum),
}
