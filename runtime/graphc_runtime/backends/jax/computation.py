"""A program of fixed sizes as a function that JAX can trace."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from graphc_runtime.backends.jax.checking import Check, Checker, Failure, Status
from graphc_runtime.backends.jax.padding import Padding
from graphc_runtime.backends.jax.replicas import Team
from graphc_runtime.backends.jax.stopping import Brake, Workload
from graphc_runtime.backends.jax.tracing import Tracer, is_uniform
from graphc_runtime.backends.reports import Report, reached, verdict
from graphc_runtime.failures import as_run_error
from graphc_schema.diagnostics.errors import Error
from graphc_schema.ir.module import Ir
from graphc_schema.ir.sites import LoopSite
from graphc_schema.ir.tensor import Data
from graphc_schema.python_limits import deep_recursion

_LARGEST_INLINED_BYTES = 1 << 10


@contextmanager
def own_settings() -> Iterator[None]:
    """What tracing and lowering need of JAX's configuration, for this thread alone."""
    with (
        jax.enable_x64(True),
        jax.default_matmul_precision("highest"),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
        jax.disable_jit(False),
        deep_recursion(),
    ):
        yield


class Outcome(NamedTuple):
    """With several replicas, each array has a row for each."""

    results: list[Array]
    status: Status | None
    """None if nothing can fail."""
    found: dict[str, Array]
    """The sizes that data has decided."""


class Computation:
    def __init__(
        self,
        ir: Ir,
        team: Team,
        rooms: Mapping[str, int],
        *,
        keeps_record: bool,
        brake: type[Brake] | None = None,
    ) -> None:
        """`rooms` limit the sizes that data decides."""
        self.ir, self.team, self._rooms = ir, team, rooms
        self.keeps_record, self._brake = keeps_record, brake
        self._checks: list[Check] = []
        self._workload = Workload()
        self._given = [*ir.main.inputs, *ir.variables]
        self.has_rows = [*map(ir.has_replica_axis, self._given)]

    @cached_property
    def constants(self) -> list[Data]:
        """Those that are passed to the function, and not compiled into it."""
        tensors = (x for graph in self.ir.graphs for x in graph.tensors.values() if x.is_constant)
        large = (x for x in tensors if x.info.fixed_nbytes > _LARGEST_INLINED_BYTES)
        return [x for x in dict.fromkeys(x.require_data() for x in large) if not is_uniform(x)]

    @cached_property
    def needs_brake(self) -> bool:
        with deep_recursion():
            return any(self._is_braked(site) for graph in self.ir.graphs for site in graph.sites)

    def _is_braked(self, site: object) -> bool:
        if not (self._brake and isinstance(site, LoopSite)):
            return False
        return self._workload.of_op(site.op) > self._brake.LEAST_WORK

    def __call__(self, brake: Any, constants: Sequence[Any], *arguments: Any) -> Outcome:
        """Under `own_settings`. Takes the inputs and then the variables."""
        return self.team.spread(self.replica, [False, False, *self.has_rows])(
            brake, constants, *arguments
        )

    def replica(self, brake: Array, constants: Sequence[Array], *arguments: Array) -> Outcome:
        def may_go_on(site: LoopSite, trip: Array) -> Array | None:
            if not (self._brake and self._is_braked(site)):
                return None
            return ~self._brake.is_pulled(brake, trip, self._workload.of_graph(site.body))

        padding = Padding(self.ir.sizes, self._rooms)
        checker = Checker(padding, self._checks, self.keeps_record)
        passed = dict(zip(self.constants, constants, strict=True))
        tracer = Tracer(checker, self.team, passed, may_go_on)
        results = tracer.graph(self.ir.main, dict(zip(self._given, arguments, strict=True)))
        return Outcome(results, checker.status if self._checks else None, padding.found)

    def failures(self, record: Any) -> list[Failure | None]:
        """For each replica, from the record of a status."""
        return [Failure.of(own, self._checks) for own in np.atleast_2d(record).tolist()]


def error_of(failures: Sequence[Failure | None]) -> Error:
    """Of a run in which no size has outgrown its room."""

    def report(replica: int, failure: Failure | None) -> Report:
        if failure is None:
            return Report("replica", replica, "finished")
        op, _, demand = failure.check
        if demand is None:
            return reached(replica, op, op.operands[0].info)
        return Report("replica", replica, "failed", error=as_run_error(failure.fault))

    return verdict([report(*each) for each in enumerate(failures)])
