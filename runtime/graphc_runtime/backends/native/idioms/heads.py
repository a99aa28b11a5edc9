"""How the rows of attention's two products become those of its softmax.

A key repeats along some of these axes. So they may only be split and put in another order, which a
view of what repeats can follow without a copy.
"""

from collections.abc import Sequence
from typing import NamedTuple

from graphc_runtime.backends.native.idioms.matching import demand
from graphc_schema.ir.op import Op
from graphc_schema.ops.shaping import TRANSPOSE
from graphc_schema.types import Dim, FixedShape, Shape
from graphc_schema.types.sizes import typical


class View(NamedTuple):
    """The axes are split into `shape`, and then put in an `order`."""

    shape: Shape
    order: FixedShape

    @staticmethod
    def of(shape: Shape) -> "View":
        return View(shape, tuple(range(len(shape))))

    @property
    def result(self) -> Shape:
        return tuple(self.shape[at] for at in self.order)


def _quotient(whole: Dim, part: Dim) -> Dim:
    """0 unless it is exact."""
    guess = (
        whole // part if isinstance(part, int) and part else typical(whole) // max(typical(part), 1)
    )
    return 1 if whole == part else guess if guess * part == whole else 0


def _finest(one: Shape, other: Shape) -> Shape:
    """The shape that splits both, without axes of size 1."""
    left, right = ([size for size in own if size != 1] for own in (one, other))
    found = []
    while left and right:
        if _quotient(right[0], left[0]) == 0:
            left, right = right, left
        demand((rest := _quotient(right.pop(0), left[0])) != 0)
        right[:0] = [rest] * (rest != 1)
        found.append(left.pop(0))
    demand(not left and not right)
    return tuple(found)


def views_of(start: Shape, ops: Sequence[Op], length: Dim, *, undoing: bool) -> list[View]:
    """The ops lead from a product to the softmax, whose axis they must leave last."""
    found = [View.of(start)]
    for op in ops:
        *leading, last = (op.operands[0] if undoing else op.output).info.shape
        demand(last == length)
        if op.definition is TRANSPOSE:
            *axes, final = op.attrs["axes"]
            demand(final == len(axes))
            order = tuple(map(axes.index, range(final))) if undoing else tuple(axes)
            shape = tuple(leading[order.index(axis)] for axis in range(final))
            demand(_finest(found[-1].result, shape) == _finest(shape, shape))
            found.append(View(shape, order))
    return found


def meeting(heads: Shape, *sides: list[View]) -> list[list[View]]:
    """Each with one more view, to a shape that splits theirs and that of the softmax."""
    for views in sides:
        heads = _finest(heads, views[-1].result)
    return [[*views, View.of(heads)] for views in sides]
