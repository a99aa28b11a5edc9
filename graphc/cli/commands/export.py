"""`graphc export`."""

from __future__ import annotations

from pathlib import Path

import click

from graphc.cli import options
from graphc.cli.destinations import (
    check_output,
    default_output,
    refuse_to_overwrite,
    report_written,
)
from graphc.cli.terminal import show_diagnostics


@click.command()
@click.argument("spec", type=options.FILE)
@options.output("Where to write; by default NAME.onnx.")
@click.option(
    "--target",
    type=click.Choice(["onnx", "ipu"]),
    default="onnx",
    help="Who reads the model: any ONNX runtime, or PopART.",
)
@options.optimize
@options.building
def export(spec: Path, output: Path | None, target: str, building: options.Building) -> None:
    """Write SPEC, a spec or a .gcir file, as an ONNX model."""
    from graphc.api import load
    from graphc_runtime.backends.export_targets import exporter_for

    check_output(output, spec)
    export_model = exporter_for(target)
    from graphc_runtime.backends.onnx.files import data_path, needs_data_file, save_model

    program = load(spec, building.params, optimize=building.optimize, root=building.root)
    show_diagnostics(program.warnings)
    output = output or default_output(program.name, ".onnx")
    # The default may well be the name of a model that is imported.
    refuse_to_overwrite(output, spec)
    exported = export_model(program.ir)
    if needs_data_file(exported):
        refuse_to_overwrite(data_path(output), spec)
    for path in save_model(exported, output):
        report_written(path)
