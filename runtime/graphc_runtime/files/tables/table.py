"""What a table of either format offers."""

from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol, TypeAlias

from graphc_schema.types import Array, Number

Choices: TypeAlias = Sequence[Sequence[int]]
"""Groups of columns, each of which makes one array."""


class Sought(NamedTuple):
    """The names that tell which row holds the headings."""

    is_input: Callable[[str], bool]
    picked: Collection[str]


class Table(Protocol):
    path: Path
    headings: list[str]
    """Empty if it has none."""
    width: int
    has_one_row: bool

    def data_columns(self, left_out: Collection[int] = ()) -> Sequence[int]:
        """All the others but an index, as pandas and R write one."""

    def is_dated(self, column: int) -> bool: ...

    def blocks(self, choices: Choices, missing: Number | None) -> Iterator[list[Array]]:
        """For some rows at a time, an array for each choice, of rank 2 at least. Other columns may
        hold anything. `missing` stands for each absent value and NaN."""


def column_name(column: int, headings: Sequence[str]) -> str:
    """As it can be picked."""
    return headings[column] if headings and headings[column] else f"#{column + 1}"
