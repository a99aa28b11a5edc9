"""The values that a caller sets for the main graph's params."""

from __future__ import annotations

import os
import unicodedata
from collections.abc import Mapping
from typing import Any

from graphc.compiler.tree import GraphTree
from graphc.param_text import ParamText
from graphc_schema.diagnostics.errors import Error
from graphc_schema.diagnostics.span import Source
from graphc_schema.diagnostics.specs.limits import MAX_WEAK_BITS, integer_too_large
from graphc_schema.diagnostics.specs.naming import bad_param_value, unknown_member
from graphc_schema.spec.assembly import describe_data
from graphc_schema.spec.readers.yaml_reader import read_yaml


def checked_params(main: GraphTree, given: Mapping[str, object]) -> dict[str, Any]:
    defaults = {param.name: param.default for param in main.params}
    params = {}
    for key, value in given.items():
        name = unicodedata.normalize("NFKC", str(key))
        if name in defaults:
            params[name] = _like_default(name, value, defaults[name])
        elif not main.is_incomplete:
            raise unknown_member(name, "param", "the spec", defaults)
    return params


def _like_default(name: str, value: object, default: object) -> object:
    if isinstance(value, ParamText):
        value = str(value) if isinstance(default, str) else _read_text(value)
    value = _plain(name, value)
    if default is not None and _kind(value) != _kind(default):
        raise bad_param_value(name, _kind(default), describe_data(value))
    return float(value) if isinstance(default, float) and isinstance(value, int) else value


def _read_text(text: str) -> object:
    if text.strip().lstrip("+-") in ("inf", "nan"):
        return float(text)
    try:
        return read_yaml(Source("--set", str(text))).data
    except Error:
        return str(text)


def _plain(name: str, value: object) -> object:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_plain(name, item) for item in value]
    if isinstance(value, os.PathLike | str):
        return str(value)
    if not isinstance(value, int | float):
        raise bad_param_value(
            name, "a number, a bool, a string or a list of them", describe_data(value)
        )
    if isinstance(value, int) and value.bit_length() > MAX_WEAK_BITS:
        raise integer_too_large()
    return value


def _kind(value: object) -> str:
    kinds = {bool: "true or false", str: "a string", list: "a list"}
    return kinds.get(type(value), "a number")
