"""Matches the keys and headings of a file with the names of a program's inputs."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeAlias, TypeVar

from graphc_runtime.files.addresses import Address
from graphc_schema.diagnostics.runs.feeding import misnamed_feed, unreadable_feed
from graphc_schema.diagnostics.specs.files import unknown_weight

Ranks: TypeAlias = Mapping[str, int | None]
"""The program's inputs, each with its rank if that is known."""

_Entry = TypeVar("_Entry")


def folded(key: str) -> str:
    """Without case, surrounding blanks, or a unit in brackets."""
    bare = re.sub(r"(?<=\S)(?: +|(?!.\d))[(\[][^()\[\]]*[)\]]$", "", key.strip())
    return unicodedata.normalize("NFKC", bare).casefold()


def fields_of(name: str, inputs: Iterable[str]) -> dict[str, str]:
    """The inputs that make up a record, each with its name within that."""
    prefix = f"{name}."
    return {field: field.removeprefix(prefix) for field in inputs if field.startswith(prefix)}


def find_keys(name: str, keys: Sequence[str], path: Path, inputs: Iterable[str]) -> dict[str, int]:
    """Where the input is among the keys, or those of its fields that are there."""
    wanted = fields_of(name, inputs) or {name: name}
    # Where `x` and `X` are both inputs, neither takes the other's key.
    names = {*inputs, *wanted, *wanted.values()}
    exact: dict[str, list[int]] = defaultdict(list)
    loose: dict[str, list[int]] = defaultdict(list)
    for index, key in enumerate(keys):
        (exact[key] if key in names else loose[folded(key)]).append(index)
    found = {}
    for field, short in wanted.items():
        places = exact[field] or exact[short] or loose[folded(field)] or loose[folded(short)]
        if len(places) > 1:
            raise unreadable_feed(f"`{path}`", f"it holds `{short}` twice", "rename one of them")
        if places:
            found[field] = places[0]
    return found


def choose_entries(
    name: str, entries: Mapping[str, _Entry], address: Address, inputs: Collection[str]
) -> dict[str, _Entry]:
    """From a file of several tensors: the one that is picked, the one of that name, a record's
    fields, or the only one."""
    path, fields = address.path, fields_of(name, inputs)
    if (key := address.pick) is not None:
        below = {short: entries[full] for full, short in fields_of(key, entries).items()}
        if fields and below:
            return choose_entries(name, below, Address(path), inputs)
        if key not in entries:
            raise unknown_weight(key, path, filter(None, entries))
        return {name: entries[key]}
    if found := find_keys(name, list(entries), path, inputs):
        values = list(entries.values())
        return {field: values[index] for field, index in found.items()}
    if fields:
        raise unknown_weight(next(iter(fields.values())), path, entries)
    if len(entries) != 1:
        raise unknown_weight(name, path, entries)
    check_not_anothers(name, entries, path, inputs)
    return {name: next(iter(entries.values()))}


def check_not_anothers(name: str, keys: Iterable[str], path: Path, inputs: Collection[str]) -> None:
    """A key may name an input in full, within the same record, or below keys of its own."""
    if name not in inputs:
        return  # That is the error to report.
    record = name[: name.rfind(".") + 1]
    for key in keys:
        owners = [
            meant if meant in inputs else other
            for meant in (key, record + key, key.rpartition(".")[2])
            for other in (name, *inputs)
            if folded(other) == folded(meant)
        ]
        if owners and owners[0] != name:
            raise misnamed_feed(path, name, key, owners[0])
