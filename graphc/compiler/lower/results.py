"""The outputs of a graph, and the value that they make for its caller."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from graphc.compiler.lower.context import Context
from graphc.compiler.static.values import Record, Value, as_items, available, describe
from graphc.compiler.tree import Outputs
from graphc_schema.diagnostics.specs.naming import cannot_unpack, positions_without_order
from graphc_schema.diagnostics.wording import listing


def evaluate_outputs(cx: Context, outputs: Outputs) -> list[Value]:
    values = []
    for entry in outputs.entries:
        cx.node, first_op = entry.name, len(cx.frame.graph.ops)
        values.append(cx.attempt(partial(cx.evaluate, entry.value)))
        cx.name_results(values[-1], entry.name, first_op, entry.span)
    return [available(value) for value in values]


def as_result(outputs: Outputs, values: Sequence[Value]) -> Value:
    """One output gives its value, and any other number a record by label."""
    if len(values) == 1:
        return values[0]
    record = Record(ordered=outputs.ordered)
    for entry, value in zip(outputs.entries, values, strict=True):
        record.put(entry.path, value)
    return record


def unpack(value: Value, count: int) -> list[Value]:
    items = as_items(value)
    if items is None and isinstance(value, Record) and len(value.fields) == count:
        if not value.ordered and count > 1:
            raise positions_without_order(f"the results {listing(value.names())}", value.names())
        items = list(value.fields.values())
    if items is None or len(items) != count:
        raise cannot_unpack(count, describe(value))
    return items
