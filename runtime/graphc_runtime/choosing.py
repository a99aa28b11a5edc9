"""The back end `auto`: the simulator, until a run's work is worth compiling for."""

from __future__ import annotations

import threading
import time
import warnings
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial

from graphc_runtime.analysis.slowness import Saving, compile_seconds, saving_of
from graphc_runtime.arguments import Inputs
from graphc_runtime.backends.interface import Backend, Options
from graphc_runtime.backends.native.host.threads import thread_count
from graphc_runtime.backends.registry import AUTO, backend_named, find_backend
from graphc_runtime.failures import FAILURES, as_run_error
from graphc_runtime.replicas.launch import ranks_of
from graphc_runtime.session import Session
from graphc_runtime.timeouts import Deadline, Interrupter
from graphc_schema.diagnostics.errors import BackendError
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.ir.module import Ir
from graphc_schema.types import Array

# Of the time to compile. Looking into the cache takes about that.
_SHARE_WORTH_A_LOOK = 0.1
# A timeout must leave room for the wait, the compile and the run.
_LEAST_TIMEOUT_IN_COMPILES = 4


class FallbackWarning(UserWarning):
    """The work is worth compiling for, but `native` cannot run here."""


class _Overdue(BaseException):
    """Ends a run on the simulator that has taken as long as compiling would."""


def open_session(ir: Ir, backend: str | Backend, communicator: object, options: Options) -> Session:
    if backend != AUTO:
        return Session(ir, backend, communicator=communicator, **options)
    find_backend(backend, options)
    if options:
        thread_count(options["threads"])
    # Ranks would each go by their own clock and their own cache.
    if ranks_of(communicator).size > 1:
        return Session(ir, "numpy", communicator=communicator)
    return _ChoosingSession(ir, options)


class _ChoosingSession(Session):
    """It builds nothing until it knows the sizes of a run. Once on `native`, it stays there."""

    def __init__(self, ir: Ir, options: Options) -> None:
        super().__init__(ir, AUTO)
        self._options, self._choosing = options, threading.Lock()
        self._compile_seconds = compile_seconds(ir)
        self._saving_at = lru_cache(lambda *sizes: saving_of(ir, dict(sizes)))
        self._is_settled = self._has_looked = self._is_open = False
        self._lost_seconds = 0.0
        """By not compiling: estimated, or measured where data decides them."""

    def _begin(self, backend: str | Backend, options: Options) -> None:
        pass

    def _expect(self, inputs: Inputs, runs: int, *, must_repeat: bool = False) -> None:
        if self._is_settled or self._is_closed:
            return
        saving = self._saving_for(inputs)
        with self._choosing:
            self._is_open = saving.is_open
            self._lost_seconds += runs * saving.seconds
            share = self._lost_seconds / self._compile_seconds
            # What must repeat cannot go by the clock, nor by what is in the cache.
            is_worth_a_look = not must_repeat and (saving.is_open or share >= _SHARE_WORTH_A_LOOK)
            if share >= 1 or (must_repeat and saving.is_open):
                self._compile()
            elif is_worth_a_look and not self._has_looked:
                self._load_if_cached()
            if not self.backend:
                self._switch_to("numpy", {})

    def _saving_for(self, inputs: Inputs) -> Saving:
        arrays = self._arguments.of(inputs)
        seconds, is_open = self._saving_at(*self._ir.sizes_in([x.shape for x in arrays]).items())
        return Saving(seconds * self._ir.target.replicas, is_open)

    def _compile(self) -> None:
        if self._is_settled:
            return
        try:
            self._switch_to("native", self._options)
        except BackendError as error:
            fault = Fault(error.diagnostics[0]).noting("so the simulator runs this, more slowly")
            text = str(replace(fault.diagnostic, severity="warning"))
            warnings.warn(FallbackWarning(text), stacklevel=2)
        self._is_settled = True

    def _load_if_cached(self) -> None:
        from graphc_runtime.backends.native.program import NotCached

        native = backend_named("native")
        self._has_looked = True
        with suppress(BackendError, NotCached):
            prepare = partial(native.prepare, only_if_cached=True)
            self._switch_to(native._replace(prepare=prepare), self._options)
            self._backend, self._is_settled = "native", True

    def _compute(
        self, inputs: Inputs, deadline: Deadline, *, keeps_updates: bool
    ) -> tuple[dict[str, Array], dict[str, Array]]:
        """A run has no effect until it is kept, so one that is given up can start again."""
        compute = partial(super()._compute, deadline=deadline, keeps_updates=keeps_updates)
        is_short = deadline.is_within(_LEAST_TIMEOUT_IN_COMPILES * self._compile_seconds)
        if self._is_settled or not self._is_open or is_short:
            return compute(inputs)
        interrupter, started = Interrupter(), time.perf_counter()
        patience = self._compile_seconds - self._lost_seconds
        timer = threading.Timer(patience, interrupter.interrupt, [_Overdue])
        timer.daemon = True
        try:
            with suppress(_Overdue):
                timer.start()
                return interrupter.run(compute, inputs)
        finally:
            timer.cancel()
            self._lost_seconds += time.perf_counter() - started
        try:
            with self._choosing:
                deadline.run(_ChoosingSession._compile, self)
        except FAILURES as failure:
            raise as_run_error(failure) from None
        return compute(inputs)
