"""One loop over blocks of rows for stores that only ever pass a row on to the same row, as those of
a softmax or a norm do. A block stays in the cache from the first store to the last, what lies
between them needs memory for one block, and the threads are woken once."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, cast

from graphc_runtime import thresholds
from graphc_runtime.backends.native.emit.builder import Builder, Stored
from graphc_runtime.backends.native.emit.regions import for_each_length, repeated, shared
from graphc_runtime.backends.native.fusion.groups import Group, home_of, may_overlap, places_written
from graphc_runtime.backends.native.fusion.sharing import call_shared
from graphc_runtime.backends.native.kernels.amounts import (
    Amount,
    amount,
    count_of_pieces,
    likely,
    possibly,
    times,
    total,
)
from graphc_runtime.backends.native.kernels.buffers import Buffer
from graphc_runtime.backends.native.kernels.nest_plans import formula_cost
from graphc_runtime.backends.native.kernels.values import Load, Value, is_long, loads_in, with_loads
from graphc_schema.diagnostics.specs.limits import LONGEST_FORMULA
from graphc_schema.types import Dim, Shape, product
from graphc_schema.types.sizes import found_in, maximum, minimum, opaque

_LANES = 16
# On one thread, the second cache serves anything smaller almost as well.
_LEAST_BLOCKS = 8


@dataclass(eq=False)
class _Access:
    """A load or a target of a store that is cut along `axis`."""

    load: Load
    shape: Shape
    axis: int
    is_write: bool

    @property
    def buffer(self) -> Buffer:
        return cast(Buffer, self.load.buffer)

    @property
    def step(self) -> Dim:
        return self.load.strides[self.axis]

    @cached_property
    def row(self) -> Dim:
        """How many elements it touches for one index."""
        return product(n for at, n in enumerate(self.load.distinct(self.shape)) if at != self.axis)

    @cached_property
    def outer_strides(self) -> dict[Dim, Dim] | None:
        """Those that pass over all the rows, with how often. None unless the others stay within the
        row, so that an address alone tells which row it belongs to."""
        load, span = self.load, self.step * self.shape[self.axis]
        if load.lookup or not likely(self.step) > 0:
            return None
        if not all(isinstance(by, int) and not by % span for _, by in load.shifts):
            return None
        multiples: dict[Dim, Dim] = {span: 1}
        outer: dict[Dim, Dim] = {}
        end = load.offset % span if isinstance(span, int) else cast(Dim, load.offset)
        others = [
            x for at, x in enumerate(zip(load.strides, self.shape, strict=True)) if at != self.axis
        ]
        for stride, size in sorted(others, key=lambda pair: likely(pair[0])):
            if isinstance(stride, int) and isinstance(span, int) and stride and not stride % span:
                outer[stride] = stride // span
            elif stride in multiples:
                outer[stride] = multiples[stride]
                multiples[stride * size] = multiples[stride] * size
            elif possibly(-stride):
                return None
            else:
                end += (size - 1) * stride
        room = self.step - end
        return outer if isinstance(room, int) and room > 0 and load.offset >= 0 else None


class _Layout(NamedTuple):
    """Of a buffer that holds only one block."""

    size: Dim
    strides: Mapping[Dim, Dim]
    """For those that change."""


class _Cut(NamedTuple):
    """A store in which the rows are one axis. Its target has the shape of its source."""

    stored: Stored
    axis: int
    accesses: list[_Access]


def _cuts_of(stored: Stored, rows: Dim | None = None) -> Iterator[_Cut]:
    """For each run of axes that are not reduced, and that strides can make one of."""
    shape, reduction = stored.source.shape, stored.reduction
    reduced = reduction.axes if reduction else ()
    if stored.target.load.lookup:
        return
    ends = [axis for axis, size in enumerate(shape) if is_long(size)]
    for first, last in itertools.combinations_with_replacement(ends, 2):
        extent = product(shape[first : last + 1])
        if rows not in (None, extent) or any(first <= axis <= last for axis in reduced):
            continue
        joined = (*shape[:first], extent, *shape[last + 1 :])
        target, source = (x.broadcast(shape).reshaped(joined) for x in stored[:2])
        if target and source:
            axes = [axis - (last - first) * (axis > last) for axis in reduced]
            own = reduction and reduction._replace(axes=axes)
            cut = stored._replace(target=target, source=source, reduction=own)
            written = places_written(cut)
            loads = [x for x in (target.load, *loads_in(source.node)) if x.buffer]
            yield _Cut(cut, first, [_Access(x, joined, first, x in written) for x in loads])


def _keep_to_their_rows(one: _Access, other: _Access) -> bool:
    if not (one.is_write or other.is_write) or not may_overlap(one.buffer, other.buffer):
        return True
    is_alike = home_of(one.buffer) is home_of(other.buffer) and one.step == other.step
    return is_alike and None not in (one.outer_strides, other.outer_strides)


class _Chain(Group):
    """Its properties are asked for once no more stores join."""

    def __init__(self, first: _Cut) -> None:
        self._cuts, self._accesses = [first], [*first.accesses]
        self._extent = first.stored.source.shape[first.axis]

    def join(self, stored: Stored) -> bool:
        rows = {(home_of(x.buffer), x.step) for x in self._accesses if x.step}
        for cut in _cuts_of(stored, self._extent):
            pairs = itertools.product(self._accesses, cut.accesses)
            is_related = any((home_of(x.buffer), x.step) in rows for x in cut.accesses)
            if is_related and all(itertools.starmap(_keep_to_their_rows, pairs)):
                self._cuts.append(cut)
                self._accesses += cut.accesses
                return True
        return False

    @cached_property
    def _costs(self) -> list[Amount]:
        sources = (cut.stored.source for cut in self._cuts)
        return [times(x.shape) * (1 + formula_cost(x.node)) for x in sources]

    @cached_property
    def _threads(self) -> int:
        is_long = possibly(total(self._costs) >= _LANES * thresholds.LEAST_SHARED_COST)
        return self._cuts[0].stored.machine.threads if is_long else 1

    @cached_property
    def _row_bytes(self) -> Dim:
        rows: dict[Buffer, Dim] = {}
        for x in sorted(self._accesses, key=lambda x: likely(x.row)):
            if x.step:
                rows[home_of(x.buffer)] = x.row * x.buffer.dtype.itemsize
        return sum(rows.values())

    @cached_property
    def _least_rows(self) -> int:
        """Where rows lie side by side, fewer would be too short for the memory to stream."""
        rows = {x: likely(x.row) for x in self._accesses if x.step}
        large = max(rows.values()) // _LANES
        apart = [x for x, row in rows.items() if row > max(large, likely(x.step))]
        shortest = 4 * thresholds.SHORTEST_DENSE_PART
        pieces = (-(-shortest // max(1, likely(x.step))) for x in apart)
        return max(pieces, default=1)

    def _rows_of_a_block(self) -> Dim:
        extent, row_bytes, step = self._extent, self._row_bytes, self._least_rows
        if not isinstance(row_bytes, int) or (step > 1 and not isinstance(extent, int)):
            fitting = thresholds.FUSED_BLOCK_BYTES // maximum(opaque(row_bytes) * step, 1)
            return opaque(maximum(minimum(maximum(fitting, 1) * step, opaque(extent)), 1))
        fitting = max(thresholds.FUSED_BLOCK_BYTES // row_bytes, 1)
        step = _LANES if step == 1 and fitting >= _LANES else step
        fitting = max(1, fitting // step)
        # Blocks that are all alike need only half the kernels.
        near = sorted(range(-(-fitting // 2), 2 * fitting), key=lambda n: abs(n - fitting))
        even = (n for n in near if isinstance(extent, int) and not extent % (n * step))
        return next(even, fitting) * step

    @cached_property
    def merit(self) -> tuple[int, ...] | None:
        costs = [*map(likely, self._costs)]
        # The stores beside the largest must be worth it.
        if len(costs) < 2 or 16 * (sum(costs) - max(costs)) < max(costs):
            return None
        # Blocks of columns are slow to stream, unless a reduction would read them in any case.
        if self._least_rows > 1 and not any(cut.stored.reduction for cut in self._cuts):
            return None
        extent, row_bytes = self._extent, self._row_bytes
        if found_in([extent, row_bytes]) or len(f"{extent}{row_bytes}") > LONGEST_FORMULA // 12:
            return None
        if isinstance(extent, int) and isinstance(rows := self._rows_of_a_block(), int):
            blocks = -(-extent // rows)
            idle = -blocks % self._threads
            if 4 * idle > blocks or blocks < (2 if self._threads > 1 else _LEAST_BLOCKS):
                return None
        least_bytes = max(likely(row_bytes) * self._least_rows, thresholds.FUSED_BLOCK_BYTES)
        return len(costs), -least_bytes, -self._least_rows, likely(extent)

    def _shrunk(self, buffer: Buffer, rows: Dim) -> _Layout | None:
        accesses = [x for x in self._accesses if x.buffer is buffer]
        strides: dict[Dim, Dim] = {}
        step = accesses[0].step
        for x in accesses:
            outer, is_moved = x.outer_strides, x.load.shifts or x.load.offset >= likely(step)
            if outer is None or is_moved or x.step != step:
                return None
            strides |= {stride: count * rows * step for stride, count in outer.items()}
        if isinstance(buffer.size, int) and isinstance(span := step * self._extent, int):
            return _Layout(-(-buffer.size // span) * rows * step, strides)
        whole = (x.row for x in accesses if x.row * self._extent == buffer.size)
        return next((_Layout(row * rows, strides) for row in whole), None)

    def write(self, build: Builder, private: Collection[Buffer]) -> None:
        rows, axes = self._rows_of_a_block(), tuple(cut.axis for cut in self._cuts)
        buffers = dict.fromkeys(x.buffer for x in self._accesses if x.buffer in private)
        shrunk = {buffer: new for buffer in buffers if (new := self._shrunk(buffer, rows))}

        def write(
            inner: Builder, stores: Sequence[Stored], formal: Mapping[Buffer, Buffer]
        ) -> None:
            layouts = {formal[buffer]: layout for buffer, layout in shrunk.items()}
            count = count_of_pieces(self._extent, rows)
            loop = repeated(inner, count, "block")
            if self._threads > 1:
                is_alone = not isinstance(rows, int) and amount(count) < 2
                loop = shared(
                    inner, Value.counting(count), amount(count), "block", is_alone=is_alone
                )
            with loop as (index, _):
                block = partial(
                    _write_block, inner, [*zip(stores, axes, strict=True)], layouts, index, rows
                )
                for_each_length(inner, index, self._extent, rows, block)

        call_shared(build, [cut.stored for cut in self._cuts], shrunk, (rows, axes), write)


def _write_block(
    build: Builder,
    cuts: Sequence[tuple[Stored, int]],
    layouts: Mapping[Buffer, _Layout],
    index: Buffer,
    rows: Dim,
    length: Dim,
) -> None:
    small = {
        old: build.allocate(old.dtype, (new.size,), old.name.rpartition("_")[0], in_arena=True)
        for old, new in layouts.items()
    }

    def moved(load: Load) -> Load:
        if load.buffer not in small:
            return load
        strides = (layouts[load.buffer].strides.get(x, x) for x in load.strides)
        return Load(small[load.buffer].buffer, tuple(strides), load.offset)

    for stored, axis in cuts:
        parts = (x.sliced(axis, index, length, scale=rows) for x in stored[:2])
        target, source = (Value(with_loads(x.node, moved), x.shape) for x in parts)
        target = Value(target.node, target.load.distinct(target.shape))
        build.store_again(stored._replace(target=target, source=source))


def chains_from(first: Stored) -> Iterator[Group]:
    size = amount(first.source.size) * first.source.dtype.itemsize
    if possibly(size > 2 * thresholds.FUSED_BLOCK_BYTES):
        yield from map(_Chain, _cuts_of(first))
