"""Cuts one batch into the stages of PopART's pipeline.

In each cycle, stage `s` works on the batch that stage 0 had `s` cycles before. A value moves to
another IPU only on its way to a later stage, so the stages follow from the flow of the values. The
way back of a gradient thus gets stages of its own.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from graphc_runtime.backends.ipu.dialect.placement import sources_of, values_read
from graphc_runtime.backends.ipu.dialect.variables import WRITE
from graphc_runtime.backends.onnx.draft import Node, Value
from graphc_schema.ir.op import Placement


class NoPipeline(Exception):
    """Says why the batches must run one after the other."""


class Kept(NamedTuple):
    """A variable, and the place among the nodes of the one that writes it. One that `is_carried`
    changes with each batch."""

    name: str
    ipu: int
    writer: int | None
    is_carried: bool


def stages_of(
    nodes: Sequence[Node], ipus: Sequence[int], variables: dict[Value, Kept]
) -> list[Placement]:
    """An IPU and a stage for each node. Raises `NoPipeline`."""
    followers: list[list[int]] = [[] for _ in nodes]
    for index, sources in enumerate(sources_of(nodes)):
        for source in sources:
            followers[source].append(index)
    for index, node in enumerate(nodes):
        for variable in (variables[value] for value in values_read(node) if value in variables):
            if ipus[index] != variable.ipu:
                both = " and ".join(map(str, sorted([variable.ipu, ipus[index]])))
                raise NoPipeline(f"`{variable.name}` is read on the IPUs {both}")
            if variable.writer is not None:
                followers[index].append(variable.writer)
                followers[variable.writer] += [index] * variable.is_carried
    constant = _constant_nodes(nodes)
    working = [index for index in range(len(nodes)) if index not in constant]
    heights = _heights(working, followers, ipus, len(variables))
    numbers = _numbered({(heights[index], ipus[index]) for index in working})
    places = {at: Placement(ipus[at], numbers[heights[at], ipus[at]]) for at in working}
    if len({place.ipu for place in places.values()}) < 2:
        raise NoPipeline("all its work is on one IPU")
    # PopART may fold these away, and lets no stage be empty.
    for index in sorted(constant, reverse=True):
        readers = [places[follower] for follower in followers[index]] or places.values()
        places[index] = min(readers, key=lambda place: place.pipeline_stage or 0)
    return [places[index] for index in range(len(nodes))]


def _constant_nodes(nodes: Sequence[Node]) -> set[int]:
    indices, values = set(), set[Value]()
    for index, node in enumerate(nodes):
        is_pure = not node.blocks and node.type != WRITE
        if is_pure and all(value.data or value in values for value in values_read(node)):
            indices.add(index)
            values.update(node.outputs)
    return indices


def _heights(
    nodes: Sequence[int], followers: Sequence[Sequence[int]], ipus: Sequence[int], cycles: int
) -> list[int]:
    """The most changes of IPU that can follow each node. So every node runs as late as it can, and
    little waits between stages."""
    heights = [0] * len(ipus)
    for _ in range(cycles + 2):
        before = list(heights)
        for at in reversed(nodes):
            needs = (heights[other] + (ipus[other] != ipus[at]) for other in followers[at])
            heights[at] = max(needs, default=0)
        if heights == before:
            return heights
    raise NoPipeline("a carry passes through several IPUs, so each trip needs all of the last")


def _numbered(groups: Collection[tuple[int, int]]) -> dict[tuple[int, int], int]:
    """The stage of each height and IPU. PopART makes one of neighbours on the same IPU."""
    numbers, stages = {}, list[int]()
    for height in sorted({height for height, _ in groups}, reverse=True):
        ipus = sorted(ipu for own, ipu in groups if own == height)
        for ipu in sorted(ipus, key=lambda ipu: [ipu] != stages[-1:]):
            stages += [ipu] * ([ipu] != stages[-1:])
            numbers[height, ipu] = len(stages) - 1
    return numbers
