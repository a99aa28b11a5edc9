"""Kernels that combine elements along axes."""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from graphc_runtime.semantics.kernels.kernel import Kernel, KernelMaker, halves_in_f32
from graphc_schema.ir.op import Op
from graphc_schema.ops import reductions as ops
from graphc_schema.ops.definition import OpDef
from graphc_schema.types import Array, DType
from graphc_schema.types.sizes import interval_of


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


def _sum(op: Op) -> Kernel:
    """numpy adds in pairs only along the axis that is contiguous in memory."""
    x, axis, plain = op.operands[0].info, op.attrs["axis"], _reduction(np.add)(op)
    most_terms = math.prod(interval_of(x.shape[at])[1] for at in axis)
    if not x.dtype.is_float or most_terms <= ops.LONG_SUM or len(axis) == x.rank:
        return plain
    total = partial(np.add.reduce, axis=axis, dtype=np.float64, keepdims=op.attrs["keepdims"])
    short = plain.run

    def run(x: Array) -> Any:
        if x.size > ops.LONG_SUM and ops.LONG_SUM < math.prod(x.shape[at] for at in axis) < x.size:
            return total(x).astype(x.dtype)
        return short(x)

    return Kernel(run)


def _position(method: str) -> KernelMaker:
    def make(op: Op) -> Kernel:
        find = operator.methodcaller(method, op.attrs["axis"], keepdims=op.attrs["keepdims"])
        return Kernel(find)

    return halves_in_f32(make)


def _cumsum(op: Op) -> Kernel:
    return Kernel(operator.methodcaller("cumsum", op.attrs["axis"], _accumulator(op)))


KERNELS: dict[OpDef, KernelMaker] = {
    ops.SUM: _sum,
    ops.PROD: _reduction(np.multiply),
    ops.MAX: _reduction(np.maximum),
    ops.MIN: _reduction(np.minimum),
    ops.ANY_OF: _reduction(np.logical_or),
    ops.ALL_OF: _reduction(np.logical_and),
    ops.ARGMAX: _position("argmax"),
    ops.ARGMIN: _position("argmin"),
    ops.CUMSUM: halves_in_f32(_cumsum),
}
