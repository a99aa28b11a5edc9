"""The inputs of each run of a job."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from graphc_runtime.arguments import Checked
from graphc_runtime.data.intakes import Intake, choose_batch
from graphc_runtime.data.schedule import WINDOW_BYTES, Schedule, Window
from graphc_runtime.data.sources import Sources
from graphc_runtime.feeds import Feeds
from graphc_runtime.files.rows import RowFile, row_bytes
from graphc_schema.diagnostics.errors import InputError
from graphc_schema.diagnostics.problem import raising
from graphc_schema.diagnostics.runs.feeding import unequal_rows, unreadable_feed
from graphc_schema.types import Array

if TYPE_CHECKING:
    from graphc_runtime.session import Session

_MOST_SEED = 2**32 - 1
_SAMPLE_BYTES = 1 << 18
_MOST_SAMPLES = 256


class Plan(NamedTuple):
    """What a user asks of `--each`."""

    batch: int | None = None
    epochs: int = 1
    shuffle: bool = False
    seed: int = 0

    def check(self) -> None:
        for name, least, most in (
            ("batch", 1, 2**62),
            ("epochs", 1, 2**62),
            ("seed", 0, _MOST_SEED),
        ):
            value = getattr(self, name)
            is_whole = isinstance(value, int | np.integer) and least <= value <= most
            if not is_whole and (name, value) != ("batch", None):
                reason = f"{value!r} is not a whole number from {least} to {most:,}"
                raise unreadable_feed(f"`{name}`", reason)


class Repeats:
    """The same inputs for every run."""

    intakes: Sequence[Intake] = ()
    files: Sequence[Path] = ()

    def __init__(self, session: Session, inputs: Feeds, runs: int) -> None:
        self.schedule = Schedule(runs)
        self.example = session._arguments.of(inputs)
        """Of the types that the first run takes."""

    def starting_at(self, run: int) -> Iterator[Checked]:
        return itertools.repeat(self.example, self.schedule.runs - run)

    def samples(self) -> Iterator[Array]:
        """Data by which to know these inputs again."""
        return iter(self.example)


class Batches:
    """Some inputs take the next rows of their data, and the others stay the same."""

    def __init__(self, session: Session, sources: Sources, inputs: Feeds, plan: Plan) -> None:
        ir = session._ir
        tensors = {tensor.id: tensor for tensor in ir.main.inputs}
        with raising(InputError):
            plan.check()
            if not sources.by_input:
                raise unreadable_feed("`each`", "it names no input")
            for name in sources.by_input.keys() & inputs.keys():
                raise unreadable_feed(f"input `{name}`", "it is given twice")
            self.intakes = [Intake.of(ir, tensors[k], x) for k, x in sources.by_input.items()]
            data = sources.rows({name: x.dtype for name, x in ir.inputs.items()})
            self._rows = {name: _at_hand(rows) for name, rows in data.items()}
            rows = self._count_rows()
            batch = choose_batch(self.intakes, rows, plan.batch and int(plan.batch))
        size = max(sum(intake.row_bytes for intake in self.intakes), 1)
        seed = int(plan.seed) if plan.shuffle else None
        self.schedule = Schedule(rows, batch, int(plan.epochs), seed, size)
        self.files: Sequence[Path] = sources.files
        self._reading = threading.Lock()
        """A checkpoint takes samples while another thread reads ahead, from the same streams."""
        self._places = [ir.main.inputs.index(intake.tensor) for intake in self.intakes]
        # The batches of one length are alike, so they are checked once.
        arguments, lengths = session._arguments, (batch, self.schedule.last_batch)
        self._blank = {n: arguments.of({**inputs, **self._zeros(n)}) for n in lengths}
        self.example = self._blank[batch]

    def _count_rows(self) -> int:
        origins = {int(self._rows[x.tensor.id].shape[0]): x.source.origin for x in self.intakes}
        if len(origins) > 1:
            raise unequal_rows((origin, count) for count, origin in origins.items())
        [(count, origin)] = origins.items()
        if not count:
            raise unreadable_feed(origin, "it has no rows")
        return count

    def _zeros(self, rows: int) -> dict[str, Array]:
        return {
            x.tensor.id: np.broadcast_to(np.zeros((), x.tensor.info.dtype.numpy), x.shape(rows))
            for x in self.intakes
        }

    def starting_at(self, run: int) -> Iterator[Checked]:
        schedule = self.schedule
        windows: Iterator[list[Array]] = map(self._load, self._windows_from(run))
        # For rows in order, the system reads ahead.
        if schedule.seed is not None and schedule.rows > schedule.window_rows:
            windows = _read_ahead(windows)
        return itertools.chain.from_iterable(map(self._cut, windows))

    def _windows_from(self, run: int) -> Iterator[Window]:
        schedule = self.schedule
        first_epoch, skipped = divmod(run, schedule.runs_per_epoch)
        skipped *= schedule.batch
        for epoch in range(first_epoch, schedule.epochs):
            for window in schedule.windows(epoch):
                if skipped < (length := sum(map(len, window.pieces))):
                    yield window.without_first(skipped)
                skipped = max(skipped - length, 0)

    def _load(self, window: Window) -> list[Array]:
        """The rows of each input, in the order of the runs."""
        pieces, order = window

        def load(intake: Intake, rows: Any) -> Array:
            conformed = partial(
                intake.source.conformed, name=intake.tensor.id, dtype=intake.tensor.info.dtype
            )
            if order is None:
                return conformed(rows[pieces[0].start : pieces[0].stop])
            if isinstance(rows, np.ndarray):
                return conformed(rows[window.rows])
            if isinstance(rows, RowFile):
                return conformed(rows.take(pieces).take(order, 0))
            return np.concatenate([conformed(rows[x.start : x.stop]) for x in pieces])[order]

        with self._reading, raising(InputError):
            return [load(intake, self._rows[intake.tensor.id]) for intake in self.intakes]

    def _cut(self, arrays: Sequence[Array]) -> Iterator[Checked]:
        batch = self.schedule.batch
        whole, rest = divmod(len(arrays[0]), batch)
        for start, runs, rows in ((0, whole, batch), (whole * batch, min(rest, 1), rest)):
            stacks = [
                (place, array[start : start + runs * rows].reshape(runs, *intake.shape(rows)))
                for place, array, intake in zip(self._places, arrays, self.intakes, strict=True)
                if runs
            ]
            for run in range(runs):
                arguments = Checked(self._blank[rows])
                for place, stack in stacks:
                    arguments[place] = stack[run, ...]
                yield arguments

    def samples(self) -> Iterator[Array]:
        """Of large data, stretches that are evenly spread."""
        yield from (x for place, x in enumerate(self.example) if place not in self._places)
        rows, step = range(self.schedule.rows), max(_SAMPLE_BYTES // self.schedule.row_bytes, 1)
        starts = rows[::step]
        for start in [*starts[:: -(-len(starts) // _MOST_SAMPLES)], starts[-1]]:
            yield from self._load(Window((rows[start : start + step],)))


def _at_hand(rows: Any) -> Any:
    """A small file, as of labels, is read once."""
    is_small = isinstance(rows, RowFile) and len(rows) * row_bytes(rows) <= WINDOW_BYTES
    return rows[:] if is_small else rows


def _read_ahead(windows: Iterator[list[Array]]) -> Iterator[list[Array]]:
    """Another thread gets the next one ready while the runs use this one."""
    from concurrent.futures import ThreadPoolExecutor

    def read() -> list[Array]:
        return next(windows, [])

    with ThreadPoolExecutor(1) as reader:
        following = reader.submit(read)
        while window := following.result():
            following = reader.submit(read)
            yield window
