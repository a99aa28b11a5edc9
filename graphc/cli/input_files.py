"""Reads the values of `graphc run -i NAME=FILE|LITERAL`."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from graphc.cli.tables import read_table
from graphc_runtime import tensor_files
from graphc_schema.diagnostics.errors import InputError
from graphc_schema.diagnostics.feeding import unreadable_feed
from graphc_schema.diagnostics.files import unknown_weight
from graphc_schema.diagnostics.problem import Fault, raising
from graphc_schema.diagnostics.reading import bad_expression
from graphc_schema.diagnostics.span import Source, Span
from graphc_schema.diagnostics.wording import listing, shorten
from graphc_schema.spec.json_reader import read_json
from graphc_schema.spec.parser import parse_expression
from graphc_schema.spec.syntax import Constant, Expr, ListOf, Name, Unary
from graphc_schema.spec.text import read_source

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
        return {name: read_table(read_source(path), ranks.get(name))}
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
    """From a file of several tensors: the one of that name, the only one, or a record's fields."""
    if fields := [field for field in ranks if field.startswith(f"{name}.")]:
        keys = {
            field: field if field in entries else field.removeprefix(f"{name}.") for field in fields
        }
        if found := {field: entries[key] for field, key in keys.items() if key in entries}:
            return found
        raise unknown_weight(keys[fields[0]], path, entries)
    if name in entries or len(entries) == 1:
        return {name: entries[name] if name in entries else next(iter(entries.values()))}
    raise unknown_weight(name, path, entries)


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
