"""Sorts and top-k. NaN is the greatest, and equal elements keep their order."""

from __future__ import annotations

from functools import partial

from graphc_runtime.backends.native.emit.batches import Batch
from graphc_runtime.backends.native.emit.builder import Builder, Emitter
from graphc_runtime.backends.native.kernels.amounts import (
    amount,
    has_elements,
    least,
    likely,
    times,
)
from graphc_runtime.backends.native.kernels.buffers import stored_type
from graphc_runtime.backends.native.kernels.lines import counting
from graphc_runtime.backends.native.kernels.values import Value
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.finding import POSITIONS
from graphc_schema.ops.reductions import ARGSORT, ARGTOPK, SORT
from graphc_schema.types import Dim, DType

_MOST_INSERTED = 64
_SHORTEST_NETWORK = 16
_LONGEST_NETWORK = 4096
_COST_OF_A_PASS = 6
_CANDIDATES_FOR_EACH = 4


def _leading(build: Builder, x: Value, axis: int, largest: bool) -> Value:
    """The first elements in order, as many as the result has, or their indices."""
    count, wants_values = build.result.shape[axis], build.op.definition is SORT
    order = [*(at for at in range(x.rank) if at != axis), axis]
    rows = build.dense((build.cast(x, DType.F32) if x.dtype.is_half else x).transposed(order))
    result = build.allocate(rows.dtype if wants_values else DType.I64, (*rows.shape[:-1], count))
    insertion, radix, network = (
        partial(way, build, result, rows, largest)
        for way in (_by_insertion, _by_radix, _by_network)
    )
    has_lanes = rows.dtype.itemsize >= 4 and build.machine.lanes(rows.dtype.itemsize) >= 4
    suits_network = least(
        wants_values and has_lanes,
        *(amount(count) > _SHORTEST_NETWORK, amount(count) <= _LONGEST_NETWORK),
    )
    if build.op.definition is ARGTOPK:
        is_few = amount(rows.shape[-1]) > 2 * _CANDIDATES_FOR_EACH * amount(count)
        radix = partial(
            build.branch, is_few, partial(_by_selection, build, result, rows, largest), radix
        )
    others = partial(build.branch, amount(count) > _MOST_INSERTED, radix, insertion)
    build.branch(has_elements(result.shape), partial(build.branch, suits_network, network, others))
    return build.cast(result, build.result.dtype).transposed_back(order)


def _by_insertion(build: Builder, result: Value, x: Value, largest: bool) -> None:
    count, wants_values = result.shape[-1], build.op.definition is SORT
    each = Batch(build, "top", result, x.shape[:-1], "best" if wants_values else "found")
    each.kernel.cost = times(x.shape) * (4 + amount(count))
    each.read("x", x)
    if not wants_values:
        each.output("best", x.dtype, count)
    k, length = map(each.kernel.count, (count, x.shape[-1]))
    high, low = ("value", "best[at - 1]") if largest else ("best[at - 1]", "value")
    moved, placed = ("", "") if wants_values else (", found[at] = found[at - 1]", ", found[at] = i")
    with each.body() as lines, lines.block(counting("i", 0, length)):
        if build.machine.vector_bytes and likely(x.shape[-1]) > _MOST_INSERTED * 4 * likely(count):
            kind, flip = stored_type(x.dtype), -largest
            bound = f"sort_key_{kind}(best[{k} - 1]) ^ {flip}"
            following = f"first_below_{kind}(x, i, {length}, {flip}, {bound})"
            lines.add(f"if (i >= {k} && (i = {following}) == {length}) break;")
        lines.add(f"const {stored_type(x.dtype)} value = x[i];", f"i64 at = i < {k} ? i : {k};")
        with lines.block(f"for (; at > 0 && !({high} <= {low}) && {low} == {low}; at--)"):
            lines.add(f"if (at < {k}) best[at] = best[at - 1]{moved};")
        lines.add(f"if (at < {k}) best[at] = value{placed};")


def _by_selection(build: Builder, result: Value, x: Value, largest: bool) -> None:
    count = result.shape[-1]
    each, most = Batch(build, "top", result, x.shape[:-1], "found"), _CANDIDATES_FOR_EACH * count
    each.kernel.cost = times(x.shape)
    each.read("x", x)
    each.output("values", x.dtype, 3 * most)
    each.output("indices", DType.I64, 3 * most)
    counts = ", ".join(map(each.kernel.count, (x.shape[-1], count, most)))
    with each.body() as lines:
        arguments = f"found, values, indices, x, {counts}, {+largest}"
        lines.add(f"select_first_{stored_type(x.dtype)}({arguments});")


def _by_radix(build: Builder, result: Value, x: Value, largest: bool) -> None:
    n, wants_values = x.shape[-1], build.op.definition is SORT
    whole = result if result.shape == x.shape else build.allocate(result.dtype, x.shape)
    each = Batch(build, "sort", whole, x.shape[:-1], "values" if wants_values else "order")
    each.kernel.cost = times(x.shape) * (_COST_OF_A_PASS * x.dtype.itemsize)
    each.read("x", x)
    each.output("spare_values", x.dtype, n)
    if not wants_values:
        each.output("values", x.dtype, n)
        each.output("spare_order", DType.I64, n)
    rows = f"values, spare_values, {'0, 0' if wants_values else 'order, spare_order'}, x"
    with each.body() as lines:
        lines.add(f"radix_sort_{stored_type(x.dtype)}({rows}, {each.kernel.count(n)}, {+largest});")
    if whole is not result:
        build.store(result, whole.sliced(x.rank - 1, 0, result.shape[-1]))


def _by_network(build: Builder, result: Value, x: Value, largest: bool) -> None:
    n, keys = x.shape[-1], DType.I32 if x.dtype.itemsize == 4 else DType.I64
    each = Batch(build, "sort", result, x.shape[:-1], "values")
    each.kernel.cost = times(x.shape) * (_COST_OF_A_PASS * x.dtype.itemsize)
    each.read("x", x)
    each.output("keys", keys, 2 * n)
    length = each.kernel.count(n)
    with each.body() as lines:
        lines.add(f"network_sort_{x.dtype}(values, keys, x, {length}, {+largest});")


def _positions(build: Builder, mask: Value, count: Dim) -> Value:
    """Every index is written and only those of the mask are kept, so that no jump is guessed."""
    result = build.allocate(DType.I64, (count,), in_arena=True)
    each = Batch(build, "positions", result, (), "found")
    each.kernel.cost = times(mask.shape)
    [step] = each.read("mask", mask)
    length, wanted = map(each.kernel.count, (mask.size, count))
    with (
        each.body() as lines,
        lines.block(f"for (i64 i = 0, at = 0; i < {length} && at < {wanted}; i++)"),
    ):
        lines.add("found[at] = i;", f"at += mask[i * {step}] != 0;")
    return result


EMITTERS: dict[OpDef, Emitter] = {
    POSITIONS: _positions,
    ARGTOPK: lambda build, x, k, axis, largest: _leading(build, x, axis, largest),
    **dict.fromkeys(
        (ARGSORT, SORT), lambda build, x, axis, descending: _leading(build, x, axis, descending)
    ),
}
