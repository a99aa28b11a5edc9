"""The collectives as PopART's, which take any shape and, but for `all_reduce`, give a flat one."""

from typing import Any

from graphc_runtime.backends.ipu.dialect.operators import DOMAIN
from graphc_runtime.backends.onnx.draft import Value
from graphc_runtime.backends.onnx.nodes import Nodes, constant
from graphc_runtime.backends.onnx.profile import Emitter
from graphc_schema.ops.collectives import ALL_GATHER, ALL_REDUCE, REDUCE_SCATTER, REPLICA_INDEX
from graphc_schema.ops.definition import OpDef
from graphc_schema.types import DType

_OPERATORS = {"sum": 0, "mean": 1, "prod": 2, "min": 3, "max": 4}


def _collective(type: str, nodes: Nodes, x: Value, replicas: int, op: str | None = None) -> Value:
    if replicas == 1:
        return x
    attrs: dict[str, Any] = {"__collectiveReplicaGrouping": [replicas, 1, replicas]}
    if op:
        attrs["__collectiveOperator"] = _OPERATORS[op]
    return nodes(f"{DOMAIN}.Replicated{type}", x, **attrs)


def _shaped(nodes: Nodes, x: Value) -> Value:
    return nodes("Reshape", x, nodes.result.shape)


def _all_reduce(nodes: Nodes, x: Value, op: str, replicas: int) -> Value:
    return _collective("AllReduce", nodes, x, replicas, op)


def _all_gather(nodes: Nodes, x: Value, replicas: int) -> Value:
    return _shaped(nodes, _collective("AllGather", nodes, x, replicas))


def _reduce_scatter(nodes: Nodes, x: Value, op: str, replicas: int) -> Value:
    return _shaped(nodes, _collective("ReduceScatter", nodes, x, replicas, op))


def _replica_index(nodes: Nodes, replicas: int) -> Value:
    """PopART has no operator for it. Scattering the numbers leaves each replica with its own."""
    numbers = constant(range(replicas), DType.I32)
    return _shaped(nodes, _collective("ReduceScatter", nodes, numbers, replicas, "max"))


EMITTERS: dict[OpDef, Emitter] = {
    REPLICA_INDEX: _replica_index,
    ALL_REDUCE: _all_reduce,
    ALL_GATHER: _all_gather,
    REDUCE_SCATTER: _reduce_scatter,
}
