"""Which axes of a program's outputs stem from the first axis of some inputs.

A fixed batch may be as long as another axis by luck, so the lengths alone cannot tell.
"""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple, TypeAlias

from graphc_schema.ir.graph import Graph
from graphc_schema.ir.op import Op
from graphc_schema.ir.sites import LoopSite
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.shaping import RESHAPE
from graphc_schema.types import Dim
from graphc_schema.types.sizes import typical


class _Place(NamedTuple):
    """Where the batch is. A reshape may have merged it with other axes for a while."""

    axis: int
    step: int = 1
    """Along that axis, from one row of the batch to the next."""


_Axes: TypeAlias = frozenset[_Place]
_NONE: _Axes = frozenset()
_FIRST: _Axes = frozenset([_Place(0)])


def batch_axes(main: Graph, batched: Collection[Tensor]) -> list[set[int]]:
    """For each output. The inputs that are `batched` have first axes of one length."""
    length = next(iter(batched)).info.shape[0]
    found = _Tracer(length).through(main, [_FIRST if x in batched else _NONE for x in main.inputs])
    return [
        {axis for axis, _ in places if output.info.shape[axis] == length}
        for output, places in zip(main.outputs, found, strict=True)
    ]


class _Tracer:
    def __init__(self, length: Dim) -> None:
        self._length = length
        self._known: dict[tuple[Graph, tuple[_Axes, ...]], list[_Axes]] = {}

    def through(self, graph: Graph, given: Sequence[_Axes]) -> list[_Axes]:
        if (key := (graph, tuple(given))) not in self._known:
            axes = dict(zip(graph.inputs, given, strict=True))
            for op in graph.ops:
                if any(taken := [axes.get(x, _NONE) for x in op.operands]):
                    axes.update(zip(op.outputs, self._results(op, taken), strict=True))
            self._known[key] = [axes.get(x, _NONE) for x in graph.outputs]
        return self._known[key]

    def _results(self, op: Op, taken: Sequence[_Axes]) -> list[_Axes]:
        if isinstance(op.site, LoopSite):
            return self._of_loop(op.site, taken)
        if op.site:
            branches = [
                self.through(graph, [taken[at] for at in op.site.argument_indices(branch)])
                for branch, graph in enumerate(op.called_graphs)
            ]
            return [_NONE.union(*axes) for axes in zip(*branches, strict=True)]
        if op.definition is RESHAPE:
            return [_NONE.union(*(self._reshaped(place, op) for place in taken[0]))]
        return [self._of_primitive(op, taken, output) for output in op.outputs]

    def _of_loop(self, site: LoopSite, taken: Sequence[_Axes]) -> list[_Axes]:
        inputs = site.group_inputs(taken)
        walks_batch = any(axes >= _FIRST for axes in inputs.scanned) or (
            site.static_trips == self._length and not inputs.scanned
        )
        rows = tuple(_moved(axes, -1) for axes in inputs.scanned)
        inputs = inputs._replace(scanned=rows)
        while True:
            trip = site.group_results(self.through(site.body, inputs.flat()))
            carried = tuple(map(_NONE.union, inputs.carried, trip.carried))
            if carried == inputs.carried:
                break
            inputs = inputs._replace(carried=carried)
        stacks = [_moved(axes, 1) for axes in trip.stacked]
        return [*carried, *(axes or (_FIRST if walks_batch else _NONE) for axes in stacks)]

    def _reshaped(self, place: _Place, op: Op) -> _Axes:
        old, new = ([*map(typical, x.info.shape)] for x in (op.operands[0], op.output))
        stride = place.step * math.prod(old[place.axis + 1 :])
        # A batch of one row fits anywhere, and then the shortest axis is the likeliest.
        for size, axis in sorted((size, axis) for axis, size in enumerate(new) if all(new)):
            step, rest = divmod(stride, math.prod(new[axis + 1 :]))
            if step and not rest and size % (step * typical(self._length)) == 0:
                return frozenset([_Place(axis, step)])
        return _NONE

    def _of_primitive(self, op: Op, taken: Sequence[_Axes], output: Tensor) -> _Axes:
        found, shape = op.axes, output.info.shape
        steps = {
            (own[axis], operand.info.shape[axis]): step
            for own, operand, axes in zip(found.operands, op.operands, taken, strict=True)
            for axis, step in axes
        }
        label_at = dict(enumerate(found.result))
        keys = [(label_at.get(axis), size) for axis, size in enumerate(shape)]
        kept = [_Place(axis, steps[key]) for axis, key in enumerate(keys) if key in steps]
        # An op that does not say where an axis goes is taken to keep it in front.
        for (label, length), step in steps.items():
            if not kept and label in found.whole and length in shape:
                axis = shape.index(length)
                if axis not in label_at or label_at[axis] in found.whole:
                    kept = [_Place(axis, step)]
        return frozenset(kept)


def _moved(places: _Axes, by: int) -> _Axes:
    return frozenset(_Place(axis + by, step) for axis, step in places if axis + by >= 0)
