"""`graphc check`."""

from __future__ import annotations

import json
import sys
from collections.abc import Hashable
from pathlib import Path

import click

from graphc.cli.discovery import find_specs
from graphc.cli.options import FILE, spec_options
from graphc.cli.terminal import WRONG, say, show_diagnostics, with_progress
from graphc_schema.diagnostics.diagnostic import Diagnostic
from graphc_schema.diagnostics.files import no_specs
from graphc_schema.diagnostics.wording import counted


@click.command()
@click.argument("paths", nargs=-1, required=True, type=FILE)
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "json"]),
    default="text",
    show_default=True,
    help="How to print the diagnostics.",
)
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@spec_options
def check(
    paths: tuple[Path, ...], form: str, strict: bool, params: dict[str, str], root: Path | None
) -> None:
    """Report what is wrong in the specs at PATHS. Writes nothing and runs nothing."""
    from graphc import api

    specs = find_specs(paths)
    # A library's mistake is met once for each spec that imports it.
    found: dict[Hashable, Diagnostic] = {}
    for path in with_progress(specs, len(specs), "checking"):
        for diagnostic in api.check(path, params, root=root):
            found.setdefault(
                (diagnostic.code, str(diagnostic.span), diagnostic.message), diagnostic
            )
    diagnostics = list(found.values()) if specs else no_specs(paths).diagnostics
    if form == "json":
        print(json.dumps([diagnostic.to_dict() for diagnostic in diagnostics], indent=2))
    else:
        show_diagnostics(diagnostics, sys.stdout)
    errors = sum(diagnostic.severity == "error" for diagnostic in diagnostics)
    warnings = len(diagnostics) - errors
    say(
        f"checked {counted(len(specs), 'spec')}: {counted(errors, 'error')}, "
        f"{counted(warnings, 'warning')}"
    )
    if errors or (strict and warnings):
        sys.exit(WRONG)
