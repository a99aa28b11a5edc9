"""`graphc draw`."""

from __future__ import annotations

from pathlib import Path

import click

from graphc.cli import options
from graphc.cli.destinations import default_output, refuse_to_overwrite, report_written


@click.command()
@click.argument("spec", type=options.FILE)
@options.output("A .svg, .html, .dot or .mmd (Mermaid) file; by default NAME.svg.")
@click.option(
    "--depth",
    type=click.IntRange(min=0),
    metavar="N",
    help="Open N levels of calls, and fold the rest. By default, as many as stay readable, "
    "and none of the standard library's.",
)
@click.option("--ops", is_flag=True, help="Give each op a box, and not each node of the spec.")
@options.building
def draw(
    spec: Path, output: Path | None, depth: int | None, ops: bool, building: options.Building
) -> None:
    """Draw SPEC, a spec, a .gcir file or an ONNX model."""
    from graphc.tools.drawing import format_for

    refuse_to_overwrite(output, spec)
    if output:
        format_for(output)
    program = building.load(spec)
    output = output or default_output(program.name, ".svg")
    refuse_to_overwrite(output, spec)
    program.draw(output, depth=depth, ops=ops)
    report_written(output)
