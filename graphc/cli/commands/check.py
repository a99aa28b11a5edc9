"""`graphc check`."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Hashable, Sequence
from pathlib import Path

import click

from graphc.cli import options
from graphc.cli.terminal import WRONG, print_lines, print_result, rendered, say, with_progress
from graphc.tools.discovery import find_specs, shared_out
from graphc_schema.diagnostics.diagnostic import Diagnostic
from graphc_schema.diagnostics.specs.files import no_specs
from graphc_schema.diagnostics.wording import counted


@click.command()
@click.argument("paths", nargs=-1, required=True, type=options.FILE)
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "json", "github", "sarif"]),
    default="text",
    show_default=True,
    help="How to print the diagnostics.",
)
@click.option(
    "--target", type=click.Choice(["ipu"]), help="Also check what this device can run and hold."
)
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@options.only_specs
@options.building
def check(
    paths: tuple[Path, ...],
    form: str,
    target: str | None,
    strict: bool,
    only_specs: bool,
    building: options.Building,
) -> None:
    """Report what is wrong in the specs at PATHS. Writes nothing and runs nothing."""
    from graphc.checking import findings

    specs = find_specs(paths, only_specs=only_specs)
    params_of = shared_out(building.params, specs, building.root)
    # A library's mistake is met once for each spec that imports it.
    found: dict[Hashable, Diagnostic] = {}
    reports: list[str] = []
    for path in with_progress(specs, len(specs), "checking"):
        diagnostics, report = findings(path, params_of[path], building.root, target)
        reports += [f"{path}:", *(f"  {line}" for line in report)] if report else []
        for diagnostic in diagnostics:
            place = os.path.realpath(diagnostic.file or path), diagnostic.line, diagnostic.column
            found.setdefault((diagnostic.code, diagnostic.message, place), diagnostic)
    diagnostics = list(found.values()) if specs or only_specs else no_specs(paths).diagnostics
    print_result(_formatted(diagnostics, form))
    if form == "text":
        print_lines(reports)
    else:
        # The other formats are read by programs, which expect nothing but diagnostics.
        for line in reports:
            say(line)
    errors = sum(diagnostic.severity == "error" for diagnostic in diagnostics)
    warnings = len(diagnostics) - errors
    totals = f"{counted(errors, 'error')}, {counted(warnings, 'warning')}"
    say(f"checked {counted(len(specs), 'spec')}: {totals}")
    if errors or (strict and warnings):
        sys.exit(WRONG)


def _formatted(diagnostics: Sequence[Diagnostic], form: str) -> str:
    if form == "text":
        return rendered(diagnostics, sys.stdout)
    if form == "json":
        return json.dumps([diagnostic.to_dict() for diagnostic in diagnostics], indent=2) + "\n"
    if form == "github":
        from graphc.tools.reports.github import github_annotation

        return "".join(f"{github_annotation(diagnostic)}\n" for diagnostic in diagnostics)
    from graphc.tools.reports.sarif import sarif_log

    return json.dumps(sarif_log(diagnostics), indent=2) + "\n"
