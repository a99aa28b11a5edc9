"""Questions about ONNX graphs that need no values."""

import copy
import graphlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeAlias

import onnx

from graphc.onnx_import.refusals import Malformed
from graphc_schema.diagnostics.wording import shorten

Nodes: TypeAlias = Sequence[onnx.NodeProto]


def subgraphs_of(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield attribute.g
        yield from attribute.graphs


def names_read_by(node: onnx.NodeProto) -> set[str]:
    """Its inputs, and what its subgraphs capture."""
    names = set(node.input)
    for graph in subgraphs_of(node):
        read = {output.name for output in graph.output}.union(*map(names_read_by, graph.node))
        names |= read - names_defined_by(graph)
    return names - {""}


def names_defined_by(graph: onnx.GraphProto) -> set[str]:
    inputs = {value.name for value in graph.input}
    return inputs.union(initializers_of(graph), *(node.output for node in graph.node))


def initializers_of(graph: onnx.GraphProto) -> dict[str, onnx.TensorProto | onnx.SparseTensorProto]:
    sparse = {tensor.values.name: tensor for tensor in graph.sparse_initializer}
    return {**{tensor.name: tensor for tensor in graph.initializer}, **sparse}


def schedule(nodes: Nodes, results: Iterable[str]) -> tuple[Nodes, set[str]]:
    """The nodes that the results need, in an order that can run, and the names that are read."""
    producers: dict[str, int] = {}
    for number, node in enumerate(nodes):
        for name in filter(None, node.output):
            if name in producers:
                raise Malformed(f"two nodes give `{name}`")
            producers[name] = number
    needed = set(results)
    sources: dict[int, set[int]] = {}
    pending = [producers[name] for name in needed if name in producers]
    while pending:
        if (number := pending.pop()) not in sources:
            read = names_read_by(nodes[number])
            needed |= read
            sources[number] = {producers[name] for name in read if name in producers}
            pending += sources[number]
    order = sorted(sources)
    if any(source >= number for number in order for source in sources[number]):
        try:
            sorter = graphlib.TopologicalSorter({number: sources[number] for number in order})
            order = list(sorter.static_order())
        except graphlib.CycleError:
            raise Malformed("its nodes form a cycle") from None
    return [nodes[number] for number in order], needed


def with_attributes(nodes: Nodes, values: Mapping[str, onnx.AttributeProto]) -> Nodes:
    """A function's nodes, with each reference to one of its attributes filled in or dropped."""
    copies = [copy.deepcopy(node) for node in nodes]
    pending = list(copies)
    while pending:
        node = pending.pop()
        # What a caller passes in is not searched: its references are to the caller's attributes.
        pending += [inner for graph in subgraphs_of(node) for inner in graph.node]
        for attribute in [item for item in node.attribute if item.ref_attr_name]:
            if attribute.ref_attr_name in values:
                name = attribute.name
                attribute.CopyFrom(values[attribute.ref_attr_name])
                attribute.name = name
            else:
                node.attribute.remove(attribute)
    return copies


def describe_node(node: onnx.NodeProto) -> str:
    op = node.op_type if is_standard(node.domain) else f"{node.domain}.{node.op_type}"
    if node.name or not node.output:
        return f"node `{shorten(node.name, 200)}` ({op})"
    return f"the {op} node that gives `{shorten(node.output[0], 200)}`"


def is_standard(domain: str) -> bool:
    return domain in ("", "ai.onnx")


def qualified_type(node: onnx.NodeProto) -> str:
    """Such as `Add`, or `com.microsoft.Gelu`."""
    return node.op_type if is_standard(node.domain) else f"{node.domain}.{node.op_type}"


def opset_of(imports: Iterable[onnx.OperatorSetIdProto]) -> int | None:
    return next((entry.version for entry in imports if is_standard(entry.domain)), None)
