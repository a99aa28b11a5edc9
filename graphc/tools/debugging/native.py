"""A native program that times its lines, and calls back to Python at each tap and each NaN."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from functools import partial, reduce

from graphc.tools.debugging.non_finite import check_arguments, check_results
from graphc.tools.debugging.reporting import (
    Observation,
    Places,
    Reporter,
    in_trip,
    in_unrolled_trips,
)
from graphc.tools.debugging.routes import Route, with_call_backs
from graphc.tools.debugging.taps import TAP
from graphc_runtime.backends.interface import Backend, Compile
from graphc_runtime.backends.native.backend import NATIVE, settings
from graphc_runtime.backends.native.emit.timers import Timers
from graphc_runtime.backends.native.host.journals import NativeJournal
from graphc_runtime.backends.native.host.toolchain import Toolchain
from graphc_runtime.backends.native.program import NativeProgram
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.ir.module import Ir
from graphc_schema.ir.op import Op
from graphc_schema.ir.places import located
from graphc_schema.types import Array


def observed_native(observation: Observation, timers: Timers) -> Backend:
    def prepare(threads: object = None) -> Compile:
        return partial(_ObservedNative, observation, timers, *settings(threads))

    return NATIVE._replace(prepare=prepare)


class _ObservedNative(NativeProgram):
    def __init__(
        self, observation: Observation, timers: Timers, toolchain: Toolchain, threads: int, ir: Ir
    ) -> None:
        self._observation, self._as_written = observation, ir
        self._places_in, self._current = Places(ir, observation.paths), threading.local()
        if observation.paths.start or observation.check_nan:
            ir = with_call_backs(ir, self._visit, checks_results=observation.check_nan)
        super().__init__(ir, toolchain, threads, timers)

    def run_in_place(
        self, arguments: Sequence[Array], journals: Mapping[str, NativeJournal]
    ) -> Sequence[Array]:
        if self._observation.check_nan:
            check_arguments(self._as_written, arguments)
        self._current.reporter = Reporter(self._as_written, self._observation)
        return super().run_in_place(arguments, journals)

    def _visit(
        self, op: Op, route: Route, arrays: Sequence[Array], sizes: Mapping[str, int]
    ) -> None:
        if op.definition is TAP:
            places = self._places_in
            place = reduce(lambda outer, step: places.inside(outer, *step), route, places.outermost)
            self._current.reporter.report(op.attrs["tap"], place, arrays, sizes)
            return
        try:
            check_results(op, arrays[: len(op.operands)], arrays[len(op.operands) :])
        except Fault as failure:
            fault = in_unrolled_trips(located(failure, op), op)
            for site, _, trip in reversed(route):
                fault = in_unrolled_trips(located(in_trip(fault, site, trip), site.op), site.op)
            raise fault from None
