"""Looks for more that is missing, where a refusal has left nodes without their inputs.

Such a node's op and stored tensors can be judged as they are. Its attributes only its converter can
judge, so that is tried on inputs of the types that the model declares, or else of guessed ones. A
guess may be wrong, and nothing that a trial says counts unless it is about an attribute.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

import onnx

from graphc.onnx_import.converters import CONVERTERS
from graphc.onnx_import.expr.syntax import Name
from graphc.onnx_import.expr.terms import Term
from graphc.onnx_import.model.graphs import qualified_type
from graphc.onnx_import.nodes import DTYPES, Node, Surroundings, dtype_for
from graphc.onnx_import.refusals import REFUSALS, NoFormula, Unsettled, Unsupported
from graphc_schema.types import DType, TensorInfo

_DTYPE_ATTRIBUTES = ("to", "dtype", "output_dtype", "output_datatype")


class Guesses:
    """The types of the values that are lost, by their names in any graph."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self._declared = {value.name: value.type for value in (*graph.input, *graph.value_info)}
        self._guessed: dict[str, TensorInfo] = {}

    def term(self, name: str) -> Term:
        info = self._guessed.get(name, TensorInfo(DType.F32, (1, 1)))
        declared = self._declared.get(name, onnx.TypeProto()).tensor_type
        if declared.elem_type in DTYPES and declared.HasField("shape"):
            shape = [max(dim.dim_value, 1) for dim in declared.shape.dim]
            info = TensorInfo(DTYPES[declared.elem_type], shape)
        return Term(Name(hint=name), info)

    def resemble(self, names: Iterable[str], terms: Iterable[Term | None]) -> None:
        self._guessed |= {name: x.info for name, x in zip(names, terms, strict=False) if x}

    def try_converter(
        self,
        proto: onnx.NodeProto,
        schema: onnx.defs.OpSchema | None,
        inputs: Sequence[Term | None],
        surroundings: Surroundings,
    ) -> None:
        """Raises `Unsupported` for an attribute."""
        for attribute in proto.attribute:
            if attribute.name in _DTYPE_ATTRIBUTES and attribute.i:
                dtype_for(attribute.i)
        node = Node(proto, schema, proto.output, surroundings)
        try:
            results = CONVERTERS[qualified_type(proto)](node, *inputs)
            self.resemble(proto.output, [results] if isinstance(results, Term) else results)
            node.refuse_unread_attributes()
        except (*REFUSALS, Unsettled, NoFormula) as error:
            words = re.findall(r"\w+", error.reason) if isinstance(error, Unsupported) else ()
            # A node without inputs has had no guess.
            if (words and not inputs) or any(item.name in words for item in proto.attribute):
                raise
