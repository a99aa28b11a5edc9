"""How the inputs of a program take rows, and so which batches it can run."""

from __future__ import annotations

import bisect
import math
from collections.abc import Sequence
from typing import NamedTuple

from graphc_runtime.data.sources import Source
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.runs.feeding import unfit_batch
from graphc_schema.diagnostics.wording import counted
from graphc_schema.ir.module import Ir
from graphc_schema.ir.tensor import Tensor
from graphc_schema.types import FixedShape, PartialShape, Size

_USUAL_BATCH = 32
_MOST_TRIED_BATCHES = 1 << 14


def shape_for_build(source: Source, rank: int, replicas: int, batch: int | None) -> PartialShape:
    """The shape that sets an input's params. None leaves one as it is."""
    is_batched, row_shape = source.fitted(rank)
    front = [replicas] * (replicas > 1) + [batch and -(-batch // replicas)] * is_batched
    rest = rank - is_batched
    return (*front, *(row_shape if len(row_shape) == rest else [None] * rest))


class Intake(NamedTuple):
    tensor: Tensor
    source: Source
    is_batched: bool
    """Otherwise it takes one row in a run."""
    row_shape: FixedShape
    replicas: int
    """Among which a batch is split."""

    @staticmethod
    def of(ir: Ir, tensor: Tensor, source: Source) -> Intake:
        is_batched, row_shape = source.fitted(tensor.info.rank)
        declared = tensor.info.with_shape(tensor.info.shape[is_batched:])
        if source.is_table and declared.is_fixed and row_shape == (declared.size,):
            row_shape = declared.fixed_shape
        replicas = ir.target.replicas if ir.has_replica_axis(tensor) else 1
        return Intake(tensor, source, is_batched, row_shape, replicas)

    def shape(self, rows: int) -> FixedShape:
        front = [self.replicas] * (self.replicas > 1) + [rows // self.replicas] * self.is_batched
        return (*front, *self.row_shape)

    @property
    def row_bytes(self) -> int:
        return self.tensor.info.dtype.itemsize * math.prod(self.row_shape)

    @property
    def batches(self) -> range:
        """The numbers of rows that its first dimension allows."""
        dim = self.tensor.info.shape[0] if self.is_batched else 1
        if not isinstance(dim, Size):
            own = range(dim, dim + 1)
        elif isinstance(dim.formula, str):
            own = dim.sizes.bounds[dim.formula].allowed
        else:
            own = range(dim.interval[0], dim.interval[1] + 1)
        own = own[1:] if 0 in own else own
        return range(own.start * self.replicas, own.stop * self.replicas, own.step * self.replicas)

    @property
    def param(self) -> str | None:
        """The one that is its first dimension."""
        params = self.tensor.graph.ir.sizing_params.get(self.tensor.id)
        return params[0] if params and self.is_batched else None

    def refusal(self, rows: int, why: str, better: Sequence[int]) -> Fault:
        name, info = self.tensor.id, self.tensor.info
        dim = info.shape[0] if self.is_batched else None
        if rows % self.replicas:
            limit, fix = f"is split evenly among {self.replicas} replicas", None
        elif isinstance(dim, Size):
            bounds = dim.sizes.bounds.get(str(dim))
            limit = f"is {info}" + (f", where {dim} is {bounds}" if bounds else "")
            fix = f"widen the bounds of `{dim}`"
        elif dim is None:
            limit, fix = f"is {info}, which is one row", "give it a first dimension for the batch"
        else:
            limit = f"is {info}"
            fix = "make its first dimension a size, which you declare as in `sizes: [batch]`"
        return unfit_batch(why, f"input `{name}` {limit}", fix, better).at(self.tensor.span)


def choose_batch(intakes: Sequence[Intake], rows: int, wanted: int | None) -> int:
    """One that leaves no row out."""
    narrowest = min(intakes, key=lambda intake: len(intake.batches))
    allowed = narrowest.batches or range(1, 2)
    usual = bisect.bisect_left(allowed, _USUAL_BATCH * narrowest.replicas)
    batch = wanted or allowed[min(usual, len(allowed) - 1)]

    def counts(batch: int) -> list[int]:
        return [min(batch, rows), (rows - 1) % batch + 1]

    def follows(intake: Intake) -> bool:
        """A param does, when the program is built for the batch, unless it was set otherwise."""
        return bool(intake.param) and batch + -batch % intake.replicas in intake.batches

    def serves(other: int) -> bool:
        return all(
            count == other and not other % x.replicas if follows(x) else count in x.batches
            for count in counts(other)
            for x in intakes
        )

    for count in counts(batch):
        for intake in intakes:
            if count not in intake.batches:
                why = f"a batch has {counted(count, 'row')}"
                if count < batch < rows:
                    why = f"{rows:,} rows in batches of {batch:,} leave a last one of {count:,}"
                sides = range(min(batch, rows), 0, -1), range(batch, rows + 1)
                nearest = [next(filter(serves, x[:_MOST_TRIED_BATCHES]), 0) for x in sides]
                raise intake.refusal(count, why, [*filter(None, nearest)])
    return min(batch, rows)
