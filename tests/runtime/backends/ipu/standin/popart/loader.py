"""Reads an ONNX model in the order that PopART does, and refuses what it refuses on the way."""

from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper

from . import registry, subgraphs
from .errors import popart_exception
from .graph import UPDATE, Graph, Step, Tensor, check_name
from .operators import compute, numpy_dtype
from .options import replicas

_KEEPING_RANK = ("Abs", "Cast", "Concat", "Gather", "Identity", "Neg", "Slice", "Transpose")


def parse(model):
    try:
        is_bytes = isinstance(model, bytes)
        return onnx.ModelProto.FromString(model if is_bytes else Path(model).read_bytes())
    except (DecodeError, OSError) as error:
        raise popart_exception(f"Failed to load a ModelProto: {error}") from None


class Loader:
    def __init__(self, model, anchors, options):
        self.opsets = {each.domain or "ai.onnx": each.version for each in model.opset_import}
        if self.opsets.get("ai.onnx", 10) > 11:
            raise popart_exception(f"Unsupported opset {self.opsets['ai.onnx']}")
        if not anchors:
            raise popart_exception("User must specify an anchor tensor when doing inference.")
        self.anchors = anchors
        self.graphs = {}
        self.main = self.new_graph("")
        self.metadata = {entry.key: entry.value for entry in model.metadata_props}
        self._add_inputs(model.graph, options)
        self.grow(self.main, model.graph)
        for name in anchors:
            if name not in self.main.tensors:
                raise popart_exception(f"Anchor tensor `{name}' not in Ir Tensors.")
        self.main.outputs = list(anchors)

    def new_graph(self, name):
        check_name(name)
        while name in self.graphs:
            name += f"_subgraph({len(self.graphs)})"
        self.graphs[name] = Graph(name)
        return self.graphs[name]

    def _weight(self, initializer, options):
        """One that the replicas do not share has a row for each, and is never a constant."""
        array = _array(initializer)
        sharing = self.metadata.get(f"__comm_group_type/{initializer.name}", "0")
        if sharing not in ("0", "3"):
            raise NotImplementedError("the stand-in's weights are of all replicas, or of each")
        if sharing == "0" or replicas(options) == 1:
            return Tensor.holding(array, options.constantWeights)
        if array.shape[:1] != (replicas(options),):
            raise popart_exception(
                f"The outer dimension of {initializer.name} should match numGroups"
            )
        return Tensor(array.dtype, array.shape[1:], array, traced=array[0])

    def _add_inputs(self, proto, options):
        consumed = set(_consumed(proto))
        for initializer in proto.initializer:
            if initializer.name in consumed:
                self.main.add(initializer.name, self._weight(initializer, options))
        initialized = {initializer.name for initializer in proto.initializer}
        for stream in proto.input:
            if stream.name in initialized:
                continue
            kind = stream.type.tensor_type
            dims = kind.shape.dim
            if not kind.HasField("shape") or any(d.dim_param or d.dim_value < 0 for d in dims):
                raise popart_exception(
                    f"Input tensor '{stream.name}' must be specified in InputShapeInfo"
                )
            shape = tuple(dim.dim_value for dim in dims)
            self.main.add_input(stream.name, Tensor(numpy_dtype(kind.elem_type), shape))

    def grow(self, graph, proto):
        _check_first_pass(proto)
        for node in proto.node:
            attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
            if node.op_type in ("Constant", "ConstantOfShape", "Shape"):
                graph.add(node.output[0], Tensor.holding(self._constant(graph, node, attributes)))
                continue
            op = registry.resolve(node, self.opsets)
            step = Step(op, list(node.input), list(node.output), attributes)
            step.fixed = registry.read_at_load(op, step.inputs, graph)
            if op in subgraphs.LOADERS:
                results = subgraphs.LOADERS[op](self, graph, step)
                if any(_is_empty_constant(graph.get(name)) for name in step.reads):
                    raise popart_exception(f"{op} takes an empty constant, which is deleted")
            elif op == "ai.graphcore.Abort":
                results = []
                if any(graph.get(name).size > 1 for name in step.reads):
                    raise popart_exception("Conditional abort op can only test a scalar tensor")
            elif op == UPDATE:
                results = [_updated(*map(graph.get, step.inputs))]
            else:
                results = self._infer(graph, step)
            if len(results) < len(step.outputs):
                raise popart_exception(f"{op} has {len(results)} outputs, not {len(step.outputs)}")
            for name, tensor in zip(step.outputs, results):
                if name:
                    graph.add(name, tensor)
            if not any(tensor.constant for tensor in results):
                graph.steps.append(step)
        graph.tensors = {
            name: tensor for name, tensor in graph.tensors.items() if not _is_empty_constant(tensor)
        }

    def _constant(self, graph, node, attributes):
        if node.op_type != "Constant" and graph is not self.main:
            raise popart_exception(f"{node.op_type} looks for an unscoped name in '{graph.name}'")
        if node.op_type == "Shape":
            return np.array(graph.get(node.input[0]).shape, np.int64)
        if "value" not in attributes:
            raise popart_exception("Could not find the 'value' attribute on the constant node")
        value = _array(attributes["value"])
        if node.op_type == "Constant":
            return _read_bools(attributes["value"], value) if value.dtype == bool else value
        shape = graph.get(node.input[0]).data
        if shape is None:
            raise popart_exception(f"the tensor `{node.input[0]}` does not have data")
        return np.full(tuple(shape), value.reshape(()))

    def _infer(self, graph, step):
        """Learns the types of the results by computing them, from ones where nothing is known."""
        for name in step.reads:
            if _is_empty_constant(graph.get(name)):
                # Later inputs shift down, which only a list of like operands survives.
                if step.op != "Concat" or len(step.inputs) == 1:
                    raise popart_exception(f"{step.op} loses its input {name}, an empty constant")
                step.inputs.remove(name)
        tensors = {name: graph.get(name) for name in step.reads}
        operands = [graph.get(name) for name in step.inputs if name]
        registry.check_dtypes_agree(step.op, operands)
        registry.check_attributes(step.op, step.attributes, operands)
        is_fmod = step.op == "Mod" and step.attributes.get("fmod")
        foldable = is_fmod or step.op.rpartition(".")[2] in registry.FOLDED
        known = foldable and all(tensor.traced is not None for tensor in tensors.values())
        values = {
            name: tensor.traced if known else np.ones(tensor.shape, tensor.dtype)
            for name, tensor in tensors.items()
        }
        results = compute(step, values)
        anchored = graph is self.main and step.outputs[0] in self.anchors
        if known and not anchored and all(tensor.constant for tensor in tensors.values()):
            return [Tensor.holding(result) for result in results]
        return [Tensor(each.dtype, each.shape, traced=each if known else None) for each in results]


def _updated(variable, new):
    if variable.data is None or variable.constant:
        raise NotImplementedError("the stand-in updates only variables of the main graph")
    if variable.dtype.name not in ("float16", "float32", "int32", "uint32"):
        raise popart_exception(f"CopyVarUpdate does not take {variable.dtype}")
    if variable.info != new.info:
        raise popart_exception(f"CopyVarUpdate cannot copy {new.info} to {variable.info}")
    return Tensor(variable.dtype, variable.shape)


def _is_empty_constant(tensor):
    return tensor.constant and tensor.size == 0


def _array(proto):
    dtype = numpy_dtype(proto.data_type)
    if proto.data_location != onnx.TensorProto.EXTERNAL:
        return numpy_helper.to_array(proto)
    # The location is opened as it is written, and not from the model's folder.
    where = {entry.key: entry.value for entry in proto.external_data}
    try:
        with Path(where["location"]).open("rb") as stream:
            stream.seek(int(where.get("offset", 0)))
            return np.frombuffer(stream.read(int(where["length"])), dtype).reshape(proto.dims)
    except OSError:
        raise popart_exception(f"Unable to open file '{where['location']}'") from None


def _check_first_pass(proto):
    """It folds what comes from `Constant` nodes, and gathers as if the indices were a vector."""
    ranks = {}
    for node in proto.node:
        attributes = {each.name: each for each in node.attribute}
        if node.op_type == "Constant" and "value" in attributes:
            ranks[node.output[0]] = len(attributes["value"].t.dims)
        elif node.op_type in _KEEPING_RANK and all(name in ranks for name in node.input):
            rank = ranks[node.output[0]] = ranks[node.input[0]]
            if "perm" in attributes and len(attributes["perm"].ints) != rank:
                raise popart_exception(f"the permutation does not suit a tensor of rank {rank}")
            if node.op_type == "Concat" and any(ranks[name] != rank for name in node.input):
                raise popart_exception("cannot concatenate tensors of different ranks")


def _read_bools(proto, value):
    """The first pass over a graph copies a bool `Constant` as int32, and the second as bytes."""
    if proto.raw_data:
        raise popart_exception("a bool Constant in raw_data is read past its end")
    return np.array(proto.int32_data, "<i4").view(bool)[: value.size].reshape(value.shape)


def _consumed(proto):
    for node in proto.node:
        yield from node.input
        for body in subgraphs.bodies(node):
            yield from _consumed(body)
