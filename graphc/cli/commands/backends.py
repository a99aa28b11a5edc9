"""`graphc backends`."""

from __future__ import annotations

from collections import Counter
from typing import Any

import click

from graphc.cli import options
from graphc.cli.terminal import WRONG, print_json, print_lines
from graphc.tools.columns import aligned

# The reason and the way out, for problems whose own words are too long for a line.
_IN_BRIEF = {
    "G0822": "{help}",
    "G1401": "no Poplar SDK; install it, and name its Python with `--ipu-python`",
    "G1402": "no IPUs; `ipu-model` needs none",
    "G1501": "no C compiler; install gcc or clang, or name one in CC",
}


@click.command()
@click.option("--check", metavar="NAME", help="Run the conformance tests on this back end.")
@click.option("--only", metavar="PATTERN", help="Check the cases that match, such as '*/f32'.")
@options.ipu_python
@options.json("Print a list of objects.")
def backends(check: str | None, only: str | None, wants_json: bool, **given: object) -> None:
    """Say which back ends can run here, and what the others lack."""
    from graphc_runtime.backends.registry import availability, backend_names

    if check is not None:
        own = {key: value for key, value in given.items() if value is not None}
        return _check(check, only or "*", own, wants_json)
    if only is not None:
        raise click.UsageError("--only needs --check")
    statuses = [availability(name, given) for name in backend_names()]
    if wants_json:
        return print_json(statuses)
    return print_lines(aligned(([x["name"], _verdict(x)] for x in statuses), indent=0))


def _check(name: str, only: str, own: dict[str, object], wants_json: bool) -> None:
    from graphc.tools.conformance.running import NO_CASE, verdicts

    found = []
    for verdict in verdicts(name, only, own):
        found.append(verdict)
        if verdict.status != "passed" and not wants_json:
            print_lines([f"{verdict.status:7}  {verdict.name}: {verdict.reason}"])
    if not found:
        raise click.UsageError(NO_CASE.format(only))
    counts = Counter(verdict.status for verdict in found)
    if wants_json:
        print_json([verdict._asdict() for verdict in found])
    else:
        print_lines([", ".join(f"{counts[x]} {x}" for x in ("passed", "refused", "failed"))])
    if counts["failed"] or not counts["passed"]:
        click.get_current_context().exit(WRONG)


def _verdict(status: dict[str, Any]) -> str:
    if status["available"]:
        return f"available: {status['summary']}"
    return f"not available: {lack_of(status)}"


def lack_of(status: dict[str, Any]) -> str:
    problem = status["problems"][0]
    words = _IN_BRIEF.get(problem["code"], "{message}; {help}" if problem["help"] else "{message}")
    return words.format_map(problem)
