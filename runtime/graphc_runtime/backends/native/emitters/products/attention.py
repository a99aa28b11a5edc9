"""Attention in one pass. A task is a few queries of one head."""

from __future__ import annotations

from collections.abc import Sequence

from graphc_runtime.backends.native.emit.builder import Builder, Emitter
from graphc_runtime.backends.native.emit.routines import Routines
from graphc_runtime.backends.native.emitters.products.streaming import uncast
from graphc_runtime.backends.native.idioms.attention import ATTENTION
from graphc_runtime.backends.native.idioms.heads import View
from graphc_runtime.backends.native.kernels.amounts import (
    amount,
    has_elements,
    likely,
    pieces,
    times,
)
from graphc_runtime.backends.native.kernels.buffers import stored_type
from graphc_runtime.backends.native.kernels.formulas import literal
from graphc_runtime.backends.native.kernels.kernel import Kernel
from graphc_runtime.backends.native.kernels.lines import counting
from graphc_runtime.backends.native.kernels.values import Value, buffers_of
from graphc_schema.ops.definition import OpDef
from graphc_schema.types import Shape

_COST_OF_A_SCORE = 2


def _for_each_query(build: Builder, x: Value, views: Sequence[View]) -> Value:
    """Halves stay as they are, since a cache may be far longer than the part that is read."""
    x = uncast(x) if uncast(x).dtype.is_half and uncast(x).view else x
    matrix = x.shape[-2:]
    x = build.viewable(x).broadcast((*views[0].shape, *matrix))
    for shape, order in views:
        x = build.reshaped(x, (*shape, *matrix)).transposed([*order, len(order), len(order) + 1])
    return x


def _attention(
    build: Builder,
    queries: Value,
    keys: Value,
    values: Value,
    *hiding: Value | None,
    key_views: Sequence[View],
    value_views: Sequence[View],
    heads: Shape,
    fill: float,
) -> Value:
    leading, length = queries.shape[:-1], keys.shape[-2]
    if not length:
        return Value.zeros(build.result)
    queries = build.viewable(queries)
    queries = queries if queries.load.strides[-1] == 1 else build.dense(queries)
    # Heads are mostly joined again as they were split.
    order = sorted(range(len(leading)), key=lambda axis: -likely(queries.load.strides[axis]))
    order.append(len(leading))
    shape = tuple(build.result.shape[axis] for axis in order)
    result = build.allocate(queries.dtype, shape).transposed_back(order)
    parts = {
        "out": result,
        "queries": queries,
        "keys": _for_each_query(build, keys, key_views),
        "values": _for_each_query(build, values, value_views),
    }
    for name, x in zip(("bias", "mask", "clear", "end"), hiding, strict=True):
        if x:
            own = (length,) if name in ("bias", "mask") else ()
            parts[name] = build.reshaped(build.viewable(x).broadcast(heads + own), leading + own)
    last = len(leading) - 1
    if last < 0 or any(parts[name].load.strides[last] for name in ("keys", "values")):
        parts = {name: _with_axis(x, last + 1) for name, x in parts.items()}
    build.branch(has_elements(result.shape), lambda: _Heads(build, parts, fill).write())
    return result


def _with_axis(x: Value, axis: int) -> Value:
    moves: list[tuple[int | None, int]] = [(at, 1) for at in range(x.rank)]
    moves.insert(axis, (None, 1))
    return x.remapped((*x.shape[:axis], 1, *x.shape[axis:]), moves)


class _Heads:
    """The queries along the last of the leading axes share their keys and values."""

    def __init__(self, build: Builder, parts: dict[str, Value], fill: float) -> None:
        self._build, self._parts, self._fill = build, parts, fill
        *self._batch, self._rows, width = parts["out"].shape
        self._length, depth = parts["keys"].shape[-2:]
        dtype, machine = parts["out"].dtype, build.machine
        self._lanes = machine.lanes(dtype.itemsize)
        words: dict[str, object] = {
            "DEPTH": depth,
            "WIDTH": width,
            "HEIGHT": machine.registers // 4,
            "KEYS": max(8, 4 * self._lanes),
        }
        for word, own in ("KEY", parts["keys"].dtype), ("VALUE", parts["values"].dtype):
            words |= {word: stored_type(own), f"WIDE_{word}": f"widen_{own}" * own.is_half}
        words |= {} if machine.vector_bytes else {"exp_vT": f"exp_{dtype}"}
        self._routines = Routines(build.unit, ["products/attention.h"], dtype, words)
        self._score_cost = likely(depth + width) // self._lanes + _COST_OF_A_SCORE

    def write(self) -> None:
        is_alone = amount(self._rows) <= max(1, self._lanes // 4)
        self._build.branch(is_alone, lambda: self._call(1), lambda: self._call(2 * self._lanes))

    def _call(self, together: int) -> None:
        kernel = Kernel("attention", self._parts["out"].load, self._build.names)
        counts = [*map(amount, self._batch), pieces(self._rows, together)]
        kernel.tasks, lines, spell = times(counts), kernel.lines, kernel.count
        kernel.cost = times([*self._batch, self._rows, self._length, self._score_cost])
        with lines.block(counting("task", *(("first", "last") if kernel.tasks != 1 else (0, 1)))):
            for at, place in enumerate(kernel.places_of_task(counts)):
                step = f" * {together}" * (at == len(self._batch))
                lines.add(f"const i64 i{at} = {place}{step};")
            rows = f"minimum_i64({together}, {spell(self._rows)} - i{len(self._batch)})"
            lines.add(f"const i64 queries = {rows};")
            lines.add(f"{self._routines.define('Head_T')} head = {{{self._fields(kernel)}}};")
            if "end" in self._parts:
                with lines.block(counting("query", 0, "queries")):
                    for name, pick in ("clear", "minimum"), ("end", "maximum"):
                        step = kernel.count(self._parts[name].load.strides[-1])
                        own = f"({self._start(kernel, name)})[query * {step}]"
                        lines.add(f"head.{name} = {pick}_i64(head.{name}, {own});")
            if together == 1:
                lines.add(f"{self._routines.define('attend_alone_T')}(head);")
            else:
                lines.add(f"{self._routines.define('attend_together_T')}(head, queries);")
        self._build.call(kernel, buffers_of(*self._parts.values()))

    def _start(self, kernel: Kernel, name: str) -> str:
        load = self._parts[name].load
        terms = ((f"i{at}", load.strides[at]) for at in range(len(self._batch) + 1))
        return f"{'out' if name == 'out' else kernel.pointer(load)} + {kernel.linear(terms)}"

    def _fields(self, kernel: Kernel) -> str:
        fields, axis = {}, len(self._batch)
        stems = {"queries": "query", "keys": "key", "values": "value"}
        for name, x in self._parts.items():
            if name not in ("clear", "end"):
                strides = (
                    x.load.strides[-2:] if name in ("keys", "values") else x.load.strides[axis:]
                )
                fields[name] = self._start(kernel, name)
                fields[f"{stems.get(name, name)}_row"] = kernel.count(strides[0])
                if name not in ("out", "queries"):
                    fields[f"{stems.get(name, name)}_step"] = kernel.count(strides[1])
        fields["length"] = fields["clear"] = length = kernel.count(self._length)
        fields["end"] = "0" if "end" in self._parts else length
        fields["fill"] = literal(self._fill, self._parts["out"].dtype)
        return ", ".join(f".{name} = {text}" for name, text in fields.items())


EMITTERS: dict[OpDef, Emitter] = {ATTENTION: _attention}
