"""What an idiom asks of the ops before the one that ends it."""

from collections.abc import Callable
from typing import TypeAlias

from graphc_schema.composites.terms import Term
from graphc_schema.ir.op import Op
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.definition import OpDef

Copied: TypeAlias = Callable[[Tensor], Term]
"""Gives what has become of a tensor in the new program."""
Rewrite: TypeAlias = Callable[[Copied], Term]
"""Adds the ops that give the idiom's result."""


class Mismatch(Exception):
    pass


def demand(holds: object) -> None:
    if not holds:
        raise Mismatch


def made_by(tensor: Tensor, *definitions: OpDef) -> Op | None:
    op = tensor.producer
    return op if op and op.definition in definitions else None


def is_private(tensor: Tensor) -> bool:
    """Whether one op reads it, once, and nothing else needs it."""
    reads = sum(op.operands.count(tensor) for op in tensor.consumers)
    return reads == 1 and tensor not in tensor.graph.results
