"""Results, messages, colour, progress and exit statuses."""

from __future__ import annotations

import codecs
import io
import json
import math
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import NoReturn, TextIO, TypeVar

import click

from graphc_schema.diagnostics.diagnostic import Diagnostic, Painter, printable
from graphc_schema.diagnostics.errors import BackendError, Error, InputError, RunError
from graphc_schema.diagnostics.specs.files import cannot_write, system_reason

WRONG = 1
RUN_FAILED = 3

_Item = TypeVar("_Item")
_COLOURS = {"error": "red", "warning": "yellow", "frame": "blue", "passed": "green", "strong": None}
_SECONDS_BEFORE_PROGRESS = 0.5


def prepare_streams() -> None:
    """A name that the locale cannot spell is escaped, and does not end the command."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            is_ascii = codecs.lookup(stream.encoding).name == "ascii"
            stream.reconfigure(encoding="utf-8" if is_ascii else None, errors="backslashreplace")


def painter(stream: TextIO) -> Painter:
    if not stream.isatty() or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        return lambda text, role: text
    return lambda text, role: click.style(text, fg=_COLOURS[role], bold=True)


def print_result(result: str | bytes) -> None:
    """Standard output may be closed or full. A reader that has seen enough is no failure."""
    try:
        if isinstance(result, bytes):
            click.echo(result, nl=False)
        else:
            print(result, end="", flush=True)
    except OSError as error:
        # Python flushes again when it exits, and would report the same failure.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            raise InputError(cannot_write("<stdout>", system_reason(error)).diagnostics) from None


def print_json(data: object, indent: int = 2) -> None:
    print_result(json.dumps(data, indent=indent) + "\n")


def print_lines(lines: Iterable[str]) -> None:
    """They may hold any text: what a terminal would act on is escaped."""
    print_result("".join(f"{printable(line)}\n" for line in lines))


def say(message: str) -> None:
    print(printable(message), file=sys.stderr)


def show_diagnostics(diagnostics: Iterable[Diagnostic]) -> None:
    print(rendered(diagnostics, sys.stderr), end="", file=sys.stderr)


def rendered(diagnostics: Iterable[Diagnostic], stream: TextIO) -> str:
    paint = painter(stream)
    return "".join(f"{diagnostic.render(paint)}\n\n" for diagnostic in diagnostics)


def status_of(error: Error) -> int:
    return RUN_FAILED if isinstance(error, RunError | BackendError) else WRONG


def exit_at_once(status: int) -> NoReturn:
    """Does not wait for a thread that is still inside a numpy call."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


class ProgressBar(ExitStack):
    """Shows on a terminal, once the work has turned out to be long."""

    def __init__(self, total: int) -> None:
        super().__init__()
        self._total = total
        self._due = time.monotonic() + _SECONDS_BEFORE_PROGRESS if sys.stderr.isatty() else math.inf
        self._update: Callable[..., None] | None = None

    def show(self, done: int, description: str, remark: str = "") -> None:
        if not self._update and done < self._total and time.monotonic() > self._due:
            self._update = self._start(done, printable(description))
        if self._update:
            self._update(
                completed=done, description=printable(description), remark=printable(remark)
            )

    def _start(self, done: int, description: str) -> Callable[..., None]:
        from rich.console import Console
        from rich.progress import Progress, TextColumn

        bar = Progress(
            *Progress.get_default_columns(),
            TextColumn("{task.fields[remark]}", markup=False),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=sys.stdout.isatty(),
        )
        task = bar.add_task(description, total=self._total, completed=done, remark="")
        self.enter_context(bar)
        return partial(bar.update, task)


def with_progress(items: Iterable[_Item], total: int, description: str) -> Iterator[_Item]:
    with ProgressBar(total) as bar:
        for done, item in enumerate(items, 1):
            yield item
            bar.show(done, description)
