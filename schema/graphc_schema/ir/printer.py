"""The IR as text. Equal programs print alike, whatever the order of their specs' keys."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from graphc_schema.diagnostics.diagnostic import printable
from graphc_schema.ir.findings import first_findings
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.op import Op
from graphc_schema.ir.sites import IfSite, LoopSite, Site
from graphc_schema.ir.tensor import Data, StreamMode, Tensor, TensorKind
from graphc_schema.ops.definition import spell

if TYPE_CHECKING:
    from graphc_schema.ir.module import Ir

SHOWN_DIGITS = 12
"""Of a checksum or a digest, where it is only to be told from another."""

_MOST_SHOWN = 8


def print_ir(ir: Ir) -> str:
    ipus, replicas, chip, _ = ir.target
    header = f"program {spell(ir.name)} target(ipus={ipus}, replicas={replicas}, chip={chip})"
    sizes = [f"size {name}: {bounds}" for name, bounds in ir.sizes.bounds.items()]
    sizes += [f"assert {spell(premise.text)}" for premise in ir.sizes.premises]
    for name in first_findings(ir.graphs):
        ceiling = ir.sizes.found[name].ceiling
        sizes.append(f"found {name}" + f": at most {ceiling}" * (ceiling is not None))
    header = "\n".join([header, *map(printable, sizes)])
    blocks = ["\n".join(map(printable, _graph_lines(graph))) for graph in ir.graphs]
    return "\n\n".join([header, *blocks]) + "\n"


def _graph_lines(graph: Graph) -> Iterator[str]:
    yield f"graph {graph.id} {{"
    for tensor in graph.inputs:
        role = "capture" if tensor in graph.captures else "input"
        notes = " by reference" if tensor in graph.updates else ""
        if tensor.stream_mode == StreamMode.BROADCAST:
            notes += " broadcast"
        yield f"  {role} {_declared(tensor)}{notes}"
    for tensor in graph.tensors.of_kind(TensorKind.VARIABLE, TensorKind.CONSTANT):
        notes = " by replica" * tensor.starts_by_replica
        notes += " remote" * (tensor.id in graph.ir.target.remote)
        yield f"  {tensor.kind.value} {_declared(tensor)}{notes}"
    for op in graph.ops:
        yield f"  {_op_line(op)}"
        if op.site:
            yield from (f"      {line}" for line in _map_lines(op.site))
    labels = graph.ir.output_labels if graph.is_main else range(len(graph.outputs))
    for label, tensor in zip(labels, graph.outputs, strict=True):
        yield f"  output {label} = {tensor.name}"
    for target, value in graph.updates.items():
        yield f"  update {target.name} = {value.name}"
    yield "}"


def _declared(tensor: Tensor) -> str:
    text = f"{tensor.name}: {tensor.info}"
    return f"{text} = {data_text(tensor.stored)}" if tensor.stored else text


def data_text(data: Data) -> str:
    """Its elements if they are few, and else the start of its checksum."""
    if data.info.fixed_size > _MOST_SHOWN:
        return f"sha256:{data.checksum[:SHOWN_DIGITS]}"
    items = [str(item).lower() for item in data.array.flat]
    return f"[{', '.join(items)}]" if data.info.shape else items[0]


def _op_line(op: Op) -> str:
    arguments = [tensor.name if tensor else "null" for tensor in op.inputs]
    arguments += [f"{name}={spell(value)}" for name, value in op.attrs.items()]
    if isinstance(site := op.site, LoopSite):
        arguments += ["reverse=true"] * site.reverse + [f"length={site.length}"] * bool(site.length)
        arguments += (f"resized={spell(each)}" for each in site.resized)
    results = f"{', '.join(map(_declared, op.outputs))} = " if op.outputs else ""
    line = f"{op.id}  {results}{op.definition.name}({', '.join(arguments)})"
    place = [f"{key}={value}" for key, value in op.placement._asdict().items() if value is not None]
    return f"{line} place({', '.join(place)})" if place else line


def _map_lines(site: Site) -> Iterator[str]:
    for branch, graph in enumerate(site.called_graphs):
        role = ("then", "else")[branch] if isinstance(site, IfSite) else "graph"
        yield f"{role} {graph.id}"
        for index, (inner, outer) in enumerate(site.bindings(branch)):
            notes = " (capture)" * (inner in graph.captures)
            notes += " (by reference)" * (inner in graph.updates)
            parent = site.graph_to_parent_input_index(index, branch)
            yield f"  in  {parent} -> {index}  {outer.name} -> {inner.name}{notes}"
        for index, outer in enumerate(site.outputs):
            own = site.parent_to_graph_output_index(index, branch)
            yield f"  out {index} <- {own}  {outer.name} <- {graph.outputs[own].name}"
