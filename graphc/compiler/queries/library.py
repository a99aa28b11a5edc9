"""The standard library, for those who describe it."""

from pathlib import Path
from typing import NamedTuple

from graphc.compiler.queries.callees import graph_signature
from graphc.compiler.queries.models import resolve_model
from graphc.compiler.report import Report
from graphc.compiler.resolve.resolver import Resolver
from graphc.sources.files import Files
from graphc.sources.standard_library import SCHEME, library_addresses, library_path


class Library(NamedTuple):
    """`graphs` has the doc of each public graph, by its signature."""

    doc: str
    graphs: dict[str, str]


def libraries() -> dict[str, Path]:
    """The file of each, by its address."""
    return {address: library_path(address) for address in library_addresses()}


def describe_library(address: str) -> Library | None:
    """None for what is no `std:` address. Raises a fault for one that names no library."""
    if not address.startswith(SCHEME):
        return None
    file = Resolver(Files(), Report(), resolve_model).resolve_library(address)
    assert file is not None
    graphs = {graph_signature(name, g): g.doc or "" for name, g in file.public_graphs.items()}
    return Library(file.main.doc or "", graphs)
