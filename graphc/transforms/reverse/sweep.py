"""The way back through a list of ops."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

from graphc.transforms.copying import substituted, unstaged
from graphc.transforms.rules import FLAT, RULED, SLOPES, TANGENTS, TRANSPOSES
from graphc.transforms.rules.cotangents import Contribution, total, zeros
from graphc.transforms.rules.kinds import Back, Push, summed_to
from graphc.transforms.state import Tape, Transforms
from graphc_schema.composites.terms import Builder, Term
from graphc_schema.ir.op import Op
from graphc_schema.ir.sites import Site
from graphc_schema.ir.tensor import Tensor


class Sweep:
    """`active` are the tensors that depend on those whose gradients are wanted. `through_site` is
    the rule for sites, which makes sweeps of its own."""

    def __init__(
        self,
        shared: Transforms,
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

    def replace(self, tensor: Tensor, whole: Term | None) -> None:
        self._parts[self.tape.origin(tensor)] = [whole] if whole else []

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
            elif op.definition in SLOPES:
                self._by_slopes(op)
            elif op.definition in RULED:
                self._by_transposing(op)
            elif op.definition not in FLAT:
                self._through_substitute(op)

    def _moving(self, op: Op) -> list[tuple[int, Tensor]]:
        """From the last, so that a scatter's value is read before the part of its target is made,
        which can then be in place."""
        return [(at, x) for at, x in enumerate(op.inputs) if x and self.is_active(x)][::-1]

    def _by_slopes(self, op: Op) -> None:
        build = self.builder(op)
        g, terms = self.gradient(op.output, build), build.terms([*op.inputs, op.output])
        for at, x in self._moving(op):
            if times_slope := SLOPES[op.definition][at]:
                part = summed_to(times_slope(g, *terms, **op.attrs), x.info.shape)
                self.add(x, part.cast(x.info.dtype))

    def _by_transposing(self, op: Op) -> None:
        build, parts = self.builder(op), {}
        operands = build.terms(op.inputs)
        if transpose := TRANSPOSES.get(op.definition):
            step = Back(build, [self.gradient(result, build) for result in op.outputs])
            parts = dict(enumerate(transpose(step, *operands, **op.attrs)))
        nonlinear = {}
        for at, x in self._moving(op):
            if part := parts.get(at):
                self.add(x, part())
            elif x.info.dtype.is_float:
                nonlinear[at] = x
        if nonlinear:
            # The rule is linear, so its transpose is its way back from any point. Only that stays.
            first = len(build.graph.ops)
            points = {at: zeros(build, x.info) for at, x in nonlinear.items()}
            results = [Term(build, result) for result in op.outputs]
            push = Push(build, [points.get(at) for at in range(len(operands))], results)
            tangents = TANGENTS[op.definition](push, *operands, **op.attrs)
            starts = {points[at].tensor: x for at, x in nonlinear.items()}
            self.back_over(
                first, starts, op, [tangents] if isinstance(tangents, Term) else tangents
            )

    def _through_substitute(self, op: Op) -> None:
        inputs = [tensor and self.tape.use(tensor) for tensor in op.inputs]
        first = len(self.tape.graph.ops)
        results = substituted(unstaged(op), self.tape.graph, inputs)
        starts = {self.tape.use(x): x for _, x in self._moving(op)[::-1]}
        self.back_over(first, starts, op, results)

    def back_over(
        self, first: int, starts: Mapping[Tensor, Tensor], op: Op, ends: Sequence[Term | None]
    ) -> None:
        """The tape's ops from the `first` on stand for `op`: their `starts` for some of its
        operands, and their `ends` for its results."""
        ops, build = self.tape.graph.ops[first:], self.builder(op)
        inner = self.nested(Tape(self.tape.graph), ops, starts)
        for end, result in zip(ends, op.outputs, strict=True):
            if end and self.has_gradient(result):
                inner.add(end.tensor, self.gradient(result, build))
        inner.run(ops)
        for own, operand in starts.items():
            self._parts[self.tape.origin(operand)] += inner._parts[own]
