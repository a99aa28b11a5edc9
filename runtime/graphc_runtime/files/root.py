"""The rule behind `--root`."""

from __future__ import annotations

import os
from pathlib import Path

from graphc_schema.diagnostics.specs.files import cannot_read, outside_root


def check_inside(path: Path, root: str | os.PathLike[str] | None) -> None:
    """Follows `..` and symbolic links before it judges."""
    if "\0" in str(path):
        raise cannot_read(path, "its name holds a null character")
    if root is not None and not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(root)):
        raise outside_root(str(path), root)
