"""Reads YAML or JSON text into plain data and its places."""

import re
from pathlib import PurePath
from typing import Any

from pydantic import ValidationError

from graphc_schema.diagnostics.errors import SpecError
from graphc_schema.diagnostics.problem import raising
from graphc_schema.diagnostics.span import Source, Span
from graphc_schema.diagnostics.specs.limits import MAX_FILE_BYTES, file_too_large
from graphc_schema.diagnostics.specs.reading import empty_document, markdown_fence
from graphc_schema.spec.models import FORMAT_VERSION, Spec
from graphc_schema.spec.origin import Document
from graphc_schema.spec.readers.json_reader import read_json
from graphc_schema.spec.readers.yaml_reader import read_yaml


def read_document(source: Source) -> Document:
    """Raises `SpecError` where the text cannot be read at all."""
    with raising(SpecError, Span(source, 0, 0)):
        if len(source.text) > MAX_FILE_BYTES:
            raise file_too_large()
        if not source.text.strip():
            raise empty_document()
        if fence := re.search(r"^(```|~~~).*", source.text, re.MULTILINE):
            raise markdown_fence().at(Span(source, *fence.span()))
        return read_json(source) if is_json(source) else read_yaml(source)


def is_json(source: Source) -> bool:
    """The suffix says. Text without one is JSON if it begins like an object of JSON."""
    suffix = PurePath(source.name).suffix.lower()
    return suffix == ".json" or (not suffix and bool(re.match(r'\s*\{\s*"', source.text)))


def is_spec(source: Source) -> bool:
    """Whether a text has the key `graphc`, or is plainly a spec that misspells or lacks it."""
    if re.search(r"^graphc *:", source.text, re.MULTILINE):
        return True
    versions = re.findall(
        r"""^[{"']*([a-z]{5,7})["']? *[:= ] *["']?1\b""", source.text, re.M | re.I
    )
    if any(sorted(key.lower()) == sorted("graphc") for key in versions):
        return True
    if not re.search("graphc|graphs|outputs", source.text):
        return False
    try:
        data = read_document(source).data
    except SpecError:
        return bool(re.search(r"""graphc["'\u201d]?\s*:\s*[0-9]""", source.text))
    return isinstance(data, dict) and ("graphc" in data or _lacks_only_its_version(data))


def _lacks_only_its_version(data: dict[str, Any]) -> bool:
    """A key that is unknown and has the version as its value is taken for a slip."""
    slips = [key for key in data if key not in Spec.file_keys() and data[key] == FORMAT_VERSION]
    rest = {key: value for key, value in data.items() if key not in slips[:1]}
    try:
        spec = Spec.model_validate(rest | {"graphc": FORMAT_VERSION})
    except ValidationError:
        return False
    has_types = re.search(r"\b([fiu](16|32|64)|bf16|[iu]8)\b", str(spec.inputs))
    return bool(spec.outputs or spec.graphs) and bool(slips or spec.nodes or has_types)
