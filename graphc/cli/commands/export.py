"""`graphc export`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from graphc.cli import options
from graphc.cli.destinations import (
    check_output,
    default_output,
    refuse_to_overwrite,
    report_written,
)
from graphc.cli.terminal import print_lines, print_result, show_diagnostics
from graphc_schema.diagnostics.specs.sizing import spell_sizes
from graphc_schema.diagnostics.wording import byte_size, counted

if TYPE_CHECKING:
    from graphc.program import Program
    from graphc_runtime.backends.native.standalone.program import Bytes

_MAKERS = {".c": "--target c", ".gcir": "`graphc build`"}


@click.command()
@click.argument("spec", type=options.FILE)
@options.output_or_pipe("NAME.onnx, or for C the folder build/NAME")
@click.option(
    "--target",
    type=click.Choice(["onnx", "ipu", "c"]),
    default="onnx",
    help="Who reads it: any ONNX runtime, PopART, or a C compiler.",
)
@click.option(
    "--state",
    type=options.FILE,
    metavar="FILE",
    help="Ship the trained weights in this state file. Variables without updates become constants.",
)
@click.option("--name", metavar="NAME", help="For C: the prefix of its files and functions.")
@click.option("--with-tests", is_flag=True, help="For C: add a main that runs the spec's tests.")
@click.option("--threads", type=int, metavar="N", help="For C: share the work, through OpenMP.")
@click.option(
    "--vectors",
    type=click.Choice(["avx512", "avx2", "neon", "sse2", "none"]),
    multiple=True,
    help="For C: write vector code only for these; by default for all. Plain C is always there.",
)
@click.option(
    "--weights",
    type=click.Choice(["built-in", "file"]),
    help="For C: where the weights go; by default into a file if they pass 1 MiB.",
)
@options.optimize
@options.building
def export(
    spec: Path,
    destination: str | None,
    target: str,
    state: Path | None,
    building: options.Building,
    **for_c: Any,
) -> None:
    """Write SPEC, a spec or a .gcir file, as an ONNX model or as stand-alone C."""
    given = {name: x for name, x in for_c.items() if x not in (None, ()) and x is not False}
    if given and target != "c":
        raise click.UsageError(f"--{next(iter(given)).replace('_', '-')} needs --target c")
    output = None if destination is None else Path(destination)
    if destination == "-":
        _pipe_onnx(spec, target, state, building)
    elif target == "c":
        _export_c(_from_state(building.load(spec), state), output, given)
    else:
        _export_onnx(spec, output, target, state, building)


def _from_state(program: Program, state: Path | None) -> Program:
    return program.with_state(state, freeze=True) if state else program


def _pipe_onnx(spec: Path, target: str, state: Path | None, building: options.Building) -> None:
    from graphc_runtime.backends.export_targets import exporter_for

    if target == "c":
        raise click.UsageError("C is several files: give --output a folder")
    if sys.stdout.isatty():
        raise click.UsageError("an ONNX model is not for a terminal: redirect it")
    exported = exporter_for(target)(_from_state(building.load(spec), state).ir)
    from graphc_runtime.backends.onnx.files import needs_data_file, serialized

    if needs_data_file(exported):
        raise click.UsageError("the weights need a second file: give --output a name")
    print_result(serialized(exported))


def _export_onnx(
    spec: Path, output: Path | None, target: str, state: Path | None, building: options.Building
) -> None:
    from graphc.api import load
    from graphc_runtime.backends.export_targets import exporter_for

    check_output(output, spec)
    if output and (maker := _MAKERS.get(output.suffix.lower())):
        raise click.UsageError(
            f"this writes an ONNX model; for a {output.suffix} file, use {maker}"
        )
    export_model = exporter_for(target)
    from graphc_runtime.backends.onnx.files import data_path, needs_data_file, save_model

    program = load(spec, building.params, optimize=building.optimize, root=building.root)
    show_diagnostics(program.warnings)
    output = output or default_output(program.name, ".onnx")
    # The default may well be the name of a model that is imported.
    refuse_to_overwrite(output, spec)
    exported = export_model(_from_state(program, state).ir)
    if needs_data_file(exported):
        refuse_to_overwrite(data_path(output), spec)
    for path in save_model(exported, output):
        report_written(path)


def _export_c(program: Program, folder: Path | None, given: dict[str, Any]) -> None:
    from graphc.tools.c_export import name_in_c

    folder = folder or Path("build", name_in_c(program.compilation, given.get("name")))
    files, weights, memory, sizes = program.to_c(folder, **given)
    for path in files:
        report_written(path)
    at = f", for a run with {spell_sizes(sizes)}" * bool(sizes)
    print_lines([f"weights: {_both(weights)}", f"memory: {_both(memory)}{at}"])


def _both(counts: Bytes) -> str:
    def spelled(count: int) -> str:
        return counted(count, "byte") + f" ({byte_size(count)})" * (count >= 1 << 20)

    plain = f", or {spelled(counts.plain)} without vectors" * (counts.plain != counts.most)
    return spelled(counts.most) + plain
