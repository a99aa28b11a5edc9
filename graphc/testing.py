"""Runs the `tests` of a spec."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from graphc.compiler.arguments import sizing_params
from graphc.compiler.context import pointing_at
from graphc.compiler.frontend import ResolvedSpec
from graphc.compiler.lower import lowering, main_context
from graphc.compiler.ordering import dependencies_first
from graphc.compiler.params import checked_params
from graphc.compiler.report import Report
from graphc.compiler.sources import evaluate_source
from graphc.compiler.tree import NamedData, TestTree
from graphc.compiler.values import tensors_in
from graphc.program import program_of
from graphc_runtime.replicas.ranks import ranks_of
from graphc_runtime.session import run_repeatedly
from graphc_schema.arrays import info_of
from graphc_schema.diagnostics.diagnostic import Diagnostic
from graphc_schema.diagnostics.dispatching import is_device_failure
from graphc_schema.diagnostics.errors import BackendError, InputError, RunError, SpecError
from graphc_schema.diagnostics.naming import unknown_member
from graphc_schema.diagnostics.problem import Fault, raising
from graphc_schema.diagnostics.running import unexpected_shape, unexpected_value
from graphc_schema.diagnostics.span import Span
from graphc_schema.ir.tensor import Data
from graphc_schema.types import Array, DType, TensorInfo

_MOST_SHOWN = 3


class Outcome(NamedTuple):
    """`failures` is empty for a test that passed."""

    test: TestTree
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
    for test in spec.file.tests:
        started = time.perf_counter()
        try:
            with ranks.together(f"ran the test `{test.name}`"):
                failures = _run(spec, test, options)
        except (SpecError, InputError, RunError) as error:
            if isinstance(error, RunError) and any(map(is_device_failure, error.diagnostics)):
                raise BackendError(error.diagnostics) from None
            failures = [d if d.span else replace(d, span=test.span) for d in error.diagnostics]
        yield Outcome(test, failures, time.perf_counter() - started)


def _run(spec: ResolvedSpec, test: TestTree, options: Options) -> list[Diagnostic]:
    params = _params_for(spec, test, {**options.params, **test.params})
    program = program_of(spec, params, options.optimize)
    reader = _TestData(spec, params)
    inputs = {
        name: data.array
        for name, (data, _) in reader.read(test.inputs, program.inputs, "input").items()
    }
    expected = reader.read(test.expect, program.outputs, "output")
    variables = reader.read(test.variables, program.variables, "variable")
    with program.session(
        options.backend, communicator=options.communicator, **options.backend_options
    ) as session:
        [outputs] = deque(run_repeatedly(session, inputs, test.runs, options.timeout), maxlen=1)
        faults = [
            fault.at(span)
            for noun, wanted, found in (
                ("output", expected, outputs),
                ("variable", variables, session.variables),
            )
            for name, (data, span) in wanted.items()
            if (fault := compare(f"{noun} `{name}`", found[name], data.array, test.rtol, test.atol))
        ]
    return [fault.diagnostic for fault in faults]


def _params_for(
    spec: ResolvedSpec, test: TestTree, given: Mapping[str, object]
) -> Mapping[str, object]:
    """The given params, and those that the shapes of the test's inputs decide. Data that is written
    with params, like `ones([n])`, is read last, with what the other data has decided."""
    main = spec.file.main
    sized = [f"{d.name}." for d in main.inputs if any(sizing_params(main, d))]
    deciding = [e for e in test.inputs if any(name.startswith(f"{e.name}.") for name in sized)]
    plain = [
        entry
        for entry in deciding
        if set(main.params).isdisjoint(dependencies_first(entry.needs.dependencies))
    ]
    params = given
    for entries in [plain] if len(plain) == len(deciding) else [plain, deciding]:
        found = _TestData(spec, params).read(entries)
        shapes = {name: data.info.shape for name, (data, _) in found.items()}
        params = {**spec.infer_params(shapes, given), **given}
    return params


class _TestData:
    """Evaluates a test's tensor sources. They see the main graph's names, built as they are
    needed."""

    def __init__(self, spec: ResolvedSpec, params: Mapping[str, object]) -> None:
        self._report = Report()
        with raising(SpecError):
            self._cx = main_context(
                spec.file, checked_params(spec.file.main, params), spec.files, self._report
            )

    def read(
        self,
        entries: Sequence[NamedData],
        types: Mapping[str, TensorInfo] | None = None,
        noun: str = "input",
    ) -> dict[str, tuple[Data, Span]]:
        """Each tensor by its dotted name: in the given types, or as it comes."""
        cx, found = self._cx, {}
        external = cx.build.file.external(noun)
        if types is not None:
            own = {outer: name for name, outer in external.items()}
            types = {own.get(name, name): info for name, info in types.items()}
        for entry in entries:
            with lowering(cx), pointing_at(entry.span):
                for definition in dependencies_first(entry.needs.dependencies, cx.done):
                    cx.done.add(definition)
                    cx.build.define(cx, definition)
                like = partial(_type_of_field, types, entry.name)
                fill = noun == "input" and types is not None
                value = evaluate_source(cx, entry.data, like, fill=fill)
                for name, tensor in tensors_in(value, entry.name):
                    if types is not None and name not in types:
                        raise unknown_member(name, noun, "the program", types)
                    found[external.get(name, name)] = tensor.require_data(), entry.span
        self._report.raise_errors()
        return found


def _type_of_field(
    types: Mapping[str, TensorInfo] | None, name: str, field: str
) -> TensorInfo | None:
    """Where only shapes are wanted, `f64` holds any number."""
    if types is None:
        return TensorInfo(DType.F64)
    return types.get(f"{name}.{field}" if field else name)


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
