"""`graphc fmt`."""

from __future__ import annotations

import os
import re
import sys
from pathlib import Path

import click

from graphc.cli import options
from graphc.cli.terminal import WRONG, print_result, say, show_diagnostics, with_progress
from graphc.tools.discovery import find_specs
from graphc_schema.diagnostics.diagnostic import printable
from graphc_schema.diagnostics.errors import InputError, SpecError
from graphc_schema.diagnostics.specs.files import no_specs
from graphc_schema.diagnostics.wording import counted


@click.command()
@click.argument("paths", nargs=-1, required=True, type=options.FILE)
@click.option(
    "--check", is_flag=True, help="Write nothing; name the specs that would change, and fail."
)
@click.option("--diff", is_flag=True, help="As --check, but print the changes.")
@options.only_specs
def fmt(paths: tuple[Path, ...], check: bool, diff: bool, only_specs: bool) -> None:
    """Give the expressions and types in the specs at PATHS their canonical spacing."""
    from graphc.tools.formatting.files import format_file

    distinct: dict[str, Path] = {}
    for path in find_specs(paths, only_specs=only_specs):
        distinct.setdefault(os.path.realpath(path), path)
    if not distinct and not only_specs:
        raise SpecError(no_specs(paths).diagnostics)
    writes = not (check or diff)
    changed = failed = 0
    for path in with_progress(distinct.values(), len(distinct), "formatting"):
        try:
            before, after = format_file(path, writes)
        except (SpecError, InputError) as error:
            show_diagnostics(error.diagnostics)
            failed += 1
            continue
        if after != before:
            changed += 1
            line = printable(f"{'formatted' if writes else 'would format'} {path}")
            print_result(_unified_diff(before, after, path) if diff else f"{line}\n")
    summary = (
        f"{counted(len(distinct), 'spec')}: {changed} {'changed' if writes else 'to change'}, "
        f"{len(distinct) - changed - failed} unchanged"
    )
    say(f"{summary}, {failed} failed" if failed else summary)
    if failed or (changed and not writes):
        sys.exit(WRONG)


def _unified_diff(before: str, after: str, path: Path) -> str:
    from difflib import unified_diff

    old, new = (re.findall(r".*\n|.+", text) for text in (before, after))
    name = printable(str(path))
    return "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"
        for line in unified_diff(old, new, name, name)
    )
