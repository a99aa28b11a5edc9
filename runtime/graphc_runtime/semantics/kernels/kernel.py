"""What a kernel is, and the checks that run before one."""

from collections.abc import Callable
from enum import Enum, auto
from itertools import zip_longest
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from graphc_schema.ir.op import Op
from graphc_schema.ops.definition import Requirement


class Memory(Enum):
    """Where a kernel leaves its result."""

    FRESH = auto()
    UFUNC = auto()
    """In a fresh array, or in one passed as an extra argument, which may be an operand."""
    VIEW = auto()
    """Perhaps in part of the first operand's memory."""
    RELABEL = auto()
    """A view that has each element of the first operand exactly once."""
    OVERWRITE = auto()
    """In the first operand, which it changes."""


class Kernel(NamedTuple):
    """`run` takes an array or a numpy scalar for each operand that is present, and then the
    `arguments`. Several results are a tuple of fresh arrays."""

    run: Callable[..., Any]
    memory: Memory = Memory.FRESH
    arguments: tuple[object, ...] = ()
    """What may hold sizes and is not in the operands' shapes: dimensions, and tuples and slices of
    them. The caller puts in the numbers of the run."""


KernelMaker: TypeAlias = Callable[[Op], Kernel]
"""Specialises a kernel to one op's types and attributes, for any of its sizes."""


def halves_in_f32(make: KernelMaker) -> KernelMaker:
    """Lets a kernel compute f16 and bf16 in f32, and round its result once."""

    def specialise(op: Op) -> Kernel:
        kernel = make(op)
        halves = [tensor.info.dtype.is_half for tensor in op.operands]
        if not any(halves):
            return kernel
        dtypes = [tensor.info.dtype.numpy for tensor in op.outputs]

        def run(*given: Any) -> Any:
            widened = (
                x.astype(np.float32) if half else x for x, half in zip_longest(given, halves)
            )
            results = kernel.run(*widened)
            if len(dtypes) == 1:
                return results.astype(*dtypes)
            return tuple(x.astype(dtype) for x, dtype in zip(results, dtypes, strict=True))

        return Kernel(run, arguments=kernel.arguments)

    return specialise


def check_requirement(requirement: Requirement, values: Any) -> None:
    """Raises the requirement's fault for the first value that breaks it."""
    holds = requirement.holds(values)
    if holds is not True and not np.all(holds):
        raise requirement.failure(np.asarray(values)[np.logical_not(holds)].flat[0].item())
