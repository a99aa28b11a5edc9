"""How the values that an output has in the runs of a job make one array."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from graphc_runtime.analysis.batch_axes import batch_axes
from graphc_runtime.data.intakes import Intake
from graphc_runtime.data.schedule import Schedule
from graphc_schema.diagnostics.runs.feeding import unfit_outputs, unjoinable_output
from graphc_schema.ir.module import Ir
from graphc_schema.ir.tensor import Tensor
from graphc_schema.types import Array, Dim, Size, TensorInfo


class Layout(NamedTuple):
    info: TensorInfo
    """In one replica."""
    axis: int | None = None
    """Along which the values are joined. With None, they are stacked."""
    is_per_row: bool = False
    """Whether it has an element along that axis for each row of the data."""
    is_split: bool = False
    """Whether each replica has its own rows."""

    @property
    def is_scalar(self) -> bool:
        return not self.info.shape

    def rows_of(self, values: Sequence[Array]) -> Array:
        """Of some runs, with the axis that grows in front."""
        if self.axis is None:
            return np.array(values)
        parts = [part for value in values for part in value] if self.is_split else values
        return np.moveaxis(np.concatenate(parts, self.axis), self.axis, 0)


def layouts_of(ir: Ir, intakes: Sequence[Intake], schedule: Schedule) -> dict[str, Layout]:
    batched = [intake for intake in intakes if intake.is_batched]
    # Where inputs differ, an axis is taken to be of those that replicas split.
    by_length = {x.tensor.info.shape[0]: x for x in sorted(batched, key=lambda x: x.replicas)}
    varying = {name for dim in by_length if isinstance(dim, Size) for name in dim.names}
    stemming: list[set[int]] = [set() for _ in ir.outputs]
    for length in by_length:
        if isinstance(length, int):
            inputs = [x.tensor for x in batched if x.tensor.info.shape[0] == length]
            for axes, more in zip(stemming, batch_axes(ir.main, inputs), strict=True):
                axes |= more

    def layout(name: str, tensor: Tensor, fixed: Collection[int]) -> Layout:
        info = tensor.info
        changing = [at for at, dim in enumerate(info.shape) if _changes(dim, varying)]
        if len(axes := changing or sorted(fixed)) != 1:
            is_found = any(_changes(dim, set()) for dim in info.shape)
            if changing and schedule.runs > 1 and (is_found or schedule.rows % schedule.batch):
                raise unjoinable_output(name, info, is_found).at(tensor.span)
            return Layout(info)
        intake = by_length.get(info.shape[axes[0]])
        is_split = bool(intake and intake.replicas > 1)
        has_replica_axis = ir.target.replicas > 1 and not is_split
        return Layout(info, axes[0] + has_replica_axis, intake is not None, is_split)

    outputs = zip(ir.output_labels, ir.main.outputs, stemming, strict=True)
    return {name: layout(name, tensor, fixed) for name, tensor, fixed in outputs}


def _changes(dim: Dim, varying: set[str]) -> bool:
    return isinstance(dim, Size) and bool(dim.found or varying.intersection(dim.names))


def check_make_a_table(layouts: Mapping[str, Layout], path: Path) -> None:
    """Beside an output for each row of the data, a run's scalar stands in each of its rows."""

    def unit(layout: Layout) -> object:
        if layout.is_per_row or layout.axis is None:
            return "row" if layout.is_per_row or (has_rows and layout.is_scalar) else "run"
        return next(dim for dim in layout.info.shape if isinstance(dim, Size))

    has_rows = any(layout.is_per_row for layout in layouts.values())
    units = {unit(layout): f"`{name}`: {layout.info}" for name, layout in layouts.items()}
    if len(units) > 1:
        first, second, *_ = units.values()
        raise unfit_outputs(path, f"{first} and {second} do not have the same rows")
