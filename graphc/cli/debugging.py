"""`graphc run --watch`, `--check-nan` and `--profile`."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

import click

from graphc.cli.options import Running, grouped
from graphc.cli.terminal import print_result
from graphc.tools.columns import aligned
from graphc_schema.diagnostics.wording import counted, shorten

if TYPE_CHECKING:
    from graphc.program import Program
    from graphc.tools.debugging.reporting import Watched
    from graphc.tools.debugging.session import DebugSession, LineTime

_MOST_PROFILED_LINES = 30


class Debugging(NamedTuple):
    watch: Sequence[str]
    check_nan: bool
    profile: bool
    keeps_off_stdout: bool = False

    @property
    def is_wanted(self) -> bool:
        return self.runs_as_written or self.profile

    @property
    def runs_as_written(self) -> bool:
        """Whether the session builds its own program, which no pass has changed."""
        return bool(self.watch or self.check_nan)

    def fitted(self, running: Running) -> Running:
        """With the back end that will run."""
        if self.is_wanted and running.mpi:
            raise click.UsageError(
                "--watch, --check-nan and --profile run in one process; leave out --mpi"
            )
        if self.is_wanted and running.backend not in ("auto", "numpy", "interpreter", "native"):
            raise click.UsageError(
                "--watch, --check-nan and --profile use the interpreter or native; "
                "leave out --backend, or name one of those"
            )
        is_interpreted = self.is_wanted and running.backend != "native"
        return running._replace(backend="interpreter") if is_interpreted else running

    @contextmanager
    def session(self, program: Program, running: Running) -> Iterator[DebugSession]:
        """Prints the profile after a failure too, such as a timeout."""
        with program.debug(
            self.watch, check_nan=self.check_nan, on_value=self._show, backend=running.backend
        ) as session:
            try:
                yield session
            finally:
                if self.profile and (times := session.profile):
                    self._print("".join(f"{line}\n" for line in _table(times)))

    def _show(self, watched: Watched) -> None:
        from graphc.cli.outputs import as_text

        notes = [] if watched.replica is None else [f"replica {watched.replica}"]
        notes += [f"trip {trip}" for trip in watched.trips]
        name = f"{watched.path} ({', '.join(notes)})" if notes else watched.path
        self._print(as_text({name: watched.value}))

    def _print(self, text: str) -> None:
        if self.keeps_off_stdout:
            print(text, end="", file=sys.stderr)
        else:
            print_result(text)


debugging_options = grouped(
    "debugging",
    Debugging,
    click.option(
        "--watch",
        multiple=True,
        metavar="PATH",
        help="Print a value each time that it is computed, as in --watch my_loop.x.",
    ),
    click.option(
        "--check-nan", is_flag=True, help="Stop at the first op that makes a NaN or an infinity."
    ),
    click.option("--profile", is_flag=True, help="Print the time spent on each line of the spec."),
)


def _table(times: Sequence[LineTime]) -> Iterator[str]:
    total = sum(time.seconds for time in times)
    shown, rest = times[:_MOST_PROFILED_LINES], times[_MOST_PROFILED_LINES:]

    is_counted = times[0].ops is not None

    def row(group: Sequence[LineTime], place: str, text: str = "") -> list[str]:
        seconds, ops = sum(time.seconds for time in group), sum(time.ops or 0 for time in group)
        share = f"{seconds / (total or 1):.1%}"
        return [f"{seconds * 1000:,.2f}", share, *[f"{ops:,}"] * is_counted, place, text]

    rows = [row([t], f"{t.file}:{t.line}" if t.line else "", shorten(t.text, 60)) for t in shown]
    if rest:
        rows.append(row(rest, counted(len(rest), "other line")))
    numbers = ["ms", "share", *["ops"] * is_counted]
    backend = "the interpreter" if is_counted else "native"
    yield f"profile: {total * 1000:,.2f} ms in ops, on {backend}"
    yield from aligned([[*numbers, "line", ""], *rows], right=range(len(numbers)))
