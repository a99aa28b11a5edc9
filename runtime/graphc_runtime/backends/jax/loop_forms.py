"""Finds the loops that XLA runs faster in another form than they were written in."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from graphc_runtime.analysis.effects import Search
from graphc_runtime.backends.jax.stopping import Workload
from graphc_schema.ir.op import Op
from graphc_schema.ir.sites import LoopSite
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.elementwise import ADD, FLOOR_DIVIDE, FMOD, POW, REMAINDER
from graphc_schema.ops.linear.products import MATMUL
from graphc_schema.ops.shaping import TRANSPOSE
from graphc_schema.types import DType

# Up to here, much of a trip's time goes to the loop itself and to its brake.
_MOST_WORK_OF_PAIRED_TRIPS = 1024
# With more, XLA's CPU may no longer make one kernel of the loop.
_MOST_CARRIES_OF_PAIRED_TRIPS = 3


def goes_in_pairs(site: LoopSite, workload: Workload) -> bool:
    """Whether to make two trips at a time, and drop the second if it was not due."""
    return (
        site.may_exit_early
        and not site.stacks
        and len(site.carried) <= _MOST_CARRIES_OF_PAIRED_TRIPS
        and not any(x.info.shape for x in site.carried)
        and workload.of_graph(site.body) <= _MOST_WORK_OF_PAIRED_TRIPS
        and not Search(_needs_own_trip).at(site.op)
    )


def _needs_own_trip(op: Op) -> bool:
    """XLA would mix the arithmetic of two trips on floats, and a division is too slow to waste."""
    if op.definition in (FLOOR_DIVIDE, FMOD, REMAINDER, POW) and not op.operands[1].is_constant:
        return True
    return op.is_collective or any(y.info.dtype.is_float for y in op.outputs)


class _Factor(NamedTuple):
    rows: Tensor
    """A scan or a stack of the loop."""
    axis: int
    """The one of a row that each trip's product sums over."""

    def joined(self, rows: Array) -> Array:
        """A matrix, whose first axis is all that the loop sums over."""
        return lax.collapse(jnp.moveaxis(rows, 1 + self.axis, 1), 0, 2)


class SummedProduct(NamedTuple):
    """A carry that only adds up products of rows which are kept anyway, as the gradient of a
    recurrent weight does. One product after the loop gives it, and XLA then drops the carry."""

    carry: int
    left: _Factor
    right: _Factor

    def total(self, start: Array, left: Array, right: Array) -> Array:
        # XLA's CPU would fold a transposition into the product, and then take a slower library.
        left, right = lax.optimization_barrier(self.left.joined(left).T), self.right.joined(right)
        product = jnp.matmul(left, right, precision=lax.Precision.HIGHEST)
        return start + lax.optimization_barrier(product)


def summed_products(site: LoopSite) -> list[SummedProduct]:
    if site.may_exit_early or site.length or site.resized:
        return []
    parts, found = site.parts, []
    kept = dict(zip((*parts.rows, *parts.stacked), (*site.scanned, *site.stacks), strict=True))

    def factor(x: Tensor, axis: int) -> _Factor | None:
        if x not in kept and (op := _made_by(x, TRANSPOSE)):
            x, axis = op.operands[0], op.attrs["axes"][axis]
        return _Factor(kept[x], axis) if x in kept and kept[x].info.is_fixed else None

    for at, (old, new) in enumerate(zip(parts.carried, parts.next_carried, strict=True)):
        if (product := _only_addend(old, new)) and (op := _made_by(product, MATMUL)):
            x, y = op.operands
            is_wide = new.info.dtype in (DType.F32, DType.F64)
            if is_wide and x.info.rank == y.info.rank == 2 and product.info == new.info:
                left, right = factor(x, 1), factor(y, 0)
                found += [SummedProduct(at, left, right)] if left and right else []
    return found


def _only_addend(old: Tensor, new: Tensor) -> Tensor | None:
    """What a trip adds to a carry, if nothing else in the loop reads either."""
    if not (op := _made_by(new, ADD)) or old not in op.operands:
        return None
    addend, results = op.operands[op.operands[0] is old], op.graph.outputs
    readers = [len(x.consumers) + results.count(x) for x in (old, addend, new)]
    return addend if readers == [1, 1, 1] else None


def _made_by(tensor: Tensor, definition: OpDef) -> Op | None:
    op = tensor.producer
    return op if op and op.definition is definition else None
