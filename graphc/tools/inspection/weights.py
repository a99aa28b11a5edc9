"""The named data that a program holds: variables' first values, defaults and constants."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from graphc.compiler.queries.outline import Outline
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.module import Ir
from graphc_schema.ir.provenance import Label
from graphc_schema.ir.tensor import Data, Tensor, TensorKind


class Weight(NamedTuple):
    """The constants of a graph that is built several times share their names."""

    kind: str
    name: str
    data: Data


def weights_of(ir: Ir, outline: Outline) -> Iterator[Weight]:
    """What a file holds and the program does not use is left out, and so is never read."""
    yield from (Weight("variable", x.id, x.require_data()) for x in ir.variables)
    yield from (Weight("default", x.id, x.stored) for x in ir.main.inputs if x.stored)
    # A graph may pick one tensor of an outer record, whose name for it says more than its own.
    outermost: dict[Data, str] = {}
    for graph in ir.graphs:
        for named in outline.get(graph, ()):
            if named.kind == "constant" and isinstance(named.value, Tensor) and named.value.stored:
                outermost.setdefault(named.value.stored, _scoped(graph, named.label))
    names = {
        data: outermost.get(data) or _scoped(graph, tensor.label)
        for graph in reversed(ir.graphs)
        for tensor in graph.tensors.of_kind(TensorKind.CONSTANT)
        if (data := tensor.stored) and tensor.label
    }
    # A library has no results, and is there for what its importers will use.
    names |= {} if ir.main.results else outermost
    weights = (Weight("constant", name, data) for data, name in names.items())
    yield from sorted(weights, key=lambda weight: weight.name)


def _scoped(graph: Graph, label: Label) -> str:
    return str(label) if graph.is_main else f"{graph.origin.forward}/{graph.origin.local(label)}"
