"""`graphc run`."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from graphc.cli.debugging import Debugging, debugging_options
from graphc.cli.destinations import refuse_to_overwrite, require_suffix
from graphc.cli.interruption import interruptibly
from graphc.cli.job import joined_job, mpi_option
from graphc.cli.options import (
    FILE,
    Seconds,
    assignments,
    backend_options,
    optimize_option,
    spec_options,
)
from graphc.cli.printing import print_result
from graphc.cli.terminal import say, show_diagnostics, with_progress
from graphc_schema.atomic import check_writable
from graphc_schema.diagnostics.errors import SpecError
from graphc_schema.diagnostics.wording import counted

if TYPE_CHECKING:
    from graphc.program import Program
    from graphc_runtime.feeds import Feeds

_OUTPUT_SUFFIXES = (".npz", ".safetensors")


@click.command()
@click.argument("spec", type=FILE)
@click.option(
    "-i",
    "--input",
    "inputs",
    multiple=True,
    metavar="NAME=FILE|LITERAL",
    callback=assignments,
    help="An input: a .npy, .npz, .safetensors, .json or .csv file, or a literal.",
)
@backend_options
@click.option(
    "--runs",
    type=click.IntRange(min=1),
    default=1,
    metavar="N",
    help="Run N times in one session, and give the last outputs.",
)
@click.option(
    "--state",
    type=FILE,
    metavar="FILE",
    help="Load the variables from FILE if it exists, and save them after.",
)
@click.option(
    "--allow-non-finite",
    is_flag=True,
    help="Save the state even if the runs have put a NaN or an infinity in it.",
)
@click.option(
    "-o",
    "--output",
    type=FILE,
    metavar="FILE",
    help="Write the outputs to a .npz or .safetensors file.",
)
@click.option(
    "--json", "wants_json", is_flag=True, help="Print the outputs as {name: nested list}."
)
@click.option("--timeout", type=Seconds(), help="The most time for all the runs.")
@mpi_option
@debugging_options
@optimize_option
@spec_options
def run(
    spec: Path,
    inputs: dict[str, str],
    backend: str,
    options: dict[str, object],
    runs: int,
    state: Path | None,
    allow_non_finite: bool,
    output: Path | None,
    wants_json: bool,
    timeout: float | None,
    mpi: bool,
    debugging: Debugging | None,
    level: int,
    params: dict[str, str],
    root: Path | None,
) -> None:
    """Run SPEC, a spec, a .gcir file or an ONNX model, and print its outputs."""
    from graphc.cli.outputs import as_json, as_text, writing_outputs
    from graphc.inputs.arguments import read_inputs
    from graphc_runtime.backends.registry import find_backend
    from graphc_runtime.session import check_state_is_finite, run_repeatedly

    require_suffix(output, _OUTPUT_SUFFIXES)
    named = [spec, *map(Path, inputs.values())]
    refuse_to_overwrite(output, state, *named)
    refuse_to_overwrite(state, *named, option="--state")
    with joined_job(mpi) as job:
        find_backend(backend, options)
        # From here on, `output` is a file that this process writes.
        output = output if job.is_first else None
        for path in filter(None, (output, state) if job.is_first else ()):
            check_writable(path)
        optimize = bool(level) and not (debugging and debugging.runs_as_written)
        program, feeds = _prepare(spec, partial(read_inputs, inputs), params, optimize, root)
        show_diagnostics(program.warnings)
        waiting = partial(say, f"waiting for another run that uses {state}")
        with (
            debugging.session(program)
            if debugging
            else program.session(backend, communicator=job.communicator, **options) as session,
            session.resume(state, on_wait=waiting) if state else nullcontext(),
        ):
            results = with_progress(run_repeatedly(session, feeds, runs, timeout), runs, "running")
            # A rank that gave up before the first would end the job without a word.
            patience = timeout if job.is_first else None
            [outputs] = interruptibly(lambda: deque(results, maxlen=1), patience)
            if state and not allow_non_finite:
                check_state_is_finite(session, state)
            # The files change last, so a command that fails can be repeated from the same state.
            with writing_outputs(output, outputs) if output else nullcontext():
                if job.is_first and (wants_json or not output):
                    print_result(as_json(outputs) if wants_json else as_text(outputs))
                if state:
                    session.save_state(state, allow_non_finite=allow_non_finite)
        if output and not wants_json:
            say(f"wrote {counted(len(outputs), 'output')} to {output}")


def _prepare(
    path: Path,
    read: Callable[[Mapping[str, int | None]], Feeds],
    params: Mapping[str, object],
    optimize: bool,
    root: Path | None,
) -> tuple[Program, Feeds]:
    """`read` takes the rank of each input. A spec is built for the shapes that it is given."""
    from graphc.api import is_compiled, load

    if is_compiled(path):
        program = load(path, params, root=root)
        return program, read({name: info.rank for name, info in program.inputs.items()})
    from graphc.compiler.frontend import ResolvedSpec
    from graphc.program import program_of
    from graphc_runtime.feeds import shapes_of

    spec = ResolvedSpec.from_path(path, root, params)
    if spec.has_errors:
        raise SpecError(spec.check(params))
    feeds = read(spec.input_ranks(params))
    return program_of(
        spec, {**spec.infer_params(shapes_of(feeds), params), **params}, optimize
    ), feeds
