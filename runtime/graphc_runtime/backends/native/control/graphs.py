"""Writes a graph's ops into a C function, and with them its calls and branches."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from graphc_runtime.analysis.effects import open_requirements
from graphc_runtime.analysis.lifetimes import Lifetimes
from graphc_runtime.analysis.ranges import Range, range_of
from graphc_runtime.analysis.schedule import schedule
from graphc_runtime.analysis.updates import partial_updates
from graphc_runtime.backends.native.control.assignment import assign
from graphc_runtime.backends.native.control.finding import find, hand_out
from graphc_runtime.backends.native.control.journaling import updating
from graphc_runtime.backends.native.control.screening import screened
from graphc_runtime.backends.native.control.sharing import write_loop
from graphc_runtime.backends.native.emit.builder import Builder
from graphc_runtime.backends.native.emit.hosts import Place
from graphc_runtime.backends.native.emit.regions import scratch
from graphc_runtime.backends.native.emit.scopes import Journal
from graphc_runtime.backends.native.emit.statements import Block
from graphc_runtime.backends.native.emit.unit import Unit
from graphc_runtime.backends.native.emitters import EMITTERS
from graphc_runtime.backends.native.emitters.layout import takes_pieces
from graphc_runtime.backends.native.fusion import fuse
from graphc_runtime.backends.native.host.callbacks import CALL_BACK
from graphc_runtime.backends.native.kernels.amounts import Amount, amount, choose, most, unless
from graphc_runtime.backends.native.kernels.buffers import Buffer, Storage, memories_of, stored_type
from graphc_runtime.backends.native.kernels.lines import Lines
from graphc_runtime.backends.native.kernels.values import Value, buffers_of
from graphc_runtime.backends.native.plan.fusion import fusible_tensors
from graphc_runtime.backends.native.plan.trips import is_per_replica, op_work
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.op import Op
from graphc_schema.ir.sites import CallSite, IfSite, LoopSite
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.definition import Trait
from graphc_schema.ops.elementwise import WHERE
from graphc_schema.ops.finding import FIND
from graphc_schema.types import DType
from graphc_schema.types.sizes import found_in

_MOST_OPS_WITHOUT_A_BRANCH = 8


class Callee(NamedTuple):
    name: str
    arena_bytes: Amount
    cost: Amount


def _parameters(graph: Graph) -> list[Tensor]:
    return [*graph.inputs, *(graph.ir.variables if graph.is_main else ())]


def _take_default_if_null(build: Builder, tensor: Tensor, pointer: Buffer) -> None:
    if not tensor.has_data or not tensor.info.size:
        return
    default = build.unit.constant(np.ascontiguousarray(tensor.data), pointer.dtype, tensor.name)
    home = default if default.view else build.allocate_for(tensor, in_arena=True)
    with build.inside(build.new_block()) as block:
        if home is not default:
            build.store(home, Value(default.node, ()))
            pointer.targets.append(home.buffer)
        build.add([f"{pointer.name} = {home.buffer.name};"], [pointer, home.buffer])
    build.add([f"if (!{pointer.name}) {{", block, "}"])


class Functions:
    """The C functions of a program's graphs, each written when it is first called."""

    def __init__(self, unit: Unit) -> None:
        self.unit = unit
        self._callees: dict[Graph, Callee] = {}

    def callee(self, graph: Graph) -> Callee:
        if graph not in self._callees:
            header = "KERNEL int @"
            text, arena_bytes, cost = self.text(graph, header)
            self._callees[graph] = Callee(self.unit.define(graph.id, text), arena_bytes, cost)
        return self._callees[graph]

    def text(self, graph: Graph, header: str) -> tuple[str, Amount, Amount]:
        """Its buffers are the inputs, any variables, and the results, each in row-major order."""
        is_entry_alone = graph.is_main and self.unit.host.is_standalone
        # Loops of its own have more use for the inlining that a function can afford.
        sites = (site for each in graph.ir.graphs for site in each.sites)
        is_hot = is_entry_alone and not any(isinstance(site, LoopSite) for site in sites)
        build = Builder(self.unit, is_hot=is_hot)
        build.fuse = fuse
        given = _parameters(graph)
        buffers = [
            build.undeclared(tensor.info.dtype, tensor.info.size, Storage.POINTER, tensor.name)
            for tensor in (*given, *graph.results)
        ]
        inputs, results = buffers[: len(given)], buffers[len(given) :]
        is_hosted = graph.is_main and not is_entry_alone
        changed = partial_updates(graph.ir) if is_hosted else {}
        # The place of a new value has a journal instead, if the old one is changed.
        journals = dict(zip(graph.updates, results[len(graph.outputs) :], strict=False))
        for tensor, buffer in zip(given, inputs, strict=True):
            buffer.is_writable = tensor in changed
            if tensor in changed:
                build.scopes.journals[buffer] = Journal(journals[tensor], tensor.info.size)
                build.scopes.steps |= changed[tensor]
        for tensor, buffer in zip(graph.inputs if is_entry_alone else (), inputs, strict=False):
            _take_default_if_null(build, tensor, buffer)
        values = [Value.of(b, tensor.info.shape) for b, tensor in zip(inputs, given, strict=True)]
        finals, homes = GraphWriter(self, build).graph(graph, values), {}
        for tensor, buffer in zip(given, inputs, strict=True):
            if tensor in changed and build.scopes.journals[buffer].is_used:
                homes[journals[tensor]] = buffer
                self.unit.in_place.append(tensor.id)
        pairs = [(homes.get(b, b), value) for b, value in zip(results, finals, strict=True)]
        unsure = [pair for pair in pairs if is_entry_alone and found_in(pair[1].shape)]
        buffers += hand_out(build, unsure)
        assign(build, (pair for pair in pairs if pair[0] not in dict(unsure)))
        fuse(build, build.block)
        declarations = {
            b: f"{'const ' * (not b.is_writable)}{stored_type(b.dtype)} *{b.name} = buffers[{n}];"
            for n, b in enumerate(buffers)
        }
        signature = f"{header}(Run *run, char *arena, void *const *buffers)"
        text, arena_bytes = self.unit.function_text(
            signature, [], build.block, declarations, is_entry=graph.is_main
        )
        return text, arena_bytes, build.block.cost


class GraphWriter:
    def __init__(self, functions: Functions, build: Builder) -> None:
        self.functions = functions
        self.build = build

    def graph(self, graph: Graph, arguments: Sequence[Value]) -> list[Value]:
        """A tensor leaves the scope just before its last reader is written, which may then reuse
        its memory."""
        build, fusible = self.build, fusible_tensors(graph)
        ops = schedule(graph) if build.scopes.steps.intersection(graph.results) else graph.ops
        lifetimes = Lifetimes(ops, graph.results)
        with build.scopes.opened() as live:

            def bind(tensors: Sequence[Tensor], values: Sequence[Value]) -> None:
                for tensor, value in zip(tensors, values, strict=True):
                    if not tensor.info.size:
                        value = Value.zeros(tensor.info)
                    if tensor in lifetimes.last_use:
                        live[tensor] = value if tensor in fusible else self._shared(value)

            def read(tensor: Tensor) -> Value:
                return build.constant(tensor) if tensor.is_constant else live[tensor]

            bind(_parameters(graph), arguments)
            for op in ops:
                operands = [read(tensor) for tensor in op.operands]
                for tensor in lifetimes.dying[op]:
                    live.pop(tensor, None)
                build.ops.append(op)
                bind(op.outputs, self._op(op, operands))
                build.ops.pop()
            return [read(tensor) for tensor in graph.results]

    def _shared(self, value: Value) -> Value:
        """Scalars may be very many, and need no layout."""
        is_scalar = not value.shape and value.is_formula and value.dtype is not DType.BOOL
        return self.build.copy(value) if is_scalar else self.build.shared_value(value)

    def ranges_passed(self, bindings: Iterable[tuple[Tensor, Tensor]]) -> dict[Tensor, Range]:
        """For the inputs of a graph, from their arguments. The C compiler finds them by itself
        unless there are sizes."""
        ranges = self.build.ranges
        scalars = (
            pair for pair in bindings if self.build.unit.has_sizes and not pair[0].info.shape
        )
        return {inner: found for inner, outer in scalars if (found := range_of(outer, ranges))}

    @contextmanager
    def knowing(self, ranges: dict[Tensor, Range]) -> Iterator[None]:
        around, self.build.ranges = self.build.ranges, ranges
        yield
        self.build.ranges = around

    def _op(self, op: Op, operands: list[Value]) -> Sequence[Value]:
        if not takes_pieces(op):
            operands = [*map(self.build.whole, operands)]
        match op.site:
            case CallSite():
                return self._call(op.site, operands)
            case IfSite():
                return self._conditional(op.site, operands)
            case LoopSite():
                return write_loop(self, op.site, operands)
        if op.definition is FIND:
            find(self.build, {op.attrs["size"]: operands[0]})
            return ()
        for requirement in open_requirements(op, self.build.ranges):
            at = requirement.operand
            operands[at] = screened(self.build, requirement, operands[at])
        if op.definition is CALL_BACK:
            return self._in_python(op, operands)
        if not any(tensor.info.size for tensor in op.outputs):
            return [Value.zeros(tensor.info) for tensor in op.outputs]
        if is_per_replica(op):
            return self._among_replicas(op, operands)
        if Trait.UPDATE in op.definition.traits:
            with updating(self.build, op, operands) as operands:
                return self._primitive(op, operands)
        return self._primitive(op, operands)

    def _primitive(self, op: Op, operands: Sequence[Value]) -> list[Value]:
        present = iter(operands)
        inputs = [tensor and next(present) for tensor in op.inputs]
        results = EMITTERS[op.definition](self.build, *inputs, **op.attrs)
        return [results] if isinstance(results, Value) else [*results]

    def _among_replicas(self, op: Op, operands: Sequence[Value]) -> list[Value]:
        build, info = self.build, op.output.info
        if build.unit.host.is_standalone:
            return [build.reshaped(operands[0], info.shape) if operands else Value.zeros(info)]
        return self._in_python(op, operands)

    def _in_python(self, op: Op, operands: Sequence[Value]) -> list[Value]:
        build = self.build
        call = f"run->collective(run, {build.unit.host.number_of(Place(build.ops[::-1]))}, {{}})"
        return self._through_buffers(op, operands, call, op_work(op))

    def _through_buffers(
        self, op: Op, operands: Sequence[Value], call: str, cost: Amount, *uses: Buffer
    ) -> list[Value]:
        build = self.build
        dense = [build.dense(value) for value in operands]
        results = [build.allocate_for(tensor) for tensor in op.outputs]
        pointers = ", ".join(
            f"(void *)({build.names.pointer_to(x.load)})" for x in (*dense, *results)
        )
        line = f"if ({call.format(f'(void *[]){{{pointers or 0}}}')}) {build.failing()}"
        build.add([line], {*uses, *buffers_of(*dense, *results)}, cost)
        return results

    def _call(self, site: CallSite, operands: Sequence[Value]) -> list[Value]:
        callee = self.functions.callee(site.callee)
        arena = scratch(self.build, callee.arena_bytes)
        call = f"{callee.name}(run, (char *){arena.name}, {{}})"
        return self._through_buffers(site.op, operands, call, callee.cost, arena)

    def _conditional(self, site: IfSite, operands: Sequence[Value]) -> list[Value]:
        build, (given, for_then, for_else) = self.build, site.group_inputs(operands)
        condition = Value.of(build.variable(given, "condition"), ())
        branches = (site.then_branch, for_then), (site.else_branch, for_else)
        if self._is_cheaper_than_a_jump(site):
            then, otherwise = (self.graph(*branch) for branch in branches)
            return [
                build.apply(WHERE, x.dtype, condition, x, y)
                for x, y in zip(then, otherwise, strict=True)
            ]
        blocks, results = [build.new_block(), build.new_block()], []
        if (guard := site.condition.formula) is not None:
            for block, holds in zip(blocks, (amount(guard), unless(guard)), strict=True):
                block.condition, block.is_guarded = holds, True
        for number, (block, branch) in enumerate(zip(blocks, branches, strict=True)):
            with build.inside(block), self.knowing(self.ranges_passed(site.bindings(number))):
                results.append(self.graph(*branch))
        targets: list[Buffer] = []
        for tensor, candidates in zip(site.outputs, zip(*results, strict=True), strict=True):
            targets.append(self._result_buffer(tensor, candidates, targets))
        for block, values in zip(blocks, results, strict=True):
            with build.inside(block):
                assign(build, zip(targets, values, strict=True))
        test = f"if ({build.expression(condition, Lines())}) {{"
        parts: list[str | Block] = [test, blocks[0], "} else {", blocks[1], "}"]
        cost = most(*(choose(block.condition, block.cost, 0) for block in blocks))
        build.add(parts, {*buffers_of(condition), *targets}, 1 + cost)
        return [
            Value.of(b, tensor.info.shape) for b, tensor in zip(targets, site.outputs, strict=True)
        ]

    def _result_buffer(
        self, result: Tensor, candidates: Sequence[Value], taken: Sequence[Buffer]
    ) -> Buffer:
        """If a branch leaves the result in an argument that nothing else needs, it stays there."""
        with self.build.scopes.leading_to(result):
            spare = [*filter(None, map(self.build.scopes.spare_buffer, candidates))]
        for buffer in spare:
            is_outside = buffer.depth <= self.build.block.depth
            if is_outside and not buffer.memories() & memories_of(taken):
                return buffer
        return self.build.allocate_for(result).buffer

    def _is_cheaper_than_a_jump(self, site: IfSite) -> bool:
        """A jump that depends on data is often guessed wrong, so a few integer ops are all done."""
        ops = [op for graph in site.called_graphs for op in graph.ops]
        tensors = [*site.outputs, *(tensor for op in ops for tensor in op.outputs)]
        return (
            len(ops) <= _MOST_OPS_WITHOUT_A_BRANCH
            and all(op.is_elementwise and not open_requirements(op) for op in ops)
            and all(t.info.size == 1 and not t.info.dtype.is_float for t in tensors)
        )
