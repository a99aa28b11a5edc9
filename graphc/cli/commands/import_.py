"""`graphc import`."""

from __future__ import annotations

from pathlib import Path

import click

from graphc.cli import options
from graphc.cli.destinations import check_output, refuse_to_overwrite, require_suffix
from graphc.cli.terminal import print_lines
from graphc_schema.diagnostics.errors import InputError
from graphc_schema.diagnostics.specs.files import cannot_write
from graphc_schema.spec.readers.text import SPEC_SUFFIXES


@click.command("import")
@click.argument("model", type=options.FILE)
@options.output("Where to write; by default NAME.yaml.")
@click.option(
    "--freeze",
    multiple=True,
    metavar="NAME=FILE|LITERAL",
    callback=options.assignments,
    help="Make a constant of an input, or of a named dimension.",
)
@click.option("--force", is_flag=True, help="Replace the spec and its weights if they exist.")
@options.building
def import_(
    model: Path,
    output: Path | None,
    freeze: dict[str, str],
    force: bool,
    building: options.Building,
) -> None:
    """Turn the ONNX MODEL into a spec, with its weights in a .safetensors file beside it."""
    from graphc.compiler.queries.models import import_model
    from graphc.inputs.arguments import read_inputs
    from graphc.sources.files import Files
    from graphc_runtime.files.addresses import Address
    from graphc_schema.types.sizes import Bounds

    output = output or Path(f"{model.stem}.yaml")
    require_suffix(output, SPEC_SUFFIXES)
    check_output(output, model)
    frozen_files = [Address.parse(text).path for text in freeze.values()]
    refuse_to_overwrite(output, *frozen_files)
    frozen = read_inputs(freeze, dict.fromkeys(freeze))
    imported = import_model(model, building.params, frozen, Files(building.root))
    # Only now, since `import_model` is what reports that onnx is not installed.
    from graphc.onnx_import.writing import weights_path, write_spec

    written = [output]
    if imported.weights:
        written.append(weights_path(output))
        refuse_to_overwrite(weights_path(output), output, model, *frozen_files)
    for path in written:
        # A spec is there to be edited, and a model's own weights often have this very name.
        if path.exists() and not force:
            fix = "choose another `--output`, or replace it with `--force`"
            raise InputError(cannot_write(path, "it exists").helping(fix).diagnostics)
    write_spec(imported, output)
    lines = [f"wrote {' and '.join(map(str, written))}"]
    if sizes := imported.sections.get("sizes"):
        bounds = sizes if isinstance(sizes, dict) else {name: {} for name in sizes}
        lines += [f"  size       {name}: {Bounds(**own)}" for name, own in bounds.items()]
    if params := imported.sections.get("params"):
        lines.append(f"  params     {', '.join(f'{name}={size}' for name, size in params.items())}")
    print_lines(lines)
