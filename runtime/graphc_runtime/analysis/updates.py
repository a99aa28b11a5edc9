"""Which variables a run changes only in a small part, so that it had better not copy them."""

import math
from typing import NamedTuple

from graphc_schema.ir.module import Ir
from graphc_schema.ir.op import Op
from graphc_schema.ir.sites import IfSite, LoopSite
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.definition import Trait
from graphc_schema.ops.indexing import DYNAMIC_UPDATE, SCATTER_ADD, selection
from graphc_schema.ops.shaping import RESHAPE
from graphc_schema.types import Dim
from graphc_schema.types.sizes import interval_of

# A smaller one is copied in less time than it takes to look after a journal.
SMALLEST_BYTES = 32 << 10
MOST_CHANGED_SHARE = 1 / 4


class _Lineage(NamedTuple):
    """How a tensor comes from its `origin`: by which `steps`, and with how many elements written.
    A count that only a run knows is taken to be low."""

    origin: Tensor
    steps: set[Tensor]
    written: int


def partial_updates(ir: Ir) -> dict[Tensor, set[Tensor]]:
    """For each such variable, its later values, also within branches and loops."""
    found = {}
    for variable, new in ir.main.updates.items():
        if variable.info.fixed_nbytes >= SMALLEST_BYTES:
            origin, steps, written = _lineage(new)
            if origin is variable and 0 < written <= MOST_CHANGED_SHARE * new.info.typical_size:
                found[variable] = steps
    return found


def _lineage(tensor: Tensor) -> _Lineage:
    steps, written = set(), 0
    while tensor.producer and (step := _step(tensor, tensor.producer)):
        steps |= {tensor, *step.steps}
        tensor, written = step.origin, written + step.written
    return _Lineage(tensor, steps, written)


def _step(tensor: Tensor, op: Op) -> _Lineage | None:
    if isinstance(op.site, LoopSite):
        return _through_loop(tensor, op.site)
    if isinstance(op.site, IfSite):
        return _through_branches(tensor, op.site)
    if op.definition is RESHAPE:
        return _Lineage(op.operands[0], set(), 0)
    if Trait.UPDATE not in op.definition.traits:
        return None
    x, value, *indices = (operand.info for operand in op.operands)
    # Halves that may be added to twice are all widened, so as to round once.
    if op.definition is SCATTER_ADD and x.dtype.is_half and any(i.shape for i in indices):
        return None
    part = value if op.definition is DYNAMIC_UPDATE else selection(x, *indices, **op.attrs)
    return _Lineage(op.operands[0], set(), math.prod(map(_lowest, part.shape)))


def _lowest(count: Dim) -> int:
    return max(1, int(interval_of(count)[0]))


def _through_loop(tensor: Tensor, site: LoopSite) -> _Lineage | None:
    if tensor not in site.finals or site.resized:
        return None
    at, parts = site.finals.index(tensor), site.parts
    origin, steps, written = _lineage(parts.next_carried[at])
    if origin is not parts.carried[at]:
        return None
    trips = 1 if site.may_exit_early else _lowest(site.static_trips or 1)
    return _Lineage(site.carried[at], steps, trips * written)


def _through_branches(tensor: Tensor, site: IfSite) -> _Lineage | None:
    """The other branch may give something else, as one that clears a cache does."""
    ways = []
    for branch in range(len(site.called_graphs)):
        inner = _lineage(next(own for own, outer in site.returns(branch) if outer is tensor))
        if outer := dict(site.bindings(branch)).get(inner.origin):
            ways.append(inner._replace(origin=outer))
    if not ways:
        return None
    best = max(ways, key=lambda way: (way.written, not way.origin.has_data))
    same = (way.steps for way in ways if way.origin is best.origin)
    return best._replace(steps=set[Tensor]().union(*same))
