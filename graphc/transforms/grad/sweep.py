"""The way back through a list of ops."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

from graphc.transforms.grad.copying import unstaged
from graphc.transforms.grad.cotangents import Contribution, total
from graphc.transforms.grad.flow import Flow
from graphc.transforms.grad.rules import FLAT, RULES, SUBSTITUTES
from graphc.transforms.grad.rules.step import Step
from graphc_schema.composites import EXPANSIONS
from graphc_schema.composites.terms import Builder, Term
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.op import Op
from graphc_schema.ir.rewriter import Copy
from graphc_schema.ir.sites import Site
from graphc_schema.ir.tensor import Tensor


class Differentiator:
    """What all the gradients of one program share."""

    def __init__(self) -> None:
        self.count_op: Callable[[], None] = lambda: None
        """Is called for each op that is differentiated, and may raise to set a limit."""
        self.note_copy: Callable[[Copy], None] = lambda copy: None
        """Is called for each graph that is copied."""
        self.flow = Flow(gradients=True)
        self.results: set[Tensor] = set()
        self.derived: dict[Hashable, Any] = {}
        """The graphs that have been made for a site's, so that shared graphs stay shared."""


class Tape(NamedTuple):
    """The graph that the way back is added to, and how that reads the values of the way there."""

    graph: Graph
    use: Callable[[Tensor], Tensor] = lambda tensor: tensor
    """Gives any tensor as one of the graph's own."""
    origin: Callable[[Tensor], Tensor] = lambda tensor: tensor
    """Gives the tensor that another is only a name for."""


class Sweep:
    """`active` are the tensors that depend on those whose gradients are wanted. `through_site` is
    the rule for sites, which makes sweeps of its own."""

    def __init__(
        self,
        shared: Differentiator,
        tape: Tape,
        active: set[Tensor],
        through_site: Callable[[Sweep, Site], None],
    ) -> None:
        self.shared = shared
        self.tape = tape
        self._active = active
        self._through_site = through_site
        self._parts: dict[Tensor, list[Contribution]] = defaultdict(list)

    def nested(self, tape: Tape, ops: Sequence[Op], wanted: Iterable[Tensor]) -> Sweep:
        return Sweep(self.shared, tape, self.shared.flow.reached(ops, wanted), self._through_site)

    def builder(self, op: Op) -> Builder:
        return Builder(self.tape.graph, unstaged(op), {}, self.tape.use)

    def is_active(self, tensor: Tensor) -> bool:
        return self.tape.origin(tensor) in self._active and bool(tensor.info.size)

    def has_gradient(self, tensor: Tensor) -> bool:
        return bool(self._parts.get(self.tape.origin(tensor)))

    def add(self, tensor: Tensor, part: Contribution) -> None:
        self._parts[self.tape.origin(tensor)].append(part)

    def gradient(self, tensor: Tensor, build: Builder) -> Term:
        """The sum of the contributions so far, which from then on stands for them."""
        parts = self._parts[self.tape.origin(tensor)]
        summed = total(build, tensor.info, parts)
        parts[:] = [summed] if parts else []
        return Term(build, summed.tensor)

    def take(self, tensor: Tensor, build: Builder) -> Term:
        """The same, for a caller that will add to it and hand it back."""
        summed = self.gradient(tensor, build)
        del self._parts[self.tape.origin(tensor)]
        return summed

    def run(self, ops: Sequence[Op]) -> None:
        for op in reversed(ops):
            if not any(map(self.is_active, op.operands)):
                continue
            if not any(self.has_gradient(t) and self.is_active(t) for t in op.outputs):
                continue
            self.shared.count_op()
            if op.site:
                self._through_site(self, op.site)
            elif op.definition in RULES:
                self._apply_rule(op)
            elif op.definition not in FLAT:
                self._through_substitute(op)

    def _apply_rule(self, op: Op) -> None:
        build = self.builder(op)
        step = Step(build, self.gradient(op.output, build), Term(build, op.output))
        operands = [Term(build, tensor) if tensor else None for tensor in op.inputs]
        parts = RULES[op.definition](step, *operands, **op.attrs)
        # A scatter's value is read before the part of its target is made, which can then be in
        # place.
        for tensor, part in reversed(list(zip(op.inputs, parts, strict=False))):
            if tensor and part and self.is_active(tensor):
                self.add(tensor, part())

    def _through_substitute(self, op: Op) -> None:
        """Computes the op again from simpler ones, and differentiates those."""
        graph, use = self.tape.graph, self.tape.use
        expansions = {op.definition: SUBSTITUTES.get(op.definition) or EXPANSIONS[op.definition]}
        inputs = [tensor and use(tensor) for tensor in op.inputs]
        build, first = Builder(graph, unstaged(op), expansions), len(graph.ops)
        results = build.apply_all(
            op.definition, *(Term(build, x) if x else None for x in inputs), **op.attrs
        )
        ops, build = graph.ops[first:], self.builder(op)
        outer = {
            own: old
            for own, old in zip(inputs, op.inputs, strict=True)
            if own and old and self.is_active(old)
        }
        inner = self.nested(Tape(graph), ops, outer)
        for result, original in zip(results, op.outputs, strict=True):
            if self.has_gradient(original):
                inner.add(result.tensor, self.gradient(original, build))
        inner.run(ops)
        for own, old in outer.items():
            self._parts[self.tape.origin(old)] += inner._parts[own]
