"""From a file's bytes to clean text."""

import json
import os
from pathlib import Path

from graphc_schema.diagnostics.span import Source, Span, whole_file
from graphc_schema.diagnostics.specs.files import read_failure
from graphc_schema.diagnostics.specs.limits import MAX_FILE_BYTES, file_too_large
from graphc_schema.diagnostics.specs.reading import not_text

SPEC_SUFFIXES = (".yaml", ".yml", ".json")
_BINARY_KINDS = {".gcir": "a compiled program", ".onnx": "an ONNX model"}


def read_source(path: Path) -> Source:
    return source_of(str(path), decoded(read_contents(path), path))


def read_contents(path: Path) -> bytes:
    try:
        with path.open("rb") as stream:
            contents = stream.read(MAX_FILE_BYTES + 1)
    except (OSError, ValueError) as error:
        raise read_failure(path, error) from None
    if len(contents) > MAX_FILE_BYTES:
        raise file_too_large().at(whole_file(str(path)))
    return contents


def decoded(contents: bytes, path: Path) -> str:
    """YAML and JSON allow the same encodings: UTF-8, UTF-16 and UTF-32."""
    try:
        return contents.decode(json.detect_encoding(contents))
    except UnicodeDecodeError as error:
        if kind := _BINARY_KINDS.get(path.suffix.lower()):
            fault = not_text(f"it is {kind}", "give a YAML or JSON file here")
            raise fault.at(whole_file(str(path))) from None
        shown = source_of(str(path), error.object.decode(error.encoding, "replace"))
        at = max(0, shown.text.find("\ufffd"))
        reason = f"the byte 0x{error.object[error.start]:02X} is not valid {error.encoding.upper()}"
        raise not_text(reason).at(Span(shown, at, at + 1)) from None


def source_of(name: str, text: str) -> Source:
    return Source(name, text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n"))


def identity(path: Path | str) -> str:
    """The same for every way to spell a file's path."""
    try:
        return os.path.realpath(path)
    except ValueError:
        return str(path)
