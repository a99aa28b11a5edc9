"""Runs the `tests` of a spec."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from graphc.compilation import BuildRequest, Compilation
from graphc.compiler.queries.resolved import ResolvedSpec
from graphc.compiler.queries.spec_tests import SpecTest
from graphc_runtime.choosing import open_session
from graphc_runtime.replicas.launch import ranks_of
from graphc_runtime.replicas.ranks import Ranks
from graphc_runtime.session import Session, run_repeatedly
from graphc_schema.diagnostics.diagnostic import Diagnostic
from graphc_schema.diagnostics.errors import BackendError, InputError, RunError, SpecError
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.runs.dispatching import is_device_failure
from graphc_schema.diagnostics.runs.running import unexpected_shape, unexpected_value
from graphc_schema.types import Array
from graphc_schema.types.arrays import info_of

_MOST_SHOWN = 3


class Outcome(NamedTuple):
    """`failures` is empty for a test that passed."""

    test: SpecTest
    failures: list[Diagnostic]
    seconds: float
    backend: str
    """Empty if it did not come to run."""


class Options(NamedTuple):
    params: Mapping[str, object] = {}
    backend: str = "numpy"
    optimize: bool = True
    timeout: float | None = None
    backend_options: Mapping[str, object] = {}
    communicator: object = None


def run_tests(spec: ResolvedSpec, options: Options) -> Iterator[Outcome]:
    """In the spec's order. Raises `SpecError` for a spec with wrong names, and `BackendError`."""
    ranks = ranks_of(options.communicator)
    with ranks.together("checked the names of a spec"):
        if spec.has_errors:
            raise SpecError(spec.check(options.params))
    # One session is open at a time, since it may hold a device. So tests run build by build.
    unreported, outcomes = deque(spec.tests), {}
    for tests in spec.tests_by_build(options.params):
        with closing(_SharedBuild(spec, options)) as build:
            for test in tests:
                outcomes[test] = _outcome(test, build, ranks)
                while unreported and unreported[0] in outcomes:
                    yield outcomes[unreported.popleft()]


def _outcome(test: SpecTest, build: _SharedBuild, ranks: Ranks) -> Outcome:
    started = time.perf_counter()
    try:
        with ranks.together(f"ran the test `{test.name}`"):
            failures = build.run(test)
    except (SpecError, InputError, RunError) as error:
        if isinstance(error, RunError) and any(map(is_device_failure, error.diagnostics)):
            raise BackendError(error.diagnostics) from None
        failures = [d if d.span else replace(d, span=test.span) for d in error.diagnostics]
    return Outcome(test, failures, time.perf_counter() - started, build.backend)


class _SharedBuild:
    """Runs tests that have the same params. The first to need the program or its session makes
    that."""

    def __init__(self, spec: ResolvedSpec, options: Options) -> None:
        self._spec, self._options = spec, options
        self._program: Compilation | None = None
        self._session: Session | None = None

    @property
    def backend(self) -> str:
        return self._session.backend if self._session else ""

    def run(self, test: SpecTest) -> list[Diagnostic]:
        options = self._options
        params = test.params_with(options.params)
        if self._program is None:
            self._program = BuildRequest(self._spec, params, options.optimize).compile()
        given = test.data(params, self._program.ir)
        inputs = {name: data.array for name, (data, _) in given["input"].items()}
        session = self._at_initial_state(self._program)
        [outputs] = deque(run_repeatedly(session, inputs, test.runs, options.timeout), maxlen=1)
        return [
            fault.at(span).diagnostic
            for noun, found in (("output", outputs), ("variable", session.variables))
            for name, (data, span) in given[noun].items()
            if (fault := compare(f"{noun} `{name}`", found[name], data.array, test.rtol, test.atol))
        ]

    def _at_initial_state(self, program: Compilation) -> Session:
        if self._session is None:
            ir, options = program.runnable_ir(), self._options
            self._session = open_session(
                ir, options.backend, options.communicator, options.backend_options
            )
        else:
            for variable in program.ir.main.updates:
                shape = program.ir.fed_info(variable).fixed_shape
                self._session.variables[variable.id] = np.broadcast_to(variable.data, shape)
        return self._session

    def close(self) -> None:
        if self._session:
            self._session.close()


def compare(what: str, found: Array, expected: Array, rtol: float, atol: float) -> Fault | None:
    """As numpy's `allclose`, but NaN equals NaN, integers are exact, and shapes must be equal."""
    if found.shape != expected.shape:
        return unexpected_shape(what, info_of(found), expected.shape)
    if info_of(found).dtype.is_float:
        with np.errstate(all="ignore"):
            wrong = ~np.isclose(
                found.astype(np.float64), expected.astype(np.float64), rtol, atol, equal_nan=True
            )
    else:
        wrong = found != expected
    positions = [tuple(position) for position in np.argwhere(wrong)[:_MOST_SHOWN].tolist()]
    examples = [(list(at), str(found[at]).lower(), str(expected[at]).lower()) for at in positions]
    return unexpected_value(what, int(wrong.sum()), found.size, examples) if examples else None
