"""`graphc test`."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from graphc.cli import options
from graphc.cli.destinations import refuse_to_overwrite
from graphc.cli.interruption import interruptibly
from graphc.cli.ranks import Rank, joined_ranks
from graphc.cli.terminal import WRONG, painter, print_result, rendered, with_progress
from graphc.tools.discovery import find_specs, shared_out
from graphc_schema.atomic import check_writable, write_atomically
from graphc_schema.diagnostics.diagnostic import printable
from graphc_schema.diagnostics.errors import SpecError
from graphc_schema.diagnostics.runs.running import no_tests
from graphc_schema.diagnostics.wording import counted

if TYPE_CHECKING:
    from graphc.tools.reports.junit import CaseResult
    from graphc.tools.testing import Options

DEFAULT_TIMEOUT = 120


@click.command()
@click.argument("paths", nargs=-1, required=True, type=options.FILE)
@options.running
@click.option(
    "--timeout",
    type=options.Seconds(),
    default=DEFAULT_TIMEOUT,
    show_default=True,
    help="The most time for the runs of one test.",
)
@click.option(
    "--junit", type=options.FILE, metavar="FILE", help="Also write the results as JUnit XML."
)
@options.mpi
@options.optimize
@options.building
def test(
    paths: tuple[Path, ...],
    junit: Path | None,
    building: options.Building,
    running: options.Running,
) -> None:
    """Run the tests of the specs at PATHS. Finding none is a failure."""
    from graphc.tools.reports.junit import junit_xml
    from graphc.tools.testing import Options

    params, root, optimize = building
    with joined_ranks(running) as rank:
        settings = Options(
            params, running.backend, optimize, running.timeout, running.options, rank.communicator
        )
        specs = find_specs(paths)
        refuse_to_overwrite(junit, *specs, option="--junit")
        junit = junit if rank.is_first else None
        with rank.ranks.together(f"found {counted(len(specs), 'spec')}"):
            if junit:
                check_writable(junit)
        used: list[str] = []
        results = interruptibly(lambda: _run_all(specs, root, settings, rank, used))
        running.tell_of(used)
        if junit:
            with write_atomically(junit) as stream:
                stream.write(junit_xml(results))
        if not results:
            raise SpecError(no_tests(paths).diagnostics)
        failed = sum(bool(result.failures) for result in results)
        print_result(f"{len(results) - failed} passed, {failed} failed\n")
    if failed:
        sys.exit(WRONG)


def _run_all(
    specs: Sequence[Path], root: Path | None, settings: Options, rank: Rank, used: list[str]
) -> list[CaseResult]:
    """Adds the back end of each test to `used`."""
    from graphc.compiler.queries.resolved import ResolvedSpec
    from graphc.tools.reports.junit import CaseResult
    from graphc.tools.testing import run_tests

    results: list[CaseResult] = []

    def show(result: CaseResult) -> None:
        results.append(result)
        verdict = ("FAILED", "error") if result.failures else ("ok    ", "passed")
        title = f"{result.file}: {result.name}" if result.name else result.file
        heading = f"{painter(sys.stdout)(*verdict)} {printable(title)}\n"
        print_result(heading + rendered(result.failures, sys.stdout))

    params_of = shared_out(settings.params, specs, root)
    for path in with_progress(specs, len(specs), "testing"):
        try:
            with rank.ranks.together("read a spec"):
                spec = ResolvedSpec.from_path(path, root)
            for outcome in run_tests(spec, settings._replace(params=params_of[path])):
                used.append(outcome.backend)
                show(CaseResult(str(path), outcome.test.name, outcome.failures, outcome.seconds))
        except SpecError as error:
            show(CaseResult(str(path), None, error.diagnostics))
    return results
