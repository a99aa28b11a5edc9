"""What a rule demands of sizes, and the proof that it gets it.

A rule asks `granted(k <= length)`. While the compiler or the verifier is `proving`, that must hold
for every size at which the op can run. Otherwise the op is a copy or a part of one that has been
proved, and the demand is taken on trust. One on a size that data decides is left to the run.
"""

from __future__ import annotations

import bisect
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.specs.sizing import DECIDED_BY_DATA, failing_for, unproved
from graphc_schema.types.sizes.symbolic import Condition, Dim, Size, Truth, equal, implies, negated

_LARGEST_ADVISED_BOUND = 1 << 32


class _Proof(NamedTuple):
    known: Truth
    doubts: list[Condition]
    needs_witness: bool
    deferred: list[Condition]


_proof: ContextVar[_Proof | None] = ContextVar("proof", default=None)
_refutations: ContextVar[list[Truth] | None] = ContextVar("refutations", default=None)


def is_left_to_the_run(known: Truth, claim: Truth) -> bool:
    return isinstance(claim, Condition) and bool(claim.found) and (known & claim) is not False


def granted(demand: Truth) -> bool:
    if not isinstance(demand, Condition):
        return demand
    if (proof := _proof.get()) is None or implies(proof.known, demand):
        return True
    if is_left_to_the_run(proof.known, demand):
        proof.deferred.append(demand)
        return True
    if proof.needs_witness and witness(proof.known, demand) is None:
        return True
    proof.doubts.append(demand)
    return False


@contextmanager
def proving(known: Truth, *, needs_witness: bool = False) -> Iterator[list[Condition]]:
    """`known` is what the guards around an op say. A fault that follows from a refused demand is
    given its witness. With `needs_witness`, a demand that has none is granted. Gives the demands
    that the run must check."""
    proof = _Proof(known, [], needs_witness, [])
    token = _proof.set(proof)
    try:
        yield proof.deferred
    except Fault as fault:
        if proof.doubts:
            fault.reword(refuted(fault, known, proof.doubts[-1]))
        raise
    finally:
        _proof.reset(token)


@contextmanager
def refutations() -> Iterator[list[Truth]]:
    """Collects what would settle each claim that is `refuted`, for a caller that can narrow the
    sizes itself. No witness or way out is then looked for."""
    token = _refutations.set(claims := list[Truth]())
    try:
        yield claims
    finally:
        _refutations.reset(token)


def witness(known: Truth, claim: Condition) -> dict[str, int] | None:
    """The least sizes at which the claim fails, if any can be found."""
    around = known.margins if isinstance(known, Condition) else ()
    found = (claim.sizes.least((*around, -margin - 1)) for margin in claim.margins)
    return min(filter(None, found), key=lambda sizes: [*sizes.values()], default=None)


def refuted(
    fault: Fault, known: Truth, claim: Truth, sizes: Mapping[str, int] | None = None
) -> Fault:
    """The fault of a claim that does not follow from what is known, with sizes for which it fails
    and with the way out."""
    if not isinstance(claim, Condition):
        return failing_for(fault, sizes, None) if sizes else fault
    if claim.found:
        return fault.helping(DECIDED_BY_DATA)
    if (claims := _refutations.get()) is not None:
        claims.append(negated(known) | claim)
        return fault
    if (sizes := sizes or witness(known, claim)) is None:
        return unproved(claim.text, fault.diagnostic.message).at(fault.diagnostic.span)
    return failing_for(fault, sizes, _way_out(known, claim))


def _way_out(known: Truth, claim: Condition) -> str | None:
    if (possible := known & claim) is False:
        return None
    if any(implies(possible, claim.sizes[name] <= 0) for name in claim.names):
        return None  # nobody wants a size that can only be 0
    for name in claim.names:
        size, bounds = claim.sizes[name], claim.sizes.bounds[name]
        multiple = math.lcm(bounds.multiple_of, claim.sizes.theory.period(claim.margins))
        for key, value, narrowed in _narrowings(size, multiple, known, claim):
            if (narrowed & possible) is not False and implies(known & narrowed, claim):
                return f"give the size `{name}` `{key}: {value}`"
    return f"if it always holds, say so in the main graph: `assert: [{claim}]`"


def _narrowings(
    size: Dim, multiple: int, known: Truth, claim: Condition
) -> Iterator[tuple[str, int, Truth]]:
    """The loosest of each kind that could settle a claim."""
    top = min(size.interval[1], _LARGEST_ADVISED_BOUND) if isinstance(size, Size) else size
    if least := _first(lambda low: implies(known & (size >= low), claim), top):
        yield "min", least, size >= least
    yield "multiple_of", multiple, equal(size % multiple, 0)
    if past := _first(lambda high: not implies(known & (size <= high), claim), top):
        yield "max", past - 1, size <= past - 1


def _first(holds: Callable[[int], bool], top: int) -> int | None:
    """Where a test starts to hold. Bounds are mostly small, so the search goes up from 0."""
    if not holds(top):
        return None
    high = next((1 << bits for bits in range(top.bit_length()) if holds(1 << bits)), top)
    return bisect.bisect(range(high), False, key=holds)
