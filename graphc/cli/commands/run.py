"""`graphc run`."""

from __future__ import annotations

from collections import deque
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import NamedTuple

import click

from graphc.cli import options
from graphc.cli.debugging import Debugging, debugging_options
from graphc.cli.destinations import refuse_to_overwrite, require_suffix
from graphc.cli.interruption import interruptibly
from graphc.cli.job import joined_job
from graphc.cli.terminal import print_result, say, show_diagnostics, with_progress
from graphc_schema.atomic import check_writable
from graphc_schema.diagnostics.errors import RunError
from graphc_schema.diagnostics.wording import counted

_OUTPUT_SUFFIXES = (".npz", ".safetensors")


class _Results(NamedTuple):
    """Where the outputs and the variables go."""

    output: Path | None
    wants_json: bool
    state: Path | None
    allow_non_finite: bool


@click.command()
@click.argument("spec", type=options.FILE)
@click.option(
    "-i",
    "--input",
    "inputs",
    multiple=True,
    metavar="NAME=FILE|LITERAL",
    callback=options.assignments,
    help="An input: a .npy, .npz, .safetensors, .json or .csv file, or a literal.",
)
@options.running
@click.option(
    "--runs",
    type=click.IntRange(min=1),
    default=1,
    metavar="N",
    help="Run N times in one session, and give the last outputs.",
)
@click.option(
    "--state",
    type=options.FILE,
    metavar="FILE",
    help="Load the variables from FILE if it exists, and save them after.",
)
@click.option(
    "--allow-non-finite",
    is_flag=True,
    help="Save the state even if the runs have put a NaN or an infinity in it.",
)
@options.output("Write the outputs to a .npz or .safetensors file.")
@options.json("Print the outputs as {name: nested list}.")
@click.option("--timeout", type=options.Seconds(), help="The most time for all the runs.")
@options.mpi
@debugging_options
@options.optimize
@options.building
@options.grouped("results", _Results)
def run(
    spec: Path,
    inputs: dict[str, str],
    building: options.Building,
    running: options.Running,
    debugging: Debugging,
    results: _Results,
) -> None:
    """Run SPEC, a spec, a .gcir file or an ONNX model, and print its outputs."""
    from graphc.cli.outputs import as_json, as_text, writing_outputs
    from graphc.feeding import load_with_inputs
    from graphc_runtime.files.state import is_state
    from graphc_runtime.session import check_state_is_finite, run_repeatedly

    output, wants_json, state, allow_non_finite = results
    running = debugging.fitted(running)
    require_suffix(output, _OUTPUT_SUFFIXES)
    named = [spec, *map(Path, inputs.values())]
    refuse_to_overwrite(output, state, *named, output if output and is_state(output) else None)
    refuse_to_overwrite(state, *named, option="--state")
    with joined_job(running) as job:
        # From here on, `output` is a file that this process writes.
        output = output if job.is_first else None
        for path in filter(None, (output, state) if job.is_first else ()):
            check_writable(path)
        optimize = building.optimize and not debugging.runs_as_written
        program, feeds = load_with_inputs(
            spec, inputs, building.params, optimize=optimize, root=building.root
        )
        show_diagnostics(program.warnings)
        waiting = partial(say, f"waiting for another run that uses {state}")
        with (
            debugging._replace(keeps_off_stdout=wants_json).session(program, running)
            if debugging.is_wanted
            else program.session(
                running.backend, communicator=job.communicator, **running.options
            ) as session,
            session.resume(state, on_wait=waiting) if state else nullcontext(),
        ):
            runs = run_repeatedly(session, feeds, running.runs, running.timeout)
            runs = with_progress(runs, running.runs, "running")
            # A rank that gave up before the first would end the job without a word.
            patience = running.timeout if job.is_first else None
            try:
                [outputs] = interruptibly(lambda: deque(runs, maxlen=1), patience)
            except RunError:
                running.tell_of([session.backend])
                raise
            running.tell_of([session.backend])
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
