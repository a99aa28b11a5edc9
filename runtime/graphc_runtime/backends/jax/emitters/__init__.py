"""Each primitive as operations of JAX, but for `find` and those of replicas."""

from graphc_runtime.backends.jax.emitters import (
    elementwise,
    fourier,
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
    **fourier.EMITTERS,
    **indexing.EMITTERS,
    **layout.EMITTERS,
    **linear.EMITTERS,
    **networks.EMITTERS,
    **reductions.EMITTERS,
}
