"""The specs that ship with graphc, which are imported as `std:NAME`."""

from pathlib import Path

from graphc_schema.diagnostics.span import Source
from graphc_schema.diagnostics.specs.files import unknown_library
from graphc_schema.spec.readers.text import read_source

SCHEME = "std:"
FOLDER = Path(__file__).parents[1] / "std"


def library_addresses() -> list[str]:
    return sorted(SCHEME + path.stem for path in FOLDER.glob("*.yaml"))


def library_path(address: str) -> Path:
    return FOLDER / f"{address.removeprefix(SCHEME)}.yaml"


def read_library(address: str) -> Source:
    """The source is named by its address, so that no build depends on where graphc is installed."""
    if address not in (known := library_addresses()):
        raise unknown_library(address, known)
    return Source(address, read_source(library_path(address)).text)
