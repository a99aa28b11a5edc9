"""Reads the two examples of a manual page, and follows them as a reader would.

The fences after "This fails:" and after "Corrected:" are steps, taken in order in one folder:

- A `console` fence holds `graphc` or `mpiexec` commands, and a `python` fence is a script. The
  scripts of a page share their names.
- Any other fence is a file: `spec.yaml`, unless a caption such as "`lib.yaml`:" stands above it.

The correction shows only what changes. If it shows no command, the last one of the failing
example is run again. A page with no command at all means `graphc check spec.yaml`.
"""

import re
import shlex
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from click.testing import CliRunner

import graphc
from graphc.cli import main
from tests.runtime.replicas.launching import GRAPHC, mpiexec

_FENCE = re.compile(
    r"^(?:`(?P<file>[^`\n]+)`:\n\n)?(?P<ticks>```+)(?P<language>\w+)\n(?P<text>.*?)^(?P=ticks)$",
    re.MULTILINE | re.DOTALL,
)
_DIAGNOSTIC = re.compile(r"^(?:error|warning)\[G\d{4}\].*(?:\n.+)*", re.MULTILINE)


class Outcome(NamedTuple):
    failed: bool = False
    output: str = ""

    @property
    def diagnostics(self):
        return _DIAGNOSTIC.findall(self.output)


class File(NamedTuple):
    name: str
    text: str

    def take(self, names):
        Path(self.name).parent.mkdir(exist_ok=True)
        Path(self.name).write_text(self.text, encoding="utf-8")
        return Outcome()


class Script(NamedTuple):
    text: str

    def take(self, names):
        try:
            exec(self.text, names)
        except graphc.Error as error:
            return Outcome(True, str(error))
        return Outcome()


class Command(NamedTuple):
    line: str

    def take(self, names):
        prompt, program, *arguments = shlex.split(self.line)
        if program == "mpiexec":
            programs = {"graphc": GRAPHC, "python": [sys.executable]}
            done = mpiexec(*(part for word in arguments for part in programs.get(word, [word])))
            # The launcher adds words of its own, below a rule.
            return Outcome(done.returncode != 0, done.stdout + done.stderr.partition("-" * 20)[0])
        assert (prompt, program) == ("$", "graphc")
        if "--timeout" in arguments:
            # A run that outlasts its timeout may end the whole process.
            done = subprocess.run(
                [sys.executable, "-m", "graphc", *arguments], capture_output=True, encoding="utf-8"
            )
            return Outcome(done.returncode != 0, done.stdout + done.stderr)
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        return Outcome(result.exit_code != 0, result.output)


def examples_of(page):
    """The steps of the failing example, and those of its correction."""
    _, examples = page.text.split("\n\nThis fails:\n\n")
    failing, corrected = map(_steps, examples.split("\n\nCorrected:\n\n"))
    if not _commands(failing):
        failing.append(Command("$ graphc check spec.yaml"))
    if not _commands(corrected):
        corrected.append(_commands(failing)[-1])
    return failing, corrected


def follow(steps, names):
    outcomes = [step.take(names) for step in steps]
    return Outcome(
        any(outcome.failed for outcome in outcomes),
        "\n\n".join(outcome.output for outcome in outcomes),
    )


def _steps(markdown):
    assert not _FENCE.sub("", markdown).strip(), "an example is only fences and their captions"
    steps = []
    for fence in _FENCE.finditer(markdown):
        if fence["language"] == "console":
            steps += map(Command, fence["text"].splitlines())
        elif fence["language"] == "python":
            steps.append(Script(fence["text"]))
        else:
            steps.append(File(fence["file"] or "spec.yaml", fence["text"]))
    return steps


def _commands(steps):
    return [step for step in steps if isinstance(step, Command)]
