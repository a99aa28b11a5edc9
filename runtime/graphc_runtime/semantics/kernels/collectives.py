"""The kernels that ask which replica is running, or meet the others."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Protocol

import numpy as np

from graphc_runtime.semantics.kernels.kernel import Kernel, KernelMaker
from graphc_schema.ir.op import Op
from graphc_schema.ops.collectives import ALL_GATHER, ALL_REDUCE, REDUCE_SCATTER, REPLICA_INDEX
from graphc_schema.ops.definition import OpDef
from graphc_schema.types import Array, FixedShape


class Replica(Protocol):
    index: int

    def meet(self, op: Op, x: Array) -> Array:
        """Waits for the others, and gives the elements of this replica's result. It neither keeps
        `x` nor changes it, and the result may be shared."""


class _Sole:
    def __init__(self, index: int = 0) -> None:
        self.index = index

    def meet(self, op: Op, x: Array) -> Array:
        return x


_SOLE = _Sole()
CURRENT_REPLICA: ContextVar[Replica] = ContextVar("replica", default=_SOLE)
"""All the replicas of a process share one compiled program, and each has a thread."""


@contextmanager
def as_replica(index: int) -> Iterator[None]:
    """For what meets no other replica."""
    token = CURRENT_REPLICA.set(_Sole(index))
    try:
        yield
    finally:
        CURRENT_REPLICA.reset(token)


def _replica_index(op: Op) -> Kernel:
    return Kernel(lambda: np.int64(CURRENT_REPLICA.get().index))


def _collective(op: Op) -> Kernel:
    def run(x: Array, shape: FixedShape) -> Array:
        return np.array(CURRENT_REPLICA.get().meet(op, x).reshape(shape), order="C")

    return Kernel(run, arguments=(op.output.info.shape,))


KERNELS: dict[OpDef, KernelMaker] = {
    REPLICA_INDEX: _replica_index,
    **dict.fromkeys((ALL_REDUCE, ALL_GATHER, REDUCE_SCATTER), _collective),
}
