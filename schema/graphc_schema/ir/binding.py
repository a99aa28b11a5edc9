"""Matching the tensors given to a site with the inputs of the graph that it calls."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, TypeAlias

from graphc_schema.diagnostics.errors import IrError
from graphc_schema.ir.op import ids
from graphc_schema.ir.tensor import Tensor

if TYPE_CHECKING:
    from graphc_schema.ir.graph import Graph

Tensors: TypeAlias = Tensor | Sequence["Tensors"] | Mapping[Tensor, Tensor]
ByInput: TypeAlias = Mapping[Tensor, Tensor] | None


def flatten_tensors(
    nested: Tensors, pairs: list[tuple[Tensor, Tensor]] | None = None
) -> Iterator[Tensor]:
    """`pairs` takes the items of any mapping among the tensors."""
    if isinstance(nested, Tensor):
        yield nested
    elif isinstance(nested, list | tuple):
        for item in nested:
            yield from flatten_tensors(item, pairs)
    elif isinstance(nested, Mapping) and pairs is not None:
        pairs += nested.items()
    else:
        raise _not_a_tensor(nested)


def _not_a_tensor(value: object) -> IrError:
    return IrError(f"expected a tensor, found {value!r}")


def bind_inputs(
    graph: Graph, positional: Tensors, by_input: ByInput, skip: int = 0
) -> tuple[Tensor, ...]:
    """One parent tensor for each input of `graph` after the first `skip`."""
    inputs = graph.inputs[skip:]
    pairs = list((by_input or {}).items())
    given = list(flatten_tensors(positional, pairs))
    if len(given) > len(inputs):
        raise IrError(f"too many inputs: graph {graph.id} takes {len(inputs)}, not {len(given)}")
    bound = dict(zip(inputs, given, strict=False))
    for inner, outer in pairs:
        if inner in bound:
            raise IrError(f"input {inner} of graph {graph.id} is given twice")
        if inner not in inputs:
            raise IrError(f"{inner} is not an input of graph {graph.id} that can be given")
        if not isinstance(outer, Tensor):
            raise _not_a_tensor(outer)
        bound[inner] = outer
    if missing := [inner for inner in inputs if inner not in bound]:
        raise IrError(f"too few inputs: graph {graph.id} also needs {ids(missing)}")
    return tuple(bound[inner] for inner in inputs)
