"""Finds each string of a spec, and what the compiler will read it as."""

from __future__ import annotations

import re
from collections import ChainMap, Counter
from collections.abc import Iterator
from enum import Enum, auto
from typing import Any, NamedTuple

from graphc_schema.ops import SPEC_OPS
from graphc_schema.ops.definition import Attribute
from graphc_schema.spec import models, tensors, tests
from graphc_schema.spec.expressions.tokens import normal_name
from graphc_schema.spec.forms import Model
from graphc_schema.spec.origin import Origin, items_of
from graphc_schema.spec.vocabulary import parameter_names, stands_for_itself


class Role(Enum):
    TEXT = auto()
    EXPRESSION = auto()
    SOURCE = auto()
    TYPE = auto()
    UNPACKING = auto()
    ASSERTION = auto()
    """An expression whose text is in the IR too, as the message of its failure."""


class Use(NamedTuple):
    """Through aliases, one string in the file may have several uses."""

    text: str
    origin: Origin
    role: Role


def _expressions(*keys: str) -> dict[str, Role]:
    return dict.fromkeys(keys, Role.EXPRESSION)


# A key that is missing here holds text, or models that say for themselves what they hold.
ROLES: dict[type[Model], dict[str, Role]] = {
    tensors.TensorType: {"dtype": Role.TYPE, "shape": Role.EXPRESSION},
    tensors.ValueSource: {"type": Role.TYPE, "value": Role.SOURCE},
    tensors.FileSource: {"type": Role.TYPE},
    models.Input: {"type": Role.TYPE, "default": Role.SOURCE},
    models.Place: _expressions("ipu", "pipeline_stage", "execution_phase"),
    models.Target: _expressions("ipus", "replicas"),
    models.SizeBounds: _expressions("min", "max", "multiple_of"),
    models.LongNode: {"type": Role.TYPE},
    models.ExprNode: _expressions("expr"),
    models.OpNode: _expressions("inputs", "attrs"),
    models.CallingNode: _expressions("inputs", "bind", "params"),
    models.RepeatNode: _expressions("times"),
    models.Body: {"constants": Role.SOURCE, "nodes": Role.EXPRESSION, "assert": Role.ASSERTION},
    models.Loop: _expressions("times", "scan", "carry", "while", "until", "next", "stack"),
    models.IfNode: _expressions("if", "then", "else"),
    models.SwitchNode: _expressions("switch", "cases", "default"),
    models.InlineGraph: _expressions("outputs"),
    models.Graph: {"inputs": Role.TYPE, **_expressions("updates", "gradient")},
    tests.Test: dict.fromkeys(("inputs", "expect", "variables"), Role.SOURCE),
    models.Import: _expressions("params"),
    models.Spec: {"variables": Role.SOURCE},
}
_FILE_NAME = re.compile(r"\.\s*(npy|npz|safetensors)\s*$")


def uses_in(spec: models.Spec, origin: Origin) -> list[Use]:
    return list(_model_uses(spec, origin, ChainMap()))


def _model_uses(model: Model, origin: Origin, graphs: ChainMap[str, Any]) -> Iterator[Use]:
    if isinstance(model, models.Body):
        graphs = graphs.new_child(_by_name(model.graphs))
    roles = {key: role for kind in type(model).mro() for key, role in ROLES.get(kind, {}).items()}
    for key, field in model.file_keys().items():
        if field not in model.model_fields_set:
            continue
        value, role = getattr(model, field), roles.get(key, Role.TEXT)
        if not is_section(model, key, value):
            yield from _value_uses(value, origin[key], role, graphs)
            continue
        # In the order of the text, which spacing a key does not change.
        entries = sorted(items_of(value, origin[key]), key=lambda entry: entry.origin.key.start)
        spellings = Counter(name.replace(" ", "") for name, _, _ in entries)
        for name, item, place in entries:
            # Keys that differ only in their spaces must not become one.
            unpacks = key == "nodes" and "," in name and spellings[name.replace(" ", "")] == 1
            yield Use(name, _origin_of_key(place), Role.UNPACKING if unpacks else Role.TEXT)
            is_text = key in ("attrs", "params") and _may_be_text(model, name, item, graphs)
            yield from _value_uses(item, place, Role.TEXT if is_text else role, graphs)


def _value_uses(
    value: Any, origin: Origin, role: Role, graphs: ChainMap[str, Any]
) -> Iterator[Use]:
    if isinstance(value, Model):
        yield from _model_uses(value, origin, graphs)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            if not isinstance(item, int | float):
                yield from _value_uses(item, origin[index], role, graphs)
    elif isinstance(value, str):
        # `data/w.npy`, with `file:` forgotten, is no division.
        is_file = role is Role.SOURCE and _FILE_NAME.search(value)
        yield Use(value, origin, Role.TEXT if is_file else role)


def is_section(model: Model, key: str, value: object) -> bool:
    if isinstance(model, models.InlineGraph) and key in ("inputs", "outputs"):
        return True
    return isinstance(value, dict) or (
        isinstance(value, list) and any(isinstance(item, dict) for item in value)
    )


def _by_name(section: Any) -> dict[str, Any]:
    mappings = [section] if isinstance(section, dict) else section
    return {normal_name(name): value for mapping in mappings for name, value in mapping.items()}


def _origin_of_key(entry: Origin) -> Origin:
    """The style of a key that is an alias is `*`."""
    first = entry.key.source.text[entry.key.start : entry.key.start + 1]
    return Origin(entry.key, first if first in "\"'|>*" else "")


def _may_be_text(node: Model, name: str, value: object, graphs: ChainMap[str, Any]) -> bool:
    """Where a callee expects a string, text stands for itself. What an imported graph expects is
    in another file, which is not read."""
    if not isinstance(value, str):
        return False
    if isinstance(node, models.Import):
        return True
    if isinstance(node, models.CallNode | models.RepeatNode):
        callee = node.call if isinstance(node, models.CallNode) else node.repeat
        graph = graphs.get(normal_name(callee))
        # Null, a graph that is passed, is no better known.
        return graph is None or isinstance(_by_name(graph.params).get(normal_name(name), ""), str)
    definition = SPEC_OPS.get(normal_name(node.op)) if isinstance(node, models.OpNode) else None
    parameter = parameter_names(definition).get(normal_name(name)) if definition else None
    if not isinstance(parameter, Attribute):
        return parameter is None
    return stands_for_itself(value, parameter)
