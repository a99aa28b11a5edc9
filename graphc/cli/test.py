"""`graphc test`."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import click

from graphc.cli.discovery import find_specs
from graphc.cli.interruption import interruptibly
from graphc.cli.options import FILE, Seconds, backend_option, optimize_option, spec_options
from graphc.cli.terminal import WRONG, painter, show_diagnostics, with_progress
from graphc_schema.diagnostics.diagnostic import Diagnostic, printable
from graphc_schema.diagnostics.errors import SpecError
from graphc_schema.diagnostics.running import no_tests

DEFAULT_TIMEOUT = 120


@click.command()
@click.argument("paths", nargs=-1, required=True, type=FILE)
@backend_option
@click.option(
    "--timeout",
    type=Seconds(),
    default=DEFAULT_TIMEOUT,
    show_default=True,
    help="The most time for the runs of one test.",
)
@optimize_option
@spec_options
def test(
    paths: tuple[Path, ...],
    backend: str,
    timeout: float,
    level: int,
    params: dict[str, str],
    root: Path | None,
) -> None:
    """Run the tests of the specs at PATHS. Finding none is a failure."""
    from graphc.compiler.frontend import ResolvedSpec
    from graphc.testing import Options, run_tests
    from graphc_runtime.backend import find_backend

    find_backend(backend)
    options, specs = Options(params, backend, bool(level), timeout), find_specs(paths)
    tally: Counter[bool] = Counter()

    def show(title: str, failures: Sequence[Diagnostic]) -> None:
        tally[not failures] += 1
        verdict = painter(sys.stdout)(*(("FAILED", "error") if failures else ("ok    ", "passed")))
        print(f"{verdict} {printable(title)}", flush=True)
        show_diagnostics(failures, sys.stdout)

    def run_all() -> None:
        for path in with_progress(specs, len(specs), "testing"):
            try:
                for outcome in run_tests(ResolvedSpec.from_path(path, root), options):
                    show(f"{path}: {outcome.test.name}", outcome.failures)
            except SpecError as error:
                show(str(path), error.diagnostics)

    interruptibly(run_all)
    if not tally:
        raise SpecError(no_tests(paths).diagnostics)
    print(f"{tally[True]} passed, {tally[False]} failed")
    if tally[False]:
        sys.exit(WRONG)
