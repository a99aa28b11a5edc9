"""What a rule works with."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from graphc.transforms.grad.cotangents import Contribution
from graphc_schema.composites.terms import Builder, Term
from graphc_schema.ops.reductions import SUM
from graphc_schema.types import Shape


class Step(NamedTuple):
    """`g` is the gradient of the op's `result`."""

    build: Builder
    g: Term
    result: Term


Parts: TypeAlias = Sequence[Callable[[], Contribution] | None]
Rule: TypeAlias = Callable[..., Parts]
"""Takes a step, the operands and the attributes. For each operand it gives a function that makes
the contribution, so that only those are built which are needed."""


def summed_to(g: Term, shape: Shape) -> Term:
    """Undoes broadcasting."""
    padded = (1,) * (g.info.rank - len(shape)) + shape
    axes = tuple(axis for axis, size in enumerate(padded) if size == 1 != g.shape[axis])
    return (g.apply(SUM, axis=axes, keepdims=True) if axes else g).reshape(shape)
