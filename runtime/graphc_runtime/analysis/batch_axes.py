"""Which axes of a program's outputs stem from the first axis of some inputs.

A fixed batch may be as long as another axis by luck, so the lengths alone cannot tell.
"""

from collections.abc import Collection, Sequence
from typing import TypeAlias

from graphc_schema.ir.graph import Graph
from graphc_schema.ir.op import Op
from graphc_schema.ir.sites import LoopSite
from graphc_schema.ir.tensor import Tensor
from graphc_schema.types import Dim

_Axes: TypeAlias = frozenset[int]
_NONE: _Axes = frozenset()
_FIRST: _Axes = frozenset([0])


def batch_axes(main: Graph, batched: Collection[Tensor]) -> list[_Axes]:
    """For each output. The inputs that are `batched` have first axes of one length."""
    tracer = _Tracer(next(iter(batched)).info.shape[0])
    return tracer.through(main, [_FIRST if x in batched else _NONE for x in main.inputs])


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
        return [self._of_primitive(op, taken, output) for output in op.outputs]

    def _of_loop(self, site: LoopSite, taken: Sequence[_Axes]) -> list[_Axes]:
        inputs = site.group_inputs(taken)
        walks_batch = any(0 in axes for axes in inputs.scanned) or (
            site.static_trips == self._length and not inputs.scanned
        )
        rows = tuple(frozenset(axis - 1 for axis in axes if axis) for axes in inputs.scanned)
        inputs = inputs._replace(scanned=rows)
        while True:
            trip = site.group_results(self.through(site.body, inputs.flat()))
            carried = tuple(map(_NONE.union, inputs.carried, trip.carried))
            if carried == inputs.carried:
                break
            inputs = inputs._replace(carried=carried)
        stacks = [frozenset(axis + 1 for axis in axes) for axes in trip.stacked]
        return [*carried, *(axes or (_FIRST if walks_batch else _NONE) for axes in stacks)]

    def _of_primitive(self, op: Op, taken: Sequence[_Axes], output: Tensor) -> _Axes:
        found = op.axes
        labels = {
            own[axis] for own, axes in zip(found.operands, taken, strict=True) for axis in axes
        }
        fitting = [axis for axis, size in enumerate(output.info.shape) if size == self._length]
        label_at = dict(enumerate(found.result))
        kept = [axis for axis in fitting if label_at.get(axis) in labels]
        # An op that does not say where an axis goes, as `reshape`, is taken to keep it in front.
        if not kept and not labels.isdisjoint(found.whole):
            kept = [x for x in fitting[:1] if x not in label_at or label_at[x] in found.whole]
        return frozenset(kept)
