"""A program's facts as plain data, which is also their JSON form."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any, TypeAlias

from graphc.compilation import Compilation
from graphc.compiler.queries.outline import NamedValue, Outline
from graphc.tools.inspection.amounts import Amounts, spelled
from graphc.tools.inspection.cost import cost_of
from graphc.tools.inspection.memory import bytes_of, constant_bytes, peak_bytes
from graphc.tools.inspection.weights import Weight, weights_of
from graphc.tools.outlines import outlined
from graphc_runtime.backends.native.plan.trips import is_per_replica
from graphc_runtime.transforms.flatten import flatten
from graphc_schema.diagnostics.span import Span
from graphc_schema.ir.formats.digest import digest_of
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.module import Ir
from graphc_schema.ir.sites import IfSite, LoopSite, Site
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.definition import spell
from graphc_schema.python_limits import deep_recursion
from graphc_schema.types import TensorInfo
from graphc_schema.types.sizes.polynomial import Polynomial

Facts: TypeAlias = dict[str, Any]


def facts_of(program: Compilation, *, reads_weights: bool = True) -> Facts:
    """The graphs are as they were written. Ops, memory and cost are those of the program as built.
    A number that sizes decide is the text of its formula."""
    built, (written, outline) = program.ir, outlined(program)
    with deep_recursion():
        flat = flatten(built)
    amounts = Amounts(built.sizes)
    interface = {
        "inputs": program.inputs,
        "outputs": program.outputs,
        "variables": program.variables,
    }
    counts = Counter(op.definition.name for graph in built.graphs for op in graph.ops)
    replicas = built.target.replicas
    facts = {
        "name": built.name,
        "digest": digest_of(built) if reads_weights else None,
        "target": built.target._asdict(),
        **{name: _tensors(infos, amounts) for name, infos in interface.items()},
        "weights": [_weight(weight, reads_weights) for weight in weights_of(written, outline)],
        "graphs": [_graph(graph, outline) for graph in written.graphs],
        "ops": dict(sorted(counts.items(), key=lambda item: (-item[1], item[0]))),
        "memory": {
            **{name: _total_bytes(infos, amounts) for name, infos in interface.items()},
            "constants": constant_bytes(built),
            "peak": spelled(*(peak * replicas for peak in peak_bytes(built, amounts))),
        },
        "left_to_numpy": _left_to_numpy(flat),
    }
    if not (built.sizes or program.pinned_sizes):
        return facts
    return facts | {
        "sizes": [{"name": name, **own._asdict()} for name, own in built.sizes.bounds.items()],
        "pinned": dict(program.pinned_sizes),
        "premises": [{"text": text, **_place(span)} for _, text, span in built.sizes.premises],
        "cost": {name: spelled(own * replicas) for name, own in cost_of(flat, amounts).items()},
    }


def _tensors(infos: Mapping[str, TensorInfo], amounts: Amounts) -> list[Facts]:
    return [
        {
            "name": name,
            "type": str(info),
            "dtype": str(info.dtype),
            "shape": list(info.with_names().shape),
            "elements": spelled(amounts.product(*info.shape)),
            "bytes": spelled(bytes_of(info, amounts)),
        }
        for name, info in infos.items()
    ]


def _weight(weight: Weight, is_read: bool) -> Facts:
    kind, name, data = weight
    checksum = data.checksum if is_read else None
    return {"name": name, "kind": kind, "type": str(data.info), "checksum": checksum}


def _total_bytes(infos: Mapping[str, TensorInfo], amounts: Amounts) -> int | str:
    return spelled(sum((bytes_of(info, amounts) for info in infos.values()), Polynomial()))


def _place(span: Span | None) -> Facts:
    return {"file": span and span.file, "line": span and span.line}


def _graph(graph: Graph, outline: Outline) -> Facts:
    return {
        "id": graph.id,
        "values": [_value(named) for named in outline.get(graph, ())],
        "sites": [_site(site) for site in graph.sites],
    }


def _value(named: NamedValue) -> Facts:
    """`type` is None for what exists only at build time, which has a `value`."""
    value, type_, text = named.value, None, None
    if isinstance(value, Tensor):
        type_ = str(value.info)
    else:
        text = value if isinstance(value, str) else spell(value)
    name = str(named.label)
    return {"name": name, "kind": named.kind, "type": type_, "value": text, **_place(named.span)}


def _site(site: Site) -> Facts:
    return {
        "kind": site.definition.name,
        "node": site.op.name or None,
        **_place(site.op.span),
        "graphs": [_maps(site, branch) for branch in range(len(site.called_graphs))],
    }


def _maps(site: Site, branch: int) -> Facts:
    graph = site.called_graphs[branch]
    pairs = zip(site.bindings(branch), _input_roles(site, graph), strict=True)
    inputs = [
        _link(site.graph_to_parent_input_index(index, branch), outer, index, inner, role)
        for index, ((inner, outer), role) in enumerate(pairs)
    ]
    roles = _output_roles(site, graph)
    indices = (site.parent_to_graph_output_index(n, branch) for n in range(len(site.outputs)))
    outputs = [
        _link(number, outer, index, graph.outputs[index], roles[outer])
        for number, (outer, index) in enumerate(zip(site.outputs, indices, strict=True))
    ]
    return {
        "id": graph.id,
        "branch": ("then", "else")[branch] if isinstance(site, IfSite) else None,
        "inputs": inputs,
        "outputs": outputs,
        "captures": [
            outer.name for inner, outer in site.bindings(branch) if inner in graph.captures
        ],
    }


def _link(parent_index: int, outer: Tensor, graph_index: int, inner: Tensor, role: str) -> Facts:
    return {
        "parent_index": parent_index,
        "parent": outer.name,
        "graph_index": graph_index,
        "graph": inner.name,
        "type": str(inner.info),
        "role": role,
    }


def _input_roles(site: Site, graph: Graph) -> list[str]:
    own = []
    if isinstance(site, LoopSite):
        own = ["trips", "condition", *["carry"] * len(site.carried), *["scan"] * len(site.scanned)]
    return own + [
        "capture" if t in graph.captures else "reference" if t in graph.updates else "argument"
        for t in graph.inputs[len(own) :]
    ]


def _output_roles(site: Site, graph: Graph) -> dict[Tensor, str]:
    if isinstance(site, LoopSite):
        return dict.fromkeys(site.finals, "carry") | dict.fromkeys(site.stacks, "stack")
    results, new_values = graph.split_outputs(site.outputs)
    return dict.fromkeys(results, "result") | dict.fromkeys(new_values.values(), "update")


def _left_to_numpy(flat: Ir) -> list[Facts]:
    """The ops for which the native back end writes no C."""
    ops = [op for graph in flat.graphs for op in graph.ops if is_per_replica(op)]
    return [
        {"op": name, **_place(span)}
        for name, span in dict.fromkeys((op.definition.name, op.span) for op in ops)
    ]
