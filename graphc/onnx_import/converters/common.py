"""Small steps that several converters take."""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

from graphc.onnx_import.expr.operations import ops
from graphc.onnx_import.expr.terms import Term
from graphc.onnx_import.nodes import Node, axis_of
from graphc.onnx_import.refusals import NotFixed
from graphc_schema.types import Dim, DType, Size


def ceil_div(size: Dim, divisor: Dim) -> Dim:
    """For a positive divisor."""
    return (size + (divisor - 1)) // divisor


def fixed_dim(size: Dim, what: str) -> int:
    if isinstance(size, Size):
        raise NotFixed(what, size.names)
    return size


def scaled(x: Term, factor: float) -> Term:
    return x if factor == 1 else x * factor


def plus(x: Term, y: Term | None) -> Term:
    return x + y if y else x


def widened(x: Term) -> Term:
    return x.cast(DType.F32) if x.dtype.is_half else x


def as_real(x: Term) -> Term:
    """In a dtype in which elements can be weighted and added up."""
    return widened(x) if x.dtype.is_float else x.cast(DType.F64)


def positions(length: Dim, axis: int, rank: int) -> Term:
    """The numbers below `length`, lying along one of `rank` axes."""
    counter: Term = ops.arange(length)
    return counter[(slice(None), *[None] * (rank - 1 - axis))]


def scalar(x: Term) -> Term:
    """Models often give a tensor of one element where the standard asks for a scalar."""
    op, operands, _ = x.made_by
    if op in ("reshape", "expand_dims") and not operands[0].rank:
        return operands[0]
    return ops.reshape(x, []) if x.rank else x


def reshaped(x: Term, dims: Sequence[Dim]) -> Term:
    if x.made_by[0] == "reshape" and tuple(dims) == (before := x.made_by[1][0]).dims:
        return before
    return x if tuple(dims) == x.dims else ops.reshape(x, dims)


def transposed(x: Term, axes: Sequence[int]) -> Term:
    if list(axes) == list(range(x.rank)):
        return x
    return ops.transpose(x, None if list(axes) == [1, 0] and x.rank == 2 else list(axes))


def moved(x: Term, source: int, destination: int) -> Term:
    """As numpy's `moveaxis`."""
    axes = [axis for axis in range(x.rank) if axis != axis_of(source, x.rank)]
    axes.insert(axis_of(destination, x.rank), source % x.rank)
    return transposed(x, axes)


def given_axes(node: Node, axes: Term | None) -> list[int] | None:
    """Many ops took their axes as an attribute, and later as an input."""
    return axes.integers("axes") if axes else cast(list[int] | None, node.attr("axes"))


def brief(axes: Sequence[int]) -> int | list[int]:
    return axes[0] if len(axes) == 1 else list(axes)
