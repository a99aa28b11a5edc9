"""A numpy function for each primitive. Call them with numpy's floating-point warnings off."""

from graphc_runtime.semantics.kernels import (
    collectives,
    elementwise,
    layout,
    linear,
    networks,
    randomness,
    reductions,
    sorting,
)
from graphc_runtime.semantics.kernels.kernel import KernelMaker
from graphc_schema.ops.definition import OpDef

KERNELS: dict[OpDef, KernelMaker] = {
    **collectives.KERNELS,
    **elementwise.KERNELS,
    **layout.KERNELS,
    **linear.KERNELS,
    **networks.KERNELS,
    **randomness.KERNELS,
    **reductions.KERNELS,
    **sorting.KERNELS,
}
