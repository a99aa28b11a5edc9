"""The tables that these ops keep in their attributes, and the rows that they take."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphc.onnx_import.expr.operations import ops
from graphc.onnx_import.expr.terms import Term, constant
from graphc.onnx_import.nodes import Node
from graphc.onnx_import.refusals import Malformed, Unsupported
from graphc_schema.types import Array, DType


def floats(node: Node, name: str) -> Array:
    """Empty if the node lacks it. Trees may have it in `f64`, under a second name."""
    tensor = node.attr(f"{name}_as_tensor")
    listed = np.array(node.attr(name, []), np.float32)
    return listed if tensor is None else np.ravel(tensor)


def integers(node: Node, name: str) -> Array:
    return np.array(node.attr(name, []), np.int64).ravel()


def shaped(node: Node, name: str, *shape: int) -> Array:
    """Floats that the node must have. One size may be -1."""
    values = floats(node, name)
    known = abs(int(np.prod(shape)))
    if (
        not (values.size and known)
        or values.size % known
        or (-1 not in shape and values.size > known)
    ):
        raise Malformed(f"the {values.size} numbers of its `{name}` do not fill {list(shape)}")
    return values.reshape(shape)


def refuse_strings(node: Node, *names: str) -> None:
    for name in names:
        if node.attr(name):
            fix = "turn strings into integers before the model, and export it without that step"
            raise Unsupported(f"its `{name}` are strings, which a spec does not have", fix)


def as_rows(x: Term) -> Term:
    """A vector is the features of one example."""
    if x.rank not in (1, 2):
        raise Malformed(f"{x.info} is not a row of features for each example")
    return x[None] if x.rank == 1 else x


def real_rows(x: Term) -> Term:
    return as_rows(x).cast(DType.F32)


def looked_up(x: Term, keys: Array, values: Array, default: Any, hint: str) -> Term:
    """The value of each element's key, by a binary search. Of equal keys, the last counts."""
    if len(keys) != len(values):
        raise Malformed(f"it has {len(keys)} keys and {len(values)} values")
    is_nan = keys != keys
    ordered, last = np.unique(keys[~is_nan][::-1], return_index=True)
    results = np.append(values[~is_nan][::-1][last], np.array(default, values.dtype))
    table = constant(results, hint=f"{hint}_values")
    if len(ordered):
        known = constant(ordered, x.dtype, f"{hint}_keys")
        at = ops.minimum(ops.searchsorted(known, x), len(ordered) - 1)
        found = ops.take(table, ops.where(ops.equal(ops.take(known, at), x), at, len(ordered)))
    else:
        found = ops.full(x.dims, table[0])
    return ops.where(ops.isnan(x), constant(values[is_nan][-1]), found) if is_nan.any() else found
