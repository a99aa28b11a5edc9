"""One loop for several stores of the same shape, as for the moments and weights of an optimiser.
What one of them reads of another then stays in a register."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import cast

from graphc_runtime import thresholds
from graphc_runtime.backends.native.emit.builder import Builder, Stored
from graphc_runtime.backends.native.fusion.groups import Group, home_of, may_overlap, places_written
from graphc_runtime.backends.native.kernels.amounts import likely
from graphc_runtime.backends.native.kernels.buffers import Buffer
from graphc_runtime.backends.native.kernels.formulas import TOGETHER
from graphc_runtime.backends.native.kernels.values import (
    Apply,
    Load,
    Node,
    Value,
    loads_in,
    nodes_in,
    operands_of,
    with_loads,
)
from graphc_schema.types import Shape

_MOST_NODES = 160
_MOST_RESULTS = 24


def _together(outputs: Mapping[Load, Node], shape: Shape) -> Value:
    """Places and their values in turn, so that a view of it moves them all."""
    nodes = tuple(itertools.chain(*outputs.items()))
    return Value(Apply(TOGETHER, nodes[-1].dtype, nodes), shape)


def _outputs_in(value: Value) -> dict[Load, Node]:
    nodes = operands_of(value.node)
    return dict(zip(cast(Sequence[Load], nodes[::2]), nodes[1::2], strict=True))


def _is_same_place(one: Load, other: Load) -> bool:
    homes = [load.buffer and home_of(load.buffer) for load in (one, other)]
    return homes[0] is homes[1] and one[1:] == other[1:]


def _stay_in_step(places: Collection[Load], loads: Collection[Load]) -> bool:
    return all(
        _is_same_place(place, load)
        for place, load in itertools.product(places, loads)
        if place.buffer and load.buffer and may_overlap(place.buffer, load.buffer)
    )


def _is_plain(stored: Stored) -> bool:
    target = stored.target
    is_whole = not target.load.lookup and target.load.distinct(target.shape) == target.shape
    # Straight-line code does better on what is small and has only short axes.
    longest, size = max(map(likely, (1, *target.shape))), likely(target.size)
    is_long = longest > thresholds.LONGEST_UNMERGED or size > thresholds.LONGEST_UNMERGED**2
    return is_whole and is_long and not stored.reduction and len(places_written(stored)) == 1


class _Merged(Group):
    def __init__(self, first: Stored) -> None:
        self._all = _together({first.target.load: first.source.node}, first.target.shape)
        self._count = 1

    def join(self, stored: Stored) -> bool:
        if not _is_plain(stored) or stored.target.size != self._all.size:
            return False
        new = _together({stored.target.load: stored.source.node}, stored.target.shape)
        old, same = self._all, new.reshaped(self._all.shape)
        if same:
            new = same
        elif finer := old.reshaped(new.shape):
            old = finer
        else:
            return False
        outputs, [(place, node)] = _outputs_in(old), _outputs_in(new).items()
        earlier, later = loads_in(old.node), loads_in(new.node)
        streams = {x.buffer for x in earlier if x.buffer and x.distinct(old.shape) == old.shape}
        dense_axes = {tuple(stride == 1 for stride in x.strides) for x in (place, *outputs)}
        # In one loop with what makes its indices, too few gathers would be under way at once.
        indices = (x for load in later if load.lookup for x in loads_in(load.lookup))
        if any(_is_same_place(at, x) for x in indices for at in outputs) or not (
            any(load.buffer in streams for load in later)
            and len(dense_axes) == 1
            and len(outputs) < _MOST_RESULTS
            and len({*nodes_in(old.node), *nodes_in(node)}) <= _MOST_NODES
            and _stay_in_step(outputs, later)
            and _stay_in_step([place], earlier)
        ):
            return False

        def forwarded(load: Load) -> Node:
            return next((x for at, x in outputs.items() if _is_same_place(at, load)), load)

        kept = {at: x for at, x in outputs.items() if not _is_same_place(at, place)}
        self._all = _together(kept | {place: with_loads(node, forwarded)}, old.shape)
        self._count += 1
        return True

    @cached_property
    def merit(self) -> tuple[int, ...] | None:
        return (self._count,) if self._count > 1 else None

    def write(self, build: Builder, private: Collection[Buffer]) -> None:
        """The narrowest result comes last, so that a step fills a vector of each."""
        needed = [pair for pair in _outputs_in(self._all).items() if pair[0].buffer not in private]
        if not needed:
            return
        *others, (target, node) = sorted(needed, key=lambda pair: -pair[0].dtype.itemsize)
        if others:
            node = Apply(TOGETHER, node.dtype, (*itertools.chain(*others), node))
        build.store(Value(target, self._all.shape), Value(node, self._all.shape))


def merged_from(first: Stored) -> Iterator[Group]:
    if _is_plain(first):
        yield _Merged(first)
