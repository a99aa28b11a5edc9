"""Programs that would grow too large as ONNX, where a subgraph belongs to one node."""

from graphc_runtime.backends.onnx.profile import Calls, Profile
from graphc_schema.diagnostics.errors import SpecError
from graphc_schema.diagnostics.runs.exporting import cannot_export
from graphc_schema.diagnostics.specs.limits import MAX_OPS
from graphc_schema.ir.graph import Graph, callees_first
from graphc_schema.ir.module import Ir
from graphc_schema.ir.places import found_at
from graphc_schema.ir.sites import CallSite


def check_size(ir: Ir, profile: Profile) -> None:
    """Raises `SpecError` at the first op with which a graph passes the limit."""
    sizes: dict[Graph, int] = {}
    for graph in callees_first(ir.main):
        sizes[graph] = 0
        for op in graph.ops:
            is_shared = isinstance(op.site, CallSite) and profile.calls is Calls.FUNCTIONS
            sizes[graph] += 1 if is_shared else 1 + sum(map(sizes.__getitem__, op.called_graphs))
            if sizes[graph] > MAX_OPS:
                reason = f"with a copy of each graph where it is used, it has over {MAX_OPS:,} ops"
                raise SpecError(found_at(cannot_export("the program", reason), op).diagnostics)
