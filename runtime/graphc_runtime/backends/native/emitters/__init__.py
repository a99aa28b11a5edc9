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
