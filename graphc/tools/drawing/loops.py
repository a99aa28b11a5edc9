"""Recognises what the compiler makes of a loop's `while`, `until` and `index`."""

from graphc.tools.drawing.captions import is_used, source_text
from graphc_schema.diagnostics.wording import counted
from graphc_schema.ir.graph import UNBOUNDED
from graphc_schema.ir.op import Op
from graphc_schema.ir.provenance import Role
from graphc_schema.ir.sites import IfSite, LoopSite
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.creation import SIZE
from graphc_schema.ops.elementwise import LOGICAL_AND, LOGICAL_NOT
from graphc_schema.types import Size


def summary(site: LoopSite) -> str:
    words = ["loop"]
    trips = site.static_trips
    if isinstance(trips, Size) or (trips is not None and trips < UNBOUNDED):
        count = f"{trips} trips" if isinstance(trips, Size) else counted(max(trips, 0), "trip")
        words.append("at most " * site.may_exit_early + count)
    return ", ".join(words + ["reversed"] * site.reverse)


def is_sized_count(op: Op) -> bool:
    """Whether it only gives loops the number of trips that their summaries show."""
    if op.definition is not SIZE or op.output.label or op.output in op.graph.results:
        return False
    sites = [reader.site for reader in op.output.consumers]
    return all(isinstance(site, LoopSite) and op.output not in site.inputs[1:] for site in sites)


def is_test(op: Op) -> bool:
    """Whether this is the call that a `while` became, or the branch that guards that call."""
    return any(graph.origin.role in (Role.WHILE, Role.TESTED) for graph in op.called_graphs)


def is_first_test(op: Op) -> bool:
    """The test before the first trip, which is the one that the loop's body shows."""
    sites = [reader.site for tensor in op.outputs for reader in tensor.consumers]
    return is_test(op) and bool(sites) and all(isinstance(site, LoopSite) for site in sites)


def until_of(site: LoopSite) -> Tensor | None:
    """The negation of an `until`, which has the text of the condition that it negates."""
    maker = site.parts.next_condition.producer
    if maker and isinstance(maker.site, IfSite) and is_test(maker):
        maker = maker.site.condition.producer
    if maker and maker.definition is LOGICAL_AND:
        maker = maker.operands[0].producer
    is_until = maker and maker.definition is LOGICAL_NOT and source_text(maker.span)
    return maker.output if maker and is_until else None


def counting_ops(site: LoopSite) -> list[Op]:
    """Those that the compiler added to count trips."""
    readers = site.parts.iteration.consumers
    return [op for op in readers if op.is_elementwise and op.span and op.span == site.op.span]


def shows_index(site: LoopSite) -> bool:
    """A `while` is given the count of trips, whether or not the loop has an `index`."""
    counting, index = counting_ops(site), site.parts.iteration
    if not counting:
        return is_used(index)
    is_read = len(index.consumers) > len(counting)
    return is_read or any(op.output in site.body.outputs for op in counting)
