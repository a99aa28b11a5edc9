"""An ONNX model before it has names or protobuf. Values are objects; `writer` names them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from graphc_schema.ir.op import Op
from graphc_schema.ir.tensor import Data
from graphc_schema.types import DType, Shape
from graphc_schema.types.sizes import Condition, Truth


@dataclass(eq=False, slots=True)
class Value:
    """A constant has `data` and belongs to no block. `shape` is set where the model states it.
    What is computed from the sizes alone `is_global`: any graph or function may read it."""

    dtype: DType
    hint: str
    shape: Shape | None = None
    data: Data | None = None
    made_in: Block | None = None
    is_global: bool = False


class Node(NamedTuple):
    """`origin` is the IR op that the node stands for. An attribute may be a `Block`."""

    type: str | Block
    """An operator, after its domain and a dot if it has one, or the body of a local function."""
    inputs: Sequence[Value | None]
    outputs: Sequence[Value]
    attrs: Mapping[str, Any]
    origin: Op | None
    settings: Mapping[str, int] = {}
    """Attributes that say where the node runs. The constants that it reads have them too."""
    name: str = ""
    """By default, a node has the name of its first output."""

    @property
    def blocks(self) -> list[Block]:
        return [value for value in self.attrs.values() if isinstance(value, Block)]

    def subgraphs(self) -> Iterator[Block]:
        """Its bodies and branches at any depth. A callee is none: it captures nothing."""
        for block in self.blocks:
            if block.depth:
                yield block
                yield from (inner for node in block.nodes for inner in node.subgraphs())


@dataclass(eq=False)
class Block:
    """The main graph, a subgraph or a function. `depth` counts the subgraphs that it lies in,
    and `facts` hold of the sizes whenever it runs."""

    name: str
    depth: int = 0
    facts: tuple[Condition, ...] = ()
    inputs: list[Value] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)

    def add_input(self, hint: str, dtype: DType, shape: Shape = ()) -> Value:
        self.inputs.append(Value(dtype, hint, shape))
        return self.inputs[-1]

    def nested(self, name: str, guard: Truth = True) -> Block:
        facts = (*self.facts, guard) if isinstance(guard, Condition) else self.facts
        return Block(name, self.depth + 1, facts)
