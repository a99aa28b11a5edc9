"""Tables in plain text."""

from collections.abc import Collection, Iterable, Sequence

from graphc_schema.diagnostics.diagnostic import printable

_WIDEST_PADDED = 60


def aligned(
    rows: Iterable[Sequence[str]], right: Collection[int] = (), indent: int = 2
) -> list[str]:
    """A line for each row. The columns in `right` are aligned at their ends."""
    table = [[printable(cell) for cell in row] for row in rows]
    widths = [min(max(map(len, column)), _WIDEST_PADDED) for column in zip(*table, strict=True)]

    def line(row: Sequence[str]) -> str:
        cells = (
            cell.rjust(width) if index in right else cell.ljust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
            if width
        )
        return (" " * indent + "  ".join(cells)).rstrip()

    return list(map(line, table))
