"""`graphc init`."""

from __future__ import annotations

import shlex
from pathlib import Path

import click

from graphc.cli import options
from graphc.cli.destinations import require_suffix
from graphc.cli.terminal import print_lines, say
from graphc.tools.starter import write_starter
from graphc_schema.spec.readers.text import SPEC_SUFFIXES


@click.command()
@click.argument("file", type=options.FILE)
def init(file: Path) -> None:
    """Write a small spec with tests to FILE, as YAML or JSON. Never replaces a file."""
    require_suffix(file, SPEC_SUFFIXES, "FILE")
    write_starter(file)
    print_lines([f"wrote {file}"])
    name = shlex.quote(f"./{file}" if str(file).startswith("-") else str(file))
    say(f"  test it:  graphc test {name}")
    say(f'  run it:   graphc run {name} -i "xs=[[1, 8], [3, 4], [5, 0]]"')
