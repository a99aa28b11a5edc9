"""A tensor as a formula for its elements. Views and elementwise ops only build these; code is
written when a value has to be in memory."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias, cast

from graphc_runtime.backends.native.kernels.amounts import Amount
from graphc_runtime.backends.native.kernels.buffers import Buffer
from graphc_schema.ir.op import Op
from graphc_schema.ops.definition import OpDef
from graphc_schema.types import Dim, DType, Number, Shape, TensorInfo, product
from graphc_schema.types.sizes import interval_of

Shifts: TypeAlias = tuple[tuple[Buffer | Dim | Amount, Dim], ...]
"""Variables and dimensions, each with the number of elements that one step of it moves."""


class Load(NamedTuple):
    """The element at `offset + shifts + position @ strides + lookup`. Without a buffer, it is that
    number itself. An axis that always has the size 1 has the stride 0."""

    buffer: Buffer | None
    strides: Shape
    offset: int = 0
    shifts: Shifts = ()
    lookup: Node | None = None

    @property
    def dtype(self) -> DType:
        return self.buffer.dtype if self.buffer else DType.I64

    def distinct(self, shape: Shape) -> Shape:
        """The shape, with the size 1 where the elements only repeat."""
        return tuple(n if stride else 1 for n, stride in zip(shape, self.strides, strict=True))


@dataclass(frozen=True, eq=False)
class Literal:
    dtype: DType
    number: Number


@dataclass(frozen=True, eq=False)
class Apply:
    definition: OpDef
    dtype: DType
    operands: tuple[Node, ...]
    origin: Op | None = None


Node: TypeAlias = Load | Literal | Apply
Move: TypeAlias = tuple[int | None, Dim]
"""For an axis of a view: the old axis that it walks along, and by how many steps."""


def nodes_in(root: Node) -> list[Node]:
    """Each node once, after its operands."""
    return list(_visit(root, {})) if operands_of(root) else [root]


def _visit(node: Node, found: dict[Node, None]) -> dict[Node, None]:
    if node not in found:
        for operand in operands_of(node):
            _visit(operand, found)
        found[node] = None
    return found


def operands_of(node: Node) -> tuple[Node, ...]:
    if isinstance(node, Load) and node.lookup:
        return (node.lookup,)
    return node.operands if isinstance(node, Apply) else ()


def loads_in(root: Node) -> list[Load]:
    return [node for node in nodes_in(root) if isinstance(node, Load)]


def with_loads(root: Node, change: Callable[[Load], Node]) -> Node:
    new: dict[Node, Node] = {}
    for node in nodes_in(root):
        if isinstance(node, Load):
            changed = new[node] = change(node)
            if node.lookup:
                new[node] = cast(Load, changed)._replace(lookup=new[node.lookup])
        elif isinstance(node, Apply):
            new[node] = Apply(
                node.definition, node.dtype, tuple(new[x] for x in node.operands), node.origin
            )
        else:
            new[node] = node
    return new[root]


def dense_strides(shape: Shape) -> Shape:
    return tuple(product(shape[at + 1 :]) if is_long(size) else 0 for at, size in enumerate(shape))


def is_long(size: Dim) -> bool:
    """Whether it can be above 1."""
    return size not in (0, 1)


def broadcast_shapes(*shapes: Shape) -> Shape:
    columns = itertools.zip_longest(*(shape[::-1] for shape in shapes), fillvalue=1)
    return tuple(next((size for size in sizes if size != 1), 1) for sizes in columns)[::-1]


class Value(NamedTuple):
    node: Node
    shape: Shape

    @staticmethod
    def of(buffer: Buffer | None, shape: Shape) -> Value:
        return Value(Load(buffer, dense_strides(shape)), shape)

    @staticmethod
    def filled(number: Number, dtype: DType, shape: Shape = ()) -> Value:
        return Value(Literal(dtype, number), shape)

    @staticmethod
    def counting(count: Dim) -> Value:
        """As a scalar of i64."""
        if isinstance(count, int):
            return Value.filled(count, DType.I64)
        return Value(Load(None, (), shifts=((count, 1),)), ())

    @staticmethod
    def zeros(info: TensorInfo) -> Value:
        return Value.filled(0, info.dtype, info.shape)

    @property
    def dtype(self) -> DType:
        return self.node.dtype

    @property
    def size(self) -> Dim:
        return product(self.shape)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_formula(self) -> bool:
        """Whether reading an element is more work than loading it."""
        return bool(operands_of(self.node))

    @property
    def view(self) -> Load | None:
        """Where the elements lie, if they do."""
        node = self.node
        return node if isinstance(node, Load) and node.buffer and not node.lookup else None

    @property
    def load(self) -> Load:
        """Of a value that is known to be no formula."""
        return cast(Load, self.node)

    @property
    def buffer(self) -> Buffer:
        """Of a value that is known to lie in memory."""
        return cast(Buffer, self.load.buffer)

    @property
    def whole_buffer(self) -> Buffer | None:
        """The buffer that holds just this value, in row-major order."""
        buffer = self.view.buffer if self.view else None
        is_whole = buffer and buffer.size == self.size and self == Value.of(buffer, self.shape)
        return buffer if is_whole else None

    def with_moved(self, loads: Mapping[Load, Load]) -> Value:
        return Value(with_loads(self.node, lambda load: loads.get(load, load)), self.shape)

    def remapped(self, shape: Sequence[Dim], moves: Sequence[Move]) -> Value:
        def change(load: Load) -> Load:
            strides = (
                0 if axis is None or size == 1 else load.strides[axis] * step
                for size, (axis, step) in zip(shape, moves, strict=True)
            )
            return load._replace(strides=tuple(strides))

        return Value(with_loads(self.node, change), tuple(shape))

    def transposed(self, axes: Sequence[int]) -> Value:
        return self.remapped([self.shape[axis] for axis in axes], [(axis, 1) for axis in axes])

    def transposed_back(self, axes: Sequence[int]) -> Value:
        """Undoes `transposed`."""
        return self.transposed([axes.index(axis) for axis in range(self.rank)])

    def broadcast(self, shape: Shape) -> Value:
        if shape == self.shape:
            return self
        axes = [*[None] * (len(shape) - self.rank), *range(self.rank)]
        return self.remapped(shape, [(axis, 1) for axis in axes])

    def sliced(
        self, axis: int, start: Dim | Buffer, count: Dim, step: int = 1, scale: Dim = 1
    ) -> Value:
        """A variable as the start is multiplied by `scale`."""

        def move(load: Load) -> Load:
            stride = load.strides[axis]
            if isinstance(start, int) and isinstance(stride, int):
                return load._replace(offset=load.offset + start * stride)
            if not (start and stride):
                return load
            return load._replace(shifts=(*load.shifts, (start, stride * scale)))

        # A step that is never taken may be too large for C.
        step = step if interval_of(count)[1] > 1 else 1
        shape = (*self.shape[:axis], count, *self.shape[axis + 1 :])
        moves = [(index, step if index == axis else 1) for index in range(self.rank)]
        return Value(with_loads(self.node, move), self.shape).remapped(shape, moves)

    def picked(self, axis: int, index: Dim | Buffer) -> Value:
        kept = [other for other in range(self.rank) if other != axis]
        return self.sliced(axis, index, 1).transposed(kept)

    def reshaped(self, shape: Shape) -> Value | None:
        """None if no strides can express it."""
        if shape == self.shape:
            return self
        strides = {
            load.strides: _restride(self.shape, load.strides, shape) for load in loads_in(self.node)
        }
        if None in strides.values():
            return None
        return Value(
            with_loads(self.node, lambda x: x._replace(strides=strides[x.strides] or ())), shape
        )


def _restride(old: Shape, strides: Shape, new: Shape) -> Shape | None:
    runs: list[tuple[Dim, Dim]] = []
    for size, stride in zip(old, strides, strict=True):
        if runs and runs[-1][1] == size * stride:
            runs[-1] = runs[-1][0] * size, stride
        elif is_long(size):
            runs.append((size, stride))
    result: list[Dim] = []
    taken: Dim = 1
    for size in reversed(new):
        result.append(runs[-1][1] * taken if runs and is_long(size) else 0)
        taken *= size
        if len(runs) > 1 and taken == runs[-1][0]:
            runs, taken = runs[:-1], 1
    # The first run takes all the axes that are left, whose product may equal it only under a guard.
    return tuple(reversed(result)) if len(runs) <= 1 else None


def buffers_of(*values: Value) -> set[Buffer]:
    loads = [load for value in values for load in loads_in(value.node)]
    variables = {x for load in loads for x, _ in load.shifts if isinstance(x, Buffer)}
    return variables | {load.buffer for load in loads if load.buffer}


def applied(definition: OpDef, dtype: DType, *operands: Value, origin: Op | None = None) -> Value:
    shape = broadcast_shapes(*(operand.shape for operand in operands))
    nodes = tuple(x.broadcast(shape).node for x in operands)
    return Value(Apply(definition, dtype, nodes, origin), shape)
