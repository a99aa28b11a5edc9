"""`loop` with `unroll`, which builds its body once for each trip."""

from __future__ import annotations

from typing import cast

from graphc.compiler.lower.coercion import to_tensors, toward
from graphc.compiler.lower.context import Context, pointing_at
from graphc.compiler.lower.control.loop_parts import (
    LoopInputs,
    copy_record,
    evaluate_entries,
    next_carries,
    note_trip,
)
from graphc.compiler.lower.expressions.operations import apply_op
from graphc.compiler.lower.state import IN_LOOP
from graphc.compiler.report import Poisoned
from graphc.compiler.static.values import (
    Record,
    Value,
    children,
    holds_records,
    is_weak_number,
    map_fields,
    select_path,
    tensors_in,
    with_tensors,
)
from graphc.compiler.tree import Entry, Kind, LoopTree
from graphc_schema.diagnostics.span import Span
from graphc_schema.diagnostics.specs.control import cannot_unroll
from graphc_schema.ir.provenance import Origin
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.creation import ZEROS
from graphc_schema.ops.indexing import GATHER, along
from graphc_schema.ops.shaping import STACK
from graphc_schema.types import INDEX_SCALAR


def unroll(cx: Context, loop: LoopTree, inputs: LoopInputs) -> Value:
    trips, carries, _, whole = inputs
    if not whole:
        raise Poisoned
    if not isinstance(trips, int):
        reason = "`times` is" if loop.times else "the length of its scan is"
        fault = cannot_unroll(f"{reason} only known at run time")
        raise fault.at(loop.times.span if loop.times else None)
    build, frame = cx.build, cx.frame
    rows: list[Record] = []
    frozen, frame.frozen = frame.frozen, frame.frozen or IN_LOOP
    try:
        with build.growth.unrolling(
            trips, sum(d.kind is Kind.NODE for d in loop.body.definitions), loop.span
        ) as numbers:
            for trip in numbers:
                position = trips - 1 - trip if loop.reverse else trip
                carries, row = _trip(cx, loop, inputs._replace(carries=carries), trip, position)
                rows.append(row)
    finally:
        frame.frozen = frozen
    result = copy_record(carries)
    if loop.index_name:
        result.fields[loop.index_name] = trips
    if loop.stacks:
        with pointing_at(loop.stack_span):
            stacks = (
                apply_op(cx, STACK, rows[:: -1 if loop.reverse else 1], loop.span, {})
                if rows
                else _empty_stacks(cx, loop, inputs)
            )
        result.fields |= cast(Record, stacks).fields
    return result


def _trip(
    cx: Context, loop: LoopTree, inputs: LoopInputs, trip: int, row: int
) -> tuple[Record, Record]:
    header = cx.enter(loop.header)
    header.nesting += (trip,)
    header.values = Record(
        inputs.carries.fields | ({loop.index_name: trip} if loop.index_name else {})
    )
    body = header.enter(loop.body)
    body.nesting = header.nesting

    def row_of(scanned: Value) -> Value:
        if isinstance(scanned, list):
            return scanned[row]
        assert isinstance(scanned, Tensor)
        index = body.frame.literal([row], INDEX_SCALAR)
        return body.emit(
            GATHER, [scanned, index], loop.span, pattern=along(scanned.info, 0, None)
        ).output

    def as_carry(entry: Entry, value: Value, old: Value) -> Value:
        return _next_carry(body, value, old, entry.value.span)

    body.values = cast(Record, map_fields(inputs.scans, row_of))
    note_trip(header, body, loop)
    body.define_all()
    carries, rows = body.attempt_all(
        lambda: next_carries(body, loop, inputs.carries, as_carry),
        lambda: evaluate_entries(body, loop.stacks, _row),
    )
    return cast(Record, carries), cast(Record, rows)


def _next_carry(cx: Context, value: Value, old: Value, span: Span) -> Value:
    """A carry may change its type here. A weak value keeps the old dtype where it can."""
    parts, before = children(value), dict(children(old) or ())
    if (
        before
        and parts is not None
        and (holds_records(value) or dict(parts).keys() == before.keys())
    ):
        fields = {name: _next_carry(cx, part, before.get(name), span) for name, part in parts}
        return Record(fields, isinstance(value, Record) and value.ordered)
    if isinstance(old, Tensor) and not holds_records(value):
        return toward(cx, value, span, old.info.dtype)
    return to_tensors(cx, value, span)


def _row(cx: Context, value: Value, span: Span) -> Value:
    """A weak row stays weak, to take the dtype of the other trips' rows."""
    return value if is_weak_number(value) else to_tensors(cx, value, span)


def _empty_stacks(cx: Context, loop: LoopTree, inputs: LoopInputs) -> Value:
    """With no trips, the body is built once, aside, for the types of its rows."""
    if any(select_path(inputs.scans, entry.path, entry.span) == [] for entry in loop.scans):
        raise cannot_unroll("an empty list gives its stacks no type")
    aside = cx.moved(cx.frame.subgraph(Origin(cx.node), IN_LOOP))
    row = to_tensors(aside, _trip(aside, loop, inputs, 0, 0)[1], loop.span)
    empty = [
        cx.emit(ZEROS, [], loop.span, shape=(0, *tensor.info.shape), dtype=tensor.info.dtype).output
        for _, tensor in tensors_in(row)
    ]
    return with_tensors(row, iter(empty))
