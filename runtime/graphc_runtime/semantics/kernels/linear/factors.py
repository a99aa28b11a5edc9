"""Orthogonal factors of matrices."""

from graphc_runtime.semantics.kernels.kernel import KernelMaker
from graphc_schema.ops.definition import OpDef

KERNELS: dict[OpDef, KernelMaker] = {}
