"""Resolves the leaves of a spec: expressions, types, tensor sources and the keys of sections."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from graphc.compiler.resolve.names import Names
from graphc.compiler.tree import (
    Entry,
    FileData,
    Kind,
    Settings,
    SourceData,
    TablePart,
    TypeExpr,
    ValueData,
)
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.span import Span
from graphc_schema.diagnostics.specs.reading import bad_type, wrong_form
from graphc_schema.diagnostics.specs.typing_rules import unknown_dtype
from graphc_schema.diagnostics.wording import shorten
from graphc_schema.ir.tensor import Data
from graphc_schema.spec import tensors
from graphc_schema.spec.assembly import describe_data
from graphc_schema.spec.expressions.parser import parse_expression
from graphc_schema.spec.expressions.syntax import (
    Broken,
    Constant,
    Expr,
    ListOf,
    Name,
    NamePath,
    Parsed,
    Select,
    parts_outside,
)
from graphc_schema.spec.expressions.tokens import normal_name
from graphc_schema.spec.expressions.type_text import split_type
from graphc_schema.spec.forms import Model
from graphc_schema.spec.origin import BARE, Origin, items_of
from graphc_schema.types import DTYPE_NAMES

_MOST_MISTAKES_PASSED = 20


def is_ordered(section: Mapping[str, Any] | Sequence[Any]) -> bool:
    return not isinstance(section, Mapping) or len(section) < 2


def resolve_expression(names: Names, value: object, origin: Origin) -> Expr:
    if isinstance(value, list) and not _is_literal(value):
        items = [resolve_expression(names, item, origin[i]) for i, item in enumerate(value)]
        return ListOf(origin.span, items)
    if not isinstance(value, str):
        return Constant(origin.span, value)
    try:
        parsed = parse_expression(value, origin.locator(value))
    except Fault as fault:
        names.report.add(fault)
        return Broken(origin.span)
    expr, mistakes = parsed.expr, names.mistakes_in(parsed)
    if not mistakes:
        return expr
    sound = parts_outside(expr, mistakes) if len(mistakes) <= _MOST_MISTAKES_PASSED else ()
    return Broken(expr.span, sound)


def _is_literal(value: list[Any]) -> bool:
    return all(
        _is_literal(item) if type(item) is list else isinstance(item, int | float) for item in value
    )


def resolve_optional(names: Names, value: object, origin: Origin) -> Expr | None:
    return None if value is None else resolve_expression(names, value, origin)


def resolve_dotted(names: Names, path: NamePath, span: Span) -> Expr:
    """The value of a dotted name, whose fields may be numbers."""
    expr: Expr = Name(span, path[0])
    for field in path[1:]:
        expr = Select(span, expr, field, span)
    return Broken(span) if names.mistakes_in(Parsed(expr, [expr], ())) else expr


def resolve_entries(names: Names, section: Any, origin: Origin) -> list[Entry] | None:
    """Labels and their expressions. None if a label is wrong, or one overlaps another."""
    if not section:
        return None if origin.rejected else []
    labels = Names(None, names.report)
    entries: list[Entry | None] = []
    for key, value, place in items_of(section, origin):
        if value is BARE and not re.fullmatch(r"[\w.]+", key):
            fix = f"give it a label, as in `- y: {shorten(key)}`"
            names.report.add(wrong_form("a name", describe_data(key), fix).at(place.span))
            entries.append(None)
            continue
        label = labels.declare(Kind.RESULTS, key, place.key)
        if value is not BARE:
            expr = resolve_expression(names, value, place)
        elif label:
            expr = resolve_dotted(names, label.paths[0], place.span)
        entries.append(Entry(label.paths[0], place.key, expr) if label else None)
    complete = [entry for entry in entries if entry]
    return complete if len(complete) == len(entries) and not origin.rejected else None


def resolve_type(
    names: Names, written: str | tensors.TensorType | None, origin: Origin
) -> TypeExpr | None:
    if not isinstance(written, tensors.TensorType):
        return None if written is None else _type_text(names, written, origin)
    shape = resolve_expression(names, written.shape, origin["shape"])
    dtype = _type_text(names, written.dtype, origin["dtype"]).dtype
    return TypeExpr(origin.span, dtype, shape.items if isinstance(shape, ListOf) else [shape])


def _type_text(names: Names, written: str, origin: Origin) -> TypeExpr:
    dims: list[Expr] = []
    try:
        text = split_type(written, origin)
    except Fault as fault:
        names.report.add(fault)
        return TypeExpr(origin.span, Broken(origin.span), dims)
    dtype = _resolve_dtype(names, text.dtype, text.dtype_span)
    if text.sizes:
        dims = [Broken(origin.span)]
        with names.report.catching():
            parsed = parse_expression(text.sizes, text.locate_sizes)
            if not isinstance(sizes := parsed.expr, ListOf):
                raise bad_type(written).at(origin.span)
            names.file.dimensions.update(size.span for size in sizes.items)
            dims = dims if names.mistakes_in(parsed) else list(sizes.items)
    return TypeExpr(text.span, dtype, dims)


def _resolve_dtype(names: Names, word: str, span: Span) -> Expr:
    if names.owner_of(word):
        return resolve_dotted(names, (word,), span)
    if word in DTYPE_NAMES:
        return Constant(span, word)
    if word not in names.file.excused:
        names.report.add(unknown_dtype(word, DTYPE_NAMES).at(span))
    return Broken(span)


def resolve_settings(names: Names, model: Model, origin: Origin) -> Settings:
    """A target's `chip` and `remote` are words, and no expressions."""
    words = "chip", "remote", "doc"
    given = {key: value for key, value in model if value is not None and key not in words}
    exprs = {key: resolve_expression(names, value, origin[key]) for key, value in given.items()}
    return Settings(origin.key, exprs)


def resolve_source(names: Names, source: tensors.TensorSource, origin: Origin) -> SourceData:
    if isinstance(source, tensors.FileSource):
        # A command must not replace it, even if only a test reads it.
        names.file.mention(names.file.folder / source.file)
        data = FileData(
            origin["file"].span,
            _template(names, source.file, origin["file"]),
            None if source.key is None else _template(names, source.key, origin["key"]),
            origin["key"].span,
            _table_part(names, source, origin),
            resolve_type(names, source.type, origin["type"]),
            names.file.folder,
        )
        names.file.stored.append(data)
        return data
    value, declared = source, None
    if isinstance(source, tensors.ValueSource):
        value, declared = source.value, resolve_type(names, source.type, origin["type"])
        origin = origin["value"]
    if isinstance(value, str) and re.fullmatch(r"\S+\.(npy|npz|safetensors)", value):
        fix = f"write `{{file: {json.dumps(value, ensure_ascii=False)}}}`"
        names.report.add(wrong_form("a tensor source", "a file's name", fix).at(origin.span))
        return ValueData(origin.span, Broken(origin.span))
    if not hasattr(value, "__array__"):
        return ValueData(origin.span, resolve_expression(names, value, origin), declared)
    from graphc_runtime.feeds import array_of

    with names.report.catching(origin.span):
        return ValueData(origin.span, Data.of(array_of(value)), declared)
    return ValueData(origin.span, Broken(origin.span))


def _table_part(names: Names, source: tensors.FileSource, origin: Origin) -> TablePart | None:
    given = [key for key in ("column", "columns", "missing") if getattr(source, key) is not None]
    if not given:
        return None
    if given[:2] == ["column", "columns"]:
        raise wrong_form("either `column` or `columns`", "both").at(origin["columns"].key)
    picked, place = source.columns if source.column is None else source.column, origin[given[0]]
    columns = [_template(names, picked, place)] if isinstance(picked, str) else None
    if isinstance(picked, list):
        columns = [_template(names, text, place[at]) for at, text in enumerate(picked)]
    missing = math.nan if isinstance(source.missing, str) else source.missing
    return TablePart(place.span, columns, source.column is not None, missing)


def _template(names: Names, text: str, origin: Origin) -> list[str | Expr]:
    parts: list[str | Expr] = []
    locate, at = origin.locator(text), 0
    for gap in tensors.GAP.finditer(text):
        path = tuple(normal_name(gap[1]).split("."))
        parts += [text[at : gap.start()], resolve_dotted(names, path, locate(*gap.span(1)))]
        at = gap.end()
    return [*parts, text[at:]]
