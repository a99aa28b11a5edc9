"""Keeps what differs among replicas out of what they share."""

from collections.abc import Sequence

from graphc_schema.diagnostics.runs.replicating import replicas_too_early
from graphc_schema.diagnostics.specs.sizing import depends_on_sizes
from graphc_schema.ir.graph import callees_first
from graphc_schema.ir.op import Op
from graphc_schema.ir.places import found_at
from graphc_schema.ops.definition import OpDef
from graphc_schema.types import TensorInfo
from graphc_schema.types.sizes import found_in


def refuse_per_replica_ops(ops: Sequence[Op], what: str, but: OpDef | None = None) -> None:
    """Looks into the graphs that the ops call, too."""
    graphs = callees_first(*(graph for op in ops for graph in op.called_graphs))
    for op in (*ops, *(inner for graph in graphs for inner in graph.ops)):
        if op.is_per_replica and op.definition is not but:
            raise found_at(replicas_too_early(op.definition.name, what), op)


def check_same_for_replicas(info: TensorInfo, what: str) -> None:
    if names := sorted(found_in(info.shape)):
        raise depends_on_sizes(what, names, "each replica has its own: reduce it, or `pad` it")
