"""Ops that are one thing to a run, and another to a derivative."""

from graphc_schema.ops.axes import broadcasting
from graphc_schema.ops.definition import FLOAT_X, FLOATS, OpDef, Operand, Trait

RECOMPUTED = OpDef(
    "recomputed",
    (Operand("rounded", FLOATS, shared=False), Operand("exact", FLOATS, shared=False)),
    lambda rounded, exact: exact.broadcast(rounded),
    "`exact`, which is `rounded` with more digits. To a gradient, it is a cast of `rounded`.",
    traits={Trait.INTERNAL},
    axes=broadcasting,
)

UNDEFINED = OpDef(
    "undefined",
    (FLOAT_X,),
    lambda x: x,
    "NaN, unless `x` is 0. It multiplies by a slope that has no value, and is its own transpose.",
    traits={Trait.INTERNAL},
    axes=broadcasting,
)
