"""Has Graphviz lay a picture out."""

import json
import subprocess
import sys
from collections.abc import Sequence
from xml.dom import minidom

from graphc.tools.drawing.dot import to_dot
from graphc.tools.drawing.picture import Picture
from graphc_runtime.extras import require_extra
from graphc_schema.diagnostics.diagnostic import printable

_LAYOUT_SCRIPT = """
import json, sys, pygraphviz
graphs = (pygraphviz.AGraph(string=dot) for dot in json.load(sys.stdin))
json.dump([graph.draw(format="svg", prog="dot").decode() for graph in graphs], sys.stdout)
"""


class LayoutError(Exception):
    """Graphviz gave no picture."""


def require_graphviz() -> None:
    require_extra("pygraphviz", "draw", "drawing as SVG or HTML")


def to_svg(picture: Picture) -> str:
    """One `svg` element, which is a file by itself and may also stand in a page."""
    return to_svgs([picture])[0]


def to_svgs(pictures: Sequence[Picture]) -> list[str]:
    return list(map(_with_places, _laid_out(list(map(to_dot, pictures))), pictures))


def _with_places(laid_out: str, picture: Picture) -> str:
    [svg] = minidom.parseString(laid_out).getElementsByTagName("svg")
    places = {item.id: item.span for item in picture.root.contents()}
    for element in svg.getElementsByTagName("g"):
        # Graphviz's comments and tooltips hold only ids. A place in the spec says more.
        for child in list(element.childNodes):
            span = places.get(element.getAttribute("id"))
            if child.nodeName == "title" and span and isinstance(child.firstChild, minidom.Text):
                child.firstChild.data = printable(str(span))
            elif child.nodeName in ("title", "#comment"):
                element.removeChild(child)
    return "".join(f"{line}\n" for line in svg.toxml().split("\n") if line)


def _laid_out(dots: list[str]) -> list[str]:
    """In a process of its own, Graphviz can be interrupted, keeps its remarks on fonts to itself,
    and cannot take a notebook down with it."""
    require_graphviz()
    command = [sys.executable, "-P", "-c", _LAYOUT_SCRIPT]
    done = subprocess.run(
        command, input=json.dumps(dots).encode(), capture_output=True, check=False
    )
    if done.returncode:
        last_words = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise LayoutError(f"Graphviz failed with status {done.returncode}: {last_words}")
    return list(json.loads(done.stdout))
