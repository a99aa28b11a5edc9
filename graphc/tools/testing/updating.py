"""`graphc test --update`: writes what tests found in the place of what they lack or get wrong."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from graphc.compiler.queries.spec_tests import Expectation, ExpectedFile, SpecTest
from graphc.tools.testing import expected_files
from graphc.tools.testing.outcomes import Outcome
from graphc.tools.testing.values import Claim, Refusal, new_array, new_literal
from graphc_schema.atomic import failures_to_write, write_atomically
from graphc_schema.diagnostics.diagnostic import Diagnostic
from graphc_schema.diagnostics.errors import Error
from graphc_schema.diagnostics.runs.running import cannot_update
from graphc_schema.diagnostics.span import Source
from graphc_schema.diagnostics.specs.files import cannot_write
from graphc_schema.spec.assembly import copy_data
from graphc_schema.spec.expressions.tokens import normal_name
from graphc_schema.spec.origin import Key
from graphc_schema.spec.readers.reader import read_document
from graphc_schema.spec.readers.text import decoded, read_contents, source_of
from graphc_schema.spec.writing.editing import edited
from graphc_schema.spec.writing.text import encoded_like
from graphc_schema.types import Array

_SECTIONS = {"output": "expect", "variable": "variables"}

_Keys: TypeAlias = tuple[Key, ...]
"""The way to a value of the spec."""


class _InFile(NamedTuple):
    """`path` is past any link, whose own `suffix` tells the format."""

    path: Path
    suffix: str
    key: str


_Place: TypeAlias = _Keys | _InFile


class _Change(NamedTuple):
    """Plain data for the spec, or an array for a file."""

    value: Any
    mends: Sequence[Claim]


def update(source: Source, outcomes: Sequence[Outcome], root: Path | None) -> list[Outcome]:
    """Takes those of one spec's tests, with their results, and gives them as they then stand. No
    file is replaced until all have been written in full."""
    plan = _Plan(source, outcomes, root)
    try:
        with ExitStack() as files:
            for path, contents in plan.contents().items():
                stream = files.enter_context(write_atomically(path))
                stream.write(contents)
                stream.flush()
    except Error as error:
        plan.give_up(error.diagnostics)
    return list(plan.revised(outcomes))


class _Plan:
    """Several tests may claim one value: the cases of a matrix, or tests that name one file."""

    def __init__(self, source: Source, outcomes: Sequence[Outcome], root: Path | None) -> None:
        self._source, self._path = source, Path(source.name)
        self._folders = [root] if root else [Path.cwd(), self._path.absolute().parent]
        self._document = read_document(source)
        self._cases = Counter(outcome.test.number for outcome in outcomes)
        self._claims: dict[_Place, list[Claim]] = defaultdict(list)
        self._refusals: dict[SpecTest, list[Diagnostic]] = defaultdict(list)
        for outcome in outcomes:
            if outcome.results and not outcome.test.fails:
                for expectation in (*outcome.expectations, *self._lacking(outcome)):
                    with self._refusing([Claim(outcome, expectation, "")]):
                        self._add_claims(outcome, expectation)
        self._changes: dict[_Place, _Change] = {}
        for place, claims in self._claims.items():
            if unmet := [claim for claim in claims if not claim.is_met]:
                with self._refusing(unmet):
                    self._changes[place] = _Change(self._new_value(place, claims), unmet)
        self._refuse_lossy_edits()
        self._drop_parts()

    @contextmanager
    def _refusing(self, claims: Sequence[Claim]) -> Iterator[None]:
        try:
            yield
        except Refusal as refusal:
            for outcome, expectation, _ in claims:
                fault = cannot_update(expectation.what, refusal.reason, refusal.fix)
                self._refusals[outcome.test] += fault.at(expectation.span).diagnostics

    def _drop_parts(self) -> None:
        """A section or a file is filled wholly or not at all. What was left out of it would not
        be missed again."""
        refused = {(test, x.span) for test, refusals in self._refusals.items() for x in refusals}
        while dropped := [
            place
            for place, change in self._changes.items()
            if not refused.isdisjoint(claim.entry for claim in change.mends)
        ]:
            refused.update(claim.entry for x in dropped for claim in self._changes.pop(x).mends)

    def _lacking(self, outcome: Outcome) -> Iterator[Expectation]:
        """An empty section lacks all its results. A test with neither section lacks its outputs
        or, if there are none, its variables. A section that lists some means to omit the rest."""
        test, results = outcome.test, outcome.results[0]
        written = self._document.data["tests"][test.number]
        nouns = [noun for noun, key in _SECTIONS.items() if not written.get(key, True)]
        if not any(written.get(key) for key in _SECTIONS.values()) and "variable" not in nouns:
            nouns = ["output" if any(noun == "output" for noun, _ in results) else "variable"]
        for noun, name in results:
            if noun in nouns:
                yield Expectation(noun, test.own_name(noun, name), test.span, {name: ""})

    def _add_claims(self, outcome: Outcome, expectation: Expectation) -> None:
        claims = [Claim(outcome, expectation, name) for name in expectation.arrays]
        is_met = not expectation.errors and claims and all(claim.is_met for claim in claims)
        if file := expectation.file:
            if not is_met:
                expected_files.check_is_ours(file, self._folders)
            for name in expectation.arrays or expected_files.names_held(expectation, file):
                place: _Place = _place_in(file, expectation.fields[name])
                self._claims[place].append(Claim(outcome, expectation, name))
        elif [*expectation.fields.values()] == [""]:
            [name] = expectation.fields
            place = self._keys_of(outcome.test, expectation)
            self._claims[place].append(Claim(outcome, expectation, name))
        elif expectation.fields and not is_met:
            raise Refusal("it is a record", "list its fields, by their dotted names")

    def _keys_of(self, test: SpecTest, expectation: Expectation) -> _Keys:
        keys: _Keys = "tests", test.number, _SECTIONS[expectation.noun]
        section = _at(self._document.data, keys) or {}
        mappings = (
            {(): section} if isinstance(section, dict) else {(i,): x for i, x in enumerate(section)}
        )
        for index, mapping in mappings.items():
            for key, value in mapping.items():
                if normal_name(key) == expectation.name:
                    return *keys, *index, key, *["value"] * isinstance(value, dict)
        return *keys, expectation.name

    def _new_value(self, place: _Place, claims: Sequence[Claim]) -> object:
        if isinstance(place, _InFile):
            for outcome, expectation, _ in claims:
                assert expectation.file
                expected_files.check_may_hold(expectation.file, place.key, outcome.test)
            return new_array(claims)
        if len(claims) < self._cases[claims[0].outcome.test.number]:
            raise Refusal("not every case of the matrix gives it")
        return new_literal(claims, _at(self._document.data, place))

    def _refuse_lossy_edits(self) -> None:
        """A value in a new shape may have no place for the comments within it."""
        literals = {at: x.value for at, x in self._changes.items() if not isinstance(at, _InFile)}
        if self._can_edit(literals):
            return
        for keys, literal in literals.items():
            with self._refusing(self._changes[keys].mends):
                if not self._can_edit({keys: literal}):
                    fix = "move them above it, and replace it by `null`"
                    raise Refusal("its layout, or comments within it, would be lost", fix)

    def _can_edit(self, literals: dict[_Keys, object]) -> bool:
        with suppress(Error):
            return self._text_with(literals).count("#") >= self._source.text.count("#")
        return False

    def _text_with(self, literals: dict[_Keys, object]) -> str:
        data = copy_data(self._document.data)
        for (*way, last), literal in literals.items():
            holder = data
            for key in way:
                if not _at(holder, (key,)):
                    holder[key] = {}
                holder = holder[key]
            holder[last] = literal
        return edited(self._source, data)

    def contents(self) -> dict[Path, bytes]:
        """Of the files that change."""
        literals: dict[_Keys, object] = {}
        arrays: dict[tuple[Path, str], dict[str, Array]] = defaultdict(dict)
        for place, change in self._changes.items():
            if isinstance(place, _InFile):
                arrays[place.path, place.suffix][place.key] = change.value
            else:
                literals[place] = change.value
        contents = {}
        for (path, suffix), own in arrays.items():
            with failures_to_write(path, OSError):
                contents[path] = expected_files.contents_with(path, suffix, own)
        if literals:
            path = self._path
            old = read_contents(path) if path.is_file() else b""
            if source_of(path.name, decoded(old, path)).text != self._source.text:
                raise cannot_write(path, "it is no longer the file whose tests were run")
            contents[path] = encoded_like(old, self._text_with(literals))
        return contents

    def give_up(self, errors: Sequence[Diagnostic]) -> None:
        for claim in self._mended():
            self._refusals[claim.outcome.test] += errors
        self._changes.clear()

    def _mended(self) -> list[Claim]:
        return [claim for change in self._changes.values() for claim in change.mends]

    def revised(self, outcomes: Sequence[Outcome]) -> Iterator[Outcome]:
        mended: dict[SpecTest, list[Claim]] = defaultdict(list)
        for claim in self._mended():
            mended[claim.outcome.test].append(claim)
        for outcome in outcomes:
            claims, refusals = mended[outcome.test], dict.fromkeys(self._refusals[outcome.test])
            left = [x for x in outcome.failures if not any(claim.has_caused(x) for claim in claims)]
            yield outcome._replace(failures=[*left, *refusals], written=[*map(str, claims)])


def _place_in(file: ExpectedFile, field: str) -> _InFile:
    path, key = Path(os.path.realpath(file.path)), expected_files.key_in(file, field)
    return _InFile(path, file.path.suffix.lower(), key)


def _at(data: Any, keys: _Keys) -> Any:
    """None for what is not there."""
    for key in keys:
        data = data[key] if isinstance(key, int) else (data or {}).get(key)
    return data
