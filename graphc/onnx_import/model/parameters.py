"""Tells the initializers that a person would train from the rest.

ONNX has no mark for that. What an initializer is used for comes first, then what its exporter
recorded, and then its name and its values.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

import onnx

from graphc.onnx_import.model.roles import Role
from graphc_schema.types import Array
from graphc_schema.types.arrays import info_of

_TORCH_SIGNATURE = "pkg.torch.export.ExportedProgram.graph_signature"
_TORCH_INPUT = re.compile(r"\b(PARAMETER|BUFFER|CONSTANT_TENSOR)\b.*?target='([^']*)'")
_FOLDED_FROM = "pkg.onnxscript.optimizer.folded_from"

_BUFFER_NAME = re.compile(
    r"""(\b|_)((running|moving)_(mean|var|variance)|mask|inv_freq|eps|epsilon)(_\d+)?(:0)?$
    | /Constant(_\d+)?_output_0$  # a Constant node of PyTorch's, after an optimiser
    | /(Const(_\d+)?|x|y):0$      # a constant or a bare number in TensorFlow
    """,
    re.VERBOSE,
)
_ATTRIBUTE_NAME = re.compile(r"\w\.[A-Za-z]|ReadVariableOp")
"""As in `pool.p`: the name of something that a module or a layer holds."""
_GENERATED_NAME = re.compile(r"^(_?val_\d|const|ortshared|scalar_tensor|\d+$)|:0$|_output_\d", re.I)
_MASKING = -9e3
"""The customary -10,000, with room for rounding."""


class Parameters:
    def __init__(self, model: onnx.ModelProto) -> None:
        self._recorded = dict(_recorded_by_torch(model.graph))

    def include(self, name: str, array: Array, role: Role) -> bool:
        if role is Role.FIXED or not array.size or not info_of(array).dtype.is_float:
            return False
        if name in self._recorded:
            return self._recorded[name]
        if _BUFFER_NAME.search(name) or _is_mask(array):
            return False
        if _ATTRIBUTE_NAME.search(name):
            return True
        if role is Role.START:
            return bool(array.any())
        if role is Role.SETTING:
            return array.size > 1
        return array.ndim > 0 or not _GENERATED_NAME.search(name)


def _is_mask(array: Array) -> bool:
    """Zeros, and a number that makes a softmax ignore its place."""
    is_hidden = array <= _MASKING
    return bool(is_hidden.any() and (is_hidden | (array == 0)).all())


def _recorded_by_torch(graph: onnx.GraphProto) -> Iterator[tuple[str, bool]]:
    """`torch.export` lists the parameters and buffers, and its optimiser what it made of them."""
    signature = "".join(item.value for item in graph.metadata_props if item.key == _TORCH_SIGNATURE)
    listed = {name: kind == "PARAMETER" for kind, name in _TORCH_INPUT.findall(signature)}
    for name, sources in folded_sources(graph).items() if listed else ():
        yield name, any(map(listed.get, sources))
    yield from listed.items()


def folded_sources(graph: onnx.GraphProto) -> dict[str, list[str]]:
    """The names of what `torch.export`'s optimiser computed each of its own initializers from."""
    return {
        value.name: re.findall("'([^']*)'", item.value)
        for value in graph.value_info
        for item in value.metadata_props
        if item.key == _FOLDED_FROM
    }


def merged_initializers(model: onnx.ModelProto) -> dict[str, onnx.TensorProto]:
    """PyTorch's TorchScript exporter keeps one of several equal initializers, such as a new batch
    norm's scale and variance, and makes each of the others an `Identity` of it. These are they."""
    if model.producer_name != "pytorch":
        return {}
    stored = {tensor.name: tensor for tensor in model.graph.initializer}
    inputs = {value.name for value in model.graph.input}
    return {
        copy: stored[original]
        for node in model.graph.node
        if node.op_type == "Identity" and re.fullmatch(r"Identity_\d+", node.name)
        for original, copy in zip(node.input, node.output, strict=False)
        if original in stored and original not in inputs
    }
