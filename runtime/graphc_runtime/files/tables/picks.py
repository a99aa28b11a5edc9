"""The columns that a user picks: `height,weight`, `p0..p63`, `#2` or `-label`."""

import csv
import re
from collections.abc import Sequence
from typing import TypeAlias

from graphc_runtime.files.keys import folded
from graphc_runtime.files.tables.table import Table
from graphc_schema.diagnostics.runs.feeding import missing_column, unreadable_feed
from graphc_schema.diagnostics.wording import counted, shorten

Pick: TypeAlias = str | Sequence[str]
"""Items, or a line of CSV that holds them."""

_POSITION = re.compile(r"#([0-9]{1,9})")


def names_in(pick: Pick) -> set[str]:
    """Whatever in it may be a heading."""
    items = _items(pick)
    ends = (end.strip() for item in items for end in item.removeprefix("-").split(".."))
    whole = [pick] if isinstance(pick, str) else []
    return {*whole, *items, *ends} - {""}


def picked_columns(pick: Pick, table: Table) -> list[int]:
    """A heading that looks like a range, or holds a comma, is taken for what it is."""
    taken: list[int] = []
    left_out: set[int] = set()
    items = [pick] if isinstance(pick, str) and pick in table.headings else _items(pick)
    for item in items:
        if item.startswith("-") and item not in table.headings:
            left_out.update(_columns(item[1:], table))
        else:
            taken += _columns(item, table)
    if left_out and not taken:
        taken += range(table.width) if 0 in left_out else table.data_columns()
    if not (columns := [column for column in taken if column not in left_out]):
        raise unreadable_feed(f"`{table.path}`", "no column is picked")
    return columns


def _items(pick: Pick) -> list[str]:
    if not isinstance(pick, str):
        return list(map(str, pick))
    try:
        return [item.strip() for item in next(csv.reader([pick], skipinitialspace=True))]
    except csv.Error as error:
        raise unreadable_feed(f"the columns `{shorten(pick)}`", str(error)) from None


def _columns(item: str, table: Table) -> Sequence[int]:
    # An output's further axes are written as `y[0]`, `y[1]` and so on.
    if item not in table.headings and f"{item}[0]" in table.headings:
        return [at for at, x in enumerate(table.headings) if x.startswith(f"{item}[")]
    first, dots, last = map(str.strip, item.partition(".."))
    if not dots or item in table.headings:
        return [_column(item, table)]
    start = _column(first, table) if first else table.data_columns()[0]
    stop = _column(last, table) if last else table.width - 1
    if start > stop:
        raise unreadable_feed(f"`{table.path}`", f"the column `{last}` comes before `{first}`")
    return range(start, stop + 1)


def _column(name: str, table: Table) -> int:
    headings = table.headings
    places = [at for at, heading in enumerate(headings) if heading == name]
    if not places and (position := _POSITION.fullmatch(name)):
        if not 1 <= int(position[1]) <= table.width:
            reason = f"it has {counted(table.width, 'column')}, from #1 on, and so no {name}"
            raise unreadable_feed(f"`{table.path}`", reason)
        return int(position[1]) - 1
    # A unit that is named must be the column's.
    loose = {name.casefold(), *[folded(name)] * (not name.endswith((")", "]")))}
    places = places or [at for at, x in enumerate(headings) if loose & {x.casefold(), folded(x)}]
    if not name or not places:
        raise missing_column(table.path, name, headings)
    if len(places) > 1:
        fix = f"pick one by its position, as `#{places[0] + 1}`"
        raise unreadable_feed(f"`{table.path}`", f"it holds `{name}` twice", fix)
    return places[0]
