"""An interpreter that knows which calls, branches and trips it is inside of."""

from __future__ import annotations

import copy
import time
from collections.abc import Sequence
from dataclasses import dataclass

from graphc.tools.debugging.non_finite import check_arguments, check_results
from graphc.tools.debugging.reporting import (
    Observation,
    Places,
    Reporter,
    in_trip,
    in_unrolled_trips,
)
from graphc.tools.debugging.taps import TAP
from graphc_runtime.semantics.interpreter import Interpreter, interpreters_of
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.module import Ir
from graphc_schema.ir.op import Op
from graphc_schema.ir.places import located
from graphc_schema.ir.sites import LoopSite, Site
from graphc_schema.ops.finding import FIND
from graphc_schema.types import Array


@dataclass
class Cost:
    seconds: float = 0.0
    count: int = 0


class ObservedProgram:
    def __init__(self, ir: Ir, observation: Observation, costs: dict[Op, Cost]) -> None:
        self.ir, self.observation, self.costs = ir, observation, costs
        self.places = Places(ir, observation.paths)
        self._plain_for = interpreters_of(ir)

    def run(self, arguments: Sequence[Array]) -> Sequence[Array]:
        if self.observation.check_nan:
            check_arguments(self.ir, arguments)
        return _Observer(self, self._plain_for(arguments)).run_main(self.ir, arguments)

    def close(self) -> None:
        pass


class _Observer(Interpreter):
    """Leaves all but sites to a plain interpreter, so that a composite counts as one op."""

    def __init__(self, program: ObservedProgram, plain: Interpreter) -> None:
        super().__init__(plain.sizes)
        self._program, self._observation = program, program.observation
        self._plain = copy.copy(plain)
        self._reporter = Reporter(program.ir, program.observation)
        self._place = program.places.outermost

    def run_op(self, op: Op, operands: Sequence[Array]) -> Sequence[Array]:
        if op.definition is TAP:
            self._reporter.report(op.attrs["tap"], self._place, operands, self.sizes)
            return []
        is_own = op.site or op.definition is FIND
        try:
            return super().run_op(op, operands) if is_own else self._measure(op, operands)
        except Fault as fault:
            raise in_unrolled_trips(fault, op) from None

    def _measure(self, op: Op, operands: Sequence[Array]) -> Sequence[Array]:
        self._plain.sizes = self.sizes
        self._plain.step_for(op)
        start = time.perf_counter()
        results = self._plain.run_op(op, operands)
        seconds = time.perf_counter() - start
        cost = self._program.costs.setdefault(op, Cost())
        cost.seconds += seconds
        cost.count += 1
        if self._observation.check_nan:
            try:
                check_results(op, operands, results)
            except Fault as fault:
                raise located(fault, op) from None
        return results

    def run_callee(self, site: Site, callee: Graph, arguments: Sequence[Array]) -> list[Array]:
        trip = [int(arguments[0])] if isinstance(site, LoopSite) else []
        outer = self._place
        if self._observation.paths.start:
            self._place = self._program.places.inside(outer, site, callee, trip)
        try:
            return super().run_callee(site, callee, arguments)
        except Fault as fault:
            raise in_trip(fault, site, trip) from None
        finally:
            self._place = outer
