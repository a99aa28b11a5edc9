"""The op that gives an untyped float its digits back."""

from graphc_schema.ops.axes import broadcasting
from graphc_schema.ops.definition import FLOATS, OpDef, Operand, Trait

RECOMPUTED = OpDef(
    "recomputed",
    (Operand("rounded", FLOATS, shared=False), Operand("exact", FLOATS, shared=False)),
    lambda rounded, exact: exact.broadcast(rounded),
    "`exact`, which is `rounded` with more digits. To a gradient, it is a cast of `rounded`.",
    traits={Trait.INTERNAL},
    axes=broadcasting,
)
