"""Runs the `tests` of a spec."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from graphc.compilation import BuildRequest
from graphc.compiler.queries.resolved import ResolvedSpec
from graphc.compiler.queries.spec_tests import SpecTest
from graphc_runtime.replicas.launch import ranks_of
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


class Options(NamedTuple):
    params: Mapping[str, object] = {}
    backend: str = "numpy"
    optimize: bool = True
    timeout: float | None = None
    backend_options: Mapping[str, object] = {}
    communicator: object = None


def run_tests(spec: ResolvedSpec, options: Options) -> Iterator[Outcome]:
    """Raises `SpecError` for a spec with wrong names, and `BackendError`."""
    ranks = ranks_of(options.communicator)
    with ranks.together("checked the names of a spec"):
        if spec.has_errors:
            raise SpecError(spec.check(options.params))
    for test in spec.tests:
        started = time.perf_counter()
        try:
            with ranks.together(f"ran the test `{test.name}`"):
                failures = _run(spec, test, options)
        except (SpecError, InputError, RunError) as error:
            if isinstance(error, RunError) and any(map(is_device_failure, error.diagnostics)):
                raise BackendError(error.diagnostics) from None
            failures = [d if d.span else replace(d, span=test.span) for d in error.diagnostics]
        yield Outcome(test, failures, time.perf_counter() - started)


def _run(spec: ResolvedSpec, test: SpecTest, options: Options) -> list[Diagnostic]:
    params = test.params_with(options.params)
    program = BuildRequest(spec, params, options.optimize).compile()
    given = test.data(
        params, {"input": program.inputs, "output": program.outputs, "variable": program.variables}
    )
    inputs = {name: data.array for name, (data, _) in given["input"].items()}
    with Session(
        program.runnable_ir(),
        options.backend,
        communicator=options.communicator,
        **options.backend_options,
    ) as session:
        [outputs] = deque(run_repeatedly(session, inputs, test.runs, options.timeout), maxlen=1)
        faults = [
            fault.at(span)
            for noun, found in (("output", outputs), ("variable", session.variables))
            for name, (data, span) in given[noun].items()
            if (fault := compare(f"{noun} `{name}`", found[name], data.array, test.rtol, test.atol))
        ]
    return [fault.diagnostic for fault in faults]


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
