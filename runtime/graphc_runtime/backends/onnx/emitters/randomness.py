"""Threefry-2x32 from integer operators, so that a model draws the simulator's numbers."""

from typing import TypeAlias

from graphc_runtime.backends.onnx.draft import Value
from graphc_runtime.backends.onnx.nodes import Nodes, constant
from graphc_runtime.backends.onnx.profile import Emitter
from graphc_runtime.semantics.kernels.randomness import PARITY, ROTATIONS
from graphc_schema.ops.creation import RANDOM_BITS
from graphc_schema.ops.definition import OpDef
from graphc_schema.types import DType, Shape, TensorInfo, product

_Words: TypeAlias = tuple[Value, Value]


def _words(nodes: Nodes, counter: Value) -> _Words:
    """The halves of an integer's 64 bits, the low one first."""
    if DType.U64 not in nodes.profile.narrowed:
        counter = nodes.cast(counter, DType.U64)
        high = nodes("BitShift", counter, 32, direction="RIGHT")
    elif counter.dtype.is_unsigned:
        high = constant(0, DType.U32)
    else:
        high = nodes.where(nodes("Less", counter, 0), constant(-1, DType.I32), 0)
    return nodes.cast(counter, DType.U32), nodes.cast(high, DType.U32)


def _threefry(nodes: Nodes, key: _Words, counter: Value) -> _Words:
    low, high = _words(nodes, counter)
    schedule = (*key, nodes("BitwiseXor", nodes("BitwiseXor", *key), PARITY))
    left, right = nodes("Add", low, key[0]), nodes("Add", high, key[1])
    for injection in range(1, 6):
        for rotation in ROTATIONS[(injection - 1) % 2]:
            left = nodes("Add", left, right)
            raised = nodes("BitShift", right, rotation, direction="LEFT")
            spilled = nodes("BitShift", right, 32 - rotation, direction="RIGHT")
            right = nodes("BitwiseXor", nodes("BitwiseOr", raised, spilled), left)
        left = nodes("Add", left, schedule[injection % 3])
        right = nodes("Add", right, nodes("Add", schedule[(injection + 1) % 3], injection))
    return left, right


def _key(nodes: Nodes, seed: Value) -> _Words:
    """Each integer of a row is encrypted to give the next key. The keys form a column."""
    shape = nodes.info().shape
    length, column = product(shape[-1:]), (product(shape[:-1]), 1)
    zero = nodes.filled(0, TensorInfo(DType.U32, column))
    if not length:
        return zero, zero
    if length == 1:
        return _threefry(nodes, (zero, zero), nodes.reshape(seed, shape, column))
    seeds = nodes.shaped(seed, (*column, length))
    body = nodes.block.nested("seed")
    inner = nodes.within(body)
    index, condition = body.add_input("index", DType.I64), body.add_input("again", DType.BOOL)
    key = body.add_input("key_low", DType.U32), body.add_input("key_high", DType.U32)
    key[0].shape = key[1].shape = column
    items = inner("Gather", seeds, inner.cast(index, DType.I64), axis=2)
    inner.finish([condition, *_threefry(inner, key, items)], [(), column, column])
    inputs = [nodes.integers(length), constant(True, DType.BOOL), zero, zero]
    low, high = nodes.add("Loop", inputs, [DType.U32] * 2, body=body)
    low.shape = high.shape = column
    return low, high


def _random_bits(nodes: Nodes, seed: Value, shape: Shape) -> Value:
    rows, count = product(nodes.info().shape[:-1]), product(shape)
    blocks = (count + 1) // 2
    halves = _threefry(nodes, _key(nodes, seed), nodes.range(0, blocks))
    words = nodes("Concat", *(nodes("Reshape", half, [-1, 1]) for half in halves), axis=1)
    if count % 2:
        words = nodes.slice(nodes.shaped(words, (rows, 2 * blocks)), 1, 0, count)
    return nodes.shaped(words, nodes.result.shape)


EMITTERS: dict[OpDef, Emitter] = {RANDOM_BITS: _random_bits}
