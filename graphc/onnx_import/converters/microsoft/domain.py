"""The checks that a schema would make, for ops of which the `onnx` package has none."""

from __future__ import annotations

import inspect
from collections.abc import Sequence

from graphc.onnx_import.expr.demands import fits
from graphc.onnx_import.expr.terms import Term
from graphc.onnx_import.nodes import Converter, Node
from graphc.onnx_import.refusals import Malformed, Unsupported
from graphc_schema.types import Dim


def in_domain(**converters: Converter) -> dict[str, Converter]:
    return {f"com.microsoft.{op}": _checked(converter) for op, converter in converters.items()}


def _checked(converter: Converter) -> Converter:
    """Holds a node's inputs to the converter's signature. One that may be None is optional."""
    _, *formals = inspect.signature(converter).parameters.values()
    named = [formal for formal in formals if formal.kind is not formal.VAR_POSITIONAL]

    def convert(node: Node, *inputs: Term | None) -> Term | Sequence[Term | None]:
        given = [*inputs, *[None] * (len(named) - len(inputs))]
        for formal, term in zip(named, given, strict=False):
            if term is None and "None" not in str(formal.annotation):
                raise Malformed(f"it lacks its input `{formal.name}`")
        if named == formals:
            for number, term in enumerate(given[len(named) :], len(named)):
                if term:
                    raise Unsupported(f"its input number {number} is not supported")
            del given[len(named) :]
        return converter(node, *given)

    return convert


def refuse_inputs(**inputs: Term | None) -> None:
    for name, term in inputs.items():
        if term:
            raise Unsupported(f"its input `{name}` is not supported")


def demand_rank(rank: int, **inputs: Term | None) -> None:
    for name, term in inputs.items():
        if term and term.rank != rank:
            raise Unsupported(f"its `{name}` is {term.info}, and only rank {rank} is supported")


def demand_shape(shape: Sequence[Dim], **inputs: Term | None) -> None:
    for name, term in inputs.items():
        if term and not fits(term.dims, shape):
            raise ValueError(f"its `{name}` is {term.info}, where the shape must be {list(shape)}")
