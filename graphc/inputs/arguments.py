"""Reads the values of `graphc run -i NAME=FILE|LITERAL`."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from graphc_runtime.files import tensors as tensor_files
from graphc_runtime.files.addresses import SUFFIXES, Address
from graphc_runtime.files.keys import Ranks, choose_entries
from graphc_schema.diagnostics.errors import InputError
from graphc_schema.diagnostics.problem import Fault, raising
from graphc_schema.diagnostics.runs.feeding import unreadable_feed
from graphc_schema.diagnostics.span import Source, Span
from graphc_schema.diagnostics.specs.reading import bad_expression
from graphc_schema.diagnostics.wording import listing, shorten
from graphc_schema.spec.expressions.parser import parse_expression
from graphc_schema.spec.expressions.syntax import Constant, Expr, ListOf, Name, Unary
from graphc_schema.spec.readers.json_reader import read_json
from graphc_schema.spec.readers.text import read_source
from graphc_schema.types import Number


def read_inputs(
    given: Mapping[str, str], ranks: Ranks, missing: Number | None = None
) -> dict[str, Any]:
    """`missing` stands for each value that a table lacks."""
    feeds: dict[str, Any] = {}
    with raising(InputError):
        for key, text in given.items():
            name = key if key in ranks else unicodedata.normalize("NFKC", key)
            for field, value in _read(name, text, ranks, missing).items():
                if field in feeds:
                    raise unreadable_feed(f"input `{field}`", "it is given twice")
                feeds[field] = value
    return feeds


def _read(name: str, text: str, ranks: Ranks, missing: Number | None) -> dict[str, Any]:
    address = Address.parse(text)
    if address.suffix in tensor_files.SUFFIXES:
        chosen = choose_entries(name, tensor_files.open_tensors(address.path), address, ranks)
        return {field: tensor_files.usable(entry).array for field, entry in chosen.items()}
    if address.is_table:
        from graphc_runtime.files.tables.reading import read_columns

        return read_columns(address.path, {name: address.pick}, ranks, missing)
    if address.suffix == ".json":
        return _from_json(name, address, ranks)
    return {name: _literal(name, text)}


def _from_json(name: str, address: Address, ranks: Ranks) -> dict[str, Any]:
    value = _json(read_source(address.path))
    if not isinstance(value, dict):
        return choose_entries(name, {tensor_files.ONLY_KEY: value}, address, [name])
    entries = {}
    for key, entry in _dotted(value):
        if key in entries:
            raise unreadable_feed(f"`{address.path}`", f"it holds `{key}` twice")
        entries[key] = entry
    return choose_entries(name, entries, address, ranks)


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
        fix = f"give a literal such as `[1, 2.5]`, or a file that ends in {listing(SUFFIXES, 'or')}"
        raise unreadable_feed(
            f"input `{name}`", f"`{shorten(text)}` is not a literal", fix
        ) from None
