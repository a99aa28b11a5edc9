"""`graphc diff`."""

from __future__ import annotations

import os
import sys

import click

from graphc.cli import options
from graphc.cli.terminal import painter, print_json, print_result, show_diagnostics

_BREAKS = 4
_LEVELS = ("callers", "states", "change", "never")
_ROLES = {"+": "passed", "-": "error", "!": "warning"}


@click.command()
@click.argument(
    "versions", nargs=-1, required=True, metavar="[OLD] NEW", type=click.Path(readable=False)
)
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "markdown", "json"]),
    default="text",
    show_default=True,
    help="How to print the report.",
)
@click.option(
    "--fail-on",
    type=click.Choice(_LEVELS),
    default="states",
    show_default=True,
    help="Exit with 4 if callers break; if they or saved states do; on any change; or never.",
)
@click.option("--full", is_flag=True, help="Abridge no list and no expression.")
@options.optimize
@options.building
def diff(
    versions: tuple[str, ...], form: str, fail_on: str, full: bool, building: options.Building
) -> None:
    """Show what has changed from OLD to NEW: interface, structure, weights and cost.

    Each is a spec, a .gcir file or an ONNX model, in the working tree or at a git revision.

    \b
      graphc diff old.gcir model.yaml
      graphc diff model.yaml                     since the last commit
      graphc diff main model.yaml
      graphc diff HEAD~1:model.yaml model.yaml
      graphc diff v1 v2 model.yaml               or v1..v2, or main...HEAD
    """
    from graphc import comparing

    old, new = _pair(versions)
    found = comparing.diff(
        old, new, building.params, optimize=building.optimize, root=building.root
    )
    show_diagnostics(found.warnings)
    if form == "json":
        print_json(found.to_dict())
    elif form == "markdown":
        print_result(found.to_markdown(full=full))
    else:
        print_result("".join(map(_painted, found.to_text(full=full).splitlines(keepends=True))))
    reached = found.breaks_callers, found.breaks_states, not found.is_same
    if fail_on != "never" and any(reached[: _LEVELS.index(fail_on) + 1]):
        sys.exit(_BREAKS)


def _pair(versions: tuple[str, ...]) -> tuple[str, str]:
    match versions:
        case [path]:
            return "HEAD", path
        case [old, new]:
            return old, new
        case [old, new, path] if not any(map(os.path.isfile, (old, new))):
            return f"{old}..{new}", path
    raise click.UsageError("give two versions, or two revisions and a file")


def _painted(line: str) -> str:
    return painter(sys.stdout)(line, _ROLES[line[0]]) if line[0] in _ROLES else line
