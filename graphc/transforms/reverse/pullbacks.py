"""The way back through one graph, as a graph of its own."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple, cast

from graphc.transforms.copying import replay, unstaged
from graphc.transforms.reverse.sweep import Sweep
from graphc.transforms.rules.cotangents import total
from graphc.transforms.state import Tape
from graphc_schema.composites.terms import Builder, Term
from graphc_schema.ir.findings import Findings
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.op import Op
from graphc_schema.ir.provenance import Role
from graphc_schema.ir.rewriter import Copy
from graphc_schema.ir.sites import BodyParts
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.definition import Trait
from graphc_schema.ops.indexing import GATHER
from graphc_schema.types.sizes import maximum

_MOST_RECOMPUTED = 8


class Request(NamedTuple):
    seeded: Sequence[Tensor]
    """The outputs whose gradients it takes."""
    wanted: Sequence[Sequence[Tensor]]
    """It gives a gradient for each group of inputs: the sum of theirs."""
    accumulated: Sequence[Tensor]
    """Those of the wanted inputs for which it also takes a sum so far, to add to."""
    loop: BodyParts | None = None


class Pullback(NamedTuple):
    """`graph` takes the seeds, the sums so far, and the `saved` tensors of the original graph."""

    graph: Graph
    saved: Sequence[Tensor]


def pullback(outer: Sweep, forward: Graph, request: Request, site: Op) -> Pullback:
    """Sites in `forward` gain outputs, so it must be a copy that nothing else uses."""
    graph = forward.ir.derive_graph(forward, Role.BACKWARD)
    saving, given = _Saving(forward, graph, request.loop), [*request.seeded, *request.accumulated]
    seeds, ops, wanted = (
        [graph.add_derived_input("d.", x) for x in given],
        forward.ops,
        request.wanted,
    )
    if Findings().found_within(forward):
        # What has a size of the graph's own cannot leave it, and is computed again.
        copy = replay(forward, graph, {x: saving[x] for x in forward.inputs}, request.seeded)
        given, *wanted = ([copy.mapping.get(x, x) for x in each] for each in (given, *wanted))
        ops = graph.ops
    sweep = outer.nested(Tape(graph, saving.use), ops := list(ops), itertools.chain(*wanted))
    build = sweep.builder(site)
    for tensor, seed in zip(given, seeds, strict=True):
        sweep.add(tensor, Term(build, seed))
    sweep.run(ops)
    for group in wanted:
        parts = [sweep.gradient(tensor, build) for tensor in group]
        graph.add_output(total(build, group[0].info, parts).tensor)
    return Pullback(graph, saving.saved)


class _Saving(Copy):
    """A value of the way there is computed again if that is cheap, and needs nothing more to be
    saved. In a loop, so is whatever is the same on every trip: it will be hoisted, not stacked."""

    def __init__(self, forward: Graph, graph: Graph, loop: BodyParts | None) -> None:
        super().__init__(forward, graph)
        self.saved: list[Tensor] = []
        self._is_loop = loop is not None
        self._free = {*loop.rows, *loop.fixed} if loop else set(forward.inputs)
        self._invariant = set(loop.fixed if loop else ())
        for op in forward.ops:
            if _can_repeat(op) and all(
                x.is_constant_or_size or x in self._invariant for x in op.operands
            ):
                self._invariant.update(op.outputs)

    def use(self, tensor: Tensor) -> Tensor:
        if tensor.graph is self.target:
            return tensor
        for needed in self._to_compute(tensor):
            old = cast(Op, needed.producer)
            new = self.add_like(old)
            new.stand_in_for(unstaged(old))
            self.mapping[needed] = new.output
        return self[tensor]

    def __getitem__(self, tensor: Tensor) -> Tensor:
        if tensor not in self.mapping and not tensor.is_constant_or_size:
            self.saved.append(kept := _valid_everywhere(tensor))
            own = self.target.add_input_like(kept)
            if kept is not tensor:
                build = Builder(self.target, unstaged(cast(Op, tensor.producer)), {})
                own = Term(build, own).reshape(tensor.info.shape).tensor
            self.mapping[tensor] = own
        return super().__getitem__(tensor)

    def _to_compute(self, root: Tensor) -> list[Tensor]:
        """In order, the tensors to compute for the root; none if it is better saved."""
        found: set[Tensor] = set()
        pending, saved_size = [root], 0
        while pending:
            tensor = pending.pop()
            is_at_hand = (
                tensor.is_constant_or_size or tensor in self.mapping or tensor in self._free
            )
            if is_at_hand or tensor in found:
                continue
            if self._is_cheap(tensor) and (
                len(found) < _MOST_RECOMPUTED or tensor in self._invariant
            ):
                found.add(tensor)
                pending += cast(Op, tensor.producer).operands
            else:
                saved_size += tensor.info.typical_size
                if saved_size >= root.info.typical_size:
                    return []
        return sorted(found, key=lambda tensor: cast(Op, tensor.producer).id)

    def _is_cheap(self, tensor: Tensor) -> bool:
        op = tensor.producer
        if op is None or not _can_repeat(op):
            return False
        if tensor in self._invariant:
            return True
        # Outside a loop's body, an input may still be a large carry of a loop further out.
        size = tensor.info.typical_size
        if not self._is_loop and any(x.info.typical_size > size for x in op.operands):
            return False
        return (
            op.is_view
            or op.definition is GATHER
            or (op.is_elementwise and Trait.COSTLY not in op.definition.traits)
        )


def _valid_everywhere(saved: Tensor) -> Tensor:
    """What a branch saves leaves its guard behind, without which a dimension may be negative."""
    if saved.producer is None or saved.info.is_fixed:
        return saved
    build = Builder(saved.graph, saved.producer, {})
    return Term(build, saved).reshape(maximum(dim, 0) for dim in saved.info.shape).tensor


def _can_repeat(op: Op) -> bool:
    return not op.site and len(op.outputs) == 1 and not (op.has_side_effect or op.is_collective)
