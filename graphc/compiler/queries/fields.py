"""The fields that a name has by the way it is written, before anything is built."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from graphc.compiler.queries.callees import find_callee
from graphc.compiler.tree import (
    Alias,
    Definition,
    Entry,
    IfTree,
    InlineTree,
    Kind,
    LoopTree,
    Namespace,
    NodeTree,
    Outputs,
    Qualified,
    Repetition,
    SwitchTree,
)
from graphc_schema.diagnostics.span import Span
from graphc_schema.spec.expressions.syntax import Call, NamePath


def written_fields(namespace: Namespace, path: Sequence[str]) -> dict[str, Span]:
    """The fields of a dotted name, each with the place that defines it."""
    owner, alias, constants = namespace.owner_of(path[0]), namespace.find_alias(path[0]), {}
    if alias and len(path) == 1:
        constants = {name: parts[0].span for name, parts in alias.file.readable.items()}
    elif alias and path[1] in alias.file.readable:
        return written_fields(alias.file.main.body, path[1:])
    if owner is None:
        return constants
    definition, rest = owner.values[path[0]], tuple(path[1:])
    while rest and definition.members and rest[0] in definition.members:
        definition, rest = definition.members[rest[0]], rest[1:]
    return constants | {
        field[len(rest)]: span
        for field, span in _leaves(owner, definition)
        if len(field) > len(rest) and field[: len(rest)] == rest
    }


def _leaves(namespace: Namespace, definition: Definition) -> list[tuple[NamePath, Span]]:
    if definition.members:
        return [((name,), member.span) for name, member in definition.members.items()]
    if isinstance(alias := definition.content, Alias):
        return [(variable.paths[0], variable.span) for variable in alias.file.main.variables]
    if definition.kind is Kind.NODE and len(definition.paths) == 1:
        return _results(namespace, definition.content)
    return []


def _results(namespace: Namespace, node: NodeTree | None) -> list[tuple[NamePath, Span]]:
    match node:
        case Qualified():
            return _results(namespace, node.node)
        case Repetition():
            return _results(namespace, node.call)
        case IfTree():
            return _results(namespace, node.then)
        case SwitchTree():
            return _results(namespace, [*node.cases, node.default][0])
        case InlineTree():
            return _labels(node.outputs)
        case LoopTree():
            index = [d for d in node.header.definitions if d.kind is Kind.INDEX]
            return _places([*node.carries, *node.stacks]) + [(d.paths[0], d.span) for d in index]
        case Call() if (callee := find_callee(namespace, node.callee, node.kind)) and callee.graph:
            return _labels(callee.graph.outputs)
    return []


def _labels(outputs: Outputs) -> list[tuple[NamePath, Span]]:
    """One output gives its value, and no record."""
    return _places(outputs.entries) if len(outputs.entries) > 1 else []


def _places(entries: Iterable[Entry]) -> list[tuple[NamePath, Span]]:
    return [(entry.path, entry.span) for entry in entries]
