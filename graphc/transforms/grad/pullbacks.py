"""The way back through one graph, as a graph of its own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, cast

from graphc.transforms.grad.copying import unstaged
from graphc.transforms.grad.sweep import Differentiator, Sweep
from graphc_schema.composites.terms import Term
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.op import Op
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.definition import Trait
from graphc_schema.ops.indexing import GATHER

_MOST_RECOMPUTED = 8


class LoopInputs(NamedTuple):
    """Where the groups of a body's inputs begin. Those before the scans are gone after their
    trip."""

    first_scan: int
    first_fixed: int


class Request(NamedTuple):
    """Each is a set of positions among the graph's inputs or outputs."""

    seeded: tuple[int, ...]
    """The outputs whose gradients it takes."""
    wanted: tuple[int, ...]
    """The inputs whose gradients it gives."""
    accumulated: tuple[int, ...]
    """Those of the wanted inputs for which it also takes a sum so far, to add to."""
    loop: LoopInputs | None = None


class Pullback(NamedTuple):
    """`graph` takes the seeds, the sums so far, and the `saved` tensors of the original graph."""

    graph: Graph
    saved: Sequence[Tensor]


def pullback(shared: Differentiator, forward: Graph, request: Request, site: Op) -> Pullback:
    """Sites in `forward` gain outputs, so it must be a copy that nothing else uses."""
    ir = forward.ir
    graph = ir.create_graph(ir.fresh_graph_id(f"{forward.id}.backward"))
    tape, wanted = (
        _Saving(forward, graph, request.loop),
        [forward.inputs[at] for at in request.wanted],
    )
    sweep = Sweep(shared, tape, shared.flow.reached(forward.ops, wanted))
    build = sweep.builder(site)
    seeded = [forward.outputs[at] for at in request.seeded]
    for tensor in (*seeded, *(forward.inputs[at] for at in request.accumulated)):
        sweep.add(tensor, Term(build, graph.add_input(f"d.{tensor.name}", tensor.info)))
    sweep.run(list(forward.ops))
    graph.outputs = [sweep.gradient(tensor, build).tensor for tensor in wanted]
    return Pullback(graph, tape.saved)


class _Saving:
    """A value of the way there is computed again if that is cheap, and needs nothing more to be
    saved. In a loop, so is whatever is the same on every trip: it will be hoisted, not stacked."""

    def __init__(self, forward: Graph, graph: Graph, loop: LoopInputs | None) -> None:
        self.graph = graph
        self.saved: list[Tensor] = []
        self._own: dict[Tensor, Tensor] = {}
        self._is_loop = loop is not None
        self._free = set(forward.inputs[loop.first_scan if loop else 0 :])
        self._invariant = set(forward.inputs[loop.first_fixed :] if loop else ())
        for op in forward.ops:
            if _can_repeat(op) and all(x.is_constant or x in self._invariant for x in op.operands):
                self._invariant.update(op.outputs)

    def origin(self, tensor: Tensor) -> Tensor:
        return tensor

    def use(self, tensor: Tensor) -> Tensor:
        if tensor.graph is self.graph:
            return tensor
        for needed in self._to_compute(tensor):
            self._own[needed] = self._computed(needed)
        if tensor not in self._own:
            self._own[tensor] = self._taken(tensor)
        return self._own[tensor]

    def _taken(self, tensor: Tensor) -> Tensor:
        if tensor.is_constant:
            return self.graph.tensors.add_constant(
                self.graph.unique_id(tensor.name), tensor.require_data()
            )
        self.saved.append(tensor)
        return self.graph.add_input(tensor.name, tensor.info)

    def _computed(self, tensor: Tensor) -> Tensor:
        old = cast(Op, tensor.producer)
        for operand in old.operands:
            if operand not in self._own:
                self._own[operand] = self._taken(operand)
        new = self.graph.append_op(
            old.definition, [x and self._own[x] for x in old.inputs], old.attrs, [tensor.info]
        )
        new.stand_in_for(unstaged(old))
        return new.output

    def _to_compute(self, root: Tensor) -> list[Tensor]:
        """In order, the tensors to compute for the root; none if it is better saved."""
        found: set[Tensor] = set()
        pending, saved_size = [root], 0
        while pending:
            tensor = pending.pop()
            if tensor in found or tensor in self._own or tensor in self._free or tensor.is_constant:
                continue
            if self._is_cheap(tensor) and (
                len(found) < _MOST_RECOMPUTED or tensor in self._invariant
            ):
                found.add(tensor)
                pending += cast(Op, tensor.producer).operands
            else:
                saved_size += tensor.info.size
                if saved_size >= root.info.size:
                    return []
        return sorted(found, key=lambda tensor: cast(Op, tensor.producer).id)

    def _is_cheap(self, tensor: Tensor) -> bool:
        op = tensor.producer
        if op is None or not _can_repeat(op):
            return False
        if tensor in self._invariant:
            return True
        # Outside a loop's body, an input may still be a large carry of a loop further out.
        if not self._is_loop and any(x.info.size > tensor.info.size for x in op.operands):
            return False
        return (
            op.is_view
            or op.definition is GATHER
            or (op.is_elementwise and Trait.COSTLY not in op.definition.traits)
        )


def _can_repeat(op: Op) -> bool:
    return not op.site and len(op.outputs) == 1 and not (op.has_side_effect or op.is_collective)
