"""Recognises slips of indentation in a document that the models refused, and puts them right."""

import itertools
from collections.abc import Collection
from typing import Any

from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.specs.reading import wrong_indentation
from graphc_schema.spec.forms import Model
from graphc_schema.spec.models import NODE_KINDS, Graph, Input
from graphc_schema.spec.origin import Key, Origin
from graphc_schema.spec.tensors import FileSource, ValueSource

_ENTRY_MODELS: list[type[Model]] = [Graph, Input, FileSource, ValueSource, *NODE_KINDS.values()]
MODEL_KEYS = frozenset(key for model in _ENTRY_MODELS for key in model.file_keys())
NAMING_SECTIONS = ("params", "inputs", "constants", "variables", "graphs", "nodes", "outputs")
_SECTIONS = (*NAMING_SECTIONS, "updates", "tests")


def indent_under_empty_key(
    mapping: dict[str, Any], origin: Origin, strays: Collection[str]
) -> Fault | None:
    """Moves stray keys under the key with no value that comes just before them."""
    keys, strays = list(mapping), set(strays)
    for position, (owner, following) in enumerate(itertools.pairwise(keys)):
        is_empty = mapping[owner] is None and owner not in strays
        if is_empty and following in strays and origin[owner].key.end:
            moved = list(itertools.takewhile(strays.__contains__, keys[position + 1 :]))
            mapping[owner] = {key: mapping.pop(key) for key in moved}
            origin[owner].children = {key: origin[key] for key in moved}
            return wrong_indentation(moved, owner, should_be_inside=True).at(origin[following].key)
    return None


def unindent_section(graph: dict[str, Any], origin: Origin, section: str, key: Key) -> Fault | None:
    """Moves a section that has slipped into another one back up to its graph."""
    if key not in _SECTIONS or key in graph or section == "graphs":
        return None
    if not origin[section][key].key.end or not isinstance(graph[section][key], dict | list):
        return None
    graph[str(key)], origin.children[key] = graph[section].pop(key), origin[section][key]
    return wrong_indentation([str(key)], section, should_be_inside=False).at(origin[key].key)
