"""Draws programs: an IR becomes a `Picture`, which each format writes in its own way."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from graphc.tools.drawing.composer import Composer, TooManyBoxesError
from graphc.tools.drawing.dot import to_dot
from graphc.tools.drawing.mermaid import to_mermaid
from graphc.tools.drawing.page import to_html
from graphc.tools.drawing.picture import Callees, Picture
from graphc.tools.drawing.svg import LayoutError, require_graphviz, to_svg
from graphc_schema.atomic import check_writable, write_atomically
from graphc_schema.diagnostics.errors import BackendError, SpecError
from graphc_schema.diagnostics.problem import raising
from graphc_schema.diagnostics.span import whole_file
from graphc_schema.diagnostics.specs.files import cannot_write, unknown_file_kind
from graphc_schema.ir.module import Ir
from graphc_schema.python_limits import deep_recursion

READABLE_BOXES = 50
"""Calls are opened, level by level, while the picture has no more boxes than this."""
MOST_BOXES_IN_NOTEBOOK = 500
MOST_BOXES_INSIDE = 1_000
"""Of all the pictures that a page holds for its folded calls."""


class Format(NamedTuple):
    write: Callable[[Picture], str]
    is_laid_out: bool
    opens_calls: bool = False

    @property
    def most_boxes(self) -> int:
        return 3_000 if self.is_laid_out else 100_000


FORMATS = {
    ".svg": Format(to_svg, is_laid_out=True),
    ".html": Format(to_html, is_laid_out=True, opens_calls=True),
    ".dot": Format(to_dot, is_laid_out=False),
    ".mmd": Format(to_mermaid, is_laid_out=False),
}


def picture_of(ir: Ir, most_boxes: int, depth: int | None = None, ops: bool = False) -> Picture:
    """Raises `TooManyBoxesError`. Without a `depth`, takes the greatest that stays readable, and
    leaves the standard library's calls folded."""
    composer = Composer(ir, not ops, most_boxes, opens_library=depth is not None)
    picture, level = composer.compose(depth or 0), 0
    while depth is None and composer.has_more:
        composer, level = Composer(ir, not ops, READABLE_BOXES), level + 1
        try:
            picture = composer.compose(level)
        except TooManyBoxesError:
            break
    return picture


def _with_insides(picture: Picture, ir: Ir, ops: bool) -> Picture:
    """Level by level, as far as there is room. Boxes that call the same graphs share a picture."""
    composer = Composer(ir, not ops, MOST_BOXES_INSIDE)
    insides: dict[Callees, Picture] = {}
    boxes = list(picture.root.boxes())
    with suppress(TooManyBoxesError):
        for box in boxes:
            if box.folded and box.folded not in insides:
                insides[box.folded] = composer.compose_inside(box.folded)
                boxes += insides[box.folded].root.boxes()
    return picture._replace(insides=insides)


def format_for(path: Path) -> Format:
    """Also finds out, before a long build, whether the file could be made."""
    with raising(SpecError, whole_file(str(path))):
        if path.suffix.lower() not in FORMATS:
            raise unknown_file_kind(path, list(FORMATS))
    chosen = FORMATS[path.suffix.lower()]
    check_writable(path)
    if chosen.is_laid_out:
        require_graphviz()
    return chosen


def write_drawing(
    ir: Ir, path: Path, depth: int | None, ops: bool, sources: Iterable[Path]
) -> None:
    if depth is not None and depth < 0:
        raise ValueError(f"depth must be 0 or more, not {depth}")
    chosen = format_for(path)
    with raising(SpecError, whole_file(str(path))), deep_recursion():
        if os.path.realpath(path) in map(os.path.realpath, sources):
            raise cannot_write(path, "the program was built from it")
        try:
            picture = picture_of(ir, chosen.most_boxes, depth, ops)
            text = chosen.write(_with_insides(picture, ir, ops) if chosen.opens_calls else picture)
        except TooManyBoxesError:
            reason = f"the drawing would have more than {chosen.most_boxes:,} boxes"
            raise cannot_write(path, reason + _way_out(chosen, depth)) from None
        except LayoutError as error:
            raise cannot_write(path, str(error)) from None
    with write_atomically(path) as stream:
        stream.write(text.encode())


def notebook_svg(ir: Ir) -> str | None:
    """None without Graphviz, and for a picture that would keep a notebook waiting."""
    try:
        with deep_recursion():
            return to_svg(picture_of(ir, MOST_BOXES_IN_NOTEBOOK))
    except (BackendError, TooManyBoxesError):
        return None


def _way_out(chosen: Format, depth: int | None) -> str:
    if depth:
        return "; give a smaller depth"
    return "; a .dot file may have more" if chosen.is_laid_out else ""
