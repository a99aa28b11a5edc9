"""What comes of a test, on one back end or on several."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np

from graphc.compiler.queries.spec_tests import Expectation, SpecTest
from graphc_schema.diagnostics.diagnostic import Diagnostic
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.runs.running import (
    EXPECTS,
    expected_error_missing,
    unexpected_shape,
    unexpected_value,
)
from graphc_schema.diagnostics.wording import listing
from graphc_schema.types import Array
from graphc_schema.types.arrays import info_of

_MOST_SHOWN = 3

Results: TypeAlias = Mapping[tuple[str, str], Array]
"""By `output` or `variable`, and the name that callers use."""


class Outcome(NamedTuple):
    """`failures` is empty for a test that passed."""

    test: SpecTest
    failures: list[Diagnostic]
    seconds: float
    backends: Sequence[str] = ()
    """Those that it came to run on."""
    left_out: Mapping[str, Diagnostic] = {}
    """Among back ends that are compared, why each of some cannot run this program."""
    expectations: Sequence[Expectation] = ()
    results: Sequence[Results] = ()
    """If they were asked for and every back end gave some, those of each."""
    written: Sequence[str] = ()
    """What an update has changed for it."""
    only_runs: bool = False
    """Whether it passes whatever its results are."""


class Trial:
    """Collects what each back end makes of one test. The first to give results is the reference
    for those that the test has no values for."""

    def __init__(self, test: SpecTest, keeps_results: bool) -> None:
        self.test, self.seconds = test, 0.0
        self.backends: list[str] = []
        self.left_out: dict[str, Diagnostic] = {}
        self._keeps_results = keeps_results
        self._failures: dict[str, list[Diagnostic]] = {}
        self._results: dict[str, Results] = {}
        self._expectations: Sequence[Expectation] = ()

    def add_errors(self, backend: str, errors: Sequence[Diagnostic]) -> None:
        test = self.test
        placed = [error if error.span else replace(error, span=test.span) for error in errors]
        self._failures[backend] = [] if test.expects(errors) else [*self._unmet(errors), *placed]

    def add_results(
        self, backend: str, expectations: Sequence[Expectation], results: Results
    ) -> None:
        self._expectations = expectations
        self._failures[backend] = [*self._unmet([]), *self._differences(backend, results)]
        if self._keeps_results or not self._results:
            self._results[backend] = results

    def _unmet(self, errors: Sequence[Diagnostic]) -> list[Diagnostic]:
        fails, span = self.test.fails, self.test.fails_span
        return expected_error_missing(fails, bool(errors)).at(span).diagnostics if fails else []

    def _differences(self, backend: str, results: Results) -> Iterator[Diagnostic]:
        test, unchecked = self.test, dict(results)
        for expectation in self._expectations:
            yield from expectation.errors
            for name, expected in expectation.arrays.items():
                key = expectation.noun, name
                unchecked.pop(key, None)
                if fault := _difference(key, results[key], expected, test, EXPECTS):
                    yield fault.at(expectation.span).diagnostic
        for first, reference in [*self._results.items()][:1]:
            for key, found in unchecked.items():
                if fault := _difference(key, found, reference[key], test, f"`{first}` gives"):
                    yield fault.at(test.span).diagnostic

    def outcome(self) -> Outcome:
        """A failure that only some back ends have names them."""
        sufferers: dict[Diagnostic, list[str]] = {}
        for backend, failures in self._failures.items():
            for failure in dict.fromkeys(failures):
                sufferers.setdefault(failure, []).append(backend)
        found = [
            failure
            if len(some) == len(self._failures)
            else replace(failure, notes=(f"on {listing(some)}", *failure.notes))
            for failure, some in sufferers.items()
        ]
        if not self._failures:
            found = [*self.left_out.values()]
        outcome = Outcome(self.test, found, self.seconds, self.backends, self.left_out)
        if not (found or self._expectations or self.test.fails or len(self._failures) > 1):
            outcome = outcome._replace(only_runs=True)
        if not self._keeps_results or self._results.keys() != self._failures.keys():
            return outcome
        return outcome._replace(expectations=self._expectations, results=[*self._results.values()])


def mismatches(found: Array, expected: Array, test: SpecTest) -> Array:
    """Of arrays of one shape. As numpy's `isclose`, but NaN equals NaN, and integers are exact."""
    if not info_of(found).dtype.is_float:
        return np.asarray(found != expected)
    with np.errstate(all="ignore"):
        wide = found.astype(np.float64), expected.astype(np.float64)
        return np.asarray(~np.isclose(*wide, test.rtol, test.atol, equal_nan=True))


def _difference(
    key: tuple[str, str], found: Array, expected: Array, test: SpecTest, wants: str
) -> Fault | None:
    what = "{} `{}`".format(*key)
    if found.shape != expected.shape:
        return unexpected_shape(what, info_of(found), expected.shape, wants)
    wrong = mismatches(found, expected, test)
    positions = [tuple(position) for position in np.argwhere(wrong)[:_MOST_SHOWN].tolist()]
    examples = [(list(at), str(found[at]).lower(), str(expected[at]).lower()) for at in positions]
    return (
        unexpected_value(what, int(wrong.sum()), found.size, examples, wants) if examples else None
    )
