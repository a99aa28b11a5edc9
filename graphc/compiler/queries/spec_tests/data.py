"""Evaluates the tensor sources of a test."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from graphc.compiler.lower.coercion import evaluate_type
from graphc.compiler.lower.context import Context, pointing_at
from graphc.compiler.lower.tensor_sources import TEST_DATA, evaluate_source, filled_in
from graphc.compiler.params import checked_params
from graphc.compiler.pipeline import lowering, main_context
from graphc.compiler.report import Report
from graphc.compiler.static.values import available, walk
from graphc.compiler.tree import (
    Definition,
    FileData,
    Given,
    NamedData,
    SpecFile,
    TestedGraph,
    ValueData,
)
from graphc.sources.files import Files
from graphc_schema.diagnostics.diagnostic import Diagnostic
from graphc_schema.diagnostics.errors import SpecError
from graphc_schema.diagnostics.problem import Fault, raising
from graphc_schema.diagnostics.runs.running import no_expected_value
from graphc_schema.diagnostics.span import Span
from graphc_schema.diagnostics.specs.naming import unknown_member
from graphc_schema.diagnostics.specs.typing_rules import wrong_value
from graphc_schema.ir.tensor import Data, Tensor
from graphc_schema.types import Array, DType, FixedShape, Number, TensorInfo

Params: TypeAlias = Mapping[str, object]
Shapes: TypeAlias = Mapping[str, FixedShape]
Types: TypeAlias = Mapping[str, TensorInfo]
Ranks: TypeAlias = Mapping[str, int]


class ExpectedFile(NamedTuple):
    written: str
    path: Path
    key: str | None


class Expectation(NamedTuple):
    """One entry of `expect` or `variables`, or the file that stands for all of one. The `noun` is
    `output` or `variable`. Results go by the names that callers use."""

    noun: str
    name: str
    span: Span
    fields: Mapping[str, str] = {}
    """The results that it may stand for, each with its dotted name within the entry. None are
    known if its `type` or its file's name is wrong."""
    arrays: Mapping[str, Array] = {}
    errors: Sequence[Diagnostic] = ()
    """Why it has no `arrays`."""
    file: ExpectedFile | None = None
    declared: TensorInfo | None = None

    @property
    def what(self) -> str:
        return f"{self.noun} `{self.name}`" if self.name else f"the {self.noun}s"


class DataReader:
    """Sources see the main graph's names, which are built as they are needed."""

    def __init__(self, file: SpecFile, files: Files, params: Params) -> None:
        self._report, self._external = Report(), file.external
        with raising(SpecError):
            self._cx = main_context(file, checked_params(file.main, params), files, self._report)
        self._scope = self._cx
        self._inner: set[Definition] = set()

    def within(self, subject: TestedGraph, params: Mapping[str, Any]) -> DataReader:
        """From now on they also see the params of that graph, and there are no external names."""
        self._scope = Context(self._cx.frame, subject.scope, self._cx)
        self._inner, self._external = set(subject.graph.body.definitions), lambda noun: {}
        for name, value in params.items():
            self._scope.values.put(tuple(name.split(".")), value)
        return self

    def check(self, definitions: Sequence[Definition]) -> None:
        with lowering(self._cx):
            self._cx.define_needed(definitions)
        self._report.raise_errors()

    def shapes(self, entries: Sequence[NamedData], ranks: Ranks) -> Shapes:
        found = self._inputs(entries, lambda entry, name: _any_numbers(entry, ranks))
        return {name: data.info.fixed_shape for name, data in found.items()}

    def inputs(self, entries: Sequence[NamedData], types: Types) -> dict[str, Data]:
        """A scalar fills its input."""
        return self._inputs(entries, lambda entry, name: types.get(name), types)

    def arguments(
        self,
        entries: Sequence[NamedData],
        is_typed: Callable[[str], bool],
        weak: Sequence[str],
        ranks: Ranks,
    ) -> Given:
        """The types that they are written in, but only the shapes of those that are to be typed
        anew. Under one of the `weak` names, a bare number or a string is itself."""
        values = {}
        for entry in entries:
            may_be_weak = any(f"{entry.name}.".startswith(f"{name}.") for name in weak)
            if may_be_weak and (value := self._weak(entry)) is not None:
                values[entry.name] = value
        rest = [entry for entry in entries if entry.name not in values]
        tensors = self._inputs(
            rest, lambda entry, name: _any_numbers(entry, ranks) if is_typed(name) else None
        )
        return {**values, **{name: data.info for name, data in tensors.items()}}

    def _weak(self, entry: NamedData) -> Number | str | None:
        source = entry.data
        if isinstance(source, ValueData) and not (source.type or isinstance(source.value, Data)):
            with lowering(self._cx), pointing_at(entry.span):
                self._define_needed(entry)
                if isinstance(value := self._scope.evaluate(source.value), int | float | str):
                    return value
        return None

    def _inputs(
        self,
        entries: Sequence[NamedData],
        like: Callable[[NamedData, str], TensorInfo | None],
        known: Types | None = None,
    ) -> dict[str, Data]:
        found: dict[str, Data] = {}
        for entry in entries:
            with lowering(self._cx), pointing_at(entry.span):
                self._define_needed(entry)
                found |= self._tensors(entry, "input", partial(like, entry), known)
        self._report.raise_errors()
        return found

    def expectation(self, entry: NamedData, noun: str, types: Types) -> Expectation:
        """What is wrong with it is no obstacle to a run, which `--update` needs."""
        found, reported = Expectation(noun, entry.name, entry.span), set(self._report)
        fields = self._fields(entry, noun, types)
        with lowering(self._cx), pointing_at(entry.span):
            self._define_needed(entry)
            if (source := entry.data) is None:
                if not fields:
                    raise self._unknown(entry, noun, entry.name, types)
                found = found._replace(fields=fields)
                raise no_expected_value(found.what)
            found = found._replace(
                fields=fields,
                file=self._file_of(source) if isinstance(source, FileData) else None,
                declared=source.type and evaluate_type(self._scope, source.type),
            )
            if not (tensors := self._tensors(entry, noun, types.get, types)):
                raise wrong_value(f"a tensor for {found.what}", "none")
            try:
                return found._replace(arrays={name: data.array for name, data in tensors.items()})
            except SpecError as error:
                self._report.add(error)
        errors = [x for x in self._report if x.severity == "error"]
        # Its mistake may be one that another entry has met first.
        return found._replace(errors=[x for x in errors if x not in reported] or errors)

    def _fields(self, entry: NamedData, noun: str, types: Types) -> dict[str, str]:
        if not entry.name:
            return {name: name for name in types}
        own, prefix = self._own_names(noun, types), f"{entry.name}."
        return {x: own[x][len(prefix) :] for x in types if f"{own[x]}.".startswith(prefix)}

    def _file_of(self, source: FileData) -> ExpectedFile:
        written = filled_in(self._scope, source.file)
        key = None if source.key is None else filled_in(self._scope, source.key)
        return ExpectedFile(written, source.folder / written, key)

    def _define_needed(self, entry: NamedData) -> None:
        needs = entry.needs.dependencies
        self._cx.define_needed(d for d in needs if d not in self._inner)
        self._scope.define_needed(d for d in needs if d in self._inner)

    def _tensors(
        self,
        entry: NamedData,
        noun: str,
        like: Callable[[str], TensorInfo | None],
        known: Types | None,
    ) -> dict[str, Data]:
        """The keys of a file that stands for a section are the names that callers use."""
        external = self._external(noun) if entry.name else {}

        def name_of(field: str) -> str:
            own = ".".join(filter(None, (entry.name, field)))
            return external.get(own, own)

        assert entry.data
        fill = noun == "input" and known is not None
        value = evaluate_source(
            self._scope, entry.data, lambda x: like(name_of(x)), purpose=TEST_DATA, fill=fill
        )
        found = {}
        for field, leaf in walk(value):
            if known is not None and name_of(field) not in known:
                raise self._unknown(entry, noun, name_of(field), known)
            if isinstance(tensor := available(leaf), Tensor):
                found[name_of(field)] = tensor.require_data()
        return found

    def _own_names(self, noun: str, types: Types) -> dict[str, str]:
        own = {external: name for name, external in self._external(noun).items()}
        return {name: own.get(name, name) for name in types}

    def _unknown(self, entry: NamedData, noun: str, name: str, known: Types) -> Fault:
        names = self._own_names(noun, known).values() if entry.name else known
        return unknown_member(name, noun, "the program", names)


def _any_numbers(entry: NamedData, ranks: Ranks) -> TensorInfo:
    """The type to read data in, where only its shape is wanted. A table's depends on the rank."""
    part = entry.data.part if isinstance(entry.data, FileData) else None
    return TensorInfo(DType.F64, (1,) * ranks.get(entry.name, 1 if part and part.is_vector else 2))


def is_read_by(file: SpecFile, path: Path, key: str) -> bool:
    """Whether a spec may read that tensor of a file for anything but to expect it. The gaps in
    names and keys are taken to be filled by any text."""
    for source in _stored_in(file, set()):
        name = os.path.realpath(source.folder / _with_gaps(source.file))
        prefix = _with_gaps(source.key or ()).removesuffix(".")
        is_same_file = re.fullmatch(_pattern(name), os.path.realpath(path))
        if is_same_file and (not prefix or re.match(rf"{_pattern(prefix)}(\.|$)", key)):
            return True
    return False


def _stored_in(file: SpecFile, seen: set[SpecFile]) -> Iterator[FileData]:
    seen.add(file)
    yield from file.stored
    for imported in file.main.body.imports.values():
        if imported and imported not in seen:
            yield from _stored_in(imported, seen)


def _with_gaps(template: Sequence[object]) -> str:
    return "".join(part.replace("\0", "") if isinstance(part, str) else "*" for part in template)


def _pattern(text: str) -> str:
    return ".*".join(map(re.escape, text.split("*")))
