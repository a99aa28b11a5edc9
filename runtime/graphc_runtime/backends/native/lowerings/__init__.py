"""How each primitive is computed."""

from graphc_runtime.backends.native.lowerings import (
    elementwise,
    indexing,
    layout,
    ordering,
    products,
    reductions,
    windows,
)
from graphc_runtime.backends.native.lowerings.context import Lowering
from graphc_schema.ir.op import Op
from graphc_schema.ops.definition import OpDef

LOWERINGS: dict[OpDef, Lowering] = {
    **elementwise.LOWERINGS,
    **indexing.LOWERINGS,
    **layout.LOWERINGS,
    **ordering.LOWERINGS,
    **products.LOWERINGS,
    **reductions.LOWERINGS,
    **windows.LOWERINGS,
}


def needs_numpy(op: Op) -> bool:
    """Whether no C is written for this use of an op."""
    if op.site or not any(tensor.info.size for tensor in op.outputs):
        return False
    return op.definition not in LOWERINGS or ordering.is_long(op)
