"""The IR's loops as ONNX's `Loop`, which has no scans, and whose stacks end where the loop does."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from graphc_runtime.backends.onnx.draft import Value
from graphc_runtime.backends.onnx.nodes import Nodes, constant
from graphc_schema.ir.graph import UNBOUNDED, Graph
from graphc_schema.ir.sites import LoopInputs, LoopSite
from graphc_schema.types import Dim, DType

WriteGraph: TypeAlias = Callable[[Nodes, Graph, Sequence[Value]], list[Value]]


def write_loop(
    nodes: Nodes, site: LoopSite, operands: Sequence[Value], write_graph: WriteGraph
) -> list[Value]:
    given, parts = site.group_inputs(operands), site.parts
    length: Dim = 0
    if site.scanned or site.stacks:
        length = site.static_trips or 0
        if not length:
            return [*given.carried, *(nodes.filled(0, stack.info) for stack in site.stacks)]
    shapes = [tensor.info.shape for tensor in site.body.outputs]
    dtypes = [tensor.info.dtype for tensor in site.outputs]
    always = constant(True, DType.BOOL)

    def trip(inner: Nodes, carried: Sequence[Value]) -> list[Value]:
        row = inner("Sub", length - 1, index) if site.reverse and site.scanned else index
        rows = tuple(
            inner("Gather", scan, row) if own.info.size else inner.filled(0, own.info)
            for scan, own in zip(given.scanned, parts.rows, strict=True)
        )
        for value, own in zip(rows, parts.rows, strict=True):
            value.hint = own.name
        arguments = LoopInputs(index, again, tuple(carried), rows, given.fixed)
        return write_graph(inner, site.body, arguments.flat())

    body = nodes.within(nodes.block.nested(site.body.id))
    index = body.block.add_input(parts.iteration.name, DType.I64)
    again = body.block.add_input("again", DType.BOOL)
    may_exit = site.may_exit_early
    fills_with_zeros = may_exit and bool(site.stacks)
    running = body.block.add_input("running", DType.BOOL) if fills_with_zeros else None
    carried = [body.block.add_input(t.name, t.info.dtype, t.info.shape) for t in parts.carried]
    trips = None if site.static_trips == UNBOUNDED and may_exit else given.trips
    if running:
        # Every trip is made, and those after the exit only give zeros: the shapes stay static.
        work, rest = (body.within(body.block.nested(name)) for name in ("trip", "after_exit"))
        work.finish(trip(work, carried), shapes)
        zeros = [rest.filled(0, tensor.info) for tensor in parts.stacked]
        rest.finish([running, *carried, *zeros], shapes)
        branches = {"then_branch": work.block, "else_branch": rest.block}
        results = body.add("If", [running], [DType.BOOL, *dtypes], **branches)
        body.finish([again, *results], [(), *shapes])
        inputs = [trips, always, given.condition, *given.carried]
        _, *results = nodes.add("Loop", inputs, [DType.BOOL, *dtypes], body=body.block)
    else:
        condition, *results = trip(body, carried)
        body.finish([condition if may_exit else again, *results], shapes)
        inputs = [trips, given.condition if may_exit else always, *given.carried]
        results = nodes.add("Loop", inputs, dtypes, body=body.block)
    finals, stacks = site.group_outputs(results)
    if (length > 0) is not True:
        # After no trip, a runtime cannot know the open dimensions of a row.
        stacks = [nodes.shaped(x, t.info.shape) for x, t in zip(stacks, site.stacks, strict=True)]
    if site.reverse:
        stacks = [nodes.slice(stack, 0, -1, -length - 1, -1) for stack in stacks]
    return [*finals, *stacks]
