"""Builds what each test needs, and runs it."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np

from graphc.compilation import BuildRequest, Compilation
from graphc.compiler.queries.resolved import ResolvedSpec
from graphc.compiler.queries.spec_tests import SpecTest, SpecTestData
from graphc.tools.testing.outcomes import Outcome, Results, Trial
from graphc_runtime.backends.registry import backend_named
from graphc_runtime.choosing import open_session
from graphc_runtime.replicas.launch import ranks_of
from graphc_runtime.session import Session, run_repeatedly
from graphc_schema.diagnostics.errors import BackendError, InputError, RunError, SpecError
from graphc_schema.diagnostics.runs.dispatching import is_device_failure
from graphc_schema.diagnostics.runs.running import is_backend_failure


class Options(NamedTuple):
    params: Mapping[str, object] = {}
    backend: str = "numpy"
    optimize: bool = True
    timeout: float | None = None
    backend_options: Mapping[str, object] = {}
    communicator: object = None
    compared: Sequence[str] = ()
    """Back ends to use in place of `backend`. Each gets those of the options that are its own."""
    keeps_results: bool = False


def run_tests(spec: ResolvedSpec, options: Options) -> Iterator[Outcome]:
    """In the spec's order. Raises `SpecError` for a spec with wrong names, and `BackendError`."""
    with ranks_of(options.communicator).together("checked the names of a spec"):
        if spec.has_errors:
            raise SpecError(spec.check(options.params))
    unreported, outcomes = deque(spec.tests), {}
    for tests in spec.tests_by_build(options.params):
        for outcome in _outcomes(tests, _SharedBuild(spec, options), options):
            outcomes[outcome.test] = outcome
            while unreported and unreported[0] in outcomes:
                yield outcomes.pop(unreported.popleft())


def _outcomes(tests: list[SpecTest], build: _SharedBuild, options: Options) -> Iterator[Outcome]:
    """One session is open at a time, since it may hold a device."""
    trials = {test: Trial(test, options.keeps_results) for test in tests}
    backends = options.compared or [options.backend]
    for backend in backends:
        with closing(_SharedSession(build, backend, options)) as session:
            for test in tests:
                started = time.perf_counter()
                session.attempt(trials[test])
                trials[test].seconds += time.perf_counter() - started
                if backend == backends[-1]:
                    yield trials.pop(test).outcome()


class _SharedBuild:
    """The program of some tests. The first to need it makes it."""

    def __init__(self, spec: ResolvedSpec, options: Options) -> None:
        self._spec, self._options = spec, options
        self._built: Compilation | SpecError | None = None

    def prepare(self, test: SpecTest) -> tuple[Compilation, SpecTestData]:
        params = test.params_with(self._options.params)
        if self._built is None:
            request = BuildRequest(
                self._spec.tested_by(test, params), params, self._options.optimize
            )
            try:
                self._built = request.compile()
            except SpecError as error:
                self._built = error
        if isinstance(self._built, SpecError):
            raise SpecError(test.explained(error, params) for error in self._built.diagnostics)
        return self._built, test.data(params, self._built.ir)


class _SharedSession:
    """The same for its session on one back end."""

    def __init__(self, build: _SharedBuild, backend: str, options: Options) -> None:
        self._build, self._backend, self._options = build, backend, options
        self._session: Session | None = None

    def attempt(self, trial: Trial) -> None:
        test, backend, compares = trial.test, self._backend, bool(self._options.compared)
        try:
            with ranks_of(self._options.communicator).together(f"ran the test `{test.name}`"):
                program, data = self._build.prepare(test)
                trial.add_results(backend, data.expectations, self._run(test, program, data))
        except BackendError as error:
            if not compares:
                raise
            if not is_backend_failure(error.diagnostics[0]):
                trial.left_out[backend] = error.diagnostics[0]
                return
            trial.add_errors(backend, error.diagnostics)
        except (SpecError, InputError, RunError) as error:
            is_lost = isinstance(error, RunError) and any(map(is_device_failure, error.diagnostics))
            if is_lost and not compares:
                raise BackendError(error.diagnostics) from None
            trial.add_errors(backend, error.diagnostics)
        if self._session and self._session.backend:
            trial.backends.append(self._session.backend)

    def _run(self, test: SpecTest, program: Compilation, data: SpecTestData) -> Results:
        session, options = self._at_initial_state(program), self._options
        for name, array in data.state.items():
            session.variables[name] = array
        runs = run_repeatedly(session, data.inputs, test.runs, options.timeout)
        [outputs] = deque(runs, maxlen=1)
        variables = [name for x in data.expectations if x.noun == "variable" for name in x.fields]
        if options.compared or options.keeps_results:
            variables += [variable.id for variable in program.ir.main.updates]
        return {
            **{("output", name): array for name, array in outputs.items()},
            **{("variable", name): session.variables[name] for name in dict.fromkeys(variables)},
        }

    def _at_initial_state(self, program: Compilation) -> Session:
        if self._session is None:
            ir, options = program.runnable_ir(), self._options
            own = options.backend_options
            if options.compared:
                own = {x: own[x] for x in backend_named(self._backend).options if x in own}
            self._session = open_session(ir, self._backend, options.communicator, own)
        else:
            for variable in program.ir.main.updates:
                shape = program.ir.fed_info(variable).fixed_shape
                self._session.variables[variable.id] = np.broadcast_to(variable.data, shape)
        return self._session

    def close(self) -> None:
        if self._session:
            self._session.close()
