"""Runs the `graphc` command in this process, in another, or on a terminal."""

import os
import pty
import re
import select
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from click.testing import CliRunner

from graphc.cli import main

COMMAND = [sys.executable, "-m", "graphc"]
ASCII_LOCALE = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
PATIENCE_SECONDS = 120
"""Only ends a test that would otherwise hang."""

COUNTER = """\
graphc: 1
params: {n: 2, scale: 1}
inputs:
  x: {type: "f32[n]", default: "ones([n])"}
  divisor: {type: i64, default: 1}
variables:
  runs: 0
updates:
  runs: runs + 1
outputs:
  y: x * scale
  count: (runs + 1) // divisor
"""

_SETTINGS = ("NO_COLOR", "FORCE_COLOR", "PYTHONUNBUFFERED", "PYTHONIOENCODING")


class Result(NamedTuple):
    status: int
    stdout: str
    stderr: str


def without_choice(text):
    """The line that names the back end which was chosen has tests of its own."""
    return re.sub(r"(?m)^ran on \w+( and \w+)?\n", "", text)


def graphc(*arguments):
    """An exception that would have been a traceback fails the test."""
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    return Result(result.exit_code, result.stdout, without_choice(result.stderr))


def failure(status, *arguments):
    """The message of a command that must fail with this status, and print no result."""
    result = graphc(*arguments)
    assert (result.status, result.stdout) == (status, ""), result.stderr
    return result.stderr


def files_in(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@contextmanager
def started(*arguments, env=None, command=COMMAND, **streams):
    settings = {name: value for name, value in os.environ.items() if name not in _SETTINGS}
    with subprocess.Popen(
        [*command, *map(str, arguments)],
        env=settings | {"TERM": "xterm"} | (env or {}),
        encoding="utf-8",
        **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def finished(process):
    stdout, stderr = process.communicate(timeout=PATIENCE_SECONDS)
    assert "Traceback" not in (stderr or "")
    return Result(process.returncode, stdout, stderr and without_choice(stderr))


def graphc_process(*arguments, **options):
    with started(*arguments, **options) as process:
        return finished(process)


class Terminal:
    """The other end of a process's standard error."""

    def __init__(self, descriptor):
        self._descriptor = descriptor
        self._shown = b""

    def read_until(self, pattern=None):
        """All that was shown so far, once the pattern has appeared or the process has ended."""
        while not (pattern and re.search(pattern.encode(), self._shown)):
            assert select.select([self._descriptor], [], [], PATIENCE_SECONDS)[0]
            try:
                chunk = os.read(self._descriptor, 4096)
            except OSError:
                break
            if not chunk:
                break
            self._shown += chunk
        return self._shown.decode(errors="replace")


@contextmanager
def on_terminal(*arguments, **options):
    ours, theirs = pty.openpty()
    try:
        with started(*arguments, stderr=theirs, **options) as process:
            os.close(theirs)
            yield process, Terminal(ours)
    finally:
        os.close(ours)
