"""Writes the loops that store a formula, or reduce it."""

from graphc_runtime.backends.native.kernels.kernel import Kernel, Machine
from graphc_runtime.backends.native.kernels.nest_plans import Plan
from graphc_runtime.backends.native.kernels.nests.reducing import Reducing, neutral
from graphc_runtime.backends.native.kernels.nests.storing import Storing

__all__ = ["neutral", "write_nest"]


def write_nest(machine: Machine, plan: Plan, kernel: Kernel) -> None:
    (Reducing if plan.reduction else Storing)(machine, plan, kernel).write()
