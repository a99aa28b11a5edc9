"""`graphc build`."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from graphc.cli.options import FILE, optimize_option, refuse_to_overwrite, spec_options
from graphc.cli.terminal import show_diagnostics
from graphc_schema.atomic import write_atomically
from graphc_schema.diagnostics.diagnostic import printable
from graphc_schema.diagnostics.wording import byte_size, counted

if TYPE_CHECKING:
    from graphc.program import Program


@click.command()
@click.argument("spec", type=FILE)
@click.option(
    "-o", "--output", type=FILE, metavar="FILE", help="Where to write; by default build/NAME.gcir."
)
@click.option(
    "--emit", type=click.Choice(["ir", "json", "python"]), help="Print this form instead."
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
    from graphc.api import load

    refuse_to_overwrite(output, spec)
    program = load(spec, params, optimize=bool(level), root=root)
    show_diagnostics(program.warnings)
    if emit and output:
        with write_atomically(output) as stream:
            stream.write(_emitted(program, emit).encode())
    elif emit:
        print(_emitted(program, emit), end="")
    else:
        # The name is the spec's text, which must not choose another folder.
        stem = re.sub(r"[^\w.+ -]", "_", program.name).lstrip(".")[:200] or "main"
        output = output or Path("build", f"{stem}.gcir")
        program.save(output)
        print("\n".join(map(printable, _summary(program, output))))


def _emitted(program: Program, form: str) -> str:
    if form == "ir":
        return str(program.ir)
    if form == "json":
        from graphc_schema.ir.encoding import Encoder

        return json.dumps(Encoder().program(program.ir), indent=1) + "\n"
    from graphc_runtime.simulator import SimulatedProgram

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
