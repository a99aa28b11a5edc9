"""The way back through a loop with `recompute`, which keeps nothing.

The loop is run again, and keeps the carries of trip `i` in a slot that the lowest set bit of `i`
chooses. The slots then hold every trip whose number is a binary prefix of the last one's. Going
back, each trip's carries are computed from the nearest of those. For `n` trips that takes `log2(n)`
slots, and `n * log2(n) / 2` trips more.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from itertools import compress

from graphc.transforms.copying import replay
from graphc.transforms.reverse.apart import pull
from graphc.transforms.reverse.sweep import Sweep
from graphc.transforms.rules.cotangents import zeros
from graphc_schema.composites.terms import Builder, Term
from graphc_schema.ir.graph import UNBOUNDED
from graphc_schema.ir.sites import LoopSite, TripResults
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.elementwise import BITWISE_AND, REMAINDER
from graphc_schema.ops.indexing import SCATTER, TAKE, along
from graphc_schema.types import DType
from graphc_schema.types.sizes import interval_of

# Modulo each of these, the first `p - 1` powers of 2 differ from each other and from 0.
_SLOT_COUNTS = 3, 5, 11, 13, 19, 29, 37, 53, 67


class _Trips:
    """A loop's trips, one at a time."""

    def __init__(self, build: Builder, site: LoopSite) -> None:
        self._build, self._site = build, site
        most = UNBOUNDED if site.static_trips is None else interval_of(site.static_trips)[1]
        bits = int(min(most, UNBOUNDED)).bit_length()
        self._slots = next(count for count in _SLOT_COUNTS if count > bits)

    def row(self, x: Term, index: Term) -> Term:
        return x.apply(TAKE, x.shape[0] - 1 - index if self._site.reverse else index, axis=0)

    def make(self, index: Term, carries: Sequence[Term]) -> TripResults[Term]:
        build, site = self._build, self._site
        rows = [self.row(Term(build, scan), index) for scan in site.scanned]
        fixed = [Term(build, tensor) for tensor in site.fixed]
        arguments = build.tensors([index, build.scalar(True, DType.BOOL), *carries, *rows, *fixed])
        given = dict(zip(site.body.inputs, arguments, strict=True))
        results = replay(site.body, build.graph, given, site.body.outputs).all(site.body.outputs)
        return site.group_results(Term(build, tensor) for tensor in results)

    def empty_slots(self) -> list[Term]:
        infos = (tensor.info for tensor in self._site.carried)
        return [zeros(self._build, x.with_shape((self._slots, *x.shape))) for x in infos]

    def keep(self, slots: Iterable[Term], index: Term, carries: Iterable[Term]) -> list[Term]:
        at, pairs = self._slot(index), zip(slots, carries, strict=True)
        return [own.apply(SCATTER, x, at, pattern=along(own.info, 0, None)) for own, x in pairs]

    def kept(self, slots: Iterable[Term], index: Term) -> list[Term]:
        at = self._slot(index)
        return [own.apply(TAKE, at, axis=0) for own in slots]

    def _slot(self, index: Term) -> Term:
        return index.apply(BITWISE_AND, -index).apply(REMAINDER, self._slots)


def differentiate_from_checkpoints(
    sweep: Sweep, site: LoopSite, seeded: Sequence[int], reached: Collection[int]
) -> None:
    build, count = sweep.builder(site.op), len(site.carried)
    trips, positions = _Trips(build, site), site.group_inputs(range(len(site.inputs)))
    # A carry may start as a constant, and become active on a later trip.
    carries = zip(positions.carried, site.finals, strict=True)
    passes = [at in reached and sweep.is_active(final) for at, final in carries]
    steady = [site.inputs[at] for at in (*positions.scanned, *positions.fixed) if at in reached]
    # One tensor may be given several times.
    summed = list({sweep.tape.origin(x): x for x in steady if sweep.is_active(x)}.values())
    stacks = {
        at: sweep.gradient(stack, build)
        for at, stack in enumerate(site.stacks)
        if count + at in seeded
    }

    def there(index: Term, goes_on: Term, made: Term, *rest: Term) -> list[Term]:
        trip = trips.make(index, rest[:count])
        slots = trips.keep(rest[count:], index, rest[:count])
        return [trip.condition, index + 1, *trip.carried, *slots]

    start = [Term(build, site.condition), build.scalar(0, DType.I64)]
    start += [*(Term(build, x) for x in site.carried), *trips.empty_slots()]
    _, made, *rest = build.loop(Term(build, site.trips), start, there, lambda goes_on, *_: goes_on)

    def back(step: Term, *state: Term) -> list[Term]:
        slots, gradients = state[:count], state[count:]
        index = made - 1 - step
        nearest = index.apply(BITWISE_AND, index + 1)

        def advance(step: Term, *state: Term) -> list[Term]:
            carries = trips.make(nearest + step, state[:count]).carried
            return [*carries, *trips.keep(state[count:], nearest + step + 1, carries)]

        now = build.loop(index - nearest, [*trips.kept(slots, nearest), *slots], advance)
        first = len(build.graph.ops)
        trip = trips.make(index, now[:count])
        ops = build.graph.ops[first:]
        of_carries, sums = gradients[: sum(passes)], gradients[sum(passes) :]
        ends = [*compress(trip.carried, passes), *(trip.stacked[at] for at in stacks)]
        seeds = [*of_carries, *(trips.row(stack, index) for stack in stacks.values())]
        wanted: dict[Tensor, Term | None] = dict.fromkeys(
            build.tensors(compress(now[:count], passes))
        )
        wanted |= zip(build.tensors(Term(build, x) for x in summed), sums, strict=True)
        pulled = pull(sweep, build, ops, zip(build.tensors(ends), seeds, strict=True), wanted)
        return [*now[count:], *pulled]

    gradients = [sweep.gradient(final, build) for final in compress(site.finals, passes)]
    gradients += [sweep.take(tensor, build) for tensor in summed]
    results = build.loop(made, [*rest[count:], *gradients], back)[count:]
    for tensor, result in zip([*compress(site.carried, passes), *summed], results, strict=True):
        if sweep.is_active(tensor):
            sweep.add(tensor, result)
