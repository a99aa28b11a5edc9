"""A picture as one HTML page, which needs no other file."""

import html
import json
import re
from collections.abc import Mapping
from importlib.resources import files

from graphc.tools.drawing.picture import Box, Callees, Group, Picture
from graphc.tools.drawing.svg import to_svgs
from graphc_schema.diagnostics.diagnostic import printable
from graphc_schema.diagnostics.span import Span

_MOST_LINES = 12
_MARGIN = 200
"""The characters kept on each side of a node, since a JSON spec may be one long line."""
_LONGEST_EXCERPT = 2000


def to_html(picture: Picture) -> str:
    """The page shows one picture at a time. They go by their numbers, and the program's is 0."""
    pictures = [picture, *picture.insides.values()]
    numbers = {callees: number for number, callees in enumerate(picture.insides, 1)}
    details = [{item.id: _details(item, numbers) for item in p.root.contents()} for p in pictures]
    folder = files("graphc.tools.drawing")
    slots = {
        "title": html.escape(printable(picture.root.title)),
        "pictures": "".join(f"<template>{svg}</template>" for svg in to_svgs(pictures)),
        # No `<` may stand in a script, or the spec's text could end it.
        "details": json.dumps(details).replace("<", "\\u003c"),
        "script": folder.joinpath("page.js").read_text(encoding="utf-8"),
    }
    template = folder.joinpath("page.html").read_text(encoding="utf-8")
    return re.sub(r"\{\{(\w+)\}\}", lambda slot: slots[slot[1]], template)


def _details(item: Box | Group, numbers: Mapping[Callees, int]) -> dict[str, object]:
    text, ipu, folded = (
        (item.text, item.ipu, item.folded) if isinstance(item, Box) else ("", None, ())
    )
    return {
        "title": printable(item.title),
        "text": printable(" ".join(text.split())),
        "kind": item.kind if ipu is None else f"{item.kind} on IPU {ipu}",
        "values": [[printable(name), str(info)] for name, info in item.values.items()],
        "inside": numbers.get(folded),
        "place": printable(str(item.span)) if item.span else "",
        "source": _excerpt(item.span) if item.span and item.span.source.text else None,
    }


def _excerpt(span: Span) -> list[str]:
    """The text of a span's lines: before it, within it and after it."""
    text = span.source.text
    before = text[max(0, span.start - _MARGIN) : span.start].rpartition("\n")[2].lstrip()
    within = text[span.start : min(span.end, span.start + _LONGEST_EXCERPT)]
    after = text[span.end : span.end + _MARGIN].partition("\n")[0].rstrip()
    return [
        "\n".join(printable(line.rstrip("\r")) for line in part.split("\n")[:_MOST_LINES])
        for part in (before, within, after)
    ]
