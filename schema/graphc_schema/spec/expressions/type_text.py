"""Splits the text of a type, such as `f32[batch, 2 * d]`."""

import re
from typing import NamedTuple

from graphc_schema.diagnostics.span import Span
from graphc_schema.diagnostics.specs.reading import bad_type, is_stray, stray_character
from graphc_schema.spec.expressions.tokens import normal_name
from graphc_schema.spec.origin import Locator, Origin

_TYPE = re.compile(r"\s*(\w+)\s*(\[.*\])?\s*", re.DOTALL)


class TypeText(NamedTuple):
    """`sizes` is a list to parse, with its places in `locate_sizes`. A scalar may have none."""

    span: Span
    dtype: str
    dtype_span: Span
    sizes: str | None
    locate_sizes: Locator


def split_type(text: str, origin: Origin) -> TypeText:
    if not (found := _TYPE.fullmatch(text)):
        stray = next(filter(is_stray, text), None)
        raise (stray_character(stray) if stray else bad_type(text)).at(origin.span)
    locate, first = origin.locator(text), found.start(2)
    return TypeText(
        locate(found.start(1), found.end(found.lastindex or 1)),
        normal_name(found[1]),
        locate(*found.span(1)),
        found[2],
        lambda start, end: locate(first + start, first + end),
    )
