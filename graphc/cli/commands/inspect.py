"""`graphc inspect`."""

from __future__ import annotations

from pathlib import Path

import click

from graphc.cli import options
from graphc.cli.terminal import print_json, print_lines


@click.command()
@click.argument("spec", type=options.FILE)
@options.json("Print the same facts as JSON.")
@options.optimize
@options.building
def inspect(spec: Path, wants_json: bool, building: options.Building) -> None:
    """Show the sizes, types, index maps, captures, op counts and memory of SPEC."""
    from graphc.tools.inspection.facts import facts_of
    from graphc.tools.inspection.text import as_lines

    facts = facts_of(building.load(spec).compilation)
    if wants_json:
        print_json(facts, indent=1)
    else:
        print_lines(as_lines(facts))
