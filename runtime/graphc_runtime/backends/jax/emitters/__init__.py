"""Each primitive as operations of JAX, but for `find` and those of replicas."""

from graphc_runtime.backends.jax.emitters import (
    elementwise,
    indexing,
    layout,
    linear,
    networks,
    reductions,
)
from graphc_runtime.backends.jax.emitters.use import Emitter
from graphc_schema.ops.definition import OpDef

EMITTERS: dict[OpDef, Emitter] = {
    **elementwise.EMITTERS,
    **indexing.EMITTERS,
    **layout.EMITTERS,
    **linear.EMITTERS,
    **networks.EMITTERS,
    **reductions.EMITTERS,
}
