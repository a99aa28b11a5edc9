"""`graphc test`."""

from __future__ import annotations

import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from graphc.cli import options
from graphc.cli.commands.backends import lack_of
from graphc.cli.destinations import refuse_to_overwrite
from graphc.cli.interruption import interruptibly
from graphc.cli.ranks import Rank, joined_ranks
from graphc.cli.terminal import WRONG, painter, print_lines, print_result, rendered, with_progress
from graphc.tools.discovery import find_specs, shared_out
from graphc.tools.reports.common import CaseResult
from graphc_schema.atomic import check_writable, write_atomically
from graphc_schema.diagnostics.diagnostic import printable
from graphc_schema.diagnostics.errors import SpecError
from graphc_schema.diagnostics.runs.running import no_tests
from graphc_schema.diagnostics.wording import counted

if TYPE_CHECKING:
    from graphc.tools.testing import Options, Outcome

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
@click.option(
    "--update",
    is_flag=True,
    help="Write the results in the place of expected values that are missing or wrong.",
)
@options.mpi
@options.optimize
@options.building
def test(
    paths: tuple[Path, ...],
    junit: Path | None,
    update: bool,
    building: options.Building,
    running: options.Running,
) -> None:
    """Run the tests of the specs at PATHS. Finding none is a failure.

    `--backend all` runs each on every back end that is installed, and compares their results."""
    from graphc.tools.reports.junit import junit_xml
    from graphc.tools.testing import Options

    params, root, optimize = building
    compares = running.backend == options.ALL_BACKENDS
    if running.mpi and (update or compares):
        raise click.UsageError(
            f"--mpi cannot be used with {'--update' if update else '--backend all'}"
        )
    with joined_ranks(
        options.Running("auto", (), None, False, None) if compares else running
    ) as rank:
        specs = find_specs(paths)
        refuse_to_overwrite(junit, *specs, option="--junit")
        junit = junit if rank.is_first else None
        with rank.ranks.together(f"found {counted(len(specs), 'spec')}"):
            if junit:
                check_writable(junit)
        compared, remarks = _installed(running) if compares else ([], [])
        settings = Options(
            params, running.backend, optimize, running.timeout, running.options, rank.communicator
        )._replace(compared=compared, keeps_results=update)
        report = _Report()
        params_of = shared_out(params, specs, root)
        for path in with_progress(specs, len(specs), "testing"):
            _test_spec(path, root, settings._replace(params=params_of[path]), rank, report)
        running.tell_of(report.backends)
        if junit:
            with write_atomically(junit) as stream:
                stream.write(junit_xml(report.results, remarks))
        if not report.results:
            raise SpecError(no_tests(paths).diagnostics)
        print_lines([*remarks, report.summary(update)])
    if any(result.failures for result in report.results):
        sys.exit(WRONG)


def _installed(running: options.Running) -> tuple[list[str], list[str]]:
    """The back ends that can run here, and lines that say so and why the others cannot."""
    from graphc_runtime.backends.registry import availability, backend_names

    statuses = [availability(name, running.options) for name in backend_names()]
    names = [status["name"] for status in statuses if status["available"]]
    missing = [f"left out {x['name']}: {lack_of(x)}" for x in statuses if not x["available"]]
    return names, [f"compared {', '.join(names)}", *missing]


def _test_spec(
    path: Path, root: Path | None, settings: Options, rank: Rank, report: _Report
) -> None:
    from graphc.compiler.queries.resolved import ResolvedSpec
    from graphc.tools.testing import run_tests

    outcomes: list[Outcome] = []
    take = outcomes.append if settings.keeps_results else partial(report.add, path)

    def run() -> ResolvedSpec:
        with rank.ranks.together("read a spec"):
            spec = ResolvedSpec.from_path(path, root)
        for outcome in run_tests(spec, settings):
            take(outcome)
        return spec

    try:
        spec = interruptibly(run)
    except SpecError as error:
        report.add_broken(path, error)
        return
    if outcomes:
        from graphc.tools.testing.updating import update

        for outcome in update(spec.source, outcomes, root):
            report.add(path, outcome)


class _Report:
    """Prints each result as it comes."""

    def __init__(self) -> None:
        self.results: list[CaseResult] = []
        self.backends: list[str] = []

    def add(self, path: Path, outcome: Outcome) -> None:
        self.backends += outcome.backends
        remarks = [f"wrote {what}" for what in outcome.written]
        if outcome.only_runs and not (outcome.written or outcome.failures):
            remarks.append("checks no values; `--update` would write them")
        remarks += [f"left out {name}: {why.message}" for name, why in outcome.left_out.items()]
        test, failures, seconds, *_ = outcome
        self._show(
            CaseResult(str(path), test.name, failures, seconds, remarks, bool(outcome.written))
        )

    def add_broken(self, path: Path, error: SpecError) -> None:
        self._show(CaseResult(str(path), None, error.diagnostics))

    def _show(self, result: CaseResult) -> None:
        self.results.append(result)
        verdict = ("FAILED", "error") if result.failures else ("ok    ", "passed")
        title = f"{result.file}: {result.name}" if result.name else result.file
        lines = [f"{painter(sys.stdout)(*verdict)} {printable(title)}\n"]
        lines += [f"       {printable(remark)}\n" for remark in result.remarks]
        print_result("".join(lines) + rendered(result.failures, sys.stdout))

    def summary(self, updates: bool) -> str:
        failed = sum(bool(result.failures) for result in self.results)
        updated = sum(result.is_updated for result in self.results)
        return (
            f"{len(self.results) - failed} passed, {failed} failed"
            + f", {updated} updated" * updates
        )
