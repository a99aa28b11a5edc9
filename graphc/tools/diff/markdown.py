"""A comparison as Markdown, for a pull request. Whatever a user wrote stands in code, where nothing
is a link, a mention or HTML."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from graphc.tools.diff.text import cost_rows, cost_sizes, sections
from graphc_schema.diagnostics.diagnostic import printable
from graphc_schema.ir.printer import SHOWN_DIGITS

if TYPE_CHECKING:
    from graphc.tools.diff.report import Diff


def as_markdown(diff: Diff, full: bool) -> str:
    old, new = (f"{_code(x.name)} (`{x.digest[:SHOWN_DIGITS]}`)" for x in (diff.old, diff.new))
    blocks = [f"### {_code(diff.new.name)} {diff.verdict}", f"From {old} to {new}."]
    if diff.warnings:
        blocks += ["**Warnings**", _fenced([printable(x.message) for x in diff.warnings], "text")]
    for title, lines in sections(diff, full).items():
        blocks += [f"**{title.capitalize()}**", _fenced(lines, "diff")]
    if rows := cost_rows(diff):
        sizes = cost_sizes(diff)
        table = [["", "Old", "New", "Change"], ["---", "--:", "--:", "--:"], *rows]
        blocks.append(f"**Cost** at {_code(sizes)}" if sizes else "**Cost**")
        blocks.append("\n".join(f"| {' | '.join(row)} |" for row in table))
    return "\n\n".join(blocks) + "\n"


def _ticks(text: str, least: int) -> str:
    """More than the text has in a row."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(text: str) -> str:
    ticks, blank = _ticks(text, 1), " " * ("`" in text or not text)
    return f"{ticks}{blank}{printable(text)}{blank}{ticks}"


def _fenced(lines: list[str], language: str) -> str:
    text = "\n".join(lines)
    return f"{_ticks(text, 3)}{language}\n{text}\n{_ticks(text, 3)}"
