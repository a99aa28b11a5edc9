"""What ONNX has no place for: which inputs are variables, the labels of renamed outputs, and the
bounds of the sizes."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from onnx import ModelProto

    from graphc_schema.types.sizes import Bounds

INTERFACE_KEY = "graphc.interface"
SIZES_KEY = "graphc.sizes"


class Interface(NamedTuple):
    outputs: Mapping[str, str] = {}
    """The label of each output that has another name in the model, by that name."""
    variables: Mapping[str, str | None] = {}
    """For each input that is a variable, the output that holds its next value, if any does."""


def write_interface(model: ModelProto, interface: Interface) -> None:
    if any(interface):
        text = json.dumps({key: dict(names) for key, names in interface._asdict().items()})
        model.metadata_props.add(key=INTERFACE_KEY, value=text)


def write_bounds(model: ModelProto, bounds: Mapping[str, Bounds]) -> None:
    if bounds:
        text = json.dumps({name: own._asdict() for name, own in bounds.items()})
        model.metadata_props.add(key=SIZES_KEY, value=text)


def read_interface(model: ModelProto) -> Interface:
    """Empty for a model without one. Raises `ValueError` for one that is malformed. Whether its
    names are still the model's is for the caller to judge."""
    texts = [entry.value for entry in model.metadata_props if entry.key == INTERFACE_KEY]
    if not texts:
        return Interface()
    if len(texts) > 1:
        raise ValueError("it is given twice")
    try:
        fields = json.loads(texts[0])
    except (ValueError, RecursionError):
        raise ValueError("it is not JSON") from None
    if not isinstance(fields, dict) or not fields.keys() <= set(Interface._fields):
        raise ValueError("it must be an object with the keys `outputs` and `variables`")
    for key, names in fields.items():
        kinds = (str, type(None)) if key == "variables" else (str,)
        if not isinstance(names, dict) or not all(type(name) in kinds for name in names.values()):
            raise ValueError(f"its `{key}` must map names to names")
    return Interface(**fields)
