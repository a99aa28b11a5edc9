"""The colours and the lines of text that all formats share."""

import textwrap
from enum import Enum, auto
from typing import NamedTuple

from graphc.tools.drawing.picture import Box, BoxKind, EdgeKind, GroupKind
from graphc_schema.diagnostics.diagnostic import printable
from graphc_schema.diagnostics.wording import shorten

_WIDTH = 44
_MOST_LINES = 3

INK = "#1f2933"
FAINT_INK = "#616e7c"


class Paint(NamedTuple):
    fill: str
    stroke: str


_BOX_PAINTS = {
    BoxKind.INPUT: Paint("#dbeafe", "#2563eb"),
    BoxKind.CONSTANT: Paint("#eceff3", "#9aa5b1"),
    BoxKind.VARIABLE: Paint("#fce7f3", "#be185d"),
    BoxKind.OUTPUT: Paint("#dcfce7", "#15803d"),
    BoxKind.NODE: Paint("#ffffff", "#52606d"),
    BoxKind.FOLDED: Paint("#ffffff", "#52606d"),
    BoxKind.COPY: Paint("#ffffff", "#52606d"),
    BoxKind.PORT: Paint("#ffffff", "#9aa5b1"),
    BoxKind.CARRY: Paint("#ffedd5", "#c2410c"),
}
GROUP_PAINTS = {
    GroupKind.CALL: Paint("#f5f7fa", "#616e7c"),
    GroupKind.LOOP: Paint("#fffaf0", "#c2710c"),
    GroupKind.IF: Paint("#effcf9", "#0f766e"),
    GroupKind.BRANCH: Paint("#fbfffe", "#3b8c84"),
}
EDGE_COLOURS = {
    EdgeKind.VALUE: "#52606d",
    EdgeKind.CAPTURE: "#7c3aed",
    EdgeKind.CARRY: "#ea580c",
    EdgeKind.UPDATE: "#be185d",
    EdgeKind.CONTROL: "#0f766e",
}
_IPU_FILLS = (
    *("#fde68a", "#a5e8f3", "#d8c9fb", "#c4eb9b"),
    *("#fdb9b9", "#b4c9fa", "#fdc99b", "#d6d3d1"),
)


def ipu_fill(ipu: int) -> str:
    return _IPU_FILLS[ipu % len(_IPU_FILLS)]


def paint_of(box: Box) -> Paint:
    paint = _BOX_PAINTS[box.kind]
    return paint if box.ipu is None else paint._replace(fill=ipu_fill(box.ipu))


class Emphasis(Enum):
    STRONG = auto()
    PLAIN = auto()
    FAINT = auto()


def one_line(text: str) -> str:
    return shorten(printable(text), 2 * _WIDTH)


def lines_of(box: Box) -> list[tuple[Emphasis, str]]:
    """The IPU is written too, since colours repeat and not everyone can tell them apart."""
    text = printable(" ".join(box.text.split()))
    wrapped = textwrap.wrap(
        text, _WIDTH, max_lines=_MOST_LINES, placeholder=" ...", break_on_hyphens=False
    )
    facts = [box.type, "" if box.ipu is None else f"IPU {box.ipu}"]
    lines = [
        (Emphasis.STRONG, one_line(box.title)),
        *((Emphasis.PLAIN, line) for line in wrapped),
        (Emphasis.FAINT, " · ".join(filter(None, facts))),
    ]
    return [(emphasis, line) for emphasis, line in lines if line.strip()]
