"""Follows stores element by element. Each element becomes a formula of what memory held before."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import reduce
from typing import Any, cast

import numpy as np
from numpy.lib.stride_tricks import as_strided

from graphc_runtime.backends.native.kernels.amounts import likely
from graphc_runtime.backends.native.kernels.buffers import Buffer, Storage
from graphc_runtime.backends.native.kernels.formulas import MULTIPLY_ADD
from graphc_runtime.backends.native.kernels.nest_plans import Reduction
from graphc_runtime.backends.native.kernels.values import (
    Apply,
    Literal,
    Load,
    Node,
    Shifts,
    Value,
    nodes_in,
)
from graphc_runtime.backends.native.straight.steps import Store
from graphc_schema.ops import elementwise as ops
from graphc_schema.ops.definition import OpDef
from graphc_schema.types import DType, FixedShape, Number
from graphc_schema.types.sizes import is_sized

_MOST_STORED = 256
_MOST_COMPUTED = 12_000
_LONGEST_AXIS = 16
_LONGEST_CHAIN = 4
# The offsets of a gather have to be known, and a vector of literals is one load.
_FOLDED: dict[OpDef, Callable[..., Any]] = {
    ops.ADD: np.add,
    ops.SUBTRACT: np.subtract,
    ops.MULTIPLY: np.multiply,
    ops.NEGATIVE: np.negative,
    ops.LESS: np.less,
    ops.WHERE: np.where,
}


class Untraceable(Exception):
    """Which elements it touches is not known, or they are too many."""


class Trace:
    def __init__(self) -> None:
        self.cells: dict[Load, Node] = {}
        """What each element that has been written now holds."""
        self.written: dict[Buffer, Shifts] = {}
        self.made: dict[Hashable, Node] = {}
        """Equal formulas are one node."""
        self._true: set[Node] = set()

    def check(self, value: Value) -> list[Node]:
        """Gives the elements to test. All that is ever required of a bool is to be true."""
        if len(nodes := self.elements(value)) > _LONGEST_AXIS:
            raise Untraceable
        self._true.update(node for node in nodes if node.dtype is DType.BOOL)
        return nodes

    def store(self, store: Store) -> tuple[list[Node], FixedShape]:
        """Gives the elements that it writes, and their shape."""
        target, source, reduction = store
        if not isinstance(target.size, int) or target.size > _MOST_STORED or target.load.lookup:
            raise Untraceable
        if reduction and (reduction.is_running or reduction.gives_position):
            raise Untraceable
        source = source if reduction else source.broadcast(target.shape)
        # Along a longer axis, a kernel fills its vectors.
        is_long = any(likely(length) > _LONGEST_AXIS for length in source.shape)
        if is_long and (reduction or source.is_formula):
            raise Untraceable
        terms, groups = self.elements(source), defaultdict(list)
        places = self._places(target.broadcast(source.shape).load, cast(FixedShape, source.shape))
        for place, term in zip(places, terms, strict=True):
            groups[place].append(term)
        results = [
            self._reduced(own, reduction) if reduction else own[-1] for own in groups.values()
        ]
        self.cells.update(zip(groups, results, strict=True))
        self.written[_memory_of(target.buffer)] = target.load.shifts
        return results, cast(FixedShape, target.shape)

    def elements(self, value: Value) -> list[Node]:
        """In row-major order."""
        nodes, shape = nodes_in(value.node), cast(FixedShape, value.shape)
        if is_sized(shape) or (count := math.prod(shape)) * len(nodes) > _MOST_COMPUTED:
            raise Untraceable
        found: dict[Node, list[Node]] = {}
        for node in nodes:
            if node.dtype.is_half:
                raise Untraceable
            if isinstance(node, Literal):
                found[node] = [self._literal(node.dtype, node.number)] * count
            elif isinstance(node, Apply):
                rows = zip(*(found[operand] for operand in node.operands), strict=True)
                found[node] = [self._applied(node.definition, node.dtype, *row) for row in rows]
            else:
                places = self._places(node, shape, found[node.lookup] if node.lookup else ())
                found[node] = list(map(self._read, places))
        return found[value.node]

    def _places(self, load: Load, shape: FixedShape, lookup: Sequence[Node] = ()) -> list[Load]:
        memory = load.buffer and _memory_of(load.buffer)
        is_moved = any(isinstance(x, Buffer) and x in self.written for x, _ in load.shifts)
        may_overlap = memory and self.written.get(memory, load.shifts) != load.shifts
        is_known = all(isinstance(x, Literal) for x in lookup) and not is_sized(load.strides)
        if is_moved or may_overlap or not is_known:
            raise Untraceable
        offsets = [load.offset]
        for length, stride in zip(shape, cast(FixedShape, load.strides), strict=True):
            offsets = [offset + at * stride for offset in offsets for at in range(length)]
        for at, index in enumerate(lookup):
            offsets[at] += int(cast(Literal, index).number)
        return [Load(memory, (), offset, load.shifts) for offset in offsets]

    def _read(self, place: Load) -> Node:
        if place.shifts:
            return self.cells.get(place, place)
        if place.buffer is None:
            return self._literal(DType.I64, place.offset)
        if (array := place.buffer.array) is not None:
            low, high = _reach(array.shape, array.strides)
            # A run that comes to read past the ends has failed before.
            offset = min(max(place.offset * array.itemsize, low), high)
            return self._literal(place.dtype, as_strided(array, (2,), (offset,))[1].item())
        return self.cells.get(place, place)

    def _literal(self, dtype: DType, number: Number) -> Node:
        number = float(number) if dtype.is_float else int(number)
        return self.made.setdefault((dtype, repr(number)), Literal(dtype, number))

    def _applied(self, definition: OpDef, dtype: DType, *operands: Node) -> Node:
        first, *others = operands
        if definition is ops.WHERE and first in self._true:
            return others[0]
        literals = [x for x in operands if isinstance(x, Literal)]
        is_widening = definition is ops.CAST and dtype is DType.I64 and first.dtype.itemsize < 8
        if len(literals) == len(operands) and is_widening and not first.dtype.is_float:
            return self._literal(dtype, literals[0].number)
        if len(literals) == len(operands) and definition in _FOLDED:
            with np.errstate(all="ignore"):
                arrays = (np.array(x.number, x.dtype.numpy) for x in literals)
                return self._literal(dtype, _FOLDED[definition](*arrays).item())
        if (key := (definition, dtype, operands)) not in self.made:
            self.made[key] = Apply(definition, dtype, operands)
        return self.made[key]

    def _reduced(self, terms: Sequence[Node], reduction: Reduction) -> Node:
        """By halves, which need not wait for each other."""
        dtype, half = terms[0].dtype, (len(terms) + 1) // 2
        if len(terms) > (_LONGEST_CHAIN if reduction.is_fused else 1):
            halves = (self._reduced(part, reduction) for part in (terms[:half], terms[half:]))
            return self._applied(reduction.combine, dtype, *halves)

        def add(total: Node, term: Node) -> Node:
            if isinstance(term, Apply) and term.definition is ops.MULTIPLY:
                return self._applied(MULTIPLY_ADD, dtype, *term.operands, total)
            return self._applied(ops.ADD, dtype, total, term)

        return reduce(add, terms)


def _memory_of(buffer: Buffer) -> Buffer:
    """A value may have been put straight where it is wanted. Two pointers are never the same."""
    while buffer.storage is Storage.ARENA and buffer.targets:
        [buffer] = buffer.targets
    return buffer


def _reach(shape: FixedShape, strides: FixedShape) -> tuple[int, int]:
    spans = [(length - 1) * stride for length, stride in zip(shape, strides, strict=True)]
    return sum(min(0, span) for span in spans), sum(max(0, span) for span in spans)
