"""Where a command writes: the default name, and what is checked before any long work."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import click

from graphc.cli.terminal import print_lines
from graphc_schema.atomic import check_writable
from graphc_schema.diagnostics.diagnostic import as_unicode, printable
from graphc_schema.diagnostics.wording import byte_size, listing
from graphc_schema.reads import listening_to_reads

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


class _FileUses:
    """What a command reads and what it is to write, in whichever order they come to be known."""

    def __init__(self) -> None:
        self._read: set[Path] = set()
        self._written: dict[Path, str] = {}

    def add_read(self, path: Path) -> None:
        self._read.add(path)
        for output, option in self._written.items():
            _refuse_if_same(output, path, option)

    def add_written(self, output: Path, option: str) -> None:
        self._written[output] = option
        for path in sorted(self._read):
            _refuse_if_same(output, path, option)


@contextmanager
def guarding_files(ctx: click.Context) -> Iterator[None]:
    """Around a command."""
    ctx.obj = uses = _FileUses()
    with listening_to_reads(uses.add_read):
        yield


def refuse_to_overwrite(
    output: Path | None, *others: Path | None, option: str = "--output"
) -> None:
    """Ends the command if `output` is one of `others`, or any file that the command has read. If it
    comes to read that file later, it ends then."""
    if output:
        for other in filter(None, others):
            _refuse_if_same(output, other, option)
        uses: _FileUses = click.get_current_context().obj
        uses.add_written(output, option)


def _refuse_if_same(output: Path, other: Path, option: str) -> None:
    try:
        is_same = output.samefile(other)
    except OSError:
        is_same = os.path.realpath(output) == os.path.realpath(other)
    except ValueError:
        # No file can have such a name, as whoever opens it will say.
        is_same = False
    if is_same:
        raise click.BadParameter(f"it would overwrite `{printable(str(other))}`", param_hint=option)


def check_output(output: Path | None, source: Path) -> None:
    refuse_to_overwrite(output, source)
    if output:
        check_writable(output)


def report_written(path: Path) -> None:
    """Says nothing of a pipe, which may be standard output itself."""
    if path.is_file():
        print_lines([f"wrote {path}: {byte_size(path.stat().st_size)}"])
