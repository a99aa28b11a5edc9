"""Tells an op that makes a NaN or an infinity from one that only passes it on."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from graphc_schema.diagnostics.runs.debugging import given_nan, made_non_finite
from graphc_schema.ir.module import Ir
from graphc_schema.ir.op import Op
from graphc_schema.ir.tensor import TensorKind
from graphc_schema.types import Array
from graphc_schema.types.arrays import info_of


def check_arguments(ir: Ir, arguments: Sequence[Array]) -> None:
    """An infinity that is given is left alone, since masks and bounds are made of them."""
    for tensor, array in zip([*ir.main.inputs, *ir.variables], arguments, strict=True):
        if _is_float(array) and (found := np.isnan(array)).any():
            noun = "variable" if tensor.kind is TensorKind.VARIABLE else "input"
            raise given_nan(f"{noun} `{tensor.id}`", _first(found)).at(tensor.span)


def check_results(op: Op, operands: Sequence[Array], results: Sequence[Array]) -> None:
    attrs = [np.array(x) for x in op.attrs.values() if type(x) is float and not math.isfinite(x)]
    for result in filter(_is_float, results):
        if np.isfinite(result).all():
            continue
        made = ~np.isfinite(result)
        for source in filter(_is_float, [*operands, *attrs]):
            nans, infinities = np.isnan(source), np.isinf(source)
            if not op.is_elementwise:
                nans, infinities = nans.any(), infinities.any()
            # A NaN that comes of an infinity is new.
            made = made & ~(nans | (infinities & np.isinf(result)))
        if made.any():
            index = _first(made)
            shown = operands if op.is_elementwise else ()
            arguments = [np.broadcast_to(x, result.shape)[index] for x in shown]
            raise made_non_finite(
                op.definition.name, result[index], index, arguments, int(made.sum()), result.size
            )


def _is_float(array: Array) -> bool:
    return info_of(array).dtype.is_float


def _first(found: Array) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(np.argmax(found), np.shape(found))))
