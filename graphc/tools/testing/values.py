"""The new value of one expectation, which all the tests that share it must accept."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from graphc.compiler.queries.spec_tests import Expectation, SpecTest
from graphc.tools.testing.outcomes import Outcome, mismatches
from graphc_schema.diagnostics.diagnostic import Diagnostic
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.span import Span
from graphc_schema.types import Array
from graphc_schema.types.arrays import convert_checked, info_of, shortest_numbers

_MOST_WRITTEN = 1000
_NUMBER_WORDS = ("nan", "inf", "-inf")
_USE_A_FILE = "name a file for `--update` to write, as in `expect: {file: expected.npz}`"


class Refusal(Exception):
    """Why a value cannot be written, and what to do about it."""

    def __init__(self, reason: str, fix: str | None = None) -> None:
        self.reason, self.fix = reason, fix


class Claim(NamedTuple):
    """What one test found for a result, and what it expects of that."""

    outcome: Outcome
    expectation: Expectation
    name: str

    def __str__(self) -> str:
        file = self.expectation.file
        return f"{self.expectation.noun} `{self.name}`" + (f", in `{file.written}`" if file else "")

    @property
    def entry(self) -> tuple[SpecTest, Span]:
        """The same for the results of one file, and for those that an empty section lacks."""
        return self.outcome.test, self.expectation.span

    def has_caused(self, failure: Diagnostic) -> bool:
        entry = self.expectation
        return failure in entry.errors or (bool(entry.arrays) and failure.span == entry.span)

    @property
    def found(self) -> list[Array]:
        """On each back end."""
        return [results[self.expectation.noun, self.name] for results in self.outcome.results]

    def wrong(self) -> Array | None:
        """The elements that fail. None where there is no value of the right shape."""
        expected, test = self.expectation.arrays.get(self.name), self.outcome.test
        if expected is None or any(array.shape != expected.shape for array in self.found):
            return None
        return np.asarray(np.any([mismatches(x, expected, test) for x in self.found], axis=0))

    @property
    def is_met(self) -> bool:
        return (wrong := self.wrong()) is not None and not wrong.any()


def new_array(claims: Sequence[Claim]) -> Array:
    """For a file."""
    array = _most_precise(claims)
    _check_accepted(array, claims)
    return array


def new_literal(claims: Sequence[Claim], written: object) -> object:
    """For the spec's text, as plain data. The elements that pass stay as they are `written`."""
    if not _is_literal(written):
        raise Refusal("it is an expression", "correct it, or replace it by `null`")
    array, masks = _most_precise(claims), [claim.wrong() for claim in claims]
    old = np.array(written, object)
    if array.size > max(_MOST_WRITTEN, old.size):
        raise Refusal(f"it has {array.size:,} elements, too many for a spec", _USE_A_FILE)
    dtype = info_of(array).dtype
    numbers = np.array(shortest_numbers(array.tolist(), dtype)) if dtype.is_float else array
    numbers = numbers.reshape(array.shape)
    if written is not None and old.shape == array.shape and all(x is not None for x in masks):
        wrong = np.any(np.array(masks), axis=0)
        _check_accepted(numbers, claims, wrong)
        return np.where(wrong, numbers.astype(object), old).tolist()
    _check_accepted(numbers, claims)
    # No list can show what follows an empty axis.
    return f"zeros({list(array.shape)})" if 0 in array.shape[:-1] else numbers.tolist()


def _is_literal(written: Any) -> bool:
    if isinstance(written, list):
        return all(map(_is_literal, written))
    return not isinstance(written, str) or written in _NUMBER_WORDS


def _most_precise(claims: Sequence[Claim]) -> Array:
    for claim in claims:
        declared, found = claim.expectation.declared, info_of(claim.found[0])
        if declared and declared != found:
            fix = "correct the `type`, or remove it"
            raise Refusal(f"its `type` is {declared}, and the result is {found}", fix)
    arrays = [claim.found[0] for claim in claims]
    return max(arrays, key=lambda array: array.itemsize)


def _check_accepted(value: Array, claims: Sequence[Claim], where: Array | bool = True) -> None:
    for claim in claims:
        accepted = [_is_accepted(value, found, claim.outcome, where) for found in claim.found]
        if accepted[0] and not all(accepted):
            raise Refusal("the back ends disagree on it", "name one, or widen `rtol` and `atol`")
        if not all(accepted):
            names = [*dict.fromkeys(other.outcome.test.name for other in (claim, *claims))][1::-1]
            raise Refusal(
                f"`{names[0]}` and `{names[-1]}` share it, and give different results",
                'write it in terms of the params, or give each a file, as in `{file: "y{n}.npy"}`',
            )


def _is_accepted(value: Array, found: Array, outcome: Outcome, where: Array | bool) -> bool:
    try:
        expected = convert_checked(value, info_of(found).dtype)
    except Fault:
        return False
    if expected.shape != found.shape:
        return False
    return not (mismatches(found, expected, outcome.test) & where).any()
