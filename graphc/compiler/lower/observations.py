"""Each value that an expression or a name has had in a build."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from functools import cached_property

from graphc.compiler.lower.context import Context, Evaluator
from graphc.compiler.static.values import POISON, Record, Value
from graphc.compiler.tree import Namespace, NodeTree, Repetition
from graphc_schema.diagnostics.span import Source, Span
from graphc_schema.spec.expressions.syntax import Call, NamePath, Select


class Observations:
    """A graph is built once for each kind of use, and an unrolled loop's body once for each trip.
    So one piece of text has any number of values. Only those in `sources` are kept."""

    def __init__(self, sources: Collection[Source]) -> None:
        self._sources = sources
        self._log: list[tuple[NodeTree, Value]] = []
        self._contexts: dict[Context, None] = {}
        self.current: NodeTree | None = None
        """The innermost of the nodes that are being built."""

    @property
    def current_call(self) -> Span | None:
        node = self.current.call if isinstance(self.current, Repetition) else self.current
        return node.callee_span if isinstance(node, Call) else None

    def watching(self, evaluate: Evaluator) -> Evaluator:
        def watched(cx: Context, node: NodeTree) -> Value:
            if node.span.source not in self._sources:
                return evaluate(cx, node)
            self._contexts[cx] = None
            outer, self.current = self.current, node
            try:
                value = evaluate(cx, node)
            finally:
                self.current = outer
            self._log.append((node, value))
            return value

        return watched

    def of_name(self, namespace: Namespace, path: NamePath) -> list[Value]:
        values: list[Value] = [cx.values for cx in self._instances.get(namespace, ())]
        for name in path:
            values = _fields_named(values, name)
        return values

    def of_node(self, node: NodeTree) -> list[Value]:
        return self._by_node.get(id(node), [])

    def field_at(self, source: Source, offset: int) -> tuple[Span, list[Value]] | None:
        """The place and the values of the selected field that a character is part of."""
        found = [
            (span, value)
            for node, value in self._log
            if isinstance(node, Select)
            and (span := node.field_span).source is source
            and span.start <= offset < span.end
        ]
        return (found[0][0], [value for _, value in found]) if found else None

    def innermost(self, source: Source, offset: int) -> NodeTree | None:
        """The shortest expression around a character that has a value."""
        around = [
            node
            for node, _ in reversed(self._log)
            if node.span.source is source and node.span.start <= offset < node.span.end
        ]
        return min(around, key=lambda node: node.span.end - node.span.start, default=None)

    def of_text(self, source: Source) -> list[Value]:
        """The values of an expression that is all of its source."""
        whole = 0, len(source.text)
        found = [n for n, _ in self._log if n.span.source is source and n.span[1:] == whole]
        return self.of_node(found[-1]) if found else []

    @cached_property
    def _by_node(self) -> dict[int, list[Value]]:
        # Nodes hold lists, and so have no hash. The log keeps them alive.
        values: dict[int, list[Value]] = defaultdict(list)
        for node, value in self._log:
            values[id(node)].append(value)
        return values

    @cached_property
    def _instances(self) -> dict[Namespace, dict[Context, None]]:
        instances: dict[Namespace, dict[Context, None]] = defaultdict(dict)
        for inner in self._contexts:
            for cx in inner.outwards():
                instances[cx.namespace][cx] = None
        return instances


def _fields_named(values: list[Value], name: str) -> list[Value]:
    """That field of each of the values that has it."""
    fields = [value.fields.get(name, POISON) for value in values if isinstance(value, Record)]
    return [field for field in fields if field is not POISON]
