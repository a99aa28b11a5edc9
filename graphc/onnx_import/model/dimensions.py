"""The dimensions that a model names, and what a model that graphc exported says of them."""

from __future__ import annotations

import ast
import json
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import TypeAlias

import onnx

from graphc.onnx_import.names import Namer, identifier
from graphc_runtime.backends.onnx.interface import SIZES_KEY
from graphc_schema.diagnostics.specs.importing import invalid_part
from graphc_schema.types.sizes import Bounds, Formula

Declared: TypeAlias = Sequence[int | str]
"""For each axis of an input, its size or the name of that."""

_SYMBOLS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.FloorDiv: "//", ast.Mod: "%"}


def declared_shapes(
    inputs: Sequence[onnx.ValueInfoProto], apart: Collection[str]
) -> dict[str, Declared]:
    """A dimension that the model leaves open is named after its input, and unlike any other. So are
    the named ones of the inputs that stand `apart`."""
    dims = {value.name: value.type.tensor_type.shape.dim for value in inputs}
    namer = Namer(dim.dim_param for shape in dims.values() for dim in shape)

    def declared(name: str, axis: int, dim: onnx.TensorShapeProto.Dimension) -> int | str:
        if dim.HasField("dim_value") and dim.dim_value >= 0:
            return dim.dim_value
        if dim.dim_param not in ("", "?", "None") and name not in apart:
            return dim.dim_param
        return namer.fresh(f"{identifier(name, 'input')}_dim{axis}")

    return {
        name: [declared(name, axis, dim) for axis, dim in enumerate(shape)]
        for name, shape in dims.items()
    }


def declared_bounds(model: onnx.ModelProto) -> dict[str, Bounds]:
    found: dict[str, Bounds] = {}
    for text in (entry.value for entry in model.metadata_props if entry.key == SIZES_KEY):
        try:
            found |= {name: _bounds(**own) for name, own in json.loads(text).items()}
        except (ValueError, TypeError, AttributeError, RecursionError):
            reason = "it must give each size a `min`, `max` and `multiple_of` that some value meets"
            raise invalid_part(f"the metadata `{SIZES_KEY}`", reason) from None
    return found


def _bounds(**fields: int) -> Bounds:
    bounds = Bounds(**fields)
    if not bounds.is_valid:
        raise ValueError
    return bounds


def formula_in(text: str, names: Mapping[str, str]) -> Formula | None:
    """What a dimension such as `n + 1` says, in the new `names` of those that it mentions."""

    def read(node: ast.expr) -> Formula:
        match node:
            case ast.Name(name):
                return names[name]
            case ast.Constant(int(number)):
                return int(number)
            case ast.UnaryOp(ast.USub(), operand):
                return "-", 0, read(operand)
            case ast.BinOp(_, ast.FloorDiv() | ast.Mod(), ast.Constant(0) | ast.UnaryOp()):
                pass
            case ast.BinOp(left, operator, right):
                return _SYMBOLS[type(operator)], read(left), read(right)
            case ast.Call(ast.Name("minimum" | "maximum" as symbol), [left, right]):
                return symbol, read(left), read(right)
        raise ValueError

    with suppress(SyntaxError, ValueError, KeyError, RecursionError, MemoryError):
        return read(ast.parse(text, mode="eval").body)
    return None
