"""`graphc run --watch`, `--check-nan` and `--profile`."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from graphc.cli.printing import print_result
from graphc.tools.columns import aligned
from graphc_schema.diagnostics.wording import counted, shorten

if TYPE_CHECKING:
    from graphc.program import Program
    from graphc.tools.debugging.observer import Watched
    from graphc.tools.debugging.session import DebugSession, LineTime

_MOST_PROFILED_LINES = 30


class Debugging(NamedTuple):
    watch: Sequence[str]
    check_nan: bool
    profile: bool
    keeps_off_stdout: bool

    @property
    def runs_as_written(self) -> bool:
        """Whether the session builds its own program, which no pass has changed."""
        return bool(self.watch or self.check_nan)

    @contextmanager
    def session(self, program: Program) -> Iterator[DebugSession]:
        """Prints the profile after a failure too, such as a timeout."""
        with program.debug(self.watch, check_nan=self.check_nan, on_value=self._show) as session:
            try:
                yield session
            finally:
                if self.profile and session.profile:
                    self._print("".join(f"{line}\n" for line in _table(session.profile)))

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


def debugging_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Gives the command `debugging`, which is None if none of these options is set."""

    @click.option(
        "--watch",
        multiple=True,
        metavar="PATH",
        help="Print a value each time that it is computed, as in --watch my_loop.x.",
    )
    @click.option(
        "--check-nan", is_flag=True, help="Stop at the first op that makes a NaN or an infinity."
    )
    @click.option("--profile", is_flag=True, help="Print the time spent on each line of the spec.")
    @wraps(command)
    def with_options(watch: tuple[str, ...], check_nan: bool, profile: bool, **others: Any) -> Any:
        if not (watch or check_nan or profile):
            return command(debugging=None, **others)
        if others["backend"] not in ("numpy", "interpreter") or others["mpi"]:
            unfit = "--mpi" if others["mpi"] else "--backend"
            raise click.UsageError(
                f"--watch, --check-nan and --profile use the interpreter; leave out {unfit}"
            )
        debugging = Debugging(watch, check_nan, profile, keeps_off_stdout=others["wants_json"])
        return command(debugging=debugging, **others)

    return with_options


def _table(times: Sequence[LineTime]) -> Iterator[str]:
    total = sum(time.seconds for time in times)
    shown, rest = times[:_MOST_PROFILED_LINES], times[_MOST_PROFILED_LINES:]

    def row(group: Sequence[LineTime], place: str, text: str = "") -> list[str]:
        seconds, ops = sum(time.seconds for time in group), sum(time.ops for time in group)
        return [f"{seconds * 1000:,.2f}", f"{seconds / (total or 1):.1%}", f"{ops:,}", place, text]

    rows = [row([t], f"{t.file}:{t.line}" if t.line else "", shorten(t.text, 60)) for t in shown]
    if rest:
        rows.append(row(rest, counted(len(rest), "other line")))
    yield f"profile: {total * 1000:,.2f} ms in ops, on the interpreter"
    yield from aligned([["ms", "share", "ops", "line", ""], *rows], right=range(3))
