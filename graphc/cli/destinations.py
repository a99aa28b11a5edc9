"""Where a command writes: the default name, and what is checked before any long work."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

import click

from graphc.cli.printing import print_lines
from graphc_schema.atomic import check_writable
from graphc_schema.diagnostics.diagnostic import as_unicode, printable
from graphc_schema.diagnostics.wording import byte_size, listing

_LONGEST_STEM_BYTES = 200


def default_output(name: str, suffix: str) -> Path:
    """The name is the spec's text, which must not choose another folder."""
    stem = re.sub(r"[^\w.+ -]", "_", as_unicode(name)).lstrip(".") or "main"
    stem = stem.encode()[:_LONGEST_STEM_BYTES].decode(errors="ignore")
    try:
        os.fsencode(stem)
    except UnicodeEncodeError:
        stem = os.fsdecode(stem.encode())
    return Path(stem + suffix)


def require_suffix(path: Path | None, suffixes: Sequence[str], option: str = "--output") -> None:
    if path and path.suffix.lower() not in suffixes:
        raise click.BadParameter(
            f"the file must end in {listing(suffixes, 'or')}", param_hint=option
        )


def refuse_to_overwrite(
    output: Path | None, *others: Path | None, option: str = "--output"
) -> None:
    for other in others:
        if output and other and os.path.realpath(output) == os.path.realpath(other):
            raise click.BadParameter(
                f"it would overwrite `{printable(str(other))}`", param_hint=option
            )


def check_output(output: Path | None, source: Path) -> None:
    refuse_to_overwrite(output, source)
    if output:
        check_writable(output)


def report_written(path: Path) -> None:
    """Says nothing of a pipe, which may be standard output itself."""
    if path.is_file():
        print_lines([f"wrote {path}: {byte_size(path.stat().st_size)}"])
