"""Warnings, which need only names."""

from collections import defaultdict
from collections.abc import Iterator

from graphc.compiler.ordering import dependencies_first
from graphc.compiler.resolve.names import FileNames
from graphc.compiler.tree import Definition, Kind, LoopTree
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.specs.lints import constant_condition, unused
from graphc_schema.spec.expressions.syntax import path_of

_REPORTED_KINDS = (Kind.NODE, Kind.INPUT, Kind.PARAM)


def find_unused(file: FileNames, is_library: bool) -> Iterator[Fault]:
    _spread_acting(file)
    for names in file.scopes:
        for definition in reversed(names.namespace.definitions):
            if definition.is_used and definition.members:
                for member in definition.members.values():
                    member.is_used = True
            if definition.is_used or definition.acts or definition.kind not in _REPORTED_KINDS:
                continue
            if not definition.name.startswith("_") and not (is_library and names.parent is None):
                fault = unused(definition.kind.name.lower(), definition.name).at(definition.span)
                if definition.name in ("outputs", "updates", "tests"):
                    fault = fault.helping("if it is meant as a section, indent it less")
                yield fault


def _spread_acting(file: FileNames) -> None:
    """Whatever calls a graph that asserts or updates does so too."""
    callers: dict[Definition, list[Definition]] = defaultdict(list)
    for enclosing, graph in file.calls:
        callers[graph] += enclosing
    acting = [graph for graph in callers if graph.acts]
    while acting:
        for caller in callers.pop(acting.pop(), ()):
            caller.acts = True
            acting.append(caller)


def check_conditions_change(loop: LoopTree, while_: Definition, until: Definition) -> Fault | None:
    """The definitions stand for the two conditions. Beside `times` or a `scan`, a fixed condition
    is a way to skip the loop, and no mistake."""
    if loop.times or loop.scans:
        return None
    changing = {
        entry.path[0] for entry in loop.next if entry.path and path_of(entry.value) != entry.path
    }
    changing.add(loop.index_name or "")
    if any(
        not changing.isdisjoint(definition.loop_reads)
        for definition in dependencies_first([while_, until])
    ):
        return None
    key, condition = ("while", loop.while_) if loop.while_ else ("until", loop.until)
    return constant_condition(key).at(condition.span if condition else None)
