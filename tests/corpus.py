"""The specs that several tests sweep over."""

from pathlib import Path

from graphc_schema.spec.readers.reader import read_document
from graphc_schema.spec.readers.text import read_source

CASES = Path(__file__).parent / "cases"
INVALID = sorted((CASES / "invalid").iterdir())
VALID = sorted(set(CASES.glob("*/*.*")) - set(INVALID))


def case_name(path):
    return f"{path.parent.name}/{path.stem}"


def data_of(path):
    return read_document(read_source(path)).data
