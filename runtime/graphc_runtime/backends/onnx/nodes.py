"""Adding the nodes that stand for one IR op."""

from __future__ import annotations

from collections.abc import Sequence
from functools import wraps
from typing import Any, TypeAlias

import numpy as np

from graphc_runtime.backends.onnx.draft import Block, Node, Value
from graphc_runtime.backends.onnx.profile import Declined, Emitter, Profile
from graphc_schema.ir.op import Op
from graphc_schema.ir.tensor import Data
from graphc_schema.types import Array, DType, Number, Shape, TensorInfo
from graphc_schema.types.arrays import convert

Argument: TypeAlias = Value | Number | Sequence[int] | None
"""A number takes the dtype of the node's first value; a sequence is a constant of `i64`."""

_MOST_ELEMENTS_READ = 256
_TESTS = {"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "IsNaN", "IsInf"}
_RESULTS = dict.fromkeys(_TESTS, DType.BOOL) | dict.fromkeys(("ArgMax", "ArgMin"), DType.I64)


def constant(values: Any, dtype: DType = DType.I64) -> Value:
    data = Data.of(np.array(values, dtype.numpy))
    return Value(dtype, "", data.info.shape, data)


def known(value: Value) -> Array | None:
    """The elements of a small constant."""
    return value.data.array if value.data and value.data.info.size <= _MOST_ELEMENTS_READ else None


class Nodes:
    def __init__(self, block: Block, origin: Op | None, profile: Profile) -> None:
        self.block = block
        self.origin = origin
        self.profile = profile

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
        return Nodes(block, self.origin, self.profile)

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
            return constant(item)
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
        return x if old == new else self("Reshape", x, new)

    def expand(self, x: Value, old: Shape, new: Shape) -> Value:
        return x if old == new else self("Expand", x, new)

    def transpose(self, x: Value, axes: Sequence[int]) -> Value:
        return x if list(axes) == sorted(axes) else self("Transpose", x, perm=axes)

    def slice(self, x: Value, axis: int, start: int, stop: int, step: int = 1) -> Value:
        return self("Slice", x, [start], [stop], [axis], [step])

    def range(self, start: int, count: int, step: int = 1) -> Value:
        return self("Range", constant(start), start + count * step, step)

    def filled(self, value: Number, info: TensorInfo) -> Value:
        dtype = self.profile.held(info.dtype)
        if not info.size:
            return constant(np.zeros(info.shape), dtype)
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
