"""The specs that several tests sweep over."""

import pytest

from graphc_schema.spec.readers.reader import read_document
from graphc_schema.spec.readers.text import read_source
from tests import ROOT

CASES = ROOT / "tests" / "cases"
INVALID = sorted((CASES / "invalid").iterdir())
VALID = sorted(set(CASES.glob("*/*.*")) - set(INVALID))
EXAMPLES = ROOT / "examples"
EXAMPLE_SPECS = [
    pytest.param(
        path, id=path.stem, marks=[pytest.mark.hub] if b"hf://" in path.read_bytes() else []
    )
    for path in sorted(EXAMPLES.glob("*.yaml"))
]


def case_name(path):
    return f"{path.parent.name}/{path.stem}"


def data_of(path):
    return read_document(read_source(path)).data
