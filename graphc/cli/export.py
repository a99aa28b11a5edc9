"""`graphc export`."""

from __future__ import annotations

from pathlib import Path

import click

from graphc.cli.build import _default_output
from graphc.cli.options import FILE, optimize_option, refuse_to_overwrite, spec_options
from graphc.cli.printing import print_result
from graphc.cli.terminal import show_diagnostics
from graphc_schema.atomic import check_writable
from graphc_schema.diagnostics.diagnostic import printable
from graphc_schema.diagnostics.wording import byte_size


@click.command()
@click.argument("spec", type=FILE)
@click.option(
    "-o", "--output", type=FILE, metavar="FILE", help="Where to write; by default NAME.onnx."
)
@optimize_option
@spec_options
def export(
    spec: Path, output: Path | None, level: int, params: dict[str, str], root: Path | None
) -> None:
    """Write SPEC, a spec or a .gcir file, as an ONNX model."""
    from graphc.api import load
    from graphc_runtime.extras import require_extra

    refuse_to_overwrite(output, spec)
    if output:
        check_writable(output)
    require_extra("onnx", "onnx", "exporting to ONNX")
    from graphc_runtime.onnx_export.files import data_path, needs_data_file, save_model
    from graphc_runtime.onnx_export.model import export_model

    program = load(spec, params, optimize=bool(level), root=root)
    show_diagnostics(program.warnings)
    output = output or Path(_default_output(program.name).with_suffix(".onnx").name)
    refuse_to_overwrite(output, spec)
    exported = export_model(program.ir)
    show_diagnostics(exported.warnings)
    if needs_data_file(exported):
        refuse_to_overwrite(data_path(output), spec)
    for path in save_model(exported, output):
        # The model itself may have gone to a pipe.
        if path.is_file():
            print_result(printable(f"wrote {path}: {byte_size(path.stat().st_size)}") + "\n")
