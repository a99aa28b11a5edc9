"""Traces one replica of a flattened program with JAX."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from graphc_runtime.analysis.effects import open_requirements
from graphc_runtime.analysis.ranges import Range, bounds_of
from graphc_runtime.backends.jax.checking import Checker
from graphc_runtime.backends.jax.control import Control, MayGoOn
from graphc_runtime.backends.jax.emitters import EMITTERS
from graphc_runtime.backends.jax.emitters.use import Use
from graphc_runtime.backends.jax.replicas import Team
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.op import Op
from graphc_schema.ir.provenance import Role
from graphc_schema.ir.sites import CallSite, IfSite, LoopSite, Site
from graphc_schema.ir.tensor import Data, Tensor
from graphc_schema.ops.collectives import REPLICA_INDEX
from graphc_schema.ops.definition import Requirement
from graphc_schema.ops.finding import FIND
from graphc_schema.types import DType


def is_uniform(data: Data) -> bool:
    """Whether it repeats one element, which XLA can do without memory."""
    bits = data.array.view(f"u{data.array.itemsize}")
    return bits.size > 1 and bits.flat[0] == bits.flat[-1] and bits.min() == bits.max()


class Tracer:
    def __init__(
        self, checker: Checker, team: Team, constants: Mapping[Data, Array], may_go_on: MayGoOn
    ) -> None:
        """`constants` are those that are not to be written into the program."""
        self._padding, self._checker = checker.padding, checker
        self._team, self._constants = team, constants
        self._control = Control(checker, team, may_go_on, self._call)
        self._ranges: dict[Tensor, Range] = {}

    def graph(self, graph: Graph, given: Mapping[Tensor, Array]) -> list[Array]:
        values = dict(given)

        def read(tensors: Sequence[Tensor]) -> list[Array]:
            return [values[x] if x in values else self._constant(x) for x in tensors]

        for op in graph.ops:
            values.update(zip(op.outputs, self._op(op, read(op.operands)), strict=True))
        return read(graph.results)

    def _constant(self, tensor: Tensor) -> Array:
        data = tensor.require_data()
        if data in self._constants:
            return self._constants[data]
        array = data.array
        return jnp.full(array.shape, array.flat[0]) if is_uniform(data) else jnp.asarray(array)

    def _op(self, op: Op, operands: Sequence[Array]) -> Sequence[Array]:
        self._control.arrive(op)
        match op.site:
            case CallSite(callee=callee) as site:
                # XLA would otherwise merge the work with its first time, and keep all of that.
                is_again = Role.RECOMPUTED in callee.origin.roles
                return self._call(
                    site, lax.optimization_barrier(operands) if is_again else operands
                )
            case IfSite() as site:
                return self._control.choose(site, operands)
            case LoopSite() as site:
                return self._control.loop(site, operands)
        if op.definition is FIND:
            self._checker.find(op, {op.attrs["size"]: operands[0]})
            return ()
        for requirement in open_requirements(op, self._ranges):
            if not self._is_proved(op, requirement):
                self._checker.require(op, requirement, operands[requirement.operand])
        if not any(tensor.info.size for tensor in op.outputs):
            return [self._padding.zeros(tensor.info) for tensor in op.outputs]
        results = self._primitive(op, operands)
        pairs = zip(results if len(op.outputs) > 1 else [results], op.outputs, strict=True)
        return [self._padding.fitted(x.astype(y.info.dtype.numpy), y.info.shape) for x, y in pairs]

    def _primitive(self, op: Op, operands: Sequence[Array]) -> Any:
        if op.definition is REPLICA_INDEX:
            return self._team.index()
        if op.is_collective:
            return self._team.collective(op, *operands)
        return EMITTERS[op.definition](Use(op, self._padding, self._ranges), *operands, **op.attrs)

    def _is_proved(self, op: Op, requirement: Requirement) -> bool:
        ends = bounds_of(op.operands[requirement.operand], self._ranges)
        return ends is not None and requirement.holds(ends) is True

    def _call(self, site: Site, arguments: Sequence[Array], branch: int = 0) -> list[Array]:
        graph, checker = site.called_graphs[branch], self._checker
        self._pass_ranges(site, branch)
        checker.route = site.op, *checker.route
        results = self.graph(graph, dict(zip(graph.inputs, arguments, strict=True)))
        checker.route = checker.route[1:]
        return results

    def _pass_ranges(self, site: Site, branch: int) -> None:
        """What is known of the integers that a graph is given spares it checks."""
        known: dict[Tensor, Range | None] = {
            inner: bounds_of(outer, self._ranges) if outer.info.dtype.is_integer else None
            for inner, outer in site.bindings(branch)
        }
        if isinstance(site, LoopSite):
            parts, trips = site.parts, site.static_trips
            known |= dict.fromkeys(parts.carried)
            known[parts.iteration] = Range(0, (trips or DType.I64.bounds[1]) - 1)
        for tensor, ends in known.items():
            if ends:
                self._ranges[tensor] = ends
            else:
                self._ranges.pop(tensor, None)
