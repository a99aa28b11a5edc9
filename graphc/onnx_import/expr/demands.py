"""What a model demands of its sizes.

A demand that only some sizes meet ends the conversion, which starts again with sizes that all do.
So whatever follows a demand may rely on it. One on a size that data decides is left to the run.
"""

from __future__ import annotations

import itertools
import operator
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from contextvars import ContextVar
from functools import reduce

from graphc.onnx_import.expr.found import leave_to_the_run, setting
from graphc.onnx_import.refusals import Unsettled
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.ops.definition import Attrs, Inferred, OpDef, Unsuitable
from graphc_schema.types import Dim, Shape, Size, TensorInfo
from graphc_schema.types.sizes import (
    Condition,
    Formula,
    Truth,
    equal,
    found_in,
    implies,
    is_sized,
    negated,
    replaced,
)
from graphc_schema.types.sizes.proofs import proving, refutations

_known: ContextVar[Truth] = ContextVar("known", default=True)
known = _known.get
"""What the conditions of the branches around a node say of the sizes."""
_asserted: ContextVar[Collection[Formula]] = ContextVar("asserted", default=())


class Unmatched(Exception):
    """An op needs dimensions to be one, and only a run can check that they are."""

    def __init__(self, merged: dict[Size, Dim]) -> None:
        self.merged = merged


def guarded(condition: Truth) -> AbstractContextManager[object]:
    return setting(_known, known() & condition)


def _known_before_a_run() -> Truth:
    if not isinstance(guards := known(), Condition) or not guards.found:
        return guards
    margins = map(guards.sizes.dim, guards.margins)
    return reduce(operator.and_, (x >= 0 for x in margins if not found_in(x)), True)


def asserting(margins: Collection[Formula]) -> AbstractContextManager[object]:
    """The demands with these margins are met by assertions that no proof knows of."""
    return setting(_asserted, margins)


def margins_of(claim: Condition) -> tuple[Formula, ...]:
    return claim.as_premise("", None).margins


def surely(claim: Truth) -> bool:
    return implies(known(), claim)


def one_of(*claims: Truth) -> int | None:
    """Demands one of the claims, an earlier one for choice, and gives its position. None if no
    sizes meet any."""
    for position, claim in enumerate(claims):
        if surely(claim):
            return position
    demands: dict[int, Truth] = {}
    for position, claim in enumerate(claims):
        if (known() & claim) is False:
            continue
        if not (isinstance(claim, Condition) and claim.found):
            demands[position] = negated(_known_before_a_run()) | claim
        elif not demands:
            leave_to_the_run(claim)
            return position
    for position, demand in demands.items():
        if not isinstance(demand, Condition):
            if demand:
                return position
        elif {*margins_of(demand)}.issubset(_asserted.get()):
            return position
    if demands:
        raise Unsettled(*demands.values())
    return None


def holds(claim: Truth) -> bool:
    """Demands it. False if no sizes meet it."""
    return one_of(claim) is not None


def fits(shape: Sequence[Dim], wanted: Sequence[Dim]) -> bool:
    """Demands that two shapes are one."""
    return len(shape) == len(wanted) and all(map(holds, map(equal, shape, wanted)))


def _twins(one: Dim, other: Dim, broadcasts: bool = True) -> tuple[Dim, Dim] | None:
    """Demands that they agree, and gives the pair that is equal then. In ONNX a named dimension
    broadcasts whenever it is 1, and in a spec only if it always is."""
    pairs = [(other, one), *[(other, 1), (one, 1)] * broadcasts]
    way = one_of(*itertools.starmap(equal, pairs))
    return None if way is None else pairs[way]


def _is_found(dim: Dim) -> bool:
    """Of two that are equal, the one that data does not decide says more, and is kept."""
    return bool(found_in(dim))


def broadcast(*shapes: Sequence[Dim]) -> Shape:
    """Demands that the shapes broadcast."""

    def joined(*pair: Dim) -> Dim:
        one, other = sorted(pair, key=_is_found)
        if (twins := _twins(one, other)) is None:
            raise ValueError(f"{' and '.join(str(list(x)) for x in shapes)} do not broadcast")
        return one if twins[0] == other else other

    columns = itertools.zip_longest(*(shape[::-1] for shape in shapes), fillvalue=1)
    return tuple([reduce(joined, column) for column in columns][::-1])


def inferred(definition: OpDef, infos: Sequence[TensorInfo | None], attrs: Attrs) -> Inferred:
    """Demands what the op's rule does. Raises `Unmatched` for operands that must be reshaped."""
    try:
        with refutations() as claims, proving(_known_before_a_run()):
            return definition.infer(infos, attrs)
    except Fault:
        if any(map(holds, claims)):
            return definition.infer(infos, attrs)
        if not (merged := _merged(definition, infos, attrs)):
            raise
    if found_in([*merged.items()]):
        raise Unmatched(merged)
    infos = [info and info.with_shape(replaced(info.shape, merged)) for info in infos]
    return inferred(definition, infos, replaced(attrs, merged))


def _merged(definition: OpDef, infos: Sequence[TensorInfo | None], attrs: Attrs) -> dict[Size, Dim]:
    """Demands that the axes which the op pairs up agree. Gives a size that equals another
    dimension only by a guard or an assertion, with that one."""
    for one, other, broadcasts in _pairs(definition, [info for info in infos if info], attrs):
        twins = _twins(one, other, broadcasts) or ()
        for size, twin in itertools.permutations(twins):
            if isinstance(size, Size):
                return {size: twin}
    return {}


def _pairs(
    definition: OpDef, infos: Sequence[TensorInfo], given: Attrs
) -> Iterator[tuple[Dim, Dim, bool]]:
    """The open dimensions that differ from another of their label, and whether they broadcast."""
    dims: dict[Hashable, list[Dim]] = defaultdict(list)
    # An op that is misused in another way may have no axis map.
    with suppress(Fault, Unsuitable, LookupError, TypeError):
        attrs = {
            item.name: item.read(given.get(item.name, item.default), infos[0])
            for item in definition.attributes
        }
        axes = definition.axes(*(info.shape for info in infos), **attrs)
        for labels, info in zip(axes.operands, infos, strict=False):
            for label, dim in zip(labels, info.shape, strict=False):
                if label not in axes.whole or label not in axes.sizes:
                    dims[label] += [dim, axes.sizes.get(label, dim)]
    for label, own in dims.items():
        for pair in filter(is_sized, itertools.combinations(dict.fromkeys(own), 2)):
            one, other = sorted(pair, key=_is_found)
            yield one, other, axes.broadcasts and label in axes.result
