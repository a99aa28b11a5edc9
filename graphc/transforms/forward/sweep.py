"""Tangents along a list of ops."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from graphc.transforms.copying import substituted, unstaged
from graphc.transforms.rules import SLOPES, TANGENTS, TRANSPOSES
from graphc.transforms.rules.cotangents import zeros
from graphc.transforms.rules.kinds import Push, sum_of
from graphc.transforms.state import Tape, Transforms
from graphc_schema.composites.terms import Builder, Term
from graphc_schema.ir.op import Op
from graphc_schema.ir.sites import Site
from graphc_schema.ir.tensor import Tensor


class Sweep:
    """`through_site` is the rule for sites. It is told which results move, and gives the site's
    values as it computed them again, if it did."""

    def __init__(
        self,
        shared: Transforms,
        tape: Tape,
        through_site: Callable[[Sweep, Site, Sequence[bool]], Sequence[Tensor] | None],
    ) -> None:
        self.shared = shared
        self.tape = tape
        self._through_site = through_site
        self._tangents: dict[Tensor, Tensor] = {}

    def nested(self, tape: Tape) -> Sweep:
        return Sweep(self.shared, tape, self._through_site)

    def builder(self, op: Op) -> Builder:
        return Builder(self.tape.graph, unstaged(op), {}, self.tape.use)

    def moves(self, tensor: Tensor) -> bool:
        return self.tape.origin(tensor) in self._tangents

    def tangent(self, tensor: Tensor, build: Builder) -> Term:
        found = self._tangents.get(self.tape.origin(tensor))
        return Term(build, found) if found else zeros(build, tensor.info)

    def add(self, tensor: Tensor, part: Term) -> None:
        """What was given a tangent may also be computed from something else that was."""
        if tensor.info.size:
            total = self.tangent(tensor, part.build) + part if self.moves(tensor) else part
            self._tangents[self.tape.origin(tensor)] = total.tensor

    def moving_results(self, op: Op) -> list[bool]:
        return self.shared.flow.reached_results(op, map(self.moves, op.operands))

    def run(self, ops: Iterable[Op]) -> None:
        for op in ops:
            self.visit(op)

    def visit(self, op: Op) -> Sequence[Tensor] | None:
        if not any(moving := self.moving_results(op)):
            return None
        self.shared.count_op()
        if op.site:
            return self._through_site(self, op.site, moving)
        tangents = self._by_rule(op)
        parts = [tangents] if isinstance(tangents, Term) else tangents
        for result, part in zip(op.outputs, parts, strict=True):
            if part and result.info.dtype.is_float:
                self.add(result, part)
        return None

    def _by_rule(self, op: Op) -> Term | Sequence[Term | None]:
        build, definition = self.builder(op), op.definition
        operands = build.terms(op.inputs)
        tangents = [self.tangent(x, build) if x and self.moves(x) else None for x in op.inputs]
        results = [Term(build, result) for result in op.outputs]
        if definition in SLOPES:
            [y], pairs = results, zip(SLOPES[definition], tangents, strict=True)
            parts = [by(t, *operands, y, **op.attrs).cast(y.dtype) for by, t in pairs if by and t]
            return [sum_of(parts).broadcast_to(y.shape) if parts else None]
        if definition in TANGENTS:
            return TANGENTS[definition](Push(build, tangents, results), *operands, **op.attrs)
        if definition in TRANSPOSES:
            linear = (
                self.tangent(x.tensor, build) if x and x.dtype.is_float else x for x in operands
            )
            return build.apply_all(definition, *linear, **op.attrs)
        return self._through_substitute(op, tangents)

    def _through_substitute(self, op: Op, tangents: Sequence[Term | None]) -> list[Term | None]:
        graph, build = self.tape.graph, self.builder(op)
        inputs = [tensor and self.tape.use(tensor) for tensor in op.inputs]
        inner, first = self.nested(Tape(graph)), len(graph.ops)
        results = [y.tensor for y in substituted(unstaged(op), graph, inputs)]
        inner._tangents = {x: t.tensor for x, t in zip(inputs, tangents, strict=True) if x and t}
        inner.run(graph.ops[first:])
        return [inner.tangent(y, build) if inner.moves(y) else None for y in results]
