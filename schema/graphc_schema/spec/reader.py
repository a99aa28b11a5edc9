"""Reads YAML or JSON text into plain data and its places."""

import re
from contextlib import suppress

from graphc_schema.diagnostics.errors import SpecError
from graphc_schema.diagnostics.limits import MAX_FILE_BYTES, file_too_large
from graphc_schema.diagnostics.problem import Fault, raising
from graphc_schema.diagnostics.reading import empty_document, markdown_fence
from graphc_schema.diagnostics.span import Source, Span
from graphc_schema.spec.json_reader import read_json
from graphc_schema.spec.origin import Document
from graphc_schema.spec.yaml_reader import read_yaml


def read_document(source: Source) -> Document:
    """Raises `SpecError` where the text cannot be read at all."""
    with raising(SpecError, Span(source, 0, 0)):
        if len(source.text) > MAX_FILE_BYTES:
            raise file_too_large()
        if not source.text.strip():
            raise empty_document()
        if fence := re.search(r"^(```|~~~).*", source.text, re.MULTILINE):
            raise markdown_fence().at(Span(source, *fence.span()))
        if source.name.lower().endswith(".json"):
            return read_json(source)
        if source.text.lstrip().startswith("{"):
            with suppress(Fault):
                return read_json(source)
        return read_yaml(source)


def is_spec(source: Source) -> bool:
    """Whether a text has the key `graphc`, or seems to where it cannot be read."""
    if "graphc" not in source.text:
        return False
    if re.search(r"^graphc *:", source.text, re.MULTILINE):
        return True
    try:
        data = read_document(source).data
    except SpecError:
        return bool(re.search(r"""graphc["'\u201d]?\s*:\s*[0-9]""", source.text))
    return isinstance(data, dict) and "graphc" in data
