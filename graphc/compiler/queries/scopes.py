"""What is visible at one place of a spec, which a probe marks."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from graphc.compiler.queries.analysis import Analysis
from graphc.compiler.queries.callees import Callee, declared_type, find_callee
from graphc.compiler.queries.fields import written_fields
from graphc.compiler.queries.type_names import types_of, types_of_name
from graphc.compiler.static.values import Record, Value
from graphc.compiler.tree import Kind, Namespace
from graphc_schema.diagnostics.span import Source
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops import SPEC_OPS
from graphc_schema.spec.expressions.syntax import NamePath
from graphc_schema.spec.vocabulary import FUNCTIONS


class Visible(NamedTuple):
    """A value in scope. Asking for its `types` builds the spec."""

    name: str
    kind: str
    is_constant: bool
    declared: str | None
    types: Callable[[], list[str]]


class Scope:
    """The probe was read as an `expression`, the callee of a long-form node that must be an
    `op` or a `graph`, a graph that is `passed`, or a `word` that is no expression."""

    def __init__(self, analysis: Analysis, namespace: Namespace, probe: Source, role: str) -> None:
        self.role = role
        self._analysis, self._namespace, self._probe = analysis, namespace, probe
        self._imports = [*namespace.outwards()][-1].imports

    def values(self) -> Iterator[Visible]:
        """From the innermost."""
        seen = {self._probe.text}
        for outer in self._namespace.outwards():
            for name in sorted(outer.values.keys() - seen):
                definition, types = outer.values[name], partial(self._types, outer, name)
                is_constant = definition.kind in (Kind.PARAM, Kind.SIZE, Kind.CONSTANT)
                yield Visible(name, definition.kind, is_constant, declared_type(definition), types)
            seen.update(outer.values)

    def _types(self, owner: Namespace, name: str) -> list[str]:
        return types_of_name(owner.values[name], self._analysis.values.of_name(owner, (name,)))

    def callee(self, path: NamePath) -> Callee | None:
        return find_callee(self._namespace, path)

    def callees(self) -> Iterator[tuple[str, Callee | None]]:
        """The spec's own come first, from the innermost. None stands for an import."""
        kind = self.role if self.role in ("op", "graph") else None
        own = (
            name for outer in self._namespace.outwards() for name in (*outer.graphs, *outer.imports)
        )
        for name in dict.fromkeys([*own, *sorted([*SPEC_OPS, *FUNCTIONS])]):
            if name in self._imports and kind != "op":
                yield name, None
            elif callee := find_callee(self._namespace, (name,), kind):
                yield name, callee

    def imported_graphs(self) -> Iterator[tuple[str, Callee]]:
        """Those of the import that the probe names."""
        file = self._imports.get(self._probe.text)
        for name in file.public_graphs if file else ():
            if callee := self.callee((self._probe.text, name)):
                yield name, callee

    def fields(self) -> dict[str, list[str]]:
        """Those of the probe's value, with their types if it could be built."""
        fields: dict[str, list[Value]] = {}
        if re.fullmatch(r"[\w.]+", text := self._probe.text):
            fields = {name: [] for name in written_fields(self._namespace, text.split("."))}
        for record in self._analysis.values.of_text(self._probe):
            if isinstance(record, Record):
                for name in record.names():
                    fields.setdefault(name, []).append(record.fields[name])
        return {name: types_of(values) for name, values in fields.items()}

    @property
    def probe_is_tensor(self) -> bool:
        return any(isinstance(v, Tensor) for v in self._analysis.values.of_text(self._probe))


def scope_of(analysis: Analysis, probe: Source) -> Scope | None:
    """A word has no place of its own, so it is found as the probe's name."""
    for names in analysis.scopes:
        if calls := [call for call in names.calls if call.callee_span.source is probe]:
            role = calls[-1].kind or "expression"
        elif any(mention.span.source is probe for mention in names.mentions):
            role = "expression"
        elif probe.name in names.words:
            role = "word"
        else:
            continue
        return Scope(analysis, names.namespace, probe, role)
    return None
