"""How each primitive is computed."""

from graphc_runtime.backends.native.emit.builder import Emitter
from graphc_runtime.backends.native.emitters import (
    elementwise,
    indexing,
    layout,
    linear,
    ordering,
    products,
    reductions,
    windows,
)
from graphc_runtime.backends.native.kernels.amounts import Amount, possibly
from graphc_schema.composites.fallbacks import FALLBACKS
from graphc_schema.ir.op import Op
from graphc_schema.ops.definition import OpDef

EMITTERS: dict[OpDef, Emitter] = {
    **elementwise.EMITTERS,
    **indexing.EMITTERS,
    **layout.EMITTERS,
    **linear.EMITTERS,
    **ordering.EMITTERS,
    **products.EMITTERS,
    **reductions.EMITTERS,
    **windows.EMITTERS,
}


def left_to_numpy(op: Op) -> Amount:
    """The condition on which no C computes this use of an op."""
    if op.site or not any(tensor.info.size for tensor in op.outputs):
        return False
    has_c = op.definition in EMITTERS or op.definition in FALLBACKS
    return not has_c or ordering.is_long(op)


def needs_numpy(op: Op) -> bool:
    """In some runs at least."""
    return possibly(left_to_numpy(op))
