"""What the `onnx` package knows of the standard's ops: their signatures and function bodies."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx

from graphc.onnx_import.expr.terms import Term

UNOFFICIAL: dict[str, onnx.defs.OpSchema | None] = {
    "LayerNormalization": onnx.defs.get_schema("LayerNormalization", 17),
    "SimplifiedLayerNormalization": None,
}
"""What ONNX Runtime writes in the default domain at opsets that lack it, and a schema if any."""


def has_body(schema: Any) -> bool:
    return bool(schema.has_function or schema.has_context_dependent_function)


def check_against_schema(node: onnx.NodeProto, opset: int) -> None:
    """Checks the numbers of inputs and outputs, and the attributes' names and types."""
    outline = onnx.NodeProto(op_type=node.op_type, input=node.input, output=node.output)
    for attribute in node.attribute:
        # The checker would look for external data, and would not see the names around a subgraph.
        if attribute.HasField("t"):
            attribute = onnx.helper.make_attribute(
                attribute.name, onnx.numpy_helper.from_array(np.zeros(0))
            )
        elif attribute.HasField("g"):
            attribute = onnx.helper.make_attribute(attribute.name, onnx.GraphProto(name="graph"))
        outline.attribute.append(attribute)
    # The checker refuses a deprecated op, which was valid when its opset was the newest.
    if onnx.defs.get_schema(node.op_type, opset).deprecated:
        opset = _successor(node.op_type, opset)
    context = onnx.checker.C.CheckerContext()
    context.ir_version, context.opset_imports = onnx.IR_VERSION, {"": opset}
    onnx.checker.check_node(outline, context)


def _successor(op: str, opset: int) -> int:
    """The next opset that has the op again, if there is one."""
    later = range(opset, onnx.defs.onnx_opset_version() + 1)
    return next((at for at in later if not onnx.defs.get_schema(op, at).deprecated), opset)


def standard_body(
    schema: Any, node: onnx.NodeProto, inputs: Sequence[Term | None], opset: int
) -> onnx.FunctionProto:
    """The function that defines an op for this use, with the defaults of its attributes."""
    if schema.has_function:
        version = _nearest(schema.function_opset_versions, opset)
        serialized = schema.get_function_with_opset_version(version)
    else:
        version = _nearest(schema.context_dependent_function_opset_versions, opset)
        types = [_type_of(term).SerializeToString() for term in inputs]
        serialized = schema.get_context_dependent_function_with_opset_version(
            version, node.SerializeToString(), types
        )
    function = onnx.FunctionProto.FromString(serialized)
    if not function.node:
        raise ValueError("its inputs or attributes do not fit the op")
    defaults = (attribute.default_value for attribute in schema.attributes.values())
    function.attribute_proto.extend(value for value in defaults if value.type)
    return function


def _nearest(versions: Sequence[int], opset: int) -> int:
    return max((version for version in versions if version <= opset), default=min(versions))


def _type_of(term: Term | None) -> onnx.TypeProto:
    if term is None:
        return onnx.TypeProto()
    element_type = onnx.helper.np_dtype_to_tensor_dtype(term.dtype.numpy)
    shape = [size if isinstance(size, int) else None for size in term.dims]
    return onnx.helper.make_tensor_type_proto(element_type, shape)
