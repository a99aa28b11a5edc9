"""`graphc run`."""

from __future__ import annotations

import math
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import click

from graphc.cli import options
from graphc.cli.data import Data, data_options, show_progress
from graphc.cli.debugging import Debugging, debugging_options
from graphc.cli.destinations import refuse_to_overwrite, require_suffix
from graphc.cli.interruption import allow_time_to_save, interruptibly
from graphc.cli.ranks import joined_ranks
from graphc.cli.states import States, state_options
from graphc.cli.terminal import ProgressBar, print_result, say, show_diagnostics
from graphc_schema.atomic import check_writable
from graphc_schema.diagnostics.errors import RunError
from graphc_schema.diagnostics.wording import counted, listing

if TYPE_CHECKING:
    from graphc_runtime.data.job import Job, Keeping
    from graphc_runtime.session import Session

# Of an output that is only printed, and so abridged.
_MOST_GATHERED_BYTES = 64 << 20


class _Results(NamedTuple):
    """Where the outputs go."""

    output: Path | None
    log: Path | None
    wants_json: bool

    def check(self, *others: Path | None) -> None:
        from graphc_runtime.files.addresses import ROW_SUFFIXES, TEXT_SUFFIXES
        from graphc_runtime.files.state import is_state

        output, log, _ = self
        require_suffix(output, ROW_SUFFIXES)
        require_suffix(log, TEXT_SUFFIXES, "--log")
        refuse_to_overwrite(output, *others, output if output and is_state(output) else None)
        refuse_to_overwrite(log, output, *others, option="--log")

    def keeping(self, states: States) -> Keeping:
        from graphc_runtime.data.job import Keeping

        return Keeping(
            self.output,
            self.log,
            states.checkpoints,
            states.checkpoint_every,
            states.allow_non_finite,
            math.inf if self.output or self.wants_json else _MOST_GATHERED_BYTES,
        )


@click.command()
@click.argument("spec", type=options.FILE)
@data_options
@options.running
@click.option(
    "--runs",
    type=click.IntRange(min=1),
    default=1,
    metavar="N",
    help="Run N times in one session, and give the last outputs.",
)
@state_options
@options.output("Write the outputs to a .npz, .safetensors, .npy, .csv, .tsv or .parquet file.")
@options.json("Print the outputs as {name: nested list}.")
@click.option(
    "--log",
    type=options.FILE,
    metavar="FILE",
    help="Write the scalar outputs of each run to a .csv or .tsv file, as they come.",
)
@click.option("--timeout", type=options.Seconds(), help="The most time for all the runs.")
@options.mpi
@debugging_options
@options.optimize
@options.building
@options.grouped("results", _Results)
def run(
    spec: Path,
    data: Data,
    building: options.Building,
    running: options.Running,
    debugging: Debugging,
    states: States,
    results: _Results,
) -> None:
    """Run SPEC, a spec, a .gcir file or an ONNX model, and print its outputs."""
    from graphc.feeding import Named, load_with_inputs
    from graphc_runtime.data.batches import Batches, Plan, Repeats
    from graphc_runtime.data.job import Job

    running = debugging.fitted(running)
    data.check()
    results.check(spec, *data.files, states.load_state, states.destination)
    states.check([spec, *data.files])
    with joined_ranks(running) as rank:
        written = (results.output, results.log, states.destination) if rank.is_first else ()
        for path in filter(None, written):
            check_writable(path)
        named = Named(data.inputs, data.each, data.batch, data.missing)
        optimize = building.optimize and not debugging.runs_as_written
        program, feeds, sources = load_with_inputs(
            spec, named, building.params, optimize=optimize, root=building.root
        )
        show_diagnostics(program.warnings)
        with (
            debugging._replace(keeps_off_stdout=results.wants_json).session(program, running)
            if debugging.is_wanted
            else program.session(
                running.backend, communicator=rank.communicator, **running.options
            ) as session,
            states.loaded(session),
        ):
            with rank.ranks.together(f"prepared {counted(running.runs, 'run')}"):
                plan = Plan(data.batch, data.epochs, data.shuffle, data.seed)
                feed = (
                    Batches(session, sources, feeds, plan)
                    if data.each
                    else Repeats(session, feeds, running.runs)
                )
                job = Job(session, feed, results.keeping(states))
            with job:
                _make_runs(job, session, running)
                _deliver(job, session, results, states)
        if results.output and not results.wants_json:
            say(f"wrote {counted(len(program.outputs), 'output')} to {results.output}")


def _make_runs(job: Job, session: Session, running: options.Running) -> None:
    def work() -> None:
        with ProgressBar(job.runs) as bar:
            job.run(running.timeout, partial(show_progress, bar))

    if job.saved:
        say(f"resuming from a checkpoint, after run {job.saved:,} of {job.runs:,}")
    for notice in job.notices():
        say(notice)
    try:
        # A rank that gave up before the first would end them all without a word.
        interruptibly(work, running.timeout if job.is_first else None)
    except KeyboardInterrupt:
        if job.keeps_checkpoints:
            allow_time_to_save()
        raise
    except RunError:
        running.tell_of([session.backend])
        raise
    running.tell_of([session.backend])


def _deliver(job: Job, session: Session, results: _Results, states: States) -> None:
    """The files change last, so a command that fails can be repeated from the same state."""
    from graphc.cli.outputs import as_json, as_text
    from graphc_runtime.session import check_state_is_finite

    if states.destination and not states.allow_non_finite:
        check_state_is_finite(session, states.destination)
    if job.cut_short:
        say(f"only the last run's value is shown of {listing(job.cut_short)}; -o keeps them all")
    with job.writing() as outputs:
        if job.is_first and (results.wants_json or not results.output):
            print_result(as_json(outputs) if results.wants_json else as_text(outputs))
        if states.destination:
            session.save_state(states.destination, allow_non_finite=states.allow_non_finite)
