"""What a loop that runs and a loop that is unrolled have in common."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, cast

from graphc.compiler.lower.agreement import agree, disagreeing
from graphc.compiler.lower.coercion import evaluate_integer, to_tensor, to_tensors
from graphc.compiler.lower.context import Context, pointing_at
from graphc.compiler.report import Poisoned
from graphc.compiler.static.values import (
    POISON,
    Record,
    Value,
    as_items,
    available,
    describe,
    map_fields,
    select_path,
    tensors_in,
    walk,
)
from graphc.compiler.tree import Entry, Kind, LoopTree
from graphc_schema.diagnostics.span import Span
from graphc_schema.diagnostics.specs.control import (
    negative_trips,
    scan_lengths_differ,
)
from graphc_schema.diagnostics.specs.typing_rules import wrong_value
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.checks import ASSERT
from graphc_schema.ops.elementwise import EQUAL
from graphc_schema.spec.expressions.syntax import Expr
from graphc_schema.types import Dim, DType, Size
from graphc_schema.types.sizes.proofs import refuted


class LoopInputs(NamedTuple):
    """`trips` is a number or a size if it is static, and None if there is no count. Inputs that
    are not `whole` had a mistake, and serve only to look for others in the body."""

    trips: Tensor | Dim | None
    carries: Record
    scans: Record
    whole: bool


def evaluate_trips(cx: Context, expr: Expr) -> Tensor | Dim:
    trips = evaluate_integer(cx, expr, "the number of trips")
    with pointing_at(expr.span):
        text = f"{trips} >= 0, as a number of trips"
        if not isinstance(trips, Tensor) and not cx.ensures(trips >= 0, text, expr.span):
            raise refuted(negative_trips(trips), cx.frame.known, trips >= 0)
        if isinstance(trips, int):
            DType.I64.check_fits(trips)
    return trips


def evaluate_loop_inputs(cx: Context, loop: LoopTree) -> LoopInputs:
    times = cx.attempt(lambda: evaluate_trips(cx, loop.times) if loop.times else None)
    carries = _attempt_entries(cx, loop.carries, to_tensors)
    scans = _attempt_entries(cx, loop.scans, _unrolled_scan if loop.unroll else _scan)
    trips = cx.attempt(lambda: _count_trips(cx, loop, available(times), scans))
    if isinstance(trips, Tensor | int | Size | None):
        if isinstance(trips, int | Size):
            scans = cast(Record, map_fields(scans, partial(_with_length, cx, trips, loop.span)))
        return LoopInputs(trips, carries, scans, _is_whole(carries))
    return LoopInputs(None, carries, scans, whole=False)


def _with_length(cx: Context, length: Dim, span: Span, scan: Value) -> Value:
    if not isinstance(scan, Tensor):
        return scan
    return cx.reshaped(scan, (length, *scan.info.shape[1:]), span)


def _count_trips(cx: Context, loop: LoopTree, trips: Value, scans: Record) -> Value:
    lengths = [("times", trips)] if isinstance(trips, int | Size) else []
    for entry in loop.scans:
        with pointing_at(entry.value.span):
            for name, length in _lengths(select_path(scans, entry.path, entry.span), entry.name):
                lengths.append((name, length))
                if not agree(first := (lengths[0][1],), (length,), cx.frame.known):
                    fault = scan_lengths_differ(*lengths[0], name, length)
                    raise disagreeing(fault, first, (length,), cx.frame.known)
    if loop.scans and not lengths:
        raise wrong_value("a tensor to scan", "no result").at(loop.scans[0].value.span)
    if loop.times and isinstance(trips, Tensor) and lengths:
        scanned_rows = to_tensor(cx, lengths[0][1], loop.times.span)
        same = cx.emit(EQUAL, [trips, scanned_rows], loop.times.span).output
        cx.emit(
            ASSERT,
            [same],
            loop.times.span,
            text=f"times == {lengths[0][1]}, the length of the scan",
        )
    return lengths[0][1] if lengths else trips


def evaluate_entries(
    cx: Context, entries: Sequence[Entry], convert: Callable[[Context, Value, Span], Value]
) -> Record:
    """The converted values of a section, each under its dotted name."""
    if not _is_whole(record := _attempt_entries(cx, entries, convert)):
        raise Poisoned
    return record


def _attempt_entries(
    cx: Context, entries: Sequence[Entry], convert: Callable[[Context, Value, Span], Value]
) -> Record:
    def converted(expr: Expr) -> Value:
        return convert(cx, cx.evaluate(expr), expr.span)

    record = Record()
    for entry in entries:
        record.put(entry.path, cx.attempt(partial(converted, entry.value), entry.value.span))
    return record


def _is_whole(record: Record) -> bool:
    return all(leaf is not POISON for _, leaf in walk(record))


def _unrolled_scan(cx: Context, value: Value, span: Span) -> Value:
    items = as_items(value)
    return _scan(cx, value, span) if items is None else items


def _scan(cx: Context, value: Value, span: Span) -> Value:
    items = as_items(value)
    if items and any(isinstance(item, Record) for item in items):
        fix = "give the loop `unroll: true`, or scan `stack(...)` of the list"
        raise wrong_value("a tensor to scan", "a list of records", fix)
    scanned = to_tensors(cx, value if items is None else items, span)
    for _, tensor in tensors_in(scanned):
        if not tensor.info.shape:
            raise wrong_value("a tensor with rows to scan", describe(tensor))
    return scanned


def _lengths(scanned: Value, name: str) -> Iterator[tuple[str, Dim]]:
    if isinstance(scanned, list):
        yield name, len(scanned)
        return
    for path, tensor in tensors_in(scanned, name):
        yield path, tensor.info.shape[0]


def note_trip(header: Context, body: Context, loop: LoopTree) -> None:
    """Enters what a trip starts with in the outline."""
    if body.build.outline:
        for name, value in header.values.fields.items():
            body.note(name, Kind.INDEX if name == loop.index_name else Kind.CARRY, value, loop.span)
        for name, value in body.values.fields.items():
            body.note(name, Kind.ROW, value, loop.span)


def copy_record(record: Record) -> Record:
    return cast(Record, map_fields(record, lambda leaf: leaf))


def next_carries(
    cx: Context, loop: LoopTree, carries: Record, convert: Callable[[Entry, Value, Value], Value]
) -> Record:
    """The carries after a trip. `convert` takes an entry of `next`, its value and the old one."""
    result = copy_record(carries)

    def assign(entry: Entry) -> None:
        cx.node, first_op = entry.name, len(cx.frame.graph.ops)
        with pointing_at(entry.value.span):
            value = convert(
                entry, cx.evaluate(entry.value), select_path(carries, entry.path, entry.span)
            )
        cx.name_results(value, f"next.{entry.name}", first_op, entry.span)
        result.put(entry.path, value)

    cx.attempt_all(*(partial(assign, entry) for entry in loop.next))
    return result
