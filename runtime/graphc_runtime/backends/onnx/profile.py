"""What differs between the consumers of exported models."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TYPE_CHECKING, TypeAlias

from graphc_schema.ops.definition import OpDef
from graphc_schema.types import DType, TensorInfo

if TYPE_CHECKING:
    from graphc_runtime.backends.onnx.draft import Value

Emitter: TypeAlias = Callable[..., "Value | Sequence[Value]"]
"""Takes a `Nodes`, the operands and the canonical attributes. No result is empty in every run.
It may give a result in a wider dtype, and raises `Declined` for a case that it lacks."""


class Declined(Exception):
    """An op cannot be written as it stands. A composite is then expanded, and a primitive takes its
    fallback."""


class Calls(Enum):
    FUNCTIONS = auto()
    INLINED = auto()
    CALLEES = auto()
    """Each call holds a copy of its graph, under the name that all those copies share."""


@dataclass(frozen=True)
class Profile:
    opset: int
    ir_version: int
    emitters: Mapping[OpDef, Emitter]
    declined: Mapping[OpDef, str]
    """The reason for each primitive that has no emitter."""
    kernels: Mapping[str, Collection[DType]]
    """The dtypes that an operator runs on, where those are not all that it is asked for."""
    stand_ins: Mapping[DType, Sequence[DType]]
    """The dtypes to try, in order, where an operator lacks one."""
    calls: Calls
    largest_local_constant: float
    """In bytes. Up to this size a subgraph or function has its own `Constant` node; a larger
    constant is one initializer of the main graph."""
    narrowed: Mapping[DType, DType] = field(default_factory=dict)
    """The dtypes that are streamed and computed as others."""
    substitutes: Mapping[str, Callable[..., Value]] = field(default_factory=dict)
    """What to write for an operator of the standard profile that is missing, or means something
    else. Each takes a `Nodes`, and the node's inputs and attributes."""
    has_small_initializers: bool = True
    """Otherwise the main graph has `Constant` nodes, as any other."""
    reads_bools_twice: bool = False
    """Whether a `Constant` of bools is read both as bytes and as `int32`. The two agree only for a
    single bool in `int32_data`, so more of them are an initializer."""

    def is_local(self, constant: TensorInfo) -> bool:
        if self.reads_bools_twice and constant.dtype is DType.BOOL:
            return constant.fixed_size <= 1
        return constant.fixed_nbytes <= self.largest_local_constant

    def held(self, dtype: DType) -> DType:
        return self.narrowed.get(dtype, dtype)


def kernel_table(rows: Mapping[str, str]) -> dict[str, frozenset[DType]]:
    """From rows that give some operators their dtypes, both as words."""
    return {
        type: frozenset(map(DType.parse, names.split()))
        for types, names in rows.items()
        for type in types.split()
    }
