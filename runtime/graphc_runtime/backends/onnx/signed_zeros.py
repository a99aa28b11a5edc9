"""What stands for the operators whose kernels in ONNX Runtime give a zero the wrong sign."""

from collections.abc import Callable

import numpy as np

from graphc_runtime.backends.onnx.draft import Value
from graphc_runtime.backends.onnx.nodes import Nodes, constant, known


def _is_plain_number(x: Value) -> bool:
    values = known(x)
    return values is not None and values.size == 1 and bool(values or not np.signbit(values))


def _where(nodes: Nodes, condition: Value, a: Value, b: Value) -> Value:
    """The kernel keeps -0 only in its second choice, and only if the first is a scalar."""

    def choose(test: Value, first: Value, second: Value) -> Value:
        return nodes.add("Where", [test, first, second], [a.dtype])[0]

    if not a.dtype.is_float or _is_plain_number(a):
        return choose(condition, a, b)
    # The optimiser would undo a `Not`.
    opposite = nodes("Xor", condition, True)
    if _is_plain_number(b):
        return choose(opposite, b, a)
    one = constant(1, a.dtype)
    return nodes("Mul", choose(opposite, one, a), choose(condition, one, b))


def _reduce_sum(nodes: Nodes, x: Value, axes: Value, keepdims: int) -> Value:
    """A sum starts from 0, and so is never -0."""
    [total] = nodes.add("ReduceSum", [x, axes], [x.dtype], keepdims=keepdims)
    return nodes("Sum", total, 0) if x.dtype.is_float else total


SUBSTITUTES: dict[str, Callable[..., Value]] = {"Where": _where, "ReduceSum": _reduce_sum}
