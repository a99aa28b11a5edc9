"""Formats a spec's file, and keeps its encoding."""

import os
from pathlib import Path

from graphc.tools.formatting.rewriting import format_text
from graphc_schema.atomic import write_atomically
from graphc_schema.diagnostics.errors import SpecError
from graphc_schema.diagnostics.problem import raising
from graphc_schema.diagnostics.span import whole_file
from graphc_schema.diagnostics.specs.files import cannot_read
from graphc_schema.spec.readers.text import decoded, read_contents
from graphc_schema.spec.writing.text import encoded_like


def format_file(path: Path, writes: bool) -> tuple[str, str]:
    """Its text, before and after."""
    with raising(SpecError, whole_file(str(path))):
        if os.path.exists(path) and not os.path.isfile(path):  # noqa: PTH110, PTH113
            raise cannot_read(path, "it is not a regular file")
        contents = read_contents(path)
        before = decoded(contents, path)
    after = format_text(before, str(path))
    if writes and after != before:
        with write_atomically(path) as stream:
            stream.write(encoded_like(contents, after))
    return before, after
