"""What the formats share."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from graphc_schema.diagnostics.diagnostic import Diagnostic, printable


class CaseResult(NamedTuple):
    """`name` is None for a spec whose tests could not be started."""

    file: str
    name: str | None
    failures: Sequence[Diagnostic]
    seconds: float = 0.0
    remarks: Sequence[str] = ()
    """What was written for it, and the back ends that were left out of it."""
    is_updated: bool = False


def full_message(diagnostic: Diagnostic) -> str:
    """The message with its notes and help, a line each, for a format that has one text for all."""
    lines = [diagnostic.message + (f": {diagnostic.label}" if diagnostic.label else "")]
    lines += [f"note: {note}" for note in diagnostic.notes]
    lines += [f"help: {diagnostic.help}"] if diagnostic.help else []
    return "\n".join(map(printable, lines))


def repository_path(file: str) -> str:
    """From the working directory if the file is below it, which is how CI finds it in the
    checkout."""
    # A place in an ONNX model is the file and then a key of the imported spec.
    file = re.sub(r"(?i)(?<=\.onnx) [^/]*$", "", file)
    path = Path(os.path.normpath(Path.cwd() / file))
    return (path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path).as_posix()
