"""The collectives as PopART's, which take any shape and, but for `all_reduce`, give a flat one."""

from functools import partial
from typing import Any

from graphc_runtime.backends.ipu.dialect.operators import DOMAIN
from graphc_runtime.backends.onnx.draft import Value
from graphc_runtime.backends.onnx.nodes import Nodes, constant
from graphc_runtime.backends.onnx.profile import Emitter
from graphc_schema.ops.collectives import (
    ALL_GATHER,
    ALL_REDUCE,
    REDUCE_SCATTER,
    REPLICA_INDEX,
    Grouping,
)
from graphc_schema.ops.definition import OpDef
from graphc_schema.types import DType

_OPERATORS = {"sum": 0, "mean": 1, "prod": 2, "min": 3, "max": 4}


def _collective(type: str, nodes: Nodes, x: Value, op: str | None = None, **groups: Any) -> Value:
    grouping = Grouping.of(**groups)
    if grouping.size == 1:
        return x
    attrs: dict[str, Any] = {"__collectiveReplicaGrouping": list(grouping)}
    if op:
        attrs["__collectiveOperator"] = _OPERATORS[op]
    return nodes(f"{DOMAIN}.Replicated{type}", x, **attrs)


def _shaped(type: str, nodes: Nodes, x: Value, **attrs: Any) -> Value:
    return nodes("Reshape", _collective(type, nodes, x, **attrs), nodes.result.shape)


def _replica_index(nodes: Nodes, replicas: int) -> Value:
    """PopART has no operator for it. Scattering the numbers leaves each replica with its own."""
    numbers = constant(range(replicas), DType.I32)
    return _shaped(
        "ReduceScatter", nodes, numbers, op="max", replicas=replicas, stride=1, group_size=None
    )


EMITTERS: dict[OpDef, Emitter] = {
    REPLICA_INDEX: _replica_index,
    ALL_REDUCE: partial(_collective, "AllReduce"),
    ALL_GATHER: partial(_shaped, "AllGather"),
    REDUCE_SCATTER: partial(_shaped, "ReduceScatter"),
}
