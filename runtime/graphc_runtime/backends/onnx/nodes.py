"""Adding the nodes that stand for one IR op."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce, wraps
from operator import and_
from typing import Any, TypeAlias

import numpy as np

from graphc_runtime.backends.onnx.draft import Block, Node, Value
from graphc_runtime.backends.onnx.profile import Declined, Emitter, Profile
from graphc_schema.ir.op import Op
from graphc_schema.ir.tensor import Data
from graphc_schema.types import Array, Dim, DType, Number, Shape, Size, TensorInfo
from graphc_schema.types.arrays import convert
from graphc_schema.types.sizes import Condition, Truth, implies

Argument: TypeAlias = Value | Number | Size | Sequence[Dim] | None
"""A number or a size takes the dtype of the node's first value; a sequence is a vector of `i64`."""
Integers: TypeAlias = Callable[[Dim | Sequence[Dim]], Value]
"""Gives a dimension as a scalar of `i64`, or several as a vector."""

_MOST_ELEMENTS_READ = 256
_TESTS = {"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "IsNaN", "IsInf"}
_COUNTS = {"ArgMax", "ArgMin", "Shape"}
_RESULTS = dict.fromkeys(_TESTS, DType.BOOL) | dict.fromkeys(_COUNTS, DType.I64)


def constant(values: Any, dtype: DType = DType.I64) -> Value:
    data = Data.of(np.array(values, dtype.numpy))
    return Value(dtype, "", data.info.shape, data)


def known(value: Value) -> Array | None:
    """The elements of a small constant."""
    data = value.data
    return data.array if data and data.info.fixed_size <= _MOST_ELEMENTS_READ else None


class Undecided(Exception):
    """The sizes of a run decide how an op must be written. It is then written both ways."""

    def __init__(self, condition: Condition) -> None:
        self.condition = condition


class Nodes:
    def __init__(
        self, block: Block, origin: Op | None, profile: Profile, integers: Integers = constant
    ) -> None:
        self.block = block
        self.origin = origin
        self.profile = profile
        self.integers = integers

    @property
    def op(self) -> Op:
        assert self.origin
        return self.origin

    @property
    def result(self) -> TensorInfo:
        return self.op.outputs[0].info

    def info(self, operand: int = 0) -> TensorInfo:
        """The type of one of the operands that are present."""
        return self.op.operands[operand].info

    def within(self, block: Block) -> Nodes:
        return Nodes(block, self.origin, self.profile, self.integers)

    def decide(self, claim: Truth) -> bool:
        """Whether it holds wherever this block runs. Raises `Undecided`."""
        if not isinstance(claim, Condition):
            return claim
        for answer, proved in (True, claim), (False, ~claim):
            if any(fact == proved or implies(fact, proved) for fact in self.block.facts):
                return answer
        raise Undecided(claim)

    def is_empty(self, info: TensorInfo) -> bool:
        """For an operator that goes wrong without elements. For any other it is enough to ask
        whether `info.size` is 0 in every run."""
        return not self.decide(reduce(and_, (size > 0 for size in info.shape), True))

    def add(
        self,
        type: str | Block,
        inputs: Sequence[Value | None],
        results: Sequence[DType],
        **attrs: Any,
    ) -> list[Value]:
        """Every node is made here."""
        outputs = [Value(dtype, "", made_in=self.block) for dtype in results]
        self.block.nodes.append(Node(type, inputs, outputs, attrs, self.origin))
        return outputs

    def __call__(self, type: str, *arguments: Argument, **attrs: Any) -> Value:
        """A node with one result. It works in a wider dtype if the operator lacks this one."""
        dtype = next(item.dtype for item in arguments if isinstance(item, Value))
        wide = self.kernel_dtype(type, dtype)
        inputs = [self._input(item, dtype, wide) for item in arguments]
        result = self._single(type, inputs, _RESULTS.get(type, wide), **attrs)
        return result if type in _RESULTS else self.cast(result, dtype)

    def _single(
        self, type: str, inputs: Sequence[Value | None], result: DType, **attrs: Any
    ) -> Value:
        if substitute := self.profile.substitutes.get(type):
            return substitute(self, *inputs, **attrs)
        return self.add(type, inputs, [result], **attrs)[0]

    def _input(self, item: Argument, dtype: DType, wide: DType) -> Value | None:
        if item is None:
            return None
        if isinstance(item, Sequence):
            return self.integers(item)
        if isinstance(item, Size):
            return self.cast(self.integers(item), wide)
        value = item if isinstance(item, Value) else constant(item, dtype)
        return self.cast(value, wide) if value.dtype is dtype else value

    def kernel_dtype(self, type: str, dtype: DType) -> DType:
        supported = self.profile.kernels.get(type, (dtype,))
        for candidate in (dtype, *self.profile.stand_ins.get(dtype, ())):
            if candidate in supported:
                return candidate
        raise Declined(f"`{type}` does not run on `{dtype}`")

    def cast(self, x: Value, dtype: DType) -> Value:
        """ONNX's own cast, which is undefined for a float that does not fit an integer."""
        dtype = self.profile.held(dtype)
        if x.dtype is dtype:
            return x
        if (values := known(x)) is not None:
            return constant(convert(values, dtype), dtype)
        return self._single("Cast", [x], dtype, to=dtype)

    def where(self, condition: Value, a: Value | Number, b: Value | Number) -> Value:
        dtype = next(item.dtype for item in (a, b) if isinstance(item, Value))
        wide = self.kernel_dtype("Where", dtype)
        choices = [self._input(item, dtype, wide) for item in (a, b)]
        return self.cast(self._single("Where", [condition, *choices], wide), dtype)

    def reshape(self, x: Value, old: Shape, new: Shape) -> Value:
        return x if old == new else self.shaped(x, new)

    def shaped(self, x: Value, shape: Sequence[Dim]) -> Value:
        """By default, a 0 in the shape would stand for the dimension that `x` has there."""
        may_be_empty = any(size != -1 and (size > 0) is not True for size in shape)
        return self("Reshape", x, shape, **({"allowzero": 1} if may_be_empty else {}))

    def expand(self, x: Value, old: Shape, new: Shape) -> Value:
        return x if old == new else self("Expand", x, new)

    def transpose(self, x: Value, axes: Sequence[int]) -> Value:
        return x if list(axes) == sorted(axes) else self("Transpose", x, perm=axes)

    def slice(self, x: Value, axis: int, start: Dim, stop: Dim, step: int = 1) -> Value:
        return self("Slice", x, [start], [stop], [axis], [step])

    def range(self, start: Dim, count: Dim, step: Dim = 1) -> Value:
        return self("Range", self.integers(start), start + count * step, step)

    def filled(self, value: Number, info: TensorInfo) -> Value:
        dtype = self.profile.held(info.dtype)
        if info.is_fixed and not info.size:
            return constant(np.zeros(info.fixed_shape), dtype)
        return self.expand(constant(value, dtype), (), info.shape)

    def finish(self, values: Sequence[Value], shapes: Sequence[Shape]) -> Block:
        """Sets the block's outputs. Each must come from a node of its own."""
        taken: set[Value] = set()
        for value, shape in zip(values, shapes, strict=True):
            if value.made_in is not self.block or value in taken:
                value = self("Identity", value)
            value.shape = shape
            taken.add(value)
            self.block.outputs.append(value)
        return self.block


def operator(type: str, **attrs: Any) -> Emitter:
    """The emitter for an op that is one node."""
    return lambda nodes, *operands: nodes(type, *operands, **attrs)


def in_f32(emitter: Emitter) -> Emitter:
    """Computes in f32 for half-precision operands, and so rounds only once."""

    @wraps(emitter)
    def widened(nodes: Nodes, *operands: Value | None, **attrs: Any) -> Value | Sequence[Value]:
        wide = [nodes.cast(x, DType.F32) if x and x.dtype.is_half else x for x in operands]
        return emitter(nodes, *wide, **attrs)

    return widened


def with_elements(emitter: Emitter) -> Emitter:
    """For an operator that goes wrong where its result is empty."""

    def guarded(nodes: Nodes, *operands: Value | None, **attrs: Any) -> Value | Sequence[Value]:
        if nodes.is_empty(nodes.result):
            return [nodes.filled(0, tensor.info) for tensor in nodes.op.outputs]
        return emitter(nodes, *operands, **attrs)

    return guarded


def whole(emitter: Emitter) -> Emitter:
    """For a composite that is left to its expansion unless its operands are floats that every
    runtime has kernels for, and not empty."""
    widened = in_f32(emitter)

    def guarded(nodes: Nodes, *operands: Value | None, **attrs: Any) -> Value | Sequence[Value]:
        for info in (tensor.info for tensor in nodes.op.operands):
            if not info.size or not (info.dtype.is_half or info.dtype is DType.F32):
                raise Declined(f"it is not written whole for {info}")
        return widened(nodes, *operands, **attrs)

    return guarded
