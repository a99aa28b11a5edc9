"""`graphc build`."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from graphc.cli import options
from graphc.cli.destinations import check_output, default_output
from graphc.cli.terminal import print_lines, print_result, say
from graphc_schema.atomic import write_atomically
from graphc_schema.diagnostics.wording import byte_size, counted

if TYPE_CHECKING:
    from graphc.program import Program

_CHUNK = 16 << 20


@click.command()
@click.argument("spec", type=options.FILE)
@options.output_or_pipe("build/NAME.gcir")
@click.option(
    "--emit", type=click.Choice(["ir", "json", "python", "c"]), help="Print this form instead."
)
@options.optimize
@options.building
def build(
    spec: Path, destination: str | None, emit: str | None, building: options.Building
) -> None:
    """Compile SPEC to a .gcir file, which runs without the spec."""
    from graphc.api import is_compiled
    from graphc.tools.listings import listing_of

    is_piped = destination == "-"
    if is_piped and not emit and sys.stdout.isatty():
        raise click.UsageError("a .gcir file is not for a terminal: redirect it, or give --emit")
    output = None if destination is None or is_piped else Path(destination)
    check_output(output, spec)
    program = building.load(spec)
    if emit and output:
        with write_atomically(output) as stream:
            stream.write(listing_of(program.ir, emit).encode(errors="backslashreplace"))
    elif emit:
        print_result(listing_of(program.ir, emit))
    elif is_piped:
        _pipe(program)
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


def _pipe(program: Program) -> None:
    """Through a file, so that a failure leaves no part of a program in the pipe."""
    from tempfile import TemporaryDirectory

    with TemporaryDirectory() as folder:
        program.save(saved := Path(folder, "piped.gcir"))
        with saved.open("rb") as stream:
            while chunk := stream.read(_CHUNK):
                print_result(chunk)


def _summary(program: Program, output: Path) -> Iterator[str]:
    from graphc_schema.ir.formats.digest import digest_of

    graphs = program.ir.graphs
    ops = counted(sum(len(graph.ops) for graph in graphs), "op")
    size = byte_size(output.stat().st_size)
    yield f"built {output}: {ops} in {counted(len(graphs), 'graph')}, {size}"
    yield f"  {'digest':<10} {digest_of(program.ir)}"
    sizes = [f"{name}: {bounds}" for name, bounds in program.ir.sizes.bounds.items()]
    if sizes:
        yield f"  {'sizes':<10} {'; '.join(sizes)}"
    for title, tensors in (
        ("inputs", program.inputs),
        ("outputs", program.outputs),
        ("variables", program.variables),
    ):
        listed = [f"{name}: {info}" for name, info in tensors.items()]
        if listed:
            more = f", and {len(listed) - 6} more" if len(listed) > 6 else ""
            yield f"  {title:<10} {', '.join(listed[:6])}{more}"
