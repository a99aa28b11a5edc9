"""`graphc export`."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING

import click

from graphc.cli.build import default_output
from graphc.cli.options import FILE, optimize_option, refuse_to_overwrite, spec_options
from graphc.cli.printing import print_result
from graphc.cli.terminal import show_diagnostics
from graphc_schema.atomic import check_writable
from graphc_schema.diagnostics.diagnostic import printable
from graphc_schema.diagnostics.wording import byte_size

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

    refuse_to_overwrite(output, spec)
    if output:
        check_writable(output)
    export_model = exporter_for(target)
    from graphc_runtime.onnx_export.files import data_path, needs_data_file, save_model

    program = load(spec, params, optimize=bool(level), root=root)
    show_diagnostics(program.warnings)
    output = output or Path(default_output(program.name).with_suffix(".onnx").name)
    for source in (spec, *_imported_files(program.ir)):
        refuse_to_overwrite(output, source)
    exported = export_model(program.ir)
    show_diagnostics(exported.warnings)
    if needs_data_file(exported):
        refuse_to_overwrite(data_path(output), spec)
    for path in save_model(exported, output):
        # The model itself may have gone to a pipe.
        if path.is_file():
            print_result(printable(f"wrote {path}: {byte_size(path.stat().st_size)}") + "\n")


def _imported_files(ir: Ir) -> set[Path]:
    """Those that the ops come from. The default output may well be a model that is imported."""
    places = {op.span.file for graph in ir.graphs for op in graph.ops if op.span}
    return {Path(_PATH_WITHIN_MODEL.sub("", place)) for place in places}
