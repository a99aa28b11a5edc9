"""The least and the greatest value of each integer tensor, as far as the program alone shows them.

The IPU holds `i64` and `u64` in 32 bits. The ranges take for granted that a run stops at a result
that does not fit those, and so they tell which ops need no guard.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from graphc_runtime.backends.ipu.dtypes import MOST_POSITIONS, NARROWED
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.module import Ir
from graphc_schema.ir.op import Op
from graphc_schema.ir.sites import LoopSite, Site
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops import OPS
from graphc_schema.ops.collectives import Grouping
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.elementwise import BITWISE_AND, CAST
from graphc_schema.types import DType


class Range(NamedTuple):
    low: int
    high: int

    @property
    def magnitude(self) -> int:
        return max(-self.low, self.high)

    def lies_in(self, other: Range) -> bool:
        return other.low <= self.low and self.high <= other.high

    def clipped(self, other: Range) -> Range:
        return Range(*(min(max(end, other.low), other.high) for end in self))


_ANYTHING = Range(-(2**64), 2**64)


def held(dtype: DType) -> Range:
    """What the device can hold of a dtype."""
    return _ANYTHING if dtype.is_float else Range(*NARROWED.get(dtype, dtype).bounds)


def hull(ranges: Iterable[Range]) -> Range:
    lows, highs = zip(*ranges, strict=True)
    return Range(min(lows), max(highs))


def terms_of(op: Op) -> int:
    """The most numbers that an op combines into one element of its result."""
    if op.definition is OPS["cumsum"]:
        return op.output.info.fixed_shape[op.attrs["axis"] or 0]
    if op.definition is OPS["matmul"]:
        return op.operands[0].info.fixed_shape[-1]
    if op.definition is OPS["scatter_add"]:
        return 1 + math.prod(np.broadcast_shapes(*(t.info.fixed_shape for t in op.operands[2:])))
    if op.is_collective:
        return Grouping.of(**op.attrs).size
    return op.operands[0].info.fixed_size // op.output.info.fixed_size


class Ranges:
    """`overflowing` are the ops whose 64-bit result may not fit 32 bits, and is read in full."""

    def __init__(self, ir: Ir) -> None:
        self.overflowing: set[Op] = set()
        self._found: dict[Tensor, Range] = {}
        self._results: dict[tuple[Graph, tuple[Range, ...]], list[Range]] = {}
        self._visit(ir.main, tuple(held(tensor.info.dtype) for tensor in ir.main.inputs))

    def __getitem__(self, tensor: Tensor) -> Range:
        """In any call of its graph."""
        return self._found.get(tensor) or _given(tensor)

    def _visit(self, graph: Graph, arguments: tuple[Range, ...]) -> list[Range]:
        if (graph, arguments) in self._results:
            return self._results[graph, arguments]
        ranges = dict(zip(graph.inputs, arguments, strict=True))
        truncated = truncated_results(graph)

        def read(tensors: Iterable[Tensor]) -> list[Range]:
            return [ranges.get(t) or ranges.setdefault(t, _given(t)) for t in tensors]

        for op in graph.ops:
            if op.site:
                ranges.update(zip(op.outputs, self._site(op.site, read), strict=True))
            elif op.definition in _RULES and not op.output.info.dtype.is_float:
                ranges[op.output] = self._op(op, read(op.operands), op.output in truncated)
        results = self._results[graph, arguments] = read(graph.outputs)
        for tensor, found in ranges.items():
            self._found[tensor] = hull([found, self._found.get(tensor, found)])
        return results

    def _op(self, op: Op, operands: Sequence[Range], is_truncated: bool) -> Range:
        dtype = op.output.info.dtype
        if dtype is DType.BOOL or not op.output.info.size:
            return held(dtype)
        exact = _RULES[op.definition](op, *operands)
        if exact.lies_in(held(dtype)):
            return exact
        if dtype not in NARROWED or is_truncated:
            return Range(*dtype.bounds)
        self.overflowing.add(op)
        # A `u64` below 0 and an `i64` beyond 64 bits wrap in the spec too, but stop the device.
        return exact.clipped(held(dtype))

    def _site(self, site: Site, read: Callable[[Iterable[Tensor]], list[Range]]) -> list[Range]:
        if not isinstance(site, LoopSite):
            branches = [
                self._visit(graph, tuple(read(site.arguments_of(branch))))
                for branch, graph in enumerate(site.called_graphs)
            ]
            return list(map(hull, zip(*branches, strict=True)))
        given = site.group_inputs(read(site.inputs))
        arguments = given._replace(
            trips=_below(max(given.trips.high, 1)),
            condition=held(DType.BOOL),
            carried=tuple(held(tensor.info.dtype) for tensor in site.carried),
        )
        _, carried, stacked = site.group_results(self._visit(site.body, tuple(arguments.flat())))
        # What no trip reaches keeps its initial value, which for a stack is 0.
        initial = [*given.carried, *[Range(0, 0)] * len(stacked)]
        return list(map(hull, zip(initial, (*carried, *stacked), strict=True)))


def _given(tensor: Tensor) -> Range:
    """A program with a constant that the device cannot hold is refused."""
    if tensor.is_constant and tensor.info.dtype.is_integer and tensor.info.size:
        return Range(int(tensor.data.min()), int(tensor.data.max())).clipped(
            held(tensor.info.dtype)
        )
    return held(tensor.info.dtype)


def _named(names: str) -> list[OpDef]:
    return [OPS[name] for name in names.split()]


# The low 32 bits of their results follow from the low 32 bits of their operands.
_MODULAR = _named(
    "add subtract multiply negative sum prod cumsum matmul "
    "bitwise_and bitwise_or bitwise_xor bitwise_not reshape transpose"
)


def truncated_results(graph: Graph) -> set[Tensor]:
    """The results of which only the low 32 bits matter, as in `cast(sum(x), i32)` or `x * y & 255`.
    Those are right on the device, whatever becomes of the others."""
    found: set[Tensor] = set()

    def truncates(reader: Op) -> bool:
        if reader.definition is CAST:
            dtype = reader.output.info.dtype
            return dtype.is_integer and (dtype not in NARROWED or reader.output in found)
        if reader.definition is BITWISE_AND and any(map(_is_mask, reader.operands)):
            return True
        return reader.definition in _MODULAR and reader.output in found

    results = set(graph.results)
    for op in reversed(graph.ops):
        is_modular = op.definition in (*_MODULAR, CAST) and op.operands[0].info.dtype.is_integer
        if is_modular and op.output not in results and all(map(truncates, op.output.consumers)):
            found.add(op.output)
    return found


def _is_mask(tensor: Tensor) -> bool:
    return tensor.is_constant and _given(tensor).low >= 0


_Rule: TypeAlias = Callable[..., Range]
"""Takes the op and its operands' ranges, and gives a range for its result if nothing wrapped."""


def _monotonic(function: Callable[..., int]) -> _Rule:
    """For a function that has its extremes where each operand is at an end of its range."""

    def rule(op: Op, *operands: Range) -> Range:
        values = [function(*ends) for ends in itertools.product(*operands)]
        return Range(min(values), max(values))

    return rule


_product = _monotonic(operator.mul)


def _selection(op: Op, *operands: Range) -> Range:
    parameters = op.definition.operands_for(len(operands))
    return hull(x for x, parameter in zip(operands, parameters, strict=True) if parameter.shared)


def _clip(op: Op, x: Range, *bounds: Range) -> Range:
    limits = [limit for limit, tensor in zip((max, min), op.inputs[1:], strict=True) if tensor]
    for limit, bound in zip(limits, bounds, strict=True):
        x = _monotonic(limit)(op, x, bound)
    return x


def _position(op: Op, x: Range) -> Range:
    info, axis = op.operands[0].info, op.attrs["axis"]
    return _below(info.fixed_size if axis is None else info.fixed_shape[axis])


def _below(count: int) -> Range:
    return Range(0, min(count - 1, MOST_POSITIONS))


def _sum(op: Op, *terms: Range) -> Range:
    return _product(op, hull(terms), Range(0, terms_of(op)))


def _power(base: Range, exponent: int) -> Range:
    largest = max(1, base.magnitude) ** min(max(exponent, 0), 64)
    return Range(-largest if base.low < 0 else 0, largest)


def _across_replicas(op: Op, x: Range) -> Range:
    return {"sum": _sum(op, x), "prod": _power(x, terms_of(op))}.get(op.attrs["op"], x)


def _quotient(op: Op, x: Range, y: Range) -> Range:
    if y.low > 0:
        return _monotonic(operator.floordiv)(op, x, y)
    return hull([x, Range(0, 0)]) if y.low == 0 else Range(-x.magnitude, x.magnitude)


def _bits(op: Op, x: Range, y: Range) -> Range:
    both = hull([x, y])
    limit = 1 << max(both.high, ~both.low).bit_length()
    return Range(-limit if both.low < 0 else 0, limit - 1)


def _masked(op: Op, x: Range, y: Range) -> Range:
    masks = [mask.high for mask in (x, y) if mask.low >= 0]
    return Range(0, min(masks)) if masks else _bits(op, x, y)


def _left_shift(op: Op, x: Range, count: Range) -> Range:
    return _product(op, x, Range(0, 1 << min(max(count.high, 0), 64)))


def _right_shift(op: Op, x: Range, count: Range) -> Range:
    least = min(max(count.low, 0), 64)
    return Range(min(x.low >> least, 0), max(x.high >> least, 0))


_NAMED_RULES: dict[str, _Rule] = {
    "add": _monotonic(operator.add),
    "subtract": _monotonic(operator.sub),
    "multiply": _product,
    "negative": _monotonic(operator.neg),
    "bitwise_not": _monotonic(operator.invert),
    "maximum": _monotonic(max),
    "minimum": _monotonic(min),
    "clip": _clip,
    "abs": lambda op, x: Range(0, x.magnitude),
    "sign": lambda op, x: x.clipped(Range(-1, 1)),
    "floor_divide": _quotient,
    "remainder": lambda op, x, y: Range(min(y.low + 1, 0), max(y.high - 1, 0)),
    "fmod": lambda op, x, y: hull([x, Range(0, 0)]),
    "pow": lambda op, x, y: _power(x, y.high),
    "bitwise_and": _masked,
    "bitwise_or bitwise_xor": _bits,
    "left_shift": _left_shift,
    "right_shift": _right_shift,
    "cast": lambda op, x: x,
    "one_hot": lambda op, i: Range(0, 1),
    "sum cumsum": _sum,
    "scatter_add": lambda op, x, value, *indices: _sum(op, x, value),
    "matmul": lambda op, x, y: _sum(op, _product(op, x, y)),
    "prod": lambda op, x: _power(x, terms_of(op)),
    "all_reduce reduce_scatter": _across_replicas,
    "argmax argmin argsort": _position,
    "replica_index": lambda op: _below(op.attrs["replicas"]),
    "iota": lambda op: _below(op.attrs["length"]),
    "zeros ones eye": lambda op: Range(0, 1),
    "reshape transpose squeeze expand_dims broadcast_to tile flip concat stack pad slice "
    "gather take take_along_axis dynamic_slice dynamic_update scatter where max min sort "
    "stop_gradient all_gather": _selection,
}
_RULES = {op: rule for names, rule in _NAMED_RULES.items() for op in _named(names)}
"""Any other op may give whatever the device can hold, and cannot give more."""
