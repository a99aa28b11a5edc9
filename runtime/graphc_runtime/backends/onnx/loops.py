"""The IR's loops as ONNX's `Loop`, which has no scans, and whose stacks end where the loop does."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

from graphc_runtime.backends.onnx.draft import Value
from graphc_runtime.backends.onnx.nodes import Nodes, constant
from graphc_schema.ir.graph import UNBOUNDED, Graph
from graphc_schema.ir.sites import LoopInputs, LoopSite
from graphc_schema.types import BOOL_SCALAR, INDEX_SCALAR, Dim, DType, Size

WriteGraph: TypeAlias = Callable[[Nodes, Graph, Sequence[Value]], list[Value]]
Find: TypeAlias = Callable[[Nodes, Mapping[Size, Value]], Nodes]


def write_loop(
    nodes: Nodes, site: LoopSite, operands: Sequence[Value], write_graph: WriteGraph, find: Find
) -> tuple[list[Value], dict[Size, Value]]:
    """Also gives the sizes that it finds, which it carries after the loop's own carries."""
    given, parts = site.group_inputs(operands), site.parts
    length: Dim = 0
    found = {x.final: nodes.integers(x.first) for x in site.resized}
    found |= {site.length: constant(0)} if site.length else {}
    if site.scanned or (site.stacks and not site.length):
        length = site.static_trips or 0
        if not length:
            return [*given.carried, *(nodes.filled(0, x.info) for x in site.stacks)], found
    count = len(site.carried)
    handed_on = [*(x.info for x in parts.next_carried), *[INDEX_SCALAR] * len(found)]
    infos = [BOOL_SCALAR, *handed_on, *(x.info for x in parts.stacked)]
    shapes, dtypes = [x.shape for x in infos], [x.dtype for x in infos[1:]]
    always = constant(True, DType.BOOL)

    def trip(inner: Nodes, carried: Sequence[Value]) -> list[Value]:
        sizes = (x.size for x in site.resized)
        inner = find(inner, dict(zip(sizes, carried[count:], strict=False)))
        row = inner("Sub", length - 1, index) if site.reverse and site.scanned else index
        rows = tuple(
            inner("Gather", scan, row) if own.info.size else inner.filled(0, own.info)
            for scan, own in zip(given.scanned, parts.rows, strict=True)
        )
        for value, own in zip(rows, parts.rows, strict=True):
            value.hint = own.name
        arguments = LoopInputs(index, again, tuple(carried[:count]), rows, given.fixed)
        results = site.group_results(write_graph(inner, site.body, arguments.flat()))
        following = [find(inner, {}).integers(x.following) for x in site.resized]
        following += [inner("Add", index, 1)] if site.length else []
        return results._replace(carried=[*results.carried, *following]).flat()

    body = nodes.within(nodes.block.nested(site.body.id))
    index = body.block.add_input(parts.iteration.name, DType.I64)
    again = body.block.add_input("again", DType.BOOL)
    may_exit = site.may_exit_early
    fills_with_zeros = may_exit and bool(site.stacks) and not site.length
    running = body.block.add_input("running", DType.BOOL) if fills_with_zeros else None
    carried = [body.block.add_input(t.name, t.info.dtype, t.info.shape) for t in parts.carried]
    carried += [body.block.add_input("size", DType.I64) for _ in found]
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
        inputs = [trips, always, given.condition, *given.carried, *found.values()]
        _, *results = nodes.add("Loop", inputs, [DType.BOOL, *dtypes], body=body.block)
    else:
        condition, *results = trip(body, carried)
        body.finish([condition if may_exit else again, *results], shapes)
        inputs = [trips, given.condition if may_exit else always, *given.carried, *found.values()]
        results = nodes.add("Loop", inputs, dtypes, body=body.block)
    finals, stacks = results[:count], results[len(carried) :]
    found = dict(zip(found, results[count:], strict=False))
    if site.length or (length > 0) is not True:
        # After no trip, a runtime cannot know the open dimensions of a row.
        after = find(nodes, {site.length: found[site.length]}) if site.length else nodes
        stacks = [after.shaped(x, t.info.shape) for x, t in zip(stacks, site.stacks, strict=True)]
    if site.reverse:
        stacks = [nodes.slice(stack, 0, -1, -length - 1, -1) for stack in stacks]
    return [*finals, *stacks], found
