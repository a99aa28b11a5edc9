"""`graphc backends`."""

from __future__ import annotations

from typing import Any

import click

from graphc.cli import options
from graphc.cli.terminal import print_json, print_lines
from graphc.tools.columns import aligned

# The reason and the way out, for problems whose own words are too long for a line.
_IN_BRIEF = {
    "G0822": "a package is missing; {help}",
    "G1401": "no Poplar SDK; install it, and name its Python with `--ipu-python`",
    "G1402": "no IPUs; `ipu-model` needs none",
    "G1501": "no C compiler; install gcc or clang, or name one in CC",
}


@click.command()
@options.ipu_python
@options.json("Print a list of objects.")
def backends(wants_json: bool, **given: object) -> None:
    """Say which back ends can run here, and what the others lack."""
    from graphc_runtime.backends.registry import BACKENDS, availability

    statuses = [availability(name, given) for name in BACKENDS]
    if wants_json:
        print_json(statuses)
    else:
        print_lines(aligned(([status["name"], _verdict(status)] for status in statuses), indent=0))


def _verdict(status: dict[str, Any]) -> str:
    if status["available"]:
        return f"available: {status['summary']}"
    return f"not available: {lack_of(status)}"


def lack_of(status: dict[str, Any]) -> str:
    problem = status["problems"][0]
    words = _IN_BRIEF.get(problem["code"], "{message}; {help}" if problem["help"] else "{message}")
    return words.format_map(problem)
