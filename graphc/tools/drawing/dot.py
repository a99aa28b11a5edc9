"""A picture in Graphviz's language. The spec's text appears only inside labels."""

import html
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from graphc.tools.drawing import style
from graphc.tools.drawing.picture import Box, BoxKind, Edge, EdgeKind, Group, Picture
from graphc.tools.drawing.style import Emphasis

# These fonts are equally wide, so the text fits its box on a machine that has another of them.
_FONT = "DejaVu Sans Mono,Menlo,Liberation Mono,Consolas,monospace"
_MOST_EDGES_WITH_CARE = 600
_MOST_READERS = 16
"""Long edges cost the layout most, and a bundle of them cannot be followed. A box with more
readers than this is named by a tag beside each."""

_ROUNDED = 'style="filled,rounded"'
_SHAPES = {
    BoxKind.CONSTANT: "shape=note, style=filled",
    BoxKind.VARIABLE: "shape=cylinder, style=filled",
    BoxKind.NODE: "style=filled",
    BoxKind.FOLDED: "style=filled, peripheries=2",
    BoxKind.COPY: 'style="filled,dashed"',
}
_STROKES = {
    EdgeKind.VALUE: ("style=solid", "───"),
    EdgeKind.CAPTURE: ("style=dashed", "- - -"),
    EdgeKind.CARRY: ("penwidth=2", "━━━"),
    EdgeKind.UPDATE: ("style=dashed, penwidth=2", "━ ━"),
    EdgeKind.CONTROL: ("style=dotted, penwidth=1.6, arrowhead=empty", "·····"),
}
_MARKUP = {
    Emphasis.STRONG: "<b>{}</b>",
    Emphasis.PLAIN: "{}",
    Emphasis.FAINT: f'<font point-size="9" color="{style.FAINT_INK}">{{}}</font>',
}


def to_dot(picture: Picture) -> str:
    font = f'fontname="{_FONT}", fontsize=11, fontcolor="{style.INK}"'
    outputs = [box.id for box in picture.root.boxes() if box.kind is BoxKind.OUTPUT]
    readers = Counter(edge.source for edge in picture.edges)
    tagged: dict[Box | Group, list[Edge]] = defaultdict(list)
    for edge in picture.edges:
        if readers[edge.source] > _MOST_READERS and edge.kind in (EdgeKind.VALUE, EdgeKind.CAPTURE):
            tagged[edge.target].append(edge)
    lines = [
        f"graph [{font}, compound=true, newrank=true, nodesep=0.3, ranksep=0.35, pad=0.2]",
        f'node [{font}, shape=box, margin="0.1,0.05", width=0.4, height=0.3]',
        f"edge [{font}, fontsize=9, arrowsize=0.7, labeldistance=2.2, labelangle=45]",
        *_members(picture.root, tagged),
        f"{{ rank=sink; {' '.join(outputs)} }}",
        *(_edge(edge, edge in tagged.get(edge.target, ())) for edge in picture.edges),
        f"label=<{_legend(picture)}>",
    ]
    if len(picture.edges) > _MOST_EDGES_WITH_CARE:
        lines.append("graph [nslimit=1, nslimit1=1, mclimit=0.1, splines=line]")
    return "digraph program {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"


def _escaped(text: str) -> str:
    r"""Graphviz expands `\N` and its like even in an HTML label."""
    return html.escape(text.replace("\\", "\\\\"))


def _members(group: Group, tagged: Mapping[Box | Group, Sequence[Edge]]) -> Iterator[str]:
    for member in group.members:
        if isinstance(member, Box):
            yield _box(member)
            yield from map(_tag, tagged.get(member, ()))
            continue
        fill, stroke = style.GROUP_PAINTS[member.kind]
        yield f"subgraph cluster_{member.id} {{"
        yield (
            f"  graph [id={member.id}, label=<<b>{_escaped(style.one_line(member.title))}</b>>, "
            f'labeljust=l, labelloc=t, margin=10, {_ROUNDED}, fillcolor="{fill}", '
            f'color="{stroke}", fontcolor="{stroke}"]'
        )
        yield from (f"  {line}" for line in _members(member, tagged))
        yield "}"


def _box(box: Box) -> str:
    rows = "".join(
        f"<tr><td>{_MARKUP[emphasis].format(_escaped(line))}</td></tr>"
        for emphasis, line in style.lines_of(box)
    )
    label = f'<<table border="0" cellspacing="0" cellpadding="1">{rows}</table>>' if rows else '""'
    fill, stroke = style.paint_of(box)
    shape = _SHAPES.get(box.kind, _ROUNDED)
    return f'{box.id} [id={box.id}, {shape}, fillcolor="{fill}", color="{stroke}", label={label}]'


def _tag_id(edge: Edge) -> str:
    return f"{edge.source.id}_{edge.target.id}"


def _tag(edge: Edge) -> str:
    source = edge.source
    name = _escaped(style.one_line(source.title or source.text or source.type))
    fill, stroke = style.paint_of(source)
    return (
        f'{_tag_id(edge)} [id={_tag_id(edge)}, class=tag, {_ROUNDED}, fillcolor="{fill}", '
        f'color="{stroke}", fontsize=9, height=0.2, label=<{name} >]'
    )


def _edge(edge: Edge, from_tag: bool) -> str:
    source, target, kind, label = edge
    colour = style.EDGE_COLOURS[kind]
    attributes = [f'class="{kind} from-{source.id} to-{target.id}"', f'color="{colour}"']
    attributes.append(_STROKES[kind][0])
    if label:
        # A plain label would stay in the middle of the edge as it was before a group cut it short.
        attributes += [f'taillabel="{label}"', f'fontcolor="{colour}"']
    if isinstance(target, Group):
        attributes.append(f"lhead=cluster_{target.id}")
        target = next(target.boxes())
    if kind.leads_back:
        # Written forwards, so that it does not turn the layout upside down.
        source, target = target, source
        attributes += ["dir=back", "weight=0"]
    return f"{_tag_id(edge) if from_tag else source.id} -> {target.id} [{', '.join(attributes)}]"


def _legend(picture: Picture) -> str:
    name = _escaped(style.one_line(picture.root.title))
    cells = [f"<td><b>{name}</b></td>"] if name.strip() else ["<td></td>"]
    cells += [
        f'<td><font point-size="9" color="{style.EDGE_COLOURS[kind]}">'
        f"{_STROKES[kind][1]} {kind}</font></td>"
        for kind in picture.edge_kinds
    ]
    cells += [
        f'<td bgcolor="{style.ipu_fill(ipu)}"><font point-size="9">IPU {ipu}</font></td>'
        for ipu in picture.ipus
    ]
    rows = ["".join(cells)] + [
        f'<td colspan="{len(cells)}" align="left"><font point-size="9">'
        f"{_escaped(style.one_line(line))}</font></td>"
        for line in picture.sizes
    ]
    table = "".join(f"<tr>{row}</tr>" for row in rows)
    return f'<table border="0" cellspacing="6" cellpadding="2">{table}</table>'
