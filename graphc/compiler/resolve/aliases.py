"""Resolves the imports that may have their own scope: those with params, state or constants."""

from __future__ import annotations

from collections.abc import Iterator

from graphc.compiler.resolve.calls import resolve_argument
from graphc.compiler.resolve.names import Names
from graphc.compiler.tree import Alias, Kind, SpecFile
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.span import Span
from graphc_schema.diagnostics.specs.naming import name_taken, unknown_member
from graphc_schema.spec import models
from graphc_schema.spec.expressions.tokens import normal_name
from graphc_schema.spec.origin import Origin, items_of


def declare_alias(names: Names, name: str, file: SpecFile, span: Span) -> Alias:
    definition = names.add(Kind.IMPORT, span)
    alias = definition.content = names.namespace.aliases[name] = Alias(name, file, definition)
    return alias


def declare_records(names: Names) -> None:
    """An alias names the record of its variables, unless a value of the file has its name."""
    for name, alias in names.namespace.aliases.items():
        if alias.file.state and name not in names.namespace.values:
            span = alias.definition.span
            alias.record = names.namespace.values[name] = names.add(
                Kind.VARIABLE, span, [(name,)], alias
            )
            alias.record.dependencies[alias.definition] = span


def resolve_params(names: Names, alias: Alias, model: models.Import, origin: Origin) -> None:
    names.current, main = alias.definition, alias.file.main
    params = {param.name: param for param in main.params}
    alias.definition.is_broken = main.is_incomplete
    for key, value, place in items_of(model.params, origin):
        param = params.get(normal_name(key))
        expr = resolve_argument(names, value, place, bool(param and isinstance(param.default, str)))
        if param:
            alias.params[param] = expr
        elif not main.is_incomplete:
            names.report.add(unknown_member(key, "param", f"`{alias.name}`", params).at(place.key))
            alias.definition.is_broken = True


def find_clashes(names: Names) -> Iterator[Fault]:
    """Outside the program, inputs and variables share their names."""
    for own in names.namespace.definitions:
        alias = names.namespace.aliases.get(own.paths[0][0]) if own.paths else None
        is_external = own.kind in (Kind.INPUT, Kind.VARIABLE)
        if alias and is_external and alias.owns_variables and own is not alias.record:
            fault = name_taken(alias.name, "an import with variables", alias.definition.span)
            yield fault.at(own.span)
