"""Reads a spec as it is stored, so that it can be written back the same way."""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from graphc_schema.diagnostics.errors import SpecError
from graphc_schema.diagnostics.files import cannot_read, read_failure
from graphc_schema.diagnostics.problem import raising
from graphc_schema.diagnostics.span import whole_file
from graphc_schema.spec.text import read_source, source_of

# With their byte order spelled out, these keep a byte order mark as a character.
_ENCODINGS = ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")


class StoredText(NamedTuple):
    """`text` has the file's line endings and byte order mark."""

    text: str
    encoding: str


def read_stored(path: Path) -> StoredText:
    with raising(SpecError, whole_file(str(path))):
        if os.path.exists(path) and not os.path.isfile(path):  # noqa: PTH110, PTH113
            raise cannot_read(path, "it is not a regular file")
        source = read_source(path)
        try:
            contents = path.read_bytes()
        except OSError as error:
            raise read_failure(path, error) from None
        for encoding in _ENCODINGS:
            with suppress(UnicodeDecodeError):
                if source_of(source.name, text := contents.decode(encoding)).text == source.text:
                    return StoredText(text, encoding)
        raise cannot_read(path, "it changed while it was read")
