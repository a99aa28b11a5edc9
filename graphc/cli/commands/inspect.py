"""`graphc inspect`."""

from __future__ import annotations

from pathlib import Path

import click

from graphc.cli import options
from graphc.cli.terminal import print_json, print_lines


@click.command()
@click.argument("spec", type=options.FILE)
@options.json("Print the same facts as JSON.")
@click.option(
    "--no-checksums", is_flag=True, help="Leave out the checksums and the digest: read no weights."
)
@options.optimize
@options.building
def inspect(spec: Path, wants_json: bool, no_checksums: bool, building: options.Building) -> None:
    """Show the digest, sizes, types, weights, index maps, op counts and memory of SPEC."""
    from graphc.tools.inspection.facts import facts_of
    from graphc.tools.inspection.text import as_lines

    facts = facts_of(building.load(spec).compilation, reads_weights=not no_checksums)
    if wants_json:
        print_json(facts, indent=1)
    else:
        print_lines(as_lines(facts))
