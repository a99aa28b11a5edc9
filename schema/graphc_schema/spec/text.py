"""From a file's bytes to clean text."""

import codecs
from pathlib import Path

from graphc_schema.diagnostics.files import read_failure
from graphc_schema.diagnostics.limits import MAX_FILE_BYTES, file_too_large
from graphc_schema.diagnostics.reading import not_text
from graphc_schema.diagnostics.span import Source, Span, whole_file

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_BINARY_KINDS = {".gcir": "a compiled program", ".onnx": "an ONNX model"}


def read_source(path: Path) -> Source:
    try:
        with path.open("rb") as stream:
            contents = stream.read(MAX_FILE_BYTES + 1)
    except (OSError, ValueError) as error:
        raise read_failure(path, error) from None
    if len(contents) > MAX_FILE_BYTES:
        raise file_too_large().at(whole_file(str(path)))
    encoding = _encoding(contents)
    try:
        return source_of(str(path), contents.decode(encoding))
    except UnicodeDecodeError as error:
        if kind := _BINARY_KINDS.get(path.suffix.lower()):
            fault = not_text(f"it is {kind}", "give a YAML or JSON file here")
            raise fault.at(whole_file(str(path))) from None
        readable = source_of(str(path), contents.decode(encoding, "replace"))
        at = max(0, readable.text.find("\ufffd"))
        reason = f"the byte 0x{error.object[error.start]:02X} is not valid {encoding.upper()}"
        raise not_text(reason).at(Span(readable, at, at + 1)) from None


def source_of(name: str, text: str) -> Source:
    return Source(name, text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n"))


def _encoding(contents: bytes) -> str:
    for mark, encoding in _MARKS:
        if contents.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows in the zero half of a first character that is ASCII.
    if contents[1:2] == b"\0" != contents[:1]:
        return "utf-16-le"
    return "utf-16-be" if contents[:1] == b"\0" != contents[1:2] else "utf-8"
