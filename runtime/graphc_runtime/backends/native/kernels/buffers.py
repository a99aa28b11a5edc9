"""The pieces of memory of a generated program."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, auto

from graphc_runtime.backends.native.kernels.amounts import Amount, amount
from graphc_schema.types import Array, Dim, DType


class Storage(Enum):
    LOCAL = auto()
    """A C variable or small array, which the compiler can keep in registers."""
    ARENA = auto()
    POINTER = auto()
    """Memory that belongs to someone else: a caller, a constant, or the buffers in `targets`."""


@dataclass(eq=False)
class Buffer:
    """`depth` counts the blocks around the one in which its contents are set."""

    name: str
    dtype: DType
    size: Dim | Amount
    storage: Storage
    depth: int
    is_writable: bool = True
    targets: list[Buffer] = field(default_factory=list)
    """The buffers whose memory this one may stand for."""
    array: Array | None = None
    """A constant's data. Its first element is the buffer's, and its strides are its own."""
    packed_from: tuple[Array, str] | None = None
    """What `in_strips` made that data from."""
    condition: Amount = 1
    """It is used only in runs whose sizes meet this."""

    @property
    def is_variable(self) -> bool:
        return self.storage is Storage.LOCAL and self.size == 1

    @property
    def nbytes(self) -> Amount:
        return amount(self.size) * self.dtype.itemsize

    def memories(self) -> set[Buffer]:
        """Two buffers may overlap only if these do."""
        if not self.targets:
            return {self}
        return set[Buffer]().union(*(target.memories() for target in self.targets))


def memories_of(buffers: Iterable[Buffer]) -> set[Buffer]:
    return set[Buffer]().union(*(buffer.memories() for buffer in buffers))


def stored_type(dtype: DType) -> str:
    return "u8" if dtype is DType.BOOL else "u16" if dtype.is_half else str(dtype)


def standard_type(dtype: DType) -> str:
    """As any C program spells it. A half is its bits."""
    if dtype.is_integer or dtype.is_half:
        return f"{'u' * (dtype.is_unsigned or dtype.is_half)}int{8 * dtype.itemsize}_t"
    return {DType.BOOL: "bool", DType.F32: "float", DType.F64: "double"}[dtype]


def computed_type(dtype: DType) -> str:
    return "f32" if dtype.is_half else stored_type(dtype)
