"""Sorts definitions after those that they depend on, without recursion."""

from collections.abc import Callable, Collection, Iterable

from graphc.compiler.report import Report
from graphc.compiler.tree import Definition, Kind, Namespace
from graphc_schema.diagnostics.specs.naming import cycle, recursion

_FIRST = (Kind.PARAM, Kind.SIZE, Kind.TARGET, Kind.PLACE, Kind.INPUT, Kind.ASSERTION, Kind.RESULTS)


def sort_namespace(namespace: Namespace, report: Report) -> None:
    """Assertions come as early as they can, so that they fail before what they guard."""

    def on_cycle(members: list[Definition]) -> None:
        values = [member for member in members if member.kind not in (Kind.GRAPH, Kind.RECORD)]
        first = min(values or members, key=lambda member: member.span.start)
        at = members.index(first)
        names = [
            member.name for member in members[at:] + members[:at] if member.kind is not Kind.RECORD
        ]
        closing_call = members[at - 1].dependencies[first]
        report.add(cycle(names).at(first.span) if values else recursion(names).at(closing_call))
        for member in members:
            member.is_broken = True

    early = [definition for definition in namespace.definitions if definition.kind in _FIRST]
    early.sort(key=lambda definition: _FIRST.index(definition.kind))
    namespace.definitions = dependencies_first([*early, *namespace.definitions], on_cycle=on_cycle)


def dependencies_first(
    roots: Iterable[Definition],
    done: Collection[Definition] = (),
    on_cycle: Callable[[list[Definition]], None] = lambda members: None,
) -> list[Definition]:
    order: list[Definition] = []
    finished: dict[Definition, bool] = {}
    path: list[Definition] = []
    pending = [iter(roots)]
    while pending:
        for definition in pending[-1]:
            if definition not in finished and definition not in done:
                finished[definition] = False
                path.append(definition)
                pending.append(iter(definition.dependencies))
                break
            if finished.get(definition) is False and not (
                definition.is_broken or path[-1].is_broken
            ):
                on_cycle(path[path.index(definition) :])
        else:
            pending.pop()
            if path:
                finished[path[-1]] = True
                order.append(path.pop())
    return order
