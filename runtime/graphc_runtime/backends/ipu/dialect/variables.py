"""Variables as PopART's weights, which a run changes on the device.

Outside of training, nothing keeps PopART from writing a variable before an op has read it. So the
ops read a copy, and the write is made to depend on that.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

from graphc_runtime.backends.ipu.dialect.operators import DOMAIN, EXCLUDED, graphcore
from graphc_runtime.backends.ipu.dialect.placement import values_read
from graphc_runtime.backends.ipu.dialect.profile import POPART
from graphc_runtime.backends.ipu.dtypes import weight_dtype
from graphc_runtime.backends.onnx.draft import Block, Node, Value
from graphc_runtime.backends.onnx.nodes import Nodes, constant
from graphc_schema.ir.op import Placement
from graphc_schema.types import DType

WRITE = f"{DOMAIN}.CopyVarUpdate"

_T = TypeVar("_T")


class Placed(NamedTuple):
    node: Node
    placement: Placement


def writing(new: Value) -> Node:
    """The node that writes a variable, as yet without that."""
    return Node(WRITE, [new], [Value(weight_dtype(new.dtype), "")], {}, None)


def with_weights(
    nodes: Sequence[Placed], weights: Mapping[Value, Value], writers: Mapping[Value, Placed]
) -> list[Placed]:
    """`weights` has the weight for each value that stands for a variable, and `writers` its node
    from `writing`."""
    return list(_Weights(weights, writers).rewritten(nodes))


class _Weights:
    def __init__(self, weights: Mapping[Value, Value], writers: Mapping[Value, Placed]) -> None:
        self._weights, self._writers = weights, writers
        self._written = {writer.node.outputs[0]: value for value, writer in writers.items()}
        self._bits = {value: 1 << at for at, value in enumerate(writers)}
        self._copies: dict[Value, Value] = {}
        self._follows: dict[Value, int] = {}
        """The bits of the variables whose copies a value depends on."""
        self._read: dict[tuple[Value, Placement], Value] = {}
        self._added: list[Placed] = []

    def rewritten(self, nodes: Sequence[Placed]) -> Iterator[Placed]:
        # One write may read another's variable, so every copy is made before the first is finished.
        reading = [
            Placed(_reading(node, {v: self._value(v, at) for v in values_read(node)}), at)
            for node, at in nodes
        ]
        yield from self._added
        self._added = []
        for node, placement in reading:
            follows = 0
            for value in values_read(node):
                follows |= self._follows.get(value, 0)
            self._follows.update(dict.fromkeys(node.outputs, follows))
            if node.type == WRITE:
                self._add(placement, self._write, node)
            else:
                yield Placed(node, placement)
        yield from self._added

    def _value(self, value: Value, reader: Placement) -> Value:
        """What a node reads in place of a value. In a pipeline the constants are weights too, and
        a weight cannot go from one IPU to another."""
        if value in self._weights:
            writer = self._writers.get(value)
            is_with_writer = writer and writer.placement.pipeline_stage == reader.pipeline_stage
            place = writer.placement if writer and is_with_writer else reader
            if (value, place) not in self._read:
                self._read[value, place] = self._add(
                    place, self._copy if is_with_writer else self._itself, value
                )
            return self._read[value, place]
        is_weight = value.data and not POPART.is_local(value.data.info)
        if is_weight and reader.pipeline_stage is not None:
            return self._read.setdefault((value, Placement(reader.ipu)), replace(value))
        return value

    def _add(self, placement: Placement, make: Callable[[Nodes, _T], Value], argument: _T) -> Value:
        nodes = Nodes(Block(""), None, POPART)
        result = make(nodes, argument)
        self._added += (Placed(node, placement) for node in nodes.block.nodes)
        return result

    def _itself(self, nodes: Nodes, variable: Value) -> Value:
        return nodes.cast(self._weights[variable], variable.dtype)

    def _copy(self, nodes: Nodes, variable: Value) -> Value:
        copy = graphcore("Detach", nodes, self._weights[variable], **{EXCLUDED: ["InPlace"]})
        value = nodes.cast(copy, variable.dtype)
        self._copies[variable], self._follows[value] = copy, self._bits[variable]
        return value

    def _write(self, nodes: Nodes, node: Node) -> Value:
        variable, [new] = self._written[node.outputs[0]], values_read(node)
        weight, follows = self._weights[variable], self._follows.get(new, 0)
        new = nodes.cast(new, weight.dtype)
        if variable in self._copies and not follows & self._bits[variable]:
            new = nodes.where(constant(True, DType.BOOL), new, self._copies[variable])
        return nodes.add(WRITE, [weight, new], [weight.dtype])[0]


def _reading(node: Node, others: Mapping[Value, Value]) -> Node:
    if all(old is new for old, new in others.items()):
        return node
    attrs = {
        name: replace(item, nodes=[_reading(inner, others) for inner in item.nodes])
        if isinstance(item, Block) and item.depth
        else item
        for name, item in node.attrs.items()
    }
    return node._replace(inputs=[x and others.get(x, x) for x in node.inputs], attrs=attrs)
