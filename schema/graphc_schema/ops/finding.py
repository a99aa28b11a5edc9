"""Ops by which data decides a size."""

from typing import Any

from graphc_schema.diagnostics.specs.typing_rules import bad_shapes
from graphc_schema.ops.attributes import read_length
from graphc_schema.ops.axes import making
from graphc_schema.ops.definition import (
    BOOLS,
    INTEGERS,
    Attribute,
    OpDef,
    Operand,
    Trait,
    Unsuitable,
)
from graphc_schema.types import INDEX_SCALAR, Dim, DType, Size, TensorInfo


def _read_found(value: Any, x: TensorInfo) -> Size:
    if not isinstance(value, Size) or value.formula not in value.sizes.found:
        raise Unsuitable("a size that data decides")
    return value


def _find(value: TensorInfo, size: Size) -> tuple[TensorInfo, ...]:
    if value != INDEX_SCALAR:
        raise bad_shapes("find", [value], "it takes one `i64`")
    return ()


FIND = OpDef(
    "find",
    (Operand("value", INTEGERS), Attribute("size", _read_found)),
    _find,
    "Gives a size its value, for the ops that follow. That lies between 0 and the size's ceiling.",
    traits={Trait.INTERNAL},
    results=(),
)


def _positions(mask: TensorInfo, count: Dim) -> TensorInfo:
    if mask.rank != 1:
        raise bad_shapes("positions", [mask], "the mask must have one axis")
    return TensorInfo(DType.I64, (count,))


POSITIONS = OpDef(
    "positions",
    (Operand("mask", BOOLS), Attribute("count", read_length)),
    _positions,
    "The indices of a mask's true elements, of which there are `count`.",
    traits={Trait.INTERNAL, Trait.UNBATCHED},
    axes=lambda mask, count: making(mask, shape=[count]),
)
