"""`graphc build`."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from graphc.cli.destinations import check_output, default_output
from graphc.cli.options import FILE, optimize_option, spec_options
from graphc.cli.printing import print_lines, print_result
from graphc.cli.terminal import say, show_diagnostics
from graphc_schema.atomic import write_atomically
from graphc_schema.diagnostics.wording import byte_size, counted

if TYPE_CHECKING:
    from graphc.program import Program


@click.command()
@click.argument("spec", type=FILE)
@click.option(
    "-o", "--output", type=FILE, metavar="FILE", help="Where to write; by default build/NAME.gcir."
)
@click.option(
    "--emit", type=click.Choice(["ir", "json", "python", "c"]), help="Print this form instead."
)
@optimize_option
@spec_options
def build(
    spec: Path,
    output: Path | None,
    emit: str | None,
    level: int,
    params: dict[str, str],
    root: Path | None,
) -> None:
    """Compile SPEC to a .gcir file, which runs without the spec."""
    from graphc.api import is_compiled, load_lazily

    check_output(output, spec)
    program = load_lazily(spec, params, optimize=bool(level), root=root)
    show_diagnostics(program.warnings)
    if emit and output:
        with write_atomically(output) as stream:
            stream.write(_emitted(program, emit).encode(errors="backslashreplace"))
    elif emit:
        print_result(_emitted(program, emit))
    else:
        output = output or "build" / default_output(program.name, ".gcir")
        check_output(output, spec)
        program.save(output)
        # A pipe may be standard output itself, where a summary would damage the program.
        if not output.is_file():
            return
        print_lines(_summary(program, output))
        if not is_compiled(output):
            say(f"note: `{output}` must be renamed to end in .gcir before it can be run")


def _emitted(program: Program, form: str) -> str:
    if form == "ir":
        return str(program.ir)
    if form == "json":
        from graphc_schema.ir.formats.encoding import Encoder

        return json.dumps(Encoder().program(program.ir), indent=1) + "\n"
    if form == "c":
        from graphc_runtime.backends.native.generator import source_for_this_machine

        return source_for_this_machine(program.ir)
    from graphc_runtime.backends.numpy import SimulatedProgram

    return SimulatedProgram(program.ir).source


def _summary(program: Program, output: Path) -> Iterator[str]:
    graphs = program.ir.graphs
    ops = counted(sum(len(graph.ops) for graph in graphs), "op")
    size = byte_size(output.stat().st_size)
    yield f"built {output}: {ops} in {counted(len(graphs), 'graph')}, {size}"
    for title, tensors in (
        ("inputs", program.inputs),
        ("outputs", program.outputs),
        ("variables", program.variables),
    ):
        listed = [f"{name}: {info}" for name, info in tensors.items()]
        if listed:
            more = f", and {len(listed) - 6} more" if len(listed) > 6 else ""
            yield f"  {title:<10} {', '.join(listed[:6])}{more}"
