"""Derivatives of tensors by tensors, from the ops that lie between them."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate

from graphc.transforms.batching import call_on_rows
from graphc.transforms.copying import unstaged
from graphc.transforms.flow import ops_behind
from graphc.transforms.modes import NeedsReverse, backwards, forwards
from graphc.transforms.state import Tape, Transforms
from graphc_runtime.analysis.effects import Search
from graphc_schema.composites.terms import Builder, Term
from graphc_schema.ir.op import Op
from graphc_schema.ir.provenance import Role
from graphc_schema.ir.rewriter import Closure
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.creation import EYE
from graphc_schema.types.sizes import typical


class Between:
    """The ops by which `ys` follow from `xs`. They may lie in the graphs around the tape's. New
    ops take the places of `place`."""

    def __init__(
        self, shared: Transforms, tape: Tape, xs: Sequence[Tensor], ys: Sequence[Tensor], place: Op
    ) -> None:
        self._shared, self._tape, self._place = shared, tape, unstaged(place)
        self.xs, self.ys = [*map(tape.origin, xs)], [*map(tape.origin, ys)]
        since = min((x.producer.id if x.producer else 0 for x in self.xs), default=0)

        def producer(tensor: Tensor) -> Op | None:
            op = tape.origin(tensor).producer
            return op if op and op.id >= since else None

        self.ops = ops_behind(ys, producer)

    def jvp(self, dxs: Sequence[Tensor], tape: Tape | None = None) -> list[Tensor]:
        sweep = forwards(self._shared, tape or self._tape)
        build = sweep.builder(self._place)
        for x, dx in zip(self.xs, dxs, strict=True):
            sweep.add(x, Term(build, dx))
        sweep.run(self.ops)
        return build.tensors([sweep.tangent(y, build) for y in self.ys])

    def vjp(self, dys: Sequence[Tensor], tape: Tape | None = None) -> list[Tensor]:
        sweep = backwards(self._shared, tape or self._tape, self.ops, self.xs)
        build = sweep.builder(self._place)
        for y, dy in zip(self.ys, dys, strict=True):
            sweep.add(y, Term(build, dy))
        sweep.run(self.ops)
        return build.tensors([sweep.gradient(x, build) for x in self.xs])

    def jacobian(self) -> list[list[Tensor]]:
        """For each `y`, a block for each `x`, in that one's dtype. It is one product with the
        Jacobian, mapped over the rows of an identity matrix."""
        columns, rows = (sum(typical(t.info.size) for t in side) for side in (self.xs, self.ys))
        # Over replicas, the result is to be that of `grad`.
        if columns <= rows and not any(map(Search(lambda op: op.is_collective).at, self.ops)):
            with suppress(NeedsReverse):
                return self._jacobian(is_forward=True)
        return self._jacobian(is_forward=False)

    def _jacobian(self, *, is_forward: bool) -> list[list[Tensor]]:
        tape = self._tape
        closure = Closure(tape.graph, tape.graph.ir.derive_graph(tape.graph, Role.TANGENT))
        seeded, graph = self.xs if is_forward else self.ys, closure.target
        seeds = [graph.add_derived_input("d.", tensor) for tensor in seeded]
        inner = Tape(
            graph, lambda x: x if x.graph is graph else closure[tape.origin(x)], tape.origin
        )
        graph.outputs = (self.jvp if is_forward else self.vjp)(seeds, inner)

        build = Builder(tape.graph, self._place, {}, tape.use)
        *starts, rows = accumulate((tensor.info.size for tensor in seeded), initial=0)
        units = [
            build(EYE, n=rows, m=x.size, k=-start, dtype=x.dtype).reshape((rows, *x.shape))
            for x, start in zip((tensor.info for tensor in seeded), starts, strict=True)
        ]
        others = [Term(build, tensor) for tensor in closure.captured]
        mapped = [True] * len(units) + [False] * len(others)
        products = call_on_rows(build, graph, [*units, *others], mapped, rows, self._shared)

        def block(at_y: int, at_x: int) -> Tensor:
            x, y = self.xs[at_x].info, self.ys[at_y].info
            product, at = (products[at_y], at_x) if is_forward else (products[at_x], at_y)
            if len(seeded) > 1:
                product = product.slice(0, starts[at], seeded[at].info.size)
            if is_forward:
                product = product.transpose([*range(1, y.rank + 1), 0])
            return product.reshape((*y.shape, *x.shape)).cast(x.dtype).tensor

        return [[block(y, x) for x in range(len(self.xs))] for y in range(len(self.ys))]
