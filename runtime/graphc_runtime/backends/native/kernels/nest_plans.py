"""Decides how the loops over a formula run: their order, and which one uses vectors."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, cast

from graphc_runtime import thresholds
from graphc_runtime.backends.native.kernels.amounts import (
    Amount,
    amount,
    likely,
    pieces,
    possibly,
    supposing,
    times,
    total,
)
from graphc_runtime.backends.native.kernels.buffers import Storage
from graphc_runtime.backends.native.kernels.elements import outputs_of, varies_along
from graphc_runtime.backends.native.kernels.formulas import formula_for
from graphc_runtime.backends.native.kernels.kernel import Machine
from graphc_runtime.backends.native.kernels.lanes import (
    SHUFFLED_STRIDES,
    has_vector_form,
    is_short_table,
    vector_nodes,
    widths_for,
)
from graphc_runtime.backends.native.kernels.values import (
    Apply,
    Load,
    Node,
    Value,
    is_long,
    loads_in,
    nodes_in,
    operands_of,
)
from graphc_schema.ops.definition import OpDef
from graphc_schema.types import Dim, Shape, Size
from graphc_schema.types.sizes import is_sized

_HORIZONTAL_COST = 10
_WAITING_COST = 25
_COST_OF_SOME_LANES = 8
_LARGEST_IN_REGISTERS = 16
_LEAST_REUSE_TO_TRANSPOSE = 4
_SHORT_AXIS = 3
_LEAST_RECOMPUTED = 2048
_LEAST_GAIN_OF_A_SECOND_WAY = 1.5


class Reduction(NamedTuple):
    """Combines the elements along some axes by an elementwise op."""

    combine: OpDef
    axes: Collection[int]
    is_fused: bool = False
    """Whether the formula is a product that may be added without rounding it first."""
    is_running: bool = False
    """Whether each partial result is stored."""
    gives_position: bool = False


class Plan(NamedTuple):
    """`width` is the bytes in a lane. For scalar code it is 0, and `vector_axis` is None."""

    source: Value
    target: Load
    reduction: Reduction | None
    vector_axis: int | None
    width: int
    cost: Amount

    @property
    def roots(self) -> list[Node]:
        """What has to be computed at each position."""
        return [self.source.node, *operands_of(self.target)]

    def is_reduced(self, axis: int) -> bool:
        return self.reduction is not None and axis in self.reduction.axes


class Way(NamedTuple):
    """What is best if some dimensions have the `supposed` lengths. It begins by making small
    operands that are read many times dense along an axis, so that vectors can load them."""

    supposed: Mapping[Size, int]
    axis: int
    transposed: Sequence[Load]
    cost: Amount


def ways_to_store(
    machine: Machine, source: Value, target: Value, reduction: Reduction | None
) -> list[Way]:
    """The way that is likely the best, and then any other that is far better if the inner axes are
    too short to fill vectors."""
    usual = _best_way(machine, source, target, reduction, {})
    if isinstance(usual.cost, int):
        return [usual]
    outer, *inner = _simplified(source, target, reduction)[0].shape
    sizes = [size for size in inner if isinstance(size, Size) and size != outer]
    short = {size: max(_SHORT_AXIS, size.interval[0]) for size in sizes}
    other = _best_way(machine, source, target, reduction, short)
    gain = supposing(usual.cost, short) / supposing(other.cost, short)
    return [usual, other] if gain > _LEAST_GAIN_OF_A_SECOND_WAY else [usual]


def plan_nest(
    machine: Machine,
    source: Value,
    target: Value,
    reduction: Reduction | None,
    supposed: Mapping[Size, int],
) -> Plan:
    """`target` has the source's shape, and the stride 0 along reduced axes. One with a lookup may
    repeat positions, so it is written in row-major order."""
    source, load, reduction = _simplified(source, target, reduction)
    plans = [Plan(source, load, reduction, None, 0, _scalar_cost(source, load))]
    for axis in range(source.rank if machine.vector_bytes else 0):
        if _may_be_vector(load, reduction, axis):
            held = vector_nodes(plans[0].roots, axis)
            for width in widths_for(source.node, held):
                plan = Plan(source, load, reduction, axis, width, 0)
                plans.append(plan._replace(cost=_vector_cost(plan, held, machine.lanes(width))))
    return min(reversed(plans), key=lambda plan: supposing(plan.cost, supposed))


def periodic_operands(
    machine: Machine, source: Value, target: Value
) -> tuple[Value, Value, list[Load]]:
    """Where only some operands that repeat for each of many short rows keep those from being one
    long row, as a factor for each colour of an image does: both as two axes, and those operands."""
    flat, place, _ = _simplified(source, target, None)
    length = flat.shape[-1] if flat.rank == 2 and not is_sized(flat.shape) else 0
    if not 1 < likely(length) < machine.lanes(4) or likely(flat.size) < max(
        thresholds.LEAST_PERIODIC, 2 * machine.lanes(4) ** 2
    ):
        return source, target, []
    loads = [place, *loads_in(flat.node)]
    others = [x for x in loads if x.strides[0] != x.strides[1] * length]
    is_periodic = all(x.buffer and not (x.strides[0] or x.lookup) for x in others)
    return flat, Value(place, flat.shape), others if is_periodic and place.strides[1] == 1 else []


def layout_for(machine: Machine, value: Value) -> list[int]:
    """An order of the axes for storing a value: that of its operands in memory, unless its rows
    would not fill a vector."""
    order = list(range(value.rank))
    if (inherited := order_in_memory(machine, value)) != order:
        return inherited
    long_axes = [axis for axis in order if is_long(value.shape[axis])]
    lanes = machine.lanes(max(4, value.dtype.itemsize))
    if len(long_axes) < 2 or likely(value.shape[long_axes[-1]]) >= lanes:
        return order
    *_, outer, inner = long_axes
    # Operands that are dense across the short axis already fill vectors, once the loops are joined.
    if all(x.strides[outer] == x.strides[inner] * value.shape[inner] for x in loads_in(value.node)):
        return order
    if likely(value.shape[outer]) < lanes:
        return order
    return [inner, *(axis for axis in order if axis != inner)]


def order_in_memory(machine: Machine, value: Value) -> list[int]:
    """That of the axes in most of the operands that have them all, and rows that fill a vector."""
    own = tuple(range(value.rank))
    long_axes = [axis for axis in own if is_long(value.shape[axis])]
    votes = Counter[tuple[int, ...]]()
    for load in loads_in(value.node) if machine.vector_bytes and len(long_axes) > 2 else ():
        if load.buffer and not load.lookup and all(load.strides[axis] for axis in long_axes):
            *outer, inner = sorted(long_axes, key=lambda axis: -_reach(load.strides[axis]))
            if load.strides[inner] == 1 and likely(value.shape[inner]) >= machine.lanes(4):
                moved = iter([*outer, inner])
                votes[tuple(next(moved) if axis in long_axes else axis for axis in own)] += 1
    return list(max(votes, key=lambda order: (votes[order], order != own), default=own))


def is_cheaper_than_storing(machine: Machine, value: Value) -> bool:
    """Whether it is a large value that one instruction makes of no more memory than its own."""
    node, size = value.node, likely(value.size)
    if not (machine.vector_bytes and isinstance(node, Apply)) or size < _LEAST_RECOMPUTED:
        return False
    if _cost_of(node) > 1 or any(map(operands_of, node.operands)):
        return False
    loads = loads_in(node)
    read = sum(likely(_extent(load, value.shape)) * load.dtype.itemsize for load in loads)
    is_dense = all(load.strides[-1] in (0, 1) for load in loads)
    return is_dense and 4 * read <= 5 * size * value.dtype.itemsize


def _best_way(
    machine: Machine,
    source: Value,
    target: Value,
    reduction: Reduction | None,
    supposed: Mapping[Size, int],
) -> Way:
    loads = loads_in(source.node)
    largest = likely(times(source.shape)) // _LEAST_REUSE_TO_TRANSPOSE
    reused = [x for x in loads if x.buffer and likely(_extent(x, source.shape)) <= largest]
    if not (reused or is_sized(source.shape)):
        return Way(supposed, 0, [], 0)
    best = Way(supposed, 0, [], plan_nest(machine, source, target, reduction, supposed).cost)
    if any(load.lookup for load in loads):
        return best
    lowest = supposing(best.cost, supposed) * 3 // 4
    for axis, size in enumerate(source.shape):
        if strided := [load for load in reused if load.strides[axis] not in (0, 1)]:
            trial = source.with_moved({load: _as_if_dense(load, axis, size) for load in strided})
            cost = plan_nest(machine, trial, target, reduction, supposed).cost
            cost += total(3 * _extent(load, source.shape) for load in strided)
            if supposing(cost, supposed) < lowest:
                lowest, best = supposing(cost, supposed), Way(supposed, axis, strided, cost)
    return best


def _as_if_dense(load: Load, axis: int, size: Dim) -> Load:
    strides = (1 if at == axis else stride * size for at, stride in enumerate(load.strides))
    return load._replace(strides=tuple(strides))


def _may_be_vector(target: Load, reduction: Reduction | None, axis: int) -> bool:
    if target.lookup:
        return axis == len(target.strides) - 1 and varies_along(target, axis)
    if reduction is None:
        return True
    if reduction.is_running and axis in reduction.axes:
        # Only integers give the same sums in any order.
        return target.dtype.is_integer and target.dtype.itemsize >= 4
    return not reduction.gives_position


def _simplified(
    source: Value, target: Value, reduction: Reduction | None
) -> tuple[Value, Load, Reduction | None]:
    """Drops axes of size 1, puts the others in the order of memory, and joins those that can be."""
    reduced = reduction.axes if reduction else ()
    loads = [*loads_in(target.node)[::-1], *loads_in(source.node)]
    axes = [axis for axis, size in enumerate(source.shape) if is_long(size)]
    if not loads[0].lookup:
        leader = max(loads, key=lambda load: likely(_extent(load, source.shape)))
        axes.sort(key=lambda axis: (axis in reduced, -_reach(leader.strides[axis]) or -math.inf))
    runs: list[tuple[int, Dim]] = []
    for axis in axes:
        size = source.shape[axis]
        outer = runs[-1][0] if runs and (runs[-1][0] in reduced) == (axis in reduced) else None
        if outer is not None and all(x.strides[outer] == x.strides[axis] * size for x in loads):
            size *= runs.pop()[1]
        runs.append((axis, size))
    shape, moves = [size for _, size in runs], [(axis, 1) for axis, _ in runs]
    if reduction:
        reduction = reduction._replace(
            axes=[at for at, run in enumerate(runs) if run[0] in reduced]
        )
    return source.remapped(shape, moves), target.remapped(shape, moves).load, reduction


def _reach(stride: Dim) -> int:
    return likely(stride if possibly(stride) else -stride)


def _extent(load: Load, shape: Shape) -> Amount:
    return times(load.distinct(shape))


def _cost_of(node: Node) -> int:
    return formula_for(node).cost if isinstance(node, Apply) else isinstance(node, Load)


def formula_cost(root: Node) -> int:
    return sum(map(_cost_of, nodes_in(root)))


def _scalar_cost(source: Value, target: Load) -> Amount:
    if isinstance(source.size, int) and source.size <= _LARGEST_IN_REGISTERS:
        nodes = nodes_in(source.node)
        return source.size * sum(_cost_of(node) for node in nodes if isinstance(node, Apply)) + 1
    return times(source.shape) * (1 + formula_cost(target) + formula_cost(source.node))


def loads_across(plan: Plan, lanes: int) -> tuple[int | None, list[Load]]:
    """Those that are dense along another axis than the result, and so are best read in squares that
    are then transposed; and that axis."""
    axis, shape = plan.vector_axis, plan.source.shape
    if axis is None or plan.reduction or plan.target.lookup or plan.target.strides[axis] != 1:
        return None, []
    if plan.width < 4 or likely(times(shape)) < thresholds.LEAST_TRANSPOSED_IN_SQUARES:
        return None, []
    places = [place for place, _ in outputs_of(plan.target, plan.source.node)]
    loads = [
        x
        for x in loads_in(plan.source.node)
        if x.buffer and not x.lookup and x.dtype.itemsize == plan.width and x not in places
        if x.strides[axis] not in (0, 1, *SHUFFLED_STRIDES)
    ]
    for other, size in enumerate(shape):
        if 2 * likely(size) > lanes and (dense := [x for x in loads if x.strides[other] == 1]):
            return other, dense
    return None, []


def interleaved_axis(plan: Plan) -> int | None:
    """A short one that fills the gaps between the lanes of the result."""
    axis, target, shape = plan.vector_axis, plan.target, plan.source.shape
    if (
        axis is None
        or plan.reduction
        or target.lookup
        or target.dtype.itemsize != max(4, plan.width)
    ):
        return None
    is_small = likely(times(shape)) < thresholds.LEAST_TRANSPOSED_IN_SQUARES
    if is_small or target.strides[axis] not in SHUFFLED_STRIDES:
        return None
    pairs = [*zip(shape, target.strides, strict=True)]
    is_alone = len(outputs_of(target, plan.source.node)) == 1
    short = target.strides[axis], 1
    return pairs.index(short) if short in pairs and is_alone else None


def _vector_cost(plan: Plan, held: Sequence[Node], lanes: int) -> Amount:
    source, axis = plan.source, cast(int, plan.vector_axis)
    accesses = [x for x in held if isinstance(x, Load) and x.buffer]
    is_running = plan.reduction is not None and plan.reduction.is_running
    accesses += [plan.target] if is_running or not plan.reduction else []

    _, crosswise = loads_across(plan, lanes)

    is_interleaved = interleaved_axis(plan) is not None

    def vectors(node: Node) -> int:
        return max(1, node.dtype.itemsize // plan.width)

    def access(load: Load, filled: int) -> int:
        stride = load.strides[axis]
        if load.lookup and varies_along(load.lookup, axis):
            is_short = load is not plan.target and is_short_table(load, lanes * plan.width)
            return _COST_OF_SOME_LANES // 2 if is_short else filled * 3 // 2
        if load in crosswise:
            return _COST_OF_SOME_LANES
        if stride == 1 and filled == lanes:
            return vectors(load)
        if stride == 1 and load.buffer and load.buffer.storage is not Storage.LOCAL:
            return min(2 * filled, _COST_OF_SOME_LANES)
        is_near = stride in SHUFFLED_STRIDES and load.dtype.itemsize >= 4
        if is_near and filled == lanes and (load is not plan.target or is_interleaved):
            return min(2 * filled, 2 * abs(likely(stride)) * vectors(load))
        return 2 * filled

    def step(filled: int) -> int:
        cost = 1 + sum(access(x, filled) for x in accesses)
        cost += _HORIZONTAL_COST * (is_running and plan.is_reduced(axis))
        for node in held:
            if isinstance(node, Apply):
                has_form = has_vector_form(node, plan.width)
                cost += _cost_of(node) * (vectors(node) if has_form else filled + 1)
        return cost

    size = source.shape[axis]
    each = step(min(size, lanes) if isinstance(size, int) else lanes)
    cost = times([*source.shape[:axis], *source.shape[axis + 1 :]]) * (pieces(size, lanes) * each)
    if plan.target.lookup and plan.target.lookup not in held and isinstance(size, Size):
        # Rows may repeat, and a load has to wait until a store of some lanes has reached the cache.
        cost += (
            _WAITING_COST
            * times(source.shape[:axis])
            * (pieces(size, lanes) - amount(size) // lanes)
        )
    if is_running:
        return cost
    if plan.is_reduced(axis):
        cost += _HORIZONTAL_COST * _extent(plan.target, source.shape)
    elif plan.reduction and plan.target.strides[axis] != 1:
        cost += 2 * _extent(plan.target, source.shape)
    return cost
