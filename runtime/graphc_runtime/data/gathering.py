"""Keeps the outputs of a job's runs in temporary files, and puts them in order at its end."""

from collections.abc import Mapping, Sequence

import numpy as np

from graphc_runtime.data.layouts import Layout
from graphc_runtime.data.schedule import Schedule
from graphc_runtime.files.rows import SLAB_BYTES, RowFile, row_bytes, stretches, with_rows_at
from graphc_schema.types import Array

_MOST_BYTES_SORTED_AT_ONCE = 8 * SLAB_BYTES


def extended(
    gathered: Mapping[str, RowFile],
    layouts: Mapping[str, Layout],
    runs: Sequence[Mapping[str, Array]],
) -> dict[str, RowFile]:
    """With the outputs of more runs. Those given keep their lengths, so this can be repeated."""
    result = {}
    for name, layout in layouts.items():
        rows = layout.rows_of([outputs[name] for outputs in runs])
        old = gathered[name] if name in gathered else RowFile.temporary(rows.dtype, rows.shape[1:])
        result[name] = old.reshaped(old.shape)
        result[name].append(rows)
    return result


def mean_per_row(scalars: RowFile, runs: range, schedule: Schedule) -> float:
    """A short last batch counts for less."""
    total = rows = 0.0
    for part in stretches(runs, row_bytes(scalars)):
        weights = schedule.rows_in(part)
        total += mean_of(scalars[part.start : part.stop], weights) * weights.sum()
        rows += weights.sum()
    return float(total / rows)


def mean_of(scalars: Array, weights: Array | None = None) -> float:
    """Over runs and replicas."""
    with np.errstate(all="ignore"):
        return float(np.average(scalars.astype(np.float64), 0, weights).mean())


def finished(
    gathered: Mapping[str, RowFile],
    layouts: Mapping[str, Layout],
    schedule: Schedule,
    as_table: bool,
) -> dict[str, RowFile]:
    """What there is for each row comes in the order of the data, however that was shuffled."""
    repeats_runs = as_table and any(layout.is_per_row for layout in layouts.values())
    result = {}
    for name, rows in gathered.items():
        layout = layouts[name]
        if repeats_runs and not layout.is_per_row:
            rows = _for_each_row(rows, schedule)
        lines_are_rows = repeats_runs or (as_table and schedule.batch == 1 and layout.axis is None)
        if (layout.is_per_row or lines_are_rows) and schedule.seed is not None:
            rows = _unshuffled(rows, schedule)
        result[name] = rows if as_table else with_rows_at(rows, layout.axis or 0)
    return result


def _for_each_row(values: RowFile, schedule: Schedule) -> RowFile:
    result = RowFile.temporary(values.dtype, values.shape[1:])
    for runs in stretches(range(len(values)), row_bytes(values) * schedule.batch):
        result.append(values[runs.start : runs.stop].repeat(schedule.rows_in(runs), 0))
    return result


def _unshuffled(rows: RowFile, schedule: Schedule) -> RowFile:
    result, start = RowFile.temporary(rows.dtype, rows.shape[1:]), 0
    for epoch in range(schedule.epochs):
        for window in schedule.windows(epoch):
            assert window.order is not None
            places = np.argsort(window.order)
            fits = len(places) * row_bytes(rows) <= _MOST_BYTES_SORTED_AT_ONCE
            held = rows[start : start + len(places)] if fits else None
            for piece in window.pieces:
                for part in stretches(piece, row_bytes(rows)):
                    wanted, places = places[: len(part)], places[len(part) :]
                    singly = (range(at, at + 1) for at in start + wanted)
                    taken = rows.take([*singly]) if held is None else held[wanted]
                    result.put(epoch * schedule.rows + part.start, taken)
            start += len(window.order)
    return result
