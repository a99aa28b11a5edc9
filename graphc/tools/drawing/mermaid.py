"""A picture as a Mermaid flowchart."""

import re
from collections.abc import Iterator

from graphc.tools.drawing import style
from graphc.tools.drawing.picture import Box, BoxKind, EdgeKind, Group, Picture
from graphc.tools.drawing.style import Emphasis

_BRACKETS = {
    BoxKind.CONSTANT: (">", "]"),
    BoxKind.VARIABLE: ("[(", ")]"),
    BoxKind.NODE: ("[", "]"),
    BoxKind.FOLDED: ("[[", "]]"),
    BoxKind.COPY: ("[/", "/]"),
}
_ARROWS = {
    EdgeKind.VALUE: "-->",
    EdgeKind.CAPTURE: "-.->",
    EdgeKind.CARRY: "==>",
    EdgeKind.UPDATE: "==>",
    EdgeKind.CONTROL: "-.-o",
}
_MARKUP = {Emphasis.STRONG: "<b>{}</b>", Emphasis.PLAIN: "{}", Emphasis.FAINT: "<i>{}</i>"}
# Labels are read as Mermaid, then as Markdown, then as HTML. So all is escaped but what is known
# to mean nothing in any of them.
_SYNTAX = re.compile(r"[^\w ,.=/·]|(?<![^\W_])_|_(?![^\W_])")


def to_mermaid(picture: Picture) -> str:
    lines = list(_members(picture.root))
    for source, target, kind, label in picture.edges:
        lines.append(f"{source.id} {_ARROWS[kind]}{f'|{label}|' if label else ''} {target.id}")
    lines += _legend(picture)
    kinds = [*(edge.kind for edge in picture.edges), *picture.edge_kinds]
    for kind in picture.edge_kinds:
        numbers = ",".join(str(number) for number, other in enumerate(kinds) if other is kind)
        lines.append(f"linkStyle {numbers} stroke:{style.EDGE_COLOURS[kind]}")
    return "flowchart TB\n" + "".join(f"  {line}\n" for line in lines)


def _escaped(text: str) -> str:
    return _SYNTAX.sub(lambda found: f"#{ord(found[0])};", text)


def _members(group: Group) -> Iterator[str]:
    for member in group.members:
        if isinstance(member, Box):
            lines = (_MARKUP[how].format(_escaped(line)) for how, line in style.lines_of(member))
            left, right = _BRACKETS.get(member.kind, ("(", ")"))
            yield f'{member.id}{left}"{"<br/>".join(lines) or " "}"{right}'
            fill, stroke = style.paint_of(member)
        else:
            yield f'subgraph {member.id}["{_escaped(style.one_line(member.title))}"]'
            yield from (f"  {line}" for line in _members(member))
            yield "end"
            fill, stroke = style.GROUP_PAINTS[member.kind]
        yield f"style {member.id} fill:{fill},stroke:{stroke},color:{style.INK}"


def _legend(picture: Picture) -> Iterator[str]:
    if not (picture.edges or picture.sizes):
        return
    yield "subgraph legend"
    yield "  direction LR"
    for kind in picture.edge_kinds:
        yield f'  {kind}0((" ")) {_ARROWS[kind]}|{kind}| {kind}1((" "))'
    for ipu in picture.ipus:
        yield f'  ipu{ipu}["IPU {ipu}"]'
        yield f"  style ipu{ipu} fill:{style.ipu_fill(ipu)},color:{style.INK}"
    if picture.sizes:
        yield f'  sizes["{"<br/>".join(_escaped(style.one_line(x)) for x in picture.sizes)}"]'
        yield "  style sizes fill:none,stroke:none"
    yield "end"
    yield "style legend fill:none,stroke:none"
