"""`graphc fmt`."""

from __future__ import annotations

import json
import os
import re
import sys
from pathlib import Path

import click

from graphc.cli.discovery import find_specs
from graphc.cli.options import FILE, only_specs_option
from graphc.cli.printing import print_result
from graphc.cli.terminal import WRONG, say, show_diagnostics, with_progress
from graphc_schema.atomic import write_atomically
from graphc_schema.diagnostics.diagnostic import printable
from graphc_schema.diagnostics.errors import InputError, SpecError
from graphc_schema.diagnostics.problem import raising
from graphc_schema.diagnostics.span import whole_file
from graphc_schema.diagnostics.specs.files import cannot_read, no_specs
from graphc_schema.diagnostics.wording import counted


@click.command()
@click.argument("paths", nargs=-1, required=True, type=FILE)
@click.option(
    "--check", is_flag=True, help="Write nothing; name the specs that would change, and fail."
)
@click.option("--diff", is_flag=True, help="As --check, but print the changes.")
@only_specs_option
def fmt(paths: tuple[Path, ...], check: bool, diff: bool, only_specs: bool) -> None:
    """Give the expressions and types in the specs at PATHS their canonical spacing."""
    distinct: dict[str, Path] = {}
    for path in find_specs(paths, only_specs=only_specs):
        distinct.setdefault(os.path.realpath(path), path)
    if not distinct and not only_specs:
        raise SpecError(no_specs(paths).diagnostics)
    writes = not (check or diff)
    changed = failed = 0
    for path in with_progress(distinct.values(), len(distinct), "formatting"):
        try:
            before, after = _format_file(path, writes)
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


def _format_file(path: Path, writes: bool) -> tuple[str, str]:
    """Its text, before and after."""
    from graphc.tools.formatting import format_text
    from graphc_schema.spec.readers.text import decoded, read_contents

    with raising(SpecError, whole_file(str(path))):
        if os.path.exists(path) and not os.path.isfile(path):  # noqa: PTH110, PTH113
            raise cannot_read(path, "it is not a regular file")
        contents = read_contents(path)
        before = decoded(contents, path)
    after = format_text(before, str(path))
    if writes and after != before:
        with write_atomically(path) as stream:
            stream.write(_encoded_like(contents, after))
    return before, after


def _encoded_like(contents: bytes, text: str) -> bytes:
    encoding = json.detect_encoding(contents)
    if contents.startswith("".encode(encoding)):
        return text.encode(encoding)
    # With a byte order mark, Python writes only the machine's own order.
    return f"\ufeff{text}".encode(f"{encoding}-be")


def _unified_diff(before: str, after: str, path: Path) -> str:
    from difflib import unified_diff

    old, new = (re.findall(r".*\n|.+", text) for text in (before, after))
    name = printable(str(path))
    return "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"
        for line in unified_diff(old, new, name, name)
    )
