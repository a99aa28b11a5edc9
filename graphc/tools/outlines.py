"""The values of a program's names: from its spec, or else from what its tensors are called."""

from __future__ import annotations

from graphc.compilation import Compilation
from graphc.compiler.queries.outline import NamedValue, Outline
from graphc.tools.graph_ids import part_of
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.module import Ir
from graphc_schema.ir.rewriter import Rewriter
from graphc_schema.ir.sites import IfSite
from graphc_schema.ir.tensor import TensorKind

_KINDS = {TensorKind.CONSTANT: "constant", TensorKind.VARIABLE: "variable"}


def outlined(compilation: Compilation, *, captures_all: bool = False) -> tuple[Ir, Outline]:
    """A new IR with its ops named, before any optimisation if the spec is at hand."""
    if request := compilation.request:
        return request.spec.outline(request.params, captures_all)
    ir = Rewriter(compilation.verified_ir()).run()
    sites = [site for graph in ir.graphs for site in graph.sites if isinstance(site, IfSite)]
    nodes = {
        graph: part_of(site, branch).node
        for site in sites
        for branch, graph in enumerate(site.called_graphs)
    }
    for op in (op for graph in ir.graphs for op in graph.ops):
        names = (tensor.name for tensor in op.outputs if ":" not in tensor.name)
        op.name = op.name or next(names, "").partition(".")[0]
    return ir, {graph: _kept_names(graph, nodes.get(graph)) for graph in ir.graphs}


def _kept_names(graph: Graph, branch_node: str | None) -> list[NamedValue]:
    """The names in a branch repeat its node, which the site of that branch has already."""
    positions = {op: position for position, op in enumerate(graph.ops, 1)}
    found: dict[str, NamedValue] = {}
    for tensor in graph.tensors.values():
        if ":" not in tensor.name and tensor not in graph.captures:
            path = tensor.name.removeprefix(f"{branch_node}/") if branch_node else tensor.name
            scope, slash, name = path.rpartition("/")
            kind = "node" if tensor.producer else _KINDS.get(tensor.kind, "input")
            position = positions[tensor.producer] if tensor.producer else 0
            named = NamedValue(scope + slash, name, name, kind, tensor, position, tensor.span)
            found.setdefault(path, named)
    return list(found.values())
