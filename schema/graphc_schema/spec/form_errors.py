"""pydantic's complaints in our words."""

import re

from pydantic_core import ErrorDetails

from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.specs.reading import needs_quotes, wrong_form
from graphc_schema.diagnostics.wording import did_you_mean, listing, quote_it, shorten
from graphc_schema.spec.assembly import MISREAD, describe_data
from graphc_schema.spec.origin import Origin

_EXPECTED = {
    "string_type": "text",
    "string_unicode": "text that is valid Unicode",
    "bool_type": "true or false",
    "int_type": "an integer",
    "float_type": "a number",
    "list_type": "a list",
    "dict_type": "a mapping",
    "model_type": "a mapping",
    "too_long": "one entry in each item of the list",
    "too_short": "one entry in each item of the list",
}


def form_fault(error: ErrorDetails, origin: Origin) -> Fault:
    kind, value, context = error["type"], error["input"], error.get("ctx", {})
    span = origin.key if value is None else origin.span
    written = span.text
    if kind == "string_type" and re.fullmatch(r"\{\w+\}", written):
        return needs_quotes("braces make a mapping", f'"{written}"').at(span)
    if kind == "literal_error":
        choices = re.findall(r"'(\w+)'", context["expected"])
        fix = did_you_mean(value, choices) if isinstance(value, str) else None
        return wrong_form(listing(choices, "or"), describe_data(value), fix).at(span)
    if kind == "greater_than_equal":
        return wrong_form(f"a number of at least {context['ge']}", describe_data(value)).at(span)
    expected = error["msg"] if kind == "expected" else _EXPECTED.get(kind, "another kind of value")
    fix = None
    if kind == "string_type" and isinstance(value, bool | int | float):
        fix = quote_it(f'"{written or value}"')
    elif kind == "too_long":
        return wrong_form(expected, listing(value), "start each entry with its own `- `").at(span)
    elif kind == "list_type" and isinstance(value, str):
        fix = f"write it as a list: `- {shorten(value)}`"
    elif isinstance(value, str) and (entry := re.match(r"([\w.]+) *(?:=(?!=)|:)\s*(\S+)", value)):
        example = f"{entry[1]}: {shorten(entry[2], 20)} ..."
        fix = f"an entry has a colon and a space after its name: `{example}`"
    return wrong_form(expected, describe_data(value), fix).at(span)


def holds_misread(value: object) -> bool:
    return any(map(holds_misread, value)) if isinstance(value, list) else value is MISREAD
