"""Makes the runs of a job, and gathers, logs and saves what comes of them."""

from __future__ import annotations

import hashlib
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from graphc_runtime.data.batches import Batches, Repeats
from graphc_runtime.data.checkpoints import Checkpoint, Checkpoints
from graphc_runtime.data.gathering import extended, finished, mean_of, mean_per_row
from graphc_runtime.data.layouts import Layout, check_make_a_table, layouts_of
from graphc_runtime.files.addresses import Address
from graphc_runtime.files.outputs import check_format, writing_outputs
from graphc_runtime.files.rows import RowFile, Rows, row_bytes
from graphc_runtime.files.state import checksum_of
from graphc_runtime.timeouts import NEVER, Deadline, check_seconds
from graphc_schema.atomic import check_writable
from graphc_schema.diagnostics.errors import Error, InputError, RunError
from graphc_schema.diagnostics.problem import raising
from graphc_schema.diagnostics.specs.files import cannot_write
from graphc_schema.types import Array

if TYPE_CHECKING:
    from graphc_runtime.data.log import Log
    from graphc_runtime.session import Session

_SECONDS_BETWEEN_REPORTS = 0.1
_USUAL_SECONDS_BETWEEN_CHECKPOINTS = 10.0
_MOST_SHARE_OF_CHECKPOINTS = 0.02
_MOST_PENDING_BYTES = 1 << 20
_MOST_PENDING_RUNS = 1024


class Progress(NamedTuple):
    """How far a job has come."""

    run: int
    runs: int
    epoch: int
    epochs: int
    means: dict[str, float]
    """Of each output that is one float: over the latest runs, or over an epoch that has ended."""
    ends_epoch: bool


class Keeping(NamedTuple):
    """What a job keeps, and where."""

    output: Path | None = None
    log: Path | None = None
    checkpoints: Path | None = None
    checkpoint_every: float | None = None
    allow_non_finite: bool = False
    most_bytes: float = math.inf
    """Of an output that grows past this, only the last value is given."""

    def check(self, read: Sequence[Path]) -> None:
        check_seconds(self.checkpoint_every, "`checkpoint_every`")
        for path in filter(None, (self.output, self.log)):
            if path.exists() and any(map(path.samefile, read)):
                raise cannot_write(path, "that would overwrite the data")
        if self.output and self.log and self.output.resolve() == self.log.resolve():
            raise cannot_write(self.log, "the outputs would overwrite the log")


class _Tally(NamedTuple):
    """It is replaced in one step, so that no interrupt finds a run half counted."""

    done: int
    gathered: Mapping[str, RowFile]
    pending: list[dict[str, Array]]
    """The outputs of the runs since."""


class Job:
    """A block that ends well removes the job's checkpoint, so save its results within. An interrupt
    or a timeout leaves one. Jobs with the same folder of checkpoints must take turns."""

    def __init__(self, session: Session, feed: Batches | Repeats, keeping: Keeping) -> None:
        self._session, self._feed, self._keeping = session, feed, keeping
        self._ir, self._schedule, self.runs = session._ir, feed.schedule, feed.schedule.runs
        self.is_first = session._ranks.index == 0
        self._as_table = bool(keeping.output and Address(keeping.output).is_table)
        with raising(InputError):
            layouts = layouts_of(self._ir, feed.intakes, feed.schedule) if feed.intakes else {}
            keeping.check(feed.files)
            if keeping.output:
                check_format(keeping.output, self._ir.outputs)
                if self.is_first:
                    check_writable(keeping.output)
                if self._as_table:
                    check_make_a_table(layouts, keeping.output)
        scalars = {name: info for name, info in self._ir.outputs.items() if not info.shape}
        self._scalars = list(scalars)
        self._floats = [name for name, info in scalars.items() if info.dtype.is_float]
        logged = {name: Layout(info) for name, info in scalars.items() if keeping.log}
        self._layouts = (layouts or logged) if self.is_first else {}
        self._log: Log | None = None
        if keeping.log and self.is_first:
            from graphc_runtime.data import log

            self._log = log.Log(keeping.log, self._schedule, bool(feed.intakes))
        self._tally = _Tally(0, {}, [])
        self._newest: tuple[int, dict[str, Array], dict[str, Array]] = -1, {}, {}
        """A run's number, outputs and updates, noted before any of them takes effect."""
        self._checkpoints: Checkpoints | None = None
        self._deadline = NEVER
        self._report_due = self._checkpoint_due = 0.0
        self.saved = 0
        """The runs that its checkpoint has behind it."""

    @property
    def done(self) -> int:
        return self._tally.done

    @property
    def keeps_checkpoints(self) -> bool:
        return self._checkpoints is not None

    def __enter__(self) -> Self:
        session = self._session
        root = self._keeping.checkpoints if self.runs > 1 else None
        if root and (found := session._ranks.on_first("resumed", partial(self._resume, root))):
            self.saved, variables = found
            self._tally = self._tally._replace(done=self.saved)
            with session._lock:
                session._variables._give(variables)
        session._expect(self._feed.example, self.runs, must_repeat=root is not None)
        return self

    def _resume(self, root: Path) -> tuple[int, Mapping[str, Array]] | None:
        with raising(InputError):
            check_writable(root / "job")
            with self._session._variables._held() as variables:
                start = checksum_of(variables)
            self._checkpoints = Checkpoints(root, self._ir, partial(self._digest, start))
            if not (latest := self._checkpoints.latest()):
                return None
        self._tally = _Tally(latest.done, latest.gathered, [])
        return latest.done, latest.variables

    def notices(self) -> Iterator[str]:
        """Of the checkpoints of other jobs, unless it has found its own."""
        for folder in self._checkpoints.others() if self._checkpoints and not self.saved else ():
            yield f"{folder} is of another program, state, data or options, and is left as it is"

    def _digest(self, start: str) -> str:
        from graphc_schema.ir.formats.digest import digest_of

        kept = [*self._layouts], self._keeping.most_bytes
        facts = (
            digest_of(self._ir),
            start,
            self._schedule,
            [x.tensor.id for x in self._feed.intakes],
            kept,
        )
        digest = hashlib.sha256(ascii(facts).encode())
        for sample in self._feed.samples():
            digest.update(ascii(sample.shape).encode() + sample.tobytes())
        return digest.hexdigest()[:16]

    def run(self, timeout: float | None, on_progress: Callable[[Progress], object]) -> None:
        """`timeout` is for all the runs together."""
        session, room, due = self._session, 1, 0.0
        self._plan_checkpoint(0)
        with Deadline(timeout) as self._deadline:
            for number, inputs in enumerate(self._feed.starting_at(self.done), self.done):
                with session._lock:
                    outputs, updates = session._compute(inputs, self._deadline, keeps_updates=True)
                    self._newest = number, outputs, updates
                    session._variables._replace(updates)
                    self._tally.pending.append(outputs)
                room -= 1
                if not room or time.monotonic() > due:
                    room = self._pause(on_progress)
                    due = min(self._report_due, self._checkpoint_due)

    def _pause(self, on_progress: Callable[[Progress], object]) -> int:
        """Gives the number of runs until the next one."""
        latest, per_epoch = self._tally.pending, self._schedule.runs_per_epoch
        self._gather()
        done, now = self.done, time.monotonic()
        if now > self._report_due or done % per_epoch == 0:
            self._extend_log()
            on_progress(self._progress(latest))
            self._report_due = time.monotonic() + _SECONDS_BETWEEN_REPORTS
        if now > self._checkpoint_due:
            self._save_checkpoint()
            self._plan_checkpoint(time.monotonic() - now)
        fitting = _MOST_PENDING_BYTES // (sum(x.nbytes for x in latest[-1].values()) + 1)
        return min(fitting + 1, _MOST_PENDING_RUNS, per_epoch - done % per_epoch)

    def _gather(self) -> None:
        done, gathered, pending = self._tally
        if pending:
            layouts = {k: x for k, x in self._layouts.items() if k in gathered or not done}
            kept = {
                name: rows
                for name, rows in extended(gathered, layouts, pending).items()
                if name in self._scalars or len(rows) * row_bytes(rows) <= self._keeping.most_bytes
            }
            self._tally = _Tally(done + len(pending), kept, [])

    def _progress(self, latest: list[dict[str, Array]]) -> Progress:
        schedule, (done, gathered, _) = self._schedule, self._tally
        epoch, rest = divmod(done - 1, schedule.runs_per_epoch)
        ends_epoch = bool(self._feed.intakes and rest + 1 == schedule.runs_per_epoch)
        means = {
            name: mean_per_row(gathered[name], range(done - rest - 1, done), schedule)
            if ends_epoch and self.is_first
            else mean_of(np.array([outputs[name] for outputs in latest]))
            for name in self._floats
        }
        return Progress(done, schedule.runs, epoch + 1, schedule.epochs, means, ends_epoch)

    def _extend_log(self) -> None:
        if self._log and self.done:
            self._log.extend_to(self.done, {x: self._tally.gathered[x] for x in self._scalars})

    def _plan_checkpoint(self, seconds_to_save: float) -> None:
        usual = max(
            _USUAL_SECONDS_BETWEEN_CHECKPOINTS, seconds_to_save / _MOST_SHARE_OF_CHECKPOINTS
        )
        self._checkpoint_due = time.monotonic() + (self._keeping.checkpoint_every or usual)

    def _save_checkpoint(self) -> None:
        """Variables that have diverged do not replace the last that had not."""
        if self._checkpoints and 0 < self.done < self.runs:
            with self._session._variables._held() as variables, raising(InputError):
                if self._keeping.allow_non_finite or not self._session._spoilt(variables):
                    self._checkpoints.save(Checkpoint(self.done, variables, self._tally.gathered))
                    self.saved = self.done

    @property
    def cut_short(self) -> list[str]:
        """The outputs that have passed `most_bytes`."""
        return [name for name in self._layouts if name not in self._tally.gathered]

    @contextmanager
    def writing(self) -> Iterator[dict[str, Rows]]:
        """The outputs: of all runs over data, and otherwise of the last. Their file takes its place
        only if the block succeeds."""
        gathered = self._tally.gathered if self._feed.intakes else {}
        joined = finished(gathered, self._layouts, self._schedule, self._as_table)
        outputs: dict[str, Rows] = {**self._newest[1], **joined}
        path = self._keeping.output if self.is_first else None
        with writing_outputs(path, outputs) if path else nullcontext():
            yield outputs

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None:
            if self._checkpoints:
                self._checkpoints.remove()
            return
        number, outputs, updates = self._newest
        if number == self._tally.done + len(self._tally.pending):
            self._session._variables._replace(updates)
            self._tally.pending.append(outputs)
        # What has stopped the job is what to report.
        with suppress(Error):
            self._gather()
            if isinstance(error, KeyboardInterrupt) or self._deadline.passed:
                self._save_checkpoint()
            self._extend_log()
        if isinstance(error, RunError) and self._feed.intakes and self.done < self.runs:
            _add_note(error, self._place_of(self.done))
        if self._checkpoints and self.saved:
            folder = self._checkpoints.folder
            _add_note(error, f"`{folder}` holds a checkpoint after run {self.saved:,}")

    def _place_of(self, run: int) -> str:
        schedule = self._schedule
        rows = range(1, schedule.rows + 1)[run % schedule.runs_per_epoch * schedule.batch :]
        first, last = rows[0], rows[: schedule.batch][-1]
        taken = f"row {first:,}" if first == last else f"the rows {first:,} to {last:,}"
        place = f"in run {run + 1:,} of {self.runs:,}"
        return f"{place}, on {taken} of the data" if schedule.seed is None else place


def _add_note(error: BaseException, note: str) -> None:
    if isinstance(error, Error) and error.diagnostics:
        last = error.diagnostics[-1]
        error.diagnostics[-1] = replace(last, notes=(*last.notes, note))
    else:
        error.add_note(note)
