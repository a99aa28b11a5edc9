"""The weights of the ops that read between elements."""

from __future__ import annotations

from graphc.onnx_import.expr.operations import ops
from graphc.onnx_import.expr.terms import Term


def linear_weight(distance: Term) -> Term:
    return ops.relu(1 - distance)


def cubic_weight(distance: Term, a: float = -0.75) -> Term:
    """Keys's kernel, in which `a` is the slope at a distance of 1."""
    near = ((a + 2) * distance - (a + 3)) * ops.square(distance) + 1
    far = a * (distance - 1) * ops.square(ops.relu(2 - distance))
    return ops.where(distance <= 1, near, far)
