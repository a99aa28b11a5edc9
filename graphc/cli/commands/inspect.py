"""`graphc inspect`."""

from __future__ import annotations

import json
from pathlib import Path

import click

from graphc.cli.options import FILE, optimize_option, spec_options
from graphc.cli.printing import print_lines, print_result
from graphc.cli.terminal import show_diagnostics


@click.command()
@click.argument("spec", type=FILE)
@click.option("--json", "wants_json", is_flag=True, help="Print the same facts as JSON.")
@optimize_option
@spec_options
def inspect(
    spec: Path, wants_json: bool, level: int, params: dict[str, str], root: Path | None
) -> None:
    """Show the types, index maps, captures, op counts and memory of SPEC."""
    from graphc.api import load_lazily
    from graphc.tools.inspection.facts import facts_of
    from graphc.tools.inspection.text import as_lines

    program = load_lazily(spec, params, optimize=bool(level), root=root)
    show_diagnostics(program.warnings)
    facts = facts_of(program)
    if wants_json:
        print_result(json.dumps(facts, indent=1) + "\n")
    else:
        print_lines(as_lines(facts))
