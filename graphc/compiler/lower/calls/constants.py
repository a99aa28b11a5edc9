"""The constants of an imported main graph in one call, which may give them other values."""

from __future__ import annotations

from collections.abc import Callable, Collection

from graphc.compiler.lower.calls.callees import Callee
from graphc.compiler.lower.coercion import conform
from graphc.compiler.lower.context import Context, pointing_at
from graphc.compiler.lower.tensor_sources import computed_source
from graphc.compiler.ordering import dependencies_first
from graphc.compiler.static.values import Value
from graphc.compiler.tree import Definition, Kind, ValueData
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.specs.typing_rules import wrong_value


def shared_constants(
    callee: Callee, given: Collection[Definition]
) -> list[tuple[Definition, Value]]:
    """A call uses the very tensors that `alias.constant` reads, so that a gradient reaches them.
    What is made from a value that the call gives is made again."""
    home = callee.home
    if callee.graph.body is not home.namespace:
        return []
    changed = {d for d in given if d.kind in (Kind.CONSTANT, Kind.INPUT)}
    return [
        (definition, value)
        for definition, value in home.settled.items()
        if definition.kind in (Kind.CONSTANT, Kind.INPUT)
        and changed.isdisjoint(dependencies_first([definition]))
    ]


def define_constant(
    cx: Context, constant: Definition, as_written: Callable[[Context, Definition], None]
) -> None:
    path, source = constant.paths[0], constant.content
    given = cx.values.get(path, ...)
    if given is not ... and constant not in cx.given:
        return
    needs = dependencies_first(constant.dependencies) if cx.given else []
    follows_call = any(d in cx.given and d.kind is Kind.CONSTANT for d in needs)
    if follows_call and isinstance(source, ValueData):
        cx.values.put(path, computed_source(cx, source, None))
    else:
        as_written(cx, constant)
    if constant in cx.given:
        cx.values.put(path, _like_own(cx, constant, given, cx.values.get(path)))


def _like_own(cx: Context, constant: Definition, given: Value, own: Value) -> Value:
    """What a call gives for a constant has the fields and types of the file's own value."""

    def mismatch(name: str, expected: str, found: str) -> Fault:
        whole = f"{cx.build.calls[-1].callee}.{constant.name}"
        fix = f"to change only some fields, pass `replace({whole}, ...)`"
        lacks_fields = expected.startswith("a record")
        return wrong_value(f"{expected} for `{name}`", found, fix if lacks_fields else None)

    with pointing_at(span := cx.given[constant]):
        return conform(cx, given, own, span, mismatch, constant.name)
