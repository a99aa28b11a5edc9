"""What can be told of a loop's trips from its IR: how many, how costly, and whether independent."""

from __future__ import annotations

from graphc_runtime import thresholds
from graphc_runtime.backends.native.kernels.amounts import (
    Amount,
    amount,
    choose,
    least,
    most,
    pieces,
    total,
)
from graphc_runtime.backends.native.kernels.kernel import Machine
from graphc_schema.ir.graph import Graph, callees_first
from graphc_schema.ir.op import Op
from graphc_schema.ir.sites import CallSite, IfSite, LoopSite
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.definition import Trait
from graphc_schema.ops.elementwise import ADD

_GUESSED_TRIPS = 100
# Past this, the kernels of one trip have enough to share out by themselves.
_MOST_WORK_OF_A_SHARED_TRIP = 1 << 24


def is_per_replica(op: Op) -> bool:
    """Such an op is left to the host, on the replica's own thread."""
    return Trait.PER_REPLICA in op.definition.traits


def likely_trips(site: LoopSite) -> Amount:
    """0 only if the loop surely makes none. A count that was folded may be negative."""
    if site.static_trips is None:
        return _GUESSED_TRIPS
    trips = most(0, site.static_trips)
    return least(trips, _GUESSED_TRIPS) if site.may_exit_early else trips


def op_work(op: Op) -> Amount:
    """As `Op.work`, at the sizes of each run."""
    return total(map(amount, op.work_terms))


def work_of(graph: Graph) -> Amount:
    """In elementwise steps. A call that was not inlined is too large to look into."""

    def work(op: Op) -> Amount:
        match op.site:
            case None:
                return 0 if op.is_view else op_work(op)
            case LoopSite():
                return likely_trips(op.site) * work_of(op.site.body)
            case IfSite():
                then, otherwise = map(work_of, op.called_graphs)
                guard = op.site.condition.formula
                return most(then, otherwise) if guard is None else choose(guard, then, otherwise)
            case CallSite():
                return _MOST_WORK_OF_A_SHARED_TRIP

    return total(map(work, graph.ops))


def worth_sharing_trips(site: LoopSite, machine: Machine) -> Amount:
    work, trips, threads = work_of(site.body), likely_trips(site), machine.threads
    ops = [op for graph in callees_first(site.body) for op in graph.ops if not op.site]
    idle, largest = pieces(trips, threads) * threads - trips, most(0, *map(op_work, ops))
    has_inner_loop = any(isinstance(inner, LoopSite) for inner in site.body.sites)
    return least(
        threads > 1,
        trips >= 2 * threads,
        work < _MOST_WORK_OF_A_SHARED_TRIP,
        most(8 * idle <= trips, largest < thresholds.LEAST_WORK_TO_SHARE_TRIPS // 2),
        (has_inner_loop and site.static_trips is None)
        or trips * work >= thresholds.LEAST_WORK_TO_SHARE_TRIPS,
    )


def independent_trips(site: LoopSite) -> list[int] | None:
    """The carries that sum integers, if nothing else links the trips."""
    ops = (op for graph in callees_first(site.body) for op in graph.ops)
    if site.may_exit_early or any(map(is_per_replica, ops)):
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
