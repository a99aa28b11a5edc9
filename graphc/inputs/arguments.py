"""Reads the values of `graphc run -i NAME=FILE|LITERAL`."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from graphc.inputs.names import check_not_anothers, fields_of, find_keys, folded
from graphc.inputs.table_rows import open_rows
from graphc.inputs.tables import Table
from graphc_runtime.feeds import WrittenIntegers
from graphc_runtime.files import tensors as tensor_files
from graphc_schema.diagnostics.errors import InputError
from graphc_schema.diagnostics.problem import Fault, raising
from graphc_schema.diagnostics.runs.feeding import missing_column, unreadable_feed
from graphc_schema.diagnostics.span import Source, Span
from graphc_schema.diagnostics.specs.files import unknown_weight
from graphc_schema.diagnostics.specs.reading import bad_expression
from graphc_schema.diagnostics.wording import listing, shorten
from graphc_schema.spec.expressions.parser import parse_expression
from graphc_schema.spec.expressions.syntax import Constant, Expr, ListOf, Name, Unary
from graphc_schema.spec.readers.json_reader import read_json
from graphc_schema.spec.readers.text import read_source
from graphc_schema.types import Array

Ranks: TypeAlias = Mapping[str, int | None]
"""The program's inputs, each with its rank if that is known."""

_SUFFIXES = (*tensor_files.SUFFIXES, ".json", ".csv")


def read_inputs(given: Mapping[str, str], ranks: Ranks) -> dict[str, Any]:
    feeds: dict[str, Any] = {}
    with raising(InputError):
        for key, text in given.items():
            name = key if key in ranks else unicodedata.normalize("NFKC", key)
            for field, value in _read(name, text, ranks).items():
                if field in feeds:
                    raise unreadable_feed(f"input `{field}`", "it is given twice")
                feeds[field] = value
    return feeds


def _read(name: str, text: str, ranks: Ranks) -> dict[str, Any]:
    path = Path(text)
    suffix = path.suffix.lower()
    if suffix in tensor_files.SUFFIXES:
        chosen = _choose(name, tensor_files.open_tensors(path), path, ranks)
        return {field: tensor_files.usable(entry).array for field, entry in chosen.items()}
    if suffix == ".csv":
        return _from_table(name, path, ranks)
    if suffix == ".json":
        value = _json(read_source(path))
        if not isinstance(value, dict):
            return {name: value}
        entries = {}
        for key, entry in _dotted(value):
            if key in entries:
                raise unreadable_feed(f"`{path}`", f"it holds `{key}` twice")
            entries[key] = entry
        return _choose(name, entries, path, ranks)
    return {name: _literal(name, text)}


def _choose(name: str, entries: Mapping[str, Any], path: Path, ranks: Ranks) -> dict[str, Any]:
    """From a file of several tensors: the one of that name, a record's fields, or the only one."""
    if found := find_keys(name, list(entries), path, ranks):
        values = list(entries.values())
        return {field: values[index] for field, index in found.items()}
    if fields := fields_of(name, ranks):
        raise unknown_weight(next(iter(fields.values())), path, entries)
    if len(entries) != 1:
        raise unknown_weight(name, path, entries)
    check_not_anothers(name, entries, path, ranks)
    return {name: next(iter(entries.values()))}


def _from_table(name: str, path: Path, ranks: Ranks) -> dict[str, Any]:
    inputs = {folded(key) for key in (*ranks, *fields_of(name, ranks).values())}
    with open_rows(path) as (separator, rows):
        table = Table(path, separator, rows, lambda cell: folded(cell) in inputs)
        tables = table.read(_columns(name, table, path, ranks))
    return {field: _fitted(numbers, ranks.get(field)) for field, numbers in tables.items()}


def _columns(name: str, table: Table, path: Path, ranks: Ranks) -> dict[str, Sequence[int]]:
    """The column that is headed with a vector's name, those of a record's fields, or all."""
    fields, is_flat = fields_of(name, ranks), ranks.get(name) in (0, 1)
    if (fields or is_flat) and (found := find_keys(name, table.headings, path, ranks)):
        return {field: [index] for field, index in found.items()}
    if fields:
        raise missing_column(path, next(iter(fields.values())), table.headings)
    columns = table.data_columns()
    headings = table.headings[columns.start :]
    if is_flat and len(headings) > 1 and not table.has_one_row:
        raise missing_column(path, name, headings)
    if is_flat or len(headings) == 1:
        check_not_anothers(name, headings, path, ranks)
    return {name: columns}


def _fitted(table: Array, rank: int | None) -> Any:
    """One row or one column serves for a vector, and one cell for a scalar."""
    if rank in (0, 1) and 1 in table.shape:
        table = table.reshape(() if rank == 0 and table.size == 1 else -1)
    if table.dtype == object:
        return table.tolist()
    return table.view(WrittenIntegers) if table.dtype.kind == "i" else table


def _dotted(fields: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Nested objects are records, whose fields are fed by their dotted names."""
    for key, value in fields.items():
        if isinstance(value, dict):
            yield from _dotted(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _json(source: Source) -> Any:
    try:
        document = read_json(source, allow_non_finite=True)
    except Fault as fault:
        raise fault.at(Span(source, 0, 0)) from None
    for duplicate in document.faults:
        raise duplicate
    return document.data


def _literal(name: str, text: str) -> Any:
    def value_of(expr: Expr) -> Any:
        match expr:
            case ListOf(_, items):
                return [value_of(item) for item in items]
            case Constant(_, bool() | int() | float() as number):
                return number
            case Name(_, "inf" | "nan" | "Infinity" | "NaN" as word):
                return float(word)
            case Unary(_, "-" | "+" as sign, operand) if type(number := value_of(operand)) in (
                int,
                float,
            ):
                return -number if sign == "-" else number
        raise bad_expression("it is not a literal")

    try:
        return value_of(
            parse_expression(
                re.sub(r"(?<!\w)\.(inf|nan)", r"\1", text),
                partial(Span, Source(name, text)),
            ).expr
        )
    except Fault:
        fix = (
            f"give a literal such as `[1, 2.5]`, or a file that ends in {listing(_SUFFIXES, 'or')}"
        )
        raise unreadable_feed(
            f"input `{name}`", f"`{shorten(text)}` is not a literal", fix
        ) from None
