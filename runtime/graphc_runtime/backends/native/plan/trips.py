"""What can be told of a loop's trips from its IR: how many, how costly, and whether independent."""

from __future__ import annotations

from graphc_runtime import thresholds
from graphc_runtime.backends.native.emitters import needs_numpy
from graphc_runtime.backends.native.kernels.kernel import Machine
from graphc_schema.ir.graph import Graph, callees_first
from graphc_schema.ir.sites import CallSite, IfSite, LoopSite
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.elementwise import ADD

_GUESSED_TRIPS = 100
# Past this, the kernels of one trip have enough to share out by themselves.
_MOST_WORK_OF_A_SHARED_TRIP = 1 << 24


def likely_trips(site: LoopSite) -> int:
    """0 only if the loop surely makes none. A count that was folded may be negative."""
    if site.static_trips is None:
        return _GUESSED_TRIPS
    trips = max(0, site.static_trips)
    return min(trips, _GUESSED_TRIPS) if site.may_exit_early else trips


def work_of(graph: Graph) -> int:
    """In elementwise steps. A call that was not inlined is too large to look into."""
    total = 0
    for op in graph.ops:
        match op.site:
            case None:
                total += 0 if op.is_view else op.work
            case LoopSite():
                total += likely_trips(op.site) * work_of(op.site.body)
            case IfSite():
                total += max(map(work_of, op.called_graphs))
            case CallSite():
                total += _MOST_WORK_OF_A_SHARED_TRIP
    return total


def independent_trips(site: LoopSite, machine: Machine) -> list[int] | None:
    """The carries that sum integers, if the trips are worth sharing and nothing else links them."""
    work, trips = work_of(site.body), likely_trips(site)
    if site.may_exit_early or trips < 2 * machine.threads or work >= _MOST_WORK_OF_A_SHARED_TRIP:
        return None
    idle = -trips % machine.threads
    ops = [op for graph in callees_first(site.body) for op in graph.ops if not op.site]
    if 8 * idle > trips and any(op.work >= thresholds.LEAST_WORK_TO_SHARE_TRIPS // 2 for op in ops):
        return None
    has_inner_loop = any(isinstance(inner, LoopSite) for inner in site.body.sites)
    if trips * work < thresholds.LEAST_WORK_TO_SHARE_TRIPS and not (
        has_inner_loop and site.static_trips is None
    ):
        return None
    if any(map(needs_numpy, ops)):
        return None
    sums, results = [], site.body.outputs
    for number, (carry, following) in enumerate(
        zip(site.parts.carried, site.parts.next_carried, strict=True)
    ):
        if carry in results:
            return None
        if carry.consumers:
            if not _only_adds(carry, following) or results.count(following) > 1:
                return None
            sums.append(number)
    return sums


def _only_adds(carry: Tensor, following: Tensor) -> bool:
    op = following.producer
    if carry.info.size != 1 or not carry.info.dtype.is_integer or following.consumers:
        return False
    return (
        op is not None
        and carry.consumers == [op]
        and op.definition is ADD
        and op.operands.count(carry) == 1
    )
