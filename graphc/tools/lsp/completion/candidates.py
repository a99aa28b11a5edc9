"""What can be written at the cursor.

The value that is being typed is replaced by a probe, and the spec is compiled. So the scope, and
the fields of what stands before a dot, are the compiler's own.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import starmap
from pathlib import Path
from typing import NamedTuple

from lsprotocol.types import CompletionItemKind as ItemKind

from graphc.compiler.queries.analysis import Analysis
from graphc.compiler.queries.callees import Callee
from graphc.compiler.queries.library import libraries
from graphc.compiler.queries.scopes import Scope, Visible, scope_of
from graphc.tools.lsp.completion.cursor import MARK, Cursor, find_cursor, word_around
from graphc.tools.lsp.completion.unfinished import Unfinished, read_unfinished
from graphc.tools.lsp.wording import in_brief
from graphc_schema.diagnostics.span import Source, Span
from graphc_schema.spec.vocabulary import BUILTIN_VALUES
from graphc_schema.types import DType

_IMPORTABLE = (".yaml", ".yml", ".json", ".onnx")


class Offer(NamedTuple):
    """A `detail` that takes the types of the spec is a function, since few are ever looked at."""

    text: str
    kind: ItemKind
    detail: str | Callable[[], str | None] | None = None
    doc: str | None = None


def complete(source: Source, offset: int, unsaved: Mapping[str, str]) -> tuple[Span, list[Offer]]:
    """The text to replace, and what to offer for it, the most likely first."""
    start, end = word_around(source.text, offset)
    span = Span(source, start, offset)
    cursor = find_cursor(source, start, end)
    if cursor is None:
        return span, []
    if cursor.keys[0] == "imports" and "params" not in cursor.keys[2:]:
        folder, _, begun = cursor.before.rpartition("/")
        span = span._replace(start=max(0, start - len(begun)))
        return span, list(_imports(Path(source.name), folder, "/" in cursor.before))
    unfinished = read_unfinished(cursor.before)
    if unfinished is None or source.text[start:offset][:1].isdigit():
        return span, []
    return span, list(_in_value(cursor, unfinished, unsaved))


def _imports(spec: Path, folder: str, is_path: bool) -> Iterator[Offer]:
    for address in () if is_path else libraries():
        yield Offer(address, ItemKind.Module, "the standard library")
    with suppress(OSError, ValueError), os.scandir(spec.parent / folder) as entries:
        for entry in sorted(entries, key=lambda entry: entry.name):
            if entry.name.startswith(".") or Path(entry.path) == spec:
                continue
            if entry.is_dir():
                yield Offer(f"{entry.name}/", ItemKind.Folder)
            elif entry.name.lower().endswith(_IMPORTABLE):
                yield Offer(entry.name, ItemKind.File)


def _in_value(
    cursor: Cursor, unfinished: Unfinished, unsaved: Mapping[str, str]
) -> Iterator[Offer]:
    probe = Source(MARK, unfinished.base or MARK)
    analysis = Analysis(
        cursor.document.origin.span.source, unsaved, cursor.document_with(probe), probe
    )
    if (scope := scope_of(analysis, probe)) is None:
        return
    if unfinished.base:
        yield from starmap(_callee, scope.imported_graphs())
        if scope.role == "expression":
            yield from _fields(scope, unfinished.base)
    elif scope.role in ("op", "graph", "passed"):
        yield from starmap(_callee, scope.callees())
    elif scope.role == "expression" or "[" in cursor.before:
        yield from _keywords(scope, unfinished)
        yield from map(_value, scope.values())
        yield from starmap(_callee, scope.callees())
        yield from _dtypes()
        for word in ("true", "false", "null", *BUILTIN_VALUES):
            yield Offer(word, ItemKind.Constant)
    elif cursor.keys[-2:-1] not in (("attrs",), ("params",)):
        yield from _dtypes()


def _dtypes() -> Iterator[Offer]:
    return (Offer(str(dtype), ItemKind.TypeParameter, "a dtype") for dtype in DType)


def _keywords(scope: Scope, unfinished: Unfinished) -> Iterator[Offer]:
    if callee := unfinished.callee and scope.callee(unfinished.callee):
        for keyword in callee.keywords:
            if keyword not in unfinished.keywords:
                yield Offer(f"{keyword}=", ItemKind.Property, callee.signature)


def _value(value: Visible) -> Offer:
    kind = ItemKind.Constant if value.is_constant else ItemKind.Variable
    return Offer(value.name, kind, lambda: in_brief(value.types()) or value.declared, value.kind)


def _callee(name: str, callee: Callee | None) -> Offer:
    if callee is None:
        return Offer(name, ItemKind.Module, "an import")
    return Offer(name, ItemKind.Function, callee.signature, callee.doc)


def _fields(scope: Scope, base: str) -> Iterator[Offer]:
    for name, types in scope.fields().items():
        # A field that is a number is selected by an index.
        if name.isidentifier():
            yield Offer(name, ItemKind.Field, in_brief(types) or None)
    if scope.probe_is_tensor:
        yield Offer("T", ItemKind.Property, "the transpose")
        yield Offer("at", ItemKind.Property, "x.at[index].set(value), or .add(value)")
    elif re.search(r"\.at\[.*\]$", base):
        yield Offer("set", ItemKind.Method, "a copy with these elements replaced")
        yield Offer("add", ItemKind.Method, "a copy with these elements increased")
