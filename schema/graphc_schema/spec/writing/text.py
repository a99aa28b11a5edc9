"""Plain data as YAML or JSON, laid out as a person would."""

import json
import re
import sys
from collections.abc import Sequence
from difflib import SequenceMatcher
from pathlib import PurePath
from typing import Any

import yaml

from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.specs.reading import is_stray
from graphc_schema.spec.forms import as_json
from graphc_schema.spec.readers.yaml_reader import plain_scalar

_WIDTH = 96


class _Dumper(yaml.SafeDumper):
    """Indents lists, and breaks lines only between their items."""

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)

    def ignore_aliases(self, data: object) -> bool:
        return True

    def choose_scalar_style(self) -> str:
        style: str = super().choose_scalar_style()
        return style.replace("'", '"')

    def write_plain(self, text: str, split: bool = True) -> None:
        super().write_plain(text, split=False)

    def write_double_quoted(self, text: str, split: bool = True) -> None:
        super().write_double_quoted(text, split=False)


def _represent_text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    lines = text.removesuffix("\n")
    is_block = "\n" in text and lines == lines.strip() and lines.replace("\n", "").isprintable()
    style = "|" if is_block and lines else None if _reads_as_itself(text) else '"'
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


def _reads_as_itself(text: str) -> bool:
    """PyYAML knows what needs quotes by YAML 1.1. Our reader goes by 1.2, and warns of slips."""
    is_cut_short = text.count("(") + text.count("[") > text.count(")") + text.count("]")
    if is_cut_short or not text.isprintable() or any(map(is_stray, text)):
        return False
    try:
        return plain_scalar(text) == text
    except Fault:
        return False


def _represent_list(dumper: _Dumper, items: list[Any]) -> yaml.SequenceNode:
    return dumper.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=_is_row(items))


def _is_row(items: list[Any]) -> bool:
    """A vector, or else a few names or short rows."""
    if all(isinstance(item, int | float) for item in items):
        return True
    return _is_simple(items) and len(str(items)) <= _WIDTH * 2 // 3


def _is_simple(data: object) -> bool:
    if isinstance(data, list):
        return all(map(_is_simple, data))
    return data.isidentifier() if isinstance(data, str) else not isinstance(data, dict)


_Dumper.add_representer(str, _represent_text)
_Dumper.add_representer(list, _represent_list)


def as_file_text(data: dict[str, Any], path: PurePath) -> str:
    return as_json_text(for_json(data)) + "\n" if path.suffix.lower() == ".json" else as_yaml(data)


def as_yaml(data: dict[str, Any] | list[Any]) -> str:
    return _dumped(data, width=_WIDTH)


def as_block_item(value: object) -> str:
    """A scalar, as it would follow its key."""
    return _dumped({"k": value}, width=sys.maxsize)[3:-1]


def as_flow_item(value: object) -> str:
    """On one line, as it would stand between brackets."""
    return _dumped({"k": [value]}, default_flow_style=True, width=sys.maxsize)[5:-3]


def _dumped(data: object, **options: Any) -> str:
    text: str = yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, **options)
    return text


def as_json_text(data: Any, indent: str | None = "  ") -> str:
    """Without an `indent`, on one line."""
    is_spread = isinstance(data, dict) or (isinstance(data, list) and not _is_row(data))
    if indent is None or not is_spread or not data:
        # Half of a surrogate pair has no encoding but its escape.
        return json.dumps(data, ensure_ascii=False).encode(errors="backslashreplace").decode()
    if isinstance(data, dict):
        items = [f"{as_json_text(key)}: {as_json_text(data[key], indent)}" for key in data]
    else:
        items = [as_json_text(item, indent) for item in data]
    opener, closer = "{}" if isinstance(data, dict) else "[]"
    return (f"{opener}\n" + ",\n".join(items)).replace("\n", "\n" + indent) + f"\n{closer}"


def for_json(data: Any, keys: Sequence[str] = ()) -> Any:
    """NaN and the infinities become expressions, except as params, where those would be strings."""
    if isinstance(data, dict):
        return {key: for_json(value, [*keys[-1:], key]) for key, value in data.items()}
    if isinstance(data, list):
        return [for_json(item, keys) for item in data]
    return data if "params" in keys else as_json(data)


def encoded_like(contents: bytes, text: str) -> bytes:
    """In the encoding of a file's old contents, and with their byte order mark and line ends."""
    encoding = json.detect_encoding(contents)
    if "\r" not in text:
        text = _with_line_ends_of(contents.decode(encoding), text)
    if contents.startswith("".encode(encoding)):
        return text.encode(encoding)
    # With a byte order mark, Python writes only the machine's own order.
    return f"\ufeff{text}".encode(f"{encoding}-be")


def _with_line_ends_of(old: str, text: str) -> str:
    """Where they are mixed, a line ends as the old one in its place does."""
    parts = re.split(r"(\r\n?|\n)", old)
    old_lines, ends = parts[::2], parts[1::2]
    if len(set(ends)) < 2:
        return text.replace("\n", ends[0]) if ends else text
    *lines, last = text.split("\n")
    ended = [
        lines[at] + ends[max(0, min(i + at - j, i_end - 1, len(ends) - 1))]
        for _, i, i_end, j, j_end in SequenceMatcher(a=old_lines, b=lines).get_opcodes()
        for at in range(j, j_end)
    ]
    return "".join([*ended, last])
