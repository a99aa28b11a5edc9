"""What can be written at the cursor.

The value that is being typed is replaced by a probe, and the spec is compiled. So the scope, and
the fields of what stands before a dot, are the compiler's own.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from lsprotocol.types import CompletionItemKind as ItemKind

from graphc.compiler.signatures import declared_type
from graphc.compiler.sources import standard_library
from graphc.compiler.static.values import Record, Value
from graphc.compiler.tree import Kind, Namespace
from graphc.compiler.vocabulary import BUILTIN_VALUES
from graphc.tools.lsp.completion.cursor import MARK, Cursor, find_cursor, word_around
from graphc.tools.lsp.completion.unfinished import Unfinished, read_unfinished
from graphc.tools.lsp.knowledge.analysis import Analysis
from graphc.tools.lsp.knowledge.callees import callee_names, find_callee
from graphc.tools.lsp.knowledge.fields import written_fields
from graphc.tools.lsp.wording import in_brief, types_of
from graphc_schema.diagnostics.span import Source, Span
from graphc_schema.ir.tensor import Tensor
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
    if cursor.keys[0] == "imports":
        folder, _, begun = cursor.before.rpartition("/")
        span = span._replace(start=max(0, start - len(begun)))
        return span, list(_imports(Path(source.name), folder, "/" in cursor.before))
    unfinished = read_unfinished(cursor.before)
    if unfinished is None or source.text[start:offset][:1].isdigit():
        return span, []
    return span, list(_in_value(cursor, unfinished, unsaved))


def _imports(spec: Path, folder: str, is_path: bool) -> Iterator[Offer]:
    for address in () if is_path else standard_library.library_addresses():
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
    for scope in analysis.scopes:
        namespace = scope.namespace
        calls = [call for call in scope.calls if call.callee_span.source is probe]
        # Only a long-form node's call has a kind. There the probe is the callee.
        kind = calls[-1].kind if calls else None
        is_expression = any(mention.spans[0].source is probe for mention in scope.mentions)
        if unfinished.base and (calls or is_expression):
            yield from _members(namespace, unfinished.base)
            if kind is None:
                yield from _fields(namespace, unfinished.base, analysis.values.of_text(probe))
        elif kind:
            yield from _callees(namespace, kind)
        elif is_expression or (MARK in scope.words and "[" in cursor.before):
            yield from _keywords(namespace, unfinished)
            yield from _values(namespace, analysis)
            yield from _callees(namespace, None)
            yield from _dtypes()
            for word in ("true", "false", "null", *BUILTIN_VALUES):
                yield Offer(word, ItemKind.Constant)
        elif MARK in scope.words and cursor.keys[-2:-1] not in (("attrs",), ("params",)):
            yield from _dtypes()
        else:
            continue
        return


def _dtypes() -> Iterator[Offer]:
    return (Offer(str(dtype), ItemKind.TypeParameter, "a dtype") for dtype in DType)


def _keywords(namespace: Namespace, unfinished: Unfinished) -> Iterator[Offer]:
    if callee := unfinished.callee and find_callee(namespace, unfinished.callee):
        for keyword in callee.keywords:
            if keyword not in unfinished.keywords:
                yield Offer(f"{keyword}=", ItemKind.Property, callee.signature)


def _values(namespace: Namespace, analysis: Analysis) -> Iterator[Offer]:
    def type_of(owner: Namespace, name: str) -> str | None:
        types = types_of(analysis.values.of_name(owner, (name,)))
        return in_brief(types) or declared_type(owner.values[name])

    seen: set[str] = set()
    for outer in namespace.outwards():
        for name in sorted(outer.values.keys() - seen - {MARK}):
            role = outer.values[name].kind
            kind = ItemKind.Constant if role in (Kind.PARAM, Kind.CONSTANT) else ItemKind.Variable
            yield Offer(name, kind, partial(type_of, outer, name), role)
        seen.update(outer.values)


def _callees(namespace: Namespace, kind: str | None) -> Iterator[Offer]:
    imports = [*namespace.outwards()][-1].imports
    for name in dict.fromkeys(callee_names(namespace)):
        if name in imports and kind != "op":
            yield Offer(name, ItemKind.Module, "an import")
        elif callee := find_callee(namespace, (name,), kind):
            yield Offer(name, ItemKind.Function, callee.signature, callee.doc)


def _members(namespace: Namespace, alias: str) -> Iterator[Offer]:
    file = [*namespace.outwards()][-1].imports.get(alias)
    for name in file.public_graphs if file else ():
        if callee := find_callee(namespace, (alias, name)):
            yield Offer(name, ItemKind.Function, callee.signature, callee.doc)


def _fields(namespace: Namespace, base: str, values: list[Value]) -> Iterator[Offer]:
    fields: dict[str, list[Value]] = {}
    if re.fullmatch(r"[\w.]+", base):
        fields = {name: [] for name in written_fields(namespace, base.split("."))}
    for record in (value for value in values if isinstance(value, Record)):
        for name in record.names():
            fields.setdefault(name, []).append(record.fields[name])
    for name, found in fields.items():
        # A field that is a number is selected by an index.
        if name.isidentifier():
            yield Offer(name, ItemKind.Field, in_brief(types_of(found)) or None)
    if any(isinstance(value, Tensor) for value in values):
        yield Offer("T", ItemKind.Property, "the transpose")
        yield Offer("at", ItemKind.Property, "x.at[index].set(value), or .add(value)")
    elif re.search(r"\.at\[.*\]$", base):
        yield Offer("set", ItemKind.Method, "a copy with these elements replaced")
        yield Offer("add", ItemKind.Method, "a copy with these elements increased")
