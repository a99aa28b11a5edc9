"""Tells the titles and headings at the top of a table from its first values."""

import csv
import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

from graphc_runtime.files.tables.cells import INTEGER, NUMBER
from graphc_runtime.files.tables.lines import ERROR_VALUE, Row, split
from graphc_schema.diagnostics.wording import shorten

IsInput = Callable[[str], bool]

# What starts like a number, also with a letter typed for a digit, or stands for one that failed.
_SPOILT = re.compile(rf"\W*(?:[OoIl]+[.,])?\d.*|{ERROR_VALUE}", re.DOTALL)
_MISSING = re.compile(r"\W*+(?:n[/.]?a|nat|null|nil|none|missing|unknown|tbd)?\W*|\\N", re.I)
_UNIT = re.compile(r"[(\[].*[)\]]|")
_BARE_UNIT = re.compile(r"(?!err|fail|bad).{1,5}", re.IGNORECASE)


def _is_word(cell: str) -> bool:
    return not (NUMBER.fullmatch(cell) or _SPOILT.fullmatch(cell) or _MISSING.fullmatch(cell))


def is_text(row: Row, is_input: IsInput) -> bool:
    """A row with a spoilt number, or of missing values, is data: as a heading it would be lost."""
    cells = row.filled
    if cells == ["", *_count(0, len(cells) - 1)]:
        return True  # pandas' default, above an index.
    if any(map(NUMBER.fullmatch, cells)):
        return False
    return any(map(is_input, cells)) or (
        any(map(_is_word, cells)) and not any(map(_SPOILT.fullmatch, cells))
    )


def holds_picked(row: Row, picked: Collection[str]) -> bool:
    """Headings may be numbers, as years are. But a small one may have been meant as a position."""
    cells = row.filled
    found = [cell for cell in cells if cell in picked]
    if found and len(_numbered(cells)) > 2:
        return True
    return any(map(_is_word, cells)) and not set(found) <= set(_count(0, len(cells) + 1))


def _numbered(cells: Sequence[str]) -> list[int]:
    """The columns that are headed 0, 1, 2 and so on, if all others have a name or none."""
    places = [at for at, cell in enumerate(cells) if cell and not _is_word(cell)]
    return places if [cells[at] for at in places] == _count(0, len(places)) else []


def find_heading(texts: Sequence[Row], first: Row, is_input: IsInput) -> Row | None:
    """Titles, groups and units may stand around the headings, which are as wide as the data."""

    def merit(row: Row) -> tuple[bool, bool, int]:
        fits = len(first.filled) <= len(row.filled) <= len(first.cells)
        return fits, any(map(is_input, row.filled)), sum(map(bool, row.filled))

    if not texts:
        return None
    heading = max(reversed(texts), key=merit)
    fits, names_an_input, _ = merit(heading)
    is_set_apart = first.line > texts[-1].line + 1
    if is_set_apart and not (fits or names_an_input or len(heading.filled) > len(first.filled)):
        return None
    _check_no_value_among(texts, heading, first, is_input)
    return heading


def _check_no_value_among(
    texts: Sequence[Row], heading: Row, first: Row, is_input: IsInput
) -> None:
    """In a single column, or beside a column of words, a bad first value looks like a heading."""
    is_column = len(heading.filled) == 1
    for above, row in zip([None, *texts], texts, strict=False):
        cells = row.filled
        if row.line < heading.line or all(map(_UNIT.fullmatch, cells)):
            continue
        is_under_text = above is not None and above.line + 1 == row.line
        if row is not heading:
            is_doubtful = is_column or any(map(_is_word, first.filled)) or not _are_units(cells)
        elif any(map(is_input, cells)):
            continue
        elif is_column:
            is_doubtful = is_under_text or _holds_number(cells[0])
        elif above and is_under_text and all(above.filled) and len(above.filled) == len(cells):
            is_doubtful = not _are_units(cells)
        else:
            is_doubtful = any(map(_holds_number, cells)) and any(map(_MISSING.fullmatch, cells[1:]))
        if is_doubtful:
            reason = f"`{shorten(row.text.strip())}` on line {row.line} could be a heading or data"
            fix = "correct the value, or start each line of titles or units with `# `"
            raise row.unreadable(reason, fix)


def _are_units(cells: Sequence[str]) -> bool:
    """As `kg,m/s,-` are, and `NA,error` and `TIMEOUT,TIMEOUT` are not."""
    words = [cell for cell in cells if cell != "-" and not _UNIT.fullmatch(cell)]
    return all(_is_word(word) and _BARE_UNIT.fullmatch(word) for word in words)


def _holds_number(cell: str) -> bool:
    """As `about 12` and `O5` do, and `x1` does not."""
    is_name = cell.isidentifier() and not re.fullmatch(r"[\dOoIl]+", cell)
    return not is_name and any(map(str.isdigit, cell))


def commented_headings(top: Sequence[Row], separator: str, width: int) -> list[str]:
    """`np.savetxt` writes its header as a comment, with whatever separator it was given."""
    comment = next((row.text for row in reversed(top) if row.is_comment), "")
    for mark in (separator, ",", " ") if comment else ():
        with suppress(csv.Error):
            if len(cells := split(comment.strip().lstrip("#"), mark, iter(()))) == width:
                return [cell.strip() for cell in cells]
    return []


def check_not_numbered_headings(data: Sequence[Row]) -> None:
    """pandas heads columns that have no names with 0, 1, 2.

    Above integers, that is too common as data to doubt in one or two columns, or if the count
    goes on in the next row.
    """
    first, *rest = (row.filled for row in data)
    if not (rest and (places := _numbered(first))):
        return
    width, below = len(places), dict(enumerate(zip(*rest, strict=False)))
    columns = [below[at] for at in places if at in below]
    has_floats = any(not any(map(INTEGER.fullmatch, column)) for column in columns)
    if has_floats or (width > 2 and [column[0] for column in columns] != _count(width, width)):
        fix = (
            "if it holds headings, pick columns by them or delete it; "
            "if it is data, put headings above it"
        )
        raise data[0].unreadable(f"line {data[0].line} could be headings or data", fix)


def count_index_columns(heading: Row, data: Sequence[Row]) -> int:
    """pandas and R write the rows' numbers or names first, under no heading."""
    if heading.filled[0] not in ("", "Unnamed: 0") or len(heading.filled) == 1:
        return 0
    labels = [row.filled[0] for row in data]
    if labels in (_count(0, len(data)), _count(1, len(data))) or all(map(_is_word, labels)):
        return 1
    fix = "if it is an index, leave it out, as in `FILE:-#1`; if it is data, name it"
    raise heading.unreadable("its first column has no heading", fix)


def _count(start: int, length: int) -> list[str]:
    return [str(number) for number in range(start, start + length)]
