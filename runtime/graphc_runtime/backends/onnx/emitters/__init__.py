"""How each op is written in standard ONNX, so that it means what it means in the simulator."""

from graphc_runtime.backends.onnx.emitters import (
    arithmetic,
    casts,
    indexing,
    layout,
    networks,
    randomness,
    reductions,
    sorting,
    transcendental,
)
from graphc_runtime.backends.onnx.profile import Emitter
from graphc_schema.ops.definition import OpDef

EMITTERS: dict[OpDef, Emitter] = {
    **arithmetic.EMITTERS,
    **casts.EMITTERS,
    **indexing.EMITTERS,
    **layout.EMITTERS,
    **networks.EMITTERS,
    **randomness.EMITTERS,
    **reductions.EMITTERS,
    **sorting.EMITTERS,
    **transcendental.EMITTERS,
}
