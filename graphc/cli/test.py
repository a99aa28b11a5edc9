"""`graphc test`."""

from __future__ import annotations

import os
import sys
from pathlib import Path

import click

from graphc.cli.discovery import find_specs
from graphc.cli.interruption import interruptibly
from graphc.cli.options import FILE, Seconds, backend_options, optimize_option, spec_options
from graphc.cli.printing import print_result
from graphc.cli.terminal import WRONG, painter, rendered, with_progress
from graphc_schema.atomic import check_writable, write_atomically
from graphc_schema.diagnostics.diagnostic import printable
from graphc_schema.diagnostics.errors import SpecError
from graphc_schema.diagnostics.running import no_tests

DEFAULT_TIMEOUT = 120


@click.command()
@click.argument("paths", nargs=-1, required=True, type=FILE)
@backend_options
@click.option(
    "--timeout",
    type=Seconds(),
    default=DEFAULT_TIMEOUT,
    show_default=True,
    help="The most time for the runs of one test.",
)
@click.option("--junit", type=FILE, metavar="FILE", help="Also write the results as JUnit XML.")
@optimize_option
@spec_options
def test(
    paths: tuple[Path, ...],
    backend: str,
    options: dict[str, object],
    timeout: float,
    junit: Path | None,
    level: int,
    params: dict[str, str],
    root: Path | None,
) -> None:
    """Run the tests of the specs at PATHS. Finding none is a failure."""
    from graphc.compiler.frontend import ResolvedSpec
    from graphc.reports.junit import CaseResult, junit_xml
    from graphc.testing import Options, run_tests
    from graphc_runtime.backend import find_backend

    find_backend(backend, options)
    settings, specs = Options(params, backend, bool(level), timeout, options), find_specs(paths)
    if junit:
        check_writable(junit)
        if any(os.path.realpath(junit) == os.path.realpath(spec) for spec in specs):
            raise click.BadParameter("it would overwrite a spec", param_hint="--junit")
    results: list[CaseResult] = []

    def show(result: CaseResult) -> None:
        results.append(result)
        verdict = ("FAILED", "error") if result.failures else ("ok    ", "passed")
        title = f"{result.file}: {result.name}" if result.name else result.file
        heading = f"{painter(sys.stdout)(*verdict)} {printable(title)}\n"
        print_result(heading + rendered(result.failures, sys.stdout))

    def run_all() -> None:
        for path in with_progress(specs, len(specs), "testing"):
            try:
                for outcome in run_tests(ResolvedSpec.from_path(path, root), settings):
                    show(
                        CaseResult(str(path), outcome.test.name, outcome.failures, outcome.seconds)
                    )
            except SpecError as error:
                show(CaseResult(str(path), None, error.diagnostics))

    interruptibly(run_all)
    if junit:
        with write_atomically(junit) as stream:
            stream.write(junit_xml(results))
    if not results:
        raise SpecError(no_tests(paths).diagnostics)
    failed = sum(bool(result.failures) for result in results)
    print_result(f"{len(results) - failed} passed, {failed} failed\n")
    if failed:
        sys.exit(WRONG)
