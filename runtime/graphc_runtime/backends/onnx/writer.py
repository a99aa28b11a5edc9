"""From a draft to protobuf: gives names, and finds a place for each constant."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from onnx import (
    AttributeProto,
    FunctionProto,
    GraphProto,
    ModelProto,
    NodeProto,
    TensorProto,
    ValueInfoProto,
    helper,
)

from graphc_runtime.backends.onnx.draft import Block, Node, Value
from graphc_runtime.backends.onnx.profile import Profile
from graphc_runtime.names import Namer
from graphc_schema.ir.tensor import Data
from graphc_schema.types import DType

FUNCTION_DOMAIN = "ai.graphc"

_LONGEST_NAME = 120
_UNUSABLE = r"[^\w.]"


class Weight(NamedTuple):
    """An initializer that has no bytes yet."""

    tensor: TensorProto
    data: Data


def namer(taken: Iterable[str] = (), unusable: str = _UNUSABLE) -> Namer:
    """`unusable` matches what a name cannot have, which becomes an underscore."""
    return Namer(lambda hint: re.sub(unusable, "_", hint[:_LONGEST_NAME]) or "value", taken)


def element_type(dtype: DType) -> int:
    return int(helper.np_dtype_to_tensor_dtype(dtype.numpy))


def raw_bytes(data: Data) -> memoryview:
    return memoryview(np.ascontiguousarray(data.array).reshape(-1).view(np.uint8).data)


class _Scope(NamedTuple):
    """Where nodes go. `outer` gathers the weights and sizes that a function must be given."""

    proto: GraphProto | FunctionProto
    constants: dict[Hashable, str]
    outer: dict[Value, None] | None


class Writer:
    """`names` are those of the model's inputs and outputs. Any other is unique in the model."""

    def __init__(
        self, profile: Profile, names: Mapping[Value, str], unusable: str = _UNUSABLE
    ) -> None:
        self._profile = profile
        self._names = dict(names)
        self._free = namer(names.values(), unusable)
        self._graph_names, self._node_names = namer(), Namer(str)
        self._functions: dict[Block, tuple[str, list[Value]]] = {}
        self._graphs: dict[Block, GraphProto] = {}
        self.model = ModelProto(ir_version=profile.ir_version, producer_name="graphc")
        self.weights: list[Weight] = []

    def write_main(self, block: Block, initial: Mapping[Value, Data]) -> None:
        self.model.opset_import.add(domain="", version=self._profile.opset)
        for value, data in initial.items():
            self._add_initializer(self._name(value), data)
        self._write_graph(self.model.graph, block, None)
        if self._functions:
            self.model.opset_import.add(domain=FUNCTION_DOMAIN, version=1)

    def _write_graph(
        self, proto: GraphProto, block: Block, outer: dict[Value, None] | None
    ) -> None:
        proto.name = self._graph_names.fresh(block.name)
        for value in block.inputs:
            self._declare(proto.input.add(), value)
        self._write_nodes(_Scope(proto, {}, outer), block)
        for value in block.outputs:
            self._declare(proto.output.add(), value)

    def _write_nodes(self, scope: _Scope, block: Block) -> None:
        outputs = set(block.outputs)
        for node in block.nodes:
            self._write_node(scope, node)
            for value in node.outputs:
                if value.shape is not None and value not in outputs:
                    self._declare(scope.proto.value_info.add(), value)

    def _write_node(self, scope: _Scope, node: Node) -> None:
        type, outer = (node.type, []) if isinstance(node.type, str) else self._function(node.type)
        domain, _, type = type.rpartition(".")
        inputs = [self._read(scope, value, node) for value in (*node.inputs, *outer)]
        while inputs and not inputs[-1]:
            inputs.pop()
        outputs = [self._name(value, type.lower()) for value in node.outputs]
        proto = scope.proto.node.add(op_type=type, input=inputs, output=outputs)
        proto.name = self._node_names.fresh(node.name) if node.name else outputs[0]
        if domain:
            proto.domain = domain
        for name, value in (*node.attrs.items(), *node.settings.items()):
            self._write_attribute(scope, proto, name, value)

    def _write_attribute(self, scope: _Scope, proto: NodeProto, name: str, value: Any) -> None:
        if isinstance(value, Block):
            attribute = proto.attribute.add(name=name, type=AttributeProto.GRAPH)
            if value in self._graphs:
                attribute.g.CopyFrom(self._graphs[value])
            else:
                self._write_graph(attribute.g, value, scope.outer)
                self._graphs[value] = attribute.g
        else:
            value = element_type(value) if isinstance(value, DType) else value
            proto.attribute.append(helper.make_attribute(name, value))

    def _function(self, block: Block) -> tuple[str, list[Value]]:
        """Its domain and name, and the weights and sizes that it takes after its own inputs."""
        if block not in self._functions:
            name = self._graph_names.fresh(block.name.replace(".", "_"))
            proto = self.model.functions.add(name=name, domain=FUNCTION_DOMAIN)
            proto.opset_import.add(domain="", version=self._profile.opset)
            proto.opset_import.add(domain=FUNCTION_DOMAIN, version=1)
            outer: dict[Value, None] = {}
            self._write_nodes(_Scope(proto, {}, outer), block)
            proto.input.extend(self._name(value) for value in (*block.inputs, *outer))
            proto.output.extend(self._name(value) for value in block.outputs)
            self._functions[block] = f"{FUNCTION_DOMAIN}.{name}", list(outer)
        return self._functions[block]

    def _name(self, value: Value, fallback: str = "input") -> str:
        if value not in self._names:
            self._names[value] = self._free.fresh(value.hint or fallback)
        return self._names[value]

    def _read(self, scope: _Scope, value: Value | None, reader: Node) -> str:
        if value is None:
            return ""
        data = value.data
        if data is None:
            if value.is_global and scope.outer is not None:
                scope.outer[value] = None
            return self._name(value)
        if not self._profile.is_local(data.info):
            if value not in self._names:
                self._add_initializer(self._name(value, "constant"), data)
            if scope.outer is not None:
                scope.outer[value] = None
            return self._names[value]
        key = value.hint, data.info, data.array.tobytes()
        if key not in scope.constants:
            name = scope.constants[key] = self._free.fresh(value.hint or "constant")
            if scope.proto is self.model.graph and self._profile.has_small_initializers:
                self._add_initializer(name, data)
            else:
                node = scope.proto.node.add(op_type="Constant", output=[name])
                tensor = node.attribute.add(name="value", type=AttributeProto.TENSOR).t
                _describe(tensor, data)
                if self._profile.reads_bools_twice and data.info.dtype is DType.BOOL:
                    tensor.int32_data.extend(map(int, data.array.flat))
                else:
                    tensor.raw_data = bytes(raw_bytes(data))
                for setting, number in reader.settings.items():
                    self._write_attribute(scope, node, setting, number)
        return scope.constants[key]

    def _add_initializer(self, name: str, data: Data) -> None:
        tensor = _describe(self.model.graph.initializer.add(name=name), data)
        if data.info.fixed_nbytes > self._profile.largest_local_constant:
            self.weights.append(Weight(tensor, data))
        else:
            tensor.raw_data = bytes(raw_bytes(data))

    def _declare(self, proto: ValueInfoProto, value: Value) -> None:
        proto.name = self._name(value)
        assert value.shape is not None
        # A runtime takes one name for one length throughout a run.
        shape = [x if isinstance(x, int) else None if x.found else str(x) for x in value.shape]
        proto.type.CopyFrom(helper.make_tensor_type_proto(element_type(value.dtype), shape))


def _describe(tensor: TensorProto, data: Data) -> TensorProto:
    tensor.data_type = element_type(data.info.dtype)
    tensor.dims.extend(data.info.fixed_shape)
    return tensor
