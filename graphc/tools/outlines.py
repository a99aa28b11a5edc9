"""The values of a program's names: from its spec, or else from its tensors' labels."""

from __future__ import annotations

from graphc.compilation import Compilation
from graphc.compiler.queries.outline import NamedValue, Outline
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.module import Ir
from graphc_schema.ir.provenance import Label
from graphc_schema.ir.rewriter import Rewriter
from graphc_schema.ir.tensor import Tensor, TensorKind

_KINDS = {TensorKind.CONSTANT: "constant", TensorKind.VARIABLE: "variable"}


def outlined(compilation: Compilation, *, captures_all: bool = False) -> tuple[Ir, Outline]:
    """A new IR with its ops named, before any optimisation if the spec is at hand."""
    if request := compilation.request:
        ir, outline = request.spec.outline(request.params, captures_all)
        return compilation.given_state(ir), outline
    ir = Rewriter(compilation.verified_ir()).run()
    for graph in ir.graphs:
        for op in graph.ops:
            if label := next(filter(None, map(_own_label, op.outputs)), None):
                graph.name_ops([op], label._replace(path=label.path.partition(".")[0]))
    return ir, {graph: _kept_names(graph) for graph in ir.graphs}


def _own_label(tensor: Tensor) -> Label | None:
    """Of the tensors that share a label, one has it as its id. The others go by their own ids."""
    label = tensor.label
    return Label(tensor.name) if label and str(label) != tensor.name else label


def _kept_names(graph: Graph) -> list[NamedValue]:
    positions = {op: position for position, op in enumerate(graph.ops, 1)}
    found: dict[Label, NamedValue] = {}
    for tensor in graph.tensors.values():
        if (label := _own_label(tensor)) and tensor not in graph.captures:
            label = graph.origin.local(label)
            kind = "node" if tensor.producer else _KINDS.get(tensor.kind, "input")
            position = positions[tensor.producer] if tensor.producer else 0
            named = NamedValue(label.path, label, kind, tensor, position, tensor.span)
            found.setdefault(label, named)
    return list(found.values())
