"""Independent trips that each run a loop on scalars, many at a time: one trip in each lane of a few
vectors. A lane whose inner loop has ended keeps its values until all have."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from graphc_runtime.analysis.effects import open_requirements
from graphc_runtime.backends.native.control.assignment import assign
from graphc_runtime.backends.native.emit.builder import Builder
from graphc_runtime.backends.native.emit.regions import shared
from graphc_runtime.backends.native.emitters import EMITTERS
from graphc_runtime.backends.native.kernels.amounts import likely, pieces
from graphc_runtime.backends.native.kernels.buffers import Storage
from graphc_runtime.backends.native.kernels.nest_plans import Reduction
from graphc_runtime.backends.native.kernels.values import Value, applied
from graphc_runtime.backends.native.plan.trips import likely_trips
from graphc_schema.ir.graph import Graph, callees_first
from graphc_schema.ir.op import Op
from graphc_schema.ir.sites import IfSite, LoopInputs, LoopSite
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops import elementwise as ops
from graphc_schema.ops.definition import OpDef
from graphc_schema.types import DType

_VECTORS = 4
_MOST_OPS = 64


def _lanes(build: Builder) -> int:
    return _VECTORS * build.machine.lanes(DType.I64.itemsize)


def _suits_lanes(op: Op) -> bool:
    """A lane that is not in use computes with anything, so nothing may fail."""
    if isinstance(op.site, IfSite):
        return not any(graph.sites for graph in op.called_graphs)
    if isinstance(op.site, LoopSite):
        return not (op.site.scanned or op.site.stacks or op.site.length or op.site.resized)
    return op.is_elementwise and op.definition is not ops.BITCAST and not open_requirements(op)


def may_run_in_lockstep(build: Builder, site: LoopSite, sums: Collection[int]) -> bool:
    """Of a loop with `independent_trips`. Narrower vectors cannot compare 64 bits quickly."""
    graphs, trips = callees_first(site.body), site.static_trips
    own = [op for graph in graphs for op in graph.ops]
    has_rows = site.scanned or site.stacks
    return (
        build.machine.vector_bytes >= 32
        and any(isinstance(op.site, LoopSite) for op in own)
        and len(own) <= _MOST_OPS
        and len(sums) == len(site.carried)
        and not any(x.info.shape for graph in graphs for x in graph.tensors.values())
        and all(map(_suits_lanes, own))
        and likely(likely_trips(site)) >= _lanes(build)
        and not (has_rows and (site.reverse or not isinstance(trips, int)))
    )


def _op(definition: OpDef, *operands: Value) -> Value:
    is_test = definition in (ops.LESS, ops.GREATER_EQUAL, ops.NOT_EQUAL)
    return applied(definition, DType.BOOL if is_test else operands[-1].dtype, *operands)


def _in_lanes(build: Builder, graph: Graph, arguments: Sequence[Value], used: Value) -> list[Value]:
    """`used` tells the lanes that matter."""
    values = dict(zip(graph.inputs, arguments, strict=True))

    def read(tensor: Tensor) -> Value:
        return build.constant(tensor) if tensor.is_constant else values[tensor]

    for op in graph.ops:
        operands = [*map(read, op.operands)]
        build.ops.append(op)
        if isinstance(op.site, LoopSite):
            results = _until_all_end(build, op.site, op.site.group_inputs(operands), used)
        elif isinstance(op.site, IfSite):
            test, *groups = op.site.group_inputs(operands)
            sides = (_in_lanes(build, *x, used) for x in zip(op.called_graphs, groups, strict=True))
            results = [
                build.apply(ops.WHERE, x.dtype, test, x, y) for x, y in zip(*sides, strict=True)
            ]
        else:
            result = EMITTERS[op.definition](build, *operands, **op.attrs)
            results = [result] if isinstance(result, Value) else [*result]
        for tensor, value in zip(op.outputs, results, strict=True):
            is_shared = len(tensor.consumers) + (tensor in graph.outputs) > 1
            values[tensor] = build.shared_value(value) if is_shared else value
        build.ops.pop()
    return [*map(read, graph.outputs)]


def _until_all_end(
    build: Builder, site: LoopSite, given: LoopInputs[Value], used: Value
) -> list[Value]:
    shape, trips = used.shape, build.computed(given.trips)
    fixed = tuple(map(build.computed, given.fixed))
    carries = [build.local(x.broadcast(shape)) for x in given.carried]
    starts = _op(
        ops.LOGICAL_AND,
        _op(ops.LOGICAL_AND, used, given.condition),
        _op(ops.LESS, Value.counting(0), trips),
    )
    # A bool would be packed into a byte on each trip.
    running = build.local(build.cast(starts, DType.I64), "running")
    count = build.allocate(DType.I64, (1,), "any")
    build.store(count, running, Reduction(ops.ADD, [0]))
    with build.inside(build.new_block(repeats=True)) as body:
        index = build.undeclared(DType.I64, 1, Storage.LOCAL, site.parts.iteration.name)
        number, is_running = Value.of(index, ()), _op(ops.NOT_EQUAL, running, Value.counting(0))
        arguments = LoopInputs(number, Value.filled(True, DType.BOOL), tuple(carries), (), fixed)
        results = _in_lanes(build, site.body, arguments.flat(), is_running)
        goes_on, following, _ = site.group_results(results)
        if not (site.trips.is_constant and int(site.trips.data) == DType.I64.bounds[1]):
            is_due = _op(ops.LESS, _op(ops.ADD, number, Value.counting(1)), trips)
            goes_on = _op(ops.LOGICAL_AND, goes_on, is_due)
        kept = [_op(ops.WHERE, is_running, *pair) for pair in zip(following, carries, strict=True)]
        kept.append(_op(ops.WHERE, goes_on, running, Value.counting(0)))
        assign(build, zip((x.buffer for x in (*carries, running)), kept, strict=True))
        build.store(count, running, Reduction(ops.ADD, [0]))
        build.add(build.polling(body.cost))
    header = f"for (i64 {index.name} = 0; {count.buffer.name}; {index.name}++) {{"
    build.add([header, body, "}"], [count.buffer], likely_trips(site) * body.cost)
    return carries


def in_lockstep(build: Builder, site: LoopSite, given: LoopInputs[Value]) -> list[Value]:
    """The last group reaches back into the one before, and leaves those lanes out of the sums."""
    lanes, trips = _lanes(build), Value.of(build.variable(given.trips, "trips"), ())
    results = [build.allocate_for(tensor, in_arena=True) for tensor in site.outputs]
    totals, stacks = site.group_outputs(results)
    for total, initial in zip(totals, given.carried, strict=True):
        build.store(total, initial)
    width, one = Value.counting(lanes), Value.counting(1)
    last = _op(ops.SUBTRACT, _op(ops.MAXIMUM, trips, Value.counting(0)), one)
    groups = _op(ops.ADD, _op(ops.FLOOR_DIVIDE, last, width), one)
    loop = shared(build, groups, pieces(likely_trips(site), lanes), "group")
    with loop as (group, _), build.keeping_in_registers(lanes):
        own = _op(ops.MULTIPLY, Value.of(group, ()), width)
        start = build.variable(_op(ops.MINIMUM, own, _op(ops.SUBTRACT, trips, width)), "start")
        numbers = Value.of(None, (lanes,)).sliced(0, start, lanes)
        is_new = _op(ops.GREATER_EQUAL, numbers, own)
        zeros = tuple(Value.filled(0, total.dtype) for total in totals)
        rows = tuple(x.sliced(0, start, lanes) for x in given.scanned)
        arguments = LoopInputs(numbers, Value.filled(True, DType.BOOL), zeros, rows, given.fixed)
        used = Value.filled(True, DType.BOOL, (lanes,)) if stacks else is_new
        _, terms, stacked = site.group_results(_in_lanes(build, site.body, arguments.flat(), used))
        for stack, value in zip(stacks, stacked, strict=True):
            build.store(stack.sliced(0, start, lanes), value)
        for total, term, zero in zip(totals, terms, zeros, strict=True):
            share = build.allocate(total.dtype, (1,), "share")
            build.store(share, _op(ops.WHERE, is_new, term, zero), Reduction(ops.ADD, [0]))
            names = f"{total.buffer.name}, {share.buffer.name}"
            build.add(
                [f"__atomic_fetch_add({names}, __ATOMIC_RELAXED);"], [total.buffer, share.buffer]
            )
    return results
