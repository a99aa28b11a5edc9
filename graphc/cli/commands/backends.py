"""`graphc backends`."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import click

from graphc.cli.options import ipu_python_option
from graphc.cli.printing import print_lines, print_result
from graphc_schema.diagnostics.diagnostic import Diagnostic
from graphc_schema.diagnostics.errors import BackendError


class _Status(NamedTuple):
    name: str
    summary: str
    details: Mapping[str, object] = {}
    problems: Sequence[Diagnostic] = ()

    def to_dict(self) -> dict[str, object]:
        return {
            "name": self.name,
            "summary": self.summary,
            "available": not self.problems,
            "details": dict(self.details),
            "problems": [problem.to_dict() for problem in self.problems],
        }

    def lines(self, width: int) -> Iterator[str]:
        verdict, margin = "not available" if self.problems else "available", " " * width
        yield f"{self.name:<{width}}{verdict}: {self.summary}"
        for key, value in self.details.items():
            yield f"{margin}{key}: {', '.join(value) if isinstance(value, list) else value}"
        for problem in self.problems:
            yield f"{margin}{problem.message} ({problem.code})"
            yield from (f"{margin}note: {note}" for note in problem.notes)
            if problem.help:
                yield f"{margin}help: {problem.help}"


@click.command()
@ipu_python_option
@click.option("--json", "wants_json", is_flag=True, help="Print a list of objects.")
def backends(wants_json: bool, **options: object) -> None:
    """Say which back ends can run here, and what the others lack."""
    statuses = list(_statuses(options))
    if wants_json:
        print_result(json.dumps([status.to_dict() for status in statuses], indent=2) + "\n")
        return
    width = max(len(status.name) for status in statuses) + 2
    print_lines(line for status in statuses for line in status.lines(width))


def _statuses(options: Mapping[str, object]) -> Iterator[_Status]:
    from graphc_runtime.backends.registry import BACKENDS

    for name, backend in BACKENDS.items():
        own = {key: value for key, value in options.items() if key in backend.options}
        try:
            backend.prepare(**own)
            yield _Status(name, backend.summary, backend.describe(**own))
        except BackendError as error:
            yield _Status(name, backend.summary, problems=error.diagnostics)
