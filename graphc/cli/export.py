"""`graphc export`."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING

import click

from graphc.cli.destinations import (
    check_output,
    default_output,
    refuse_to_overwrite,
    report_written,
)
from graphc.cli.options import FILE, optimize_option, spec_options
from graphc.cli.terminal import show_diagnostics

if TYPE_CHECKING:
    from graphc_schema.ir.module import Ir

# A place in a model is its file, and then the path to a node.
_PATH_WITHIN_MODEL = re.compile(r"(?<=\.onnx) .*", re.IGNORECASE | re.DOTALL)


@click.command()
@click.argument("spec", type=FILE)
@click.option(
    "-o", "--output", type=FILE, metavar="FILE", help="Where to write; by default NAME.onnx."
)
@click.option(
    "--target",
    type=click.Choice(["onnx", "ipu"]),
    default="onnx",
    help="Who reads the model: any ONNX runtime, or PopART.",
)
@optimize_option
@spec_options
def export(
    spec: Path,
    output: Path | None,
    target: str,
    level: int,
    params: dict[str, str],
    root: Path | None,
) -> None:
    """Write SPEC, a spec or a .gcir file, as an ONNX model."""
    from graphc.api import load
    from graphc_runtime.export_targets import exporter_for

    check_output(output, spec)
    export_model = exporter_for(target)
    from graphc_runtime.onnx_export.files import data_path, needs_data_file, save_model

    program = load(spec, params, optimize=bool(level), root=root)
    show_diagnostics(program.warnings)
    output = output or default_output(program.name, ".onnx")
    for source in (spec, *_imported_files(program.ir)):
        refuse_to_overwrite(output, source)
    exported = export_model(program.ir)
    show_diagnostics(exported.warnings)
    if needs_data_file(exported):
        refuse_to_overwrite(data_path(output), spec)
    for path in save_model(exported, output):
        report_written(path)


def _imported_files(ir: Ir) -> set[Path]:
    """Those that the ops come from. The default output may well be a model that is imported."""
    places = {op.span.file for graph in ir.graphs for op in graph.ops if op.span}
    return {Path(_PATH_WITHIN_MODEL.sub("", place)) for place in places}
