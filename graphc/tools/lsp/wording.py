"""How types, docs and the names of sources are written for an editor."""

import os

from lsprotocol import types as protocol
from pygls.uris import from_fs_path

from graphc.compiler.queries.library import libraries
from graphc_schema.diagnostics.wording import shorten


def in_brief(types: list[str], width: int = 48) -> str:
    return shorten(" | ".join(types[:width]), width)


def markdown(text: str) -> protocol.MarkupContent:
    return protocol.MarkupContent(protocol.MarkupKind.Markdown, text)


def uri_of(name: str) -> str | None:
    """Where an editor finds the source of this name, if that is a file."""
    path = libraries().get(name, name)
    return from_fs_path(os.path.normpath(path)) if os.path.isfile(path) else None  # noqa: PTH113
