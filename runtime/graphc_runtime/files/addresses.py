"""`FILE` and `FILE:PICK`, as a user names data."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import NamedTuple

TEXT_SUFFIXES = (".csv", ".tsv")
TABLE_SUFFIXES = (*TEXT_SUFFIXES, ".parquet")
ROW_SUFFIXES = (".npy", ".npz", ".safetensors", *TABLE_SUFFIXES)
"""Of the files that are read and written some rows at a time."""
SUFFIXES = (*ROW_SUFFIXES, ".json")

_WITH_PICK = re.compile(f"(.*?(?:{'|'.join(map(re.escape, SUFFIXES))})):(.*)", re.I | re.DOTALL)


class Address(NamedTuple):
    path: Path
    pick: str | None = None
    """Columns of a table, or a key of another file."""

    @staticmethod
    def parse(text: str | os.PathLike[str]) -> Address:
        """A file's own name may hold a colon."""
        found = _WITH_PICK.fullmatch(os.fspath(text))
        if found and not os.path.exists(text):  # noqa: PTH110
            return Address(Path(found[1]), found[2])
        return Address(Path(text))

    @property
    def suffix(self) -> str:
        return self.path.suffix.lower()

    @property
    def is_table(self) -> bool:
        return self.suffix in TABLE_SUFFIXES

    def __str__(self) -> str:
        return str(self.path) if self.pick is None else f"{self.path}:{self.pick}"
