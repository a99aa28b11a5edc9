"""Picks the runs of the trunk that are one computation on different weights."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import groupby, pairwise

from graphc.onnx_import.layers.flow import Flow, Layer, Run

_FEWEST_STEPS = 5
"""Anything shorter reads better where it is used."""
_MOST_SEGMENTS = 16
_MOST_READERS = 4
"""A value with more is read all over the model, as an encoder's is by a decoder."""


def repeated_layers(flow: Flow) -> list[list[Layer]]:
    """Groups of one form, of which no two layers overlap. The items of the model's own lists come
    first. Other modules compete with the runs that only their structure tells."""
    is_taken, groups = [False] * len(flow.trunk), []

    def free(runs: Iterable[Run]) -> list[Run]:
        return [run for run in runs if not any(is_taken[run.start : run.stop])]

    def take(candidates: Iterable[Sequence[Layer]]) -> None:
        for candidate in candidates:
            group = [layer for layer in candidate if free([layer.run])]
            if len(group) > 1 and len(group[0].steps) >= _FEWEST_STEPS:
                groups.append(group)
                for start, stop, _ in (layer.run for layer in group):
                    is_taken[start:stop] = [True] * (stop - start)

    modules = list(_module_runs(flow))
    items = _alike(flow, (run for run in modules if run.module[-1].isdigit()))
    take(sorted(items, key=lambda group: _merit([layer.run for layer in group]), reverse=True))
    named = ([layer.run for layer in group] for group in _alike(flow, free(modules)))
    for runs in sorted([*named, *_repeats(flow, free(_segments(flow)))], key=_merit, reverse=True):
        if len(runs := free(runs)) > 1:
            take(_alike(flow, runs))
    return sorted(groups, key=lambda group: group[0].run.start)


def _merit(runs: Sequence[Run]) -> tuple[float, bool, int]:
    """The steps saved, counted so that many short layers beat few pairs of them. Of two ways to cut
    a chain, the later ends each layer with its norm or activation."""
    first = runs[0]
    return (len(runs) - 1.5) * (first.stop - first.start), bool(first.module), first.start


def _alike(flow: Flow, runs: Iterable[Run]) -> list[list[Layer]]:
    groups: dict[Hashable, list[Layer]] = defaultdict(list)
    # A module may hold nothing but another, and then both have one run.
    for layer in map(flow.layer, {run[:2]: run for run in runs}.values()):
        if any(map(flow.stored, layer.holes)):
            groups[layer.form].append(layer)
    return [sorted(group, key=lambda x: x.run) for group in groups.values() if len(group) > 1]


def _module_runs(flow: Flow) -> Iterator[Run]:
    modules = [flow.module(step) for step in flow.trunk]
    for depth in range(1, max(map(len, modules), default=0) + 1):
        start = 0
        for module, steps in groupby(path[:depth] for path in modules):
            stop = start + len(list(steps))
            if len(module) == depth:
                yield Run(start, stop, module)
            start = stop


def _segments(flow: Flow) -> list[Run]:
    """The trunk, cut wherever nothing reads past a step."""
    cuts, reach = [0], 0
    for at, step in enumerate(flow.trunk):
        if reach <= at:
            cuts.append(at + 1)
        if len(readers := flow.readers[step]) <= _MOST_READERS:
            reach = max([reach, *(flow.positions[reader] for reader in readers)])
    return [Run(*pair) for pair in pairwise(cuts)]


def _repeats(flow: Flow, segments: Sequence[Run]) -> Iterator[list[Run]]:
    """Each sequence of segments that comes more than once."""
    numbers: dict[Hashable, int] = {}
    forms = [numbers.setdefault(flow.layer(run).form, len(numbers)) for run in segments]
    places: dict[tuple[int, ...], list[Run]] = defaultdict(list)
    for first, head in enumerate(segments):
        for last in range(first, min(first + _MOST_SEGMENTS, len(segments))):
            if last > first and segments[last - 1].stop != segments[last].start:
                break
            runs = places[tuple(forms[first : last + 1])]
            if not runs or runs[-1].stop <= head.start:
                runs.append(Run(head.start, segments[last].stop))
    return (runs for runs in places.values() if len(runs) > 1)
