"""Chooses the loop whose trips become the batches of PopART's step.

PopART runs a model's main graph once for each batch, and streams its inputs and anchors each time.
That is the one way in which an ONNX model reaches the host from within a loop, and what PopART's
pipelining works on.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from graphc_runtime import thresholds
from graphc_runtime.analysis.effects import Search
from graphc_runtime.backends.ipu.dialect.placement import Sites
from graphc_runtime.backends.ipu.dtypes import device_bytes, is_lacking
from graphc_runtime.backends.ipu.transforms.scanning import scan_what_is_indexed
from graphc_runtime.transforms.dead_code import remove_dead_code
from graphc_schema.ir.module import Ir
from graphc_schema.ir.op import Op
from graphc_schema.ir.rewriter import Copy, Rewriter
from graphc_schema.ir.sites import CallSite, LoopSite
from graphc_schema.ir.tensor import Tensor, TensorKind
from graphc_schema.ops.indexing import SLICE
from graphc_schema.ops.shaping import RESHAPE, TRANSPOSE
from graphc_schema.types import FixedShape

# The host keeps a few numbers for each batch.
_MOST_BATCHES = 1 << 24


class Streamed(NamedTuple):
    """A loop of the main graph. `sources` has, for each scan that can come from the host a row at a
    time, the tensors that lead to it from an input. `sinks` has those that lead from a stack to an
    output."""

    loop: LoopSite
    trips: int
    sources: Mapping[Tensor, Sequence[Tensor]]
    sinks: Mapping[Tensor, Sequence[Tensor]]
    has_stages: bool

    @property
    def nbytes(self) -> int:
        ends = [*(way[0] for way in self.sources.values()), *self.sinks]
        return sum(device_bytes(tensor.info) for tensor in ends)

    @property
    def is_worthwhile(self) -> bool:
        """Each batch waits for the host, so a loop that gains nothing stays on the device."""
        remote = self.loop.op.graph.ir.target.remote
        has_remote = any(tensor.id in remote for tensor in self.loop.inputs)
        return self.has_stages or has_remote or self.nbytes >= thresholds.LEAST_STREAMED_BYTES


def loop_to_stream(ir: Ir) -> Streamed | None:
    """The loop is that of a copy of the program."""
    has_loop = Search(lambda op: isinstance(op.site, LoopSite))
    if not any(map(has_loop.at, ir.main.ops)):
        return None
    ir = remove_dead_code(scan_what_is_indexed(_LoopExposer(ir, has_loop).run()))
    # What the device lacks is reported in the program as it was written.
    if any(is_lacking(t) and not t.is_constant for t in ir.main.tensors.values()):
        return None
    sites = Sites(ir)
    loops = [
        _streamed(site, sites)
        for site in ir.main.sites
        if isinstance(site, LoopSite) and 1 < (site.static_trips or 0) <= _MOST_BATCHES
    ]
    worthwhile = (loop for loop in loops if loop.is_worthwhile)
    return max(worthwhile, key=lambda loop: (loop.nbytes, loop.has_stages), default=None)


class _LoopExposer(Rewriter):
    """Inlines the calls that would hide a loop, the way of an input to it, or an index."""

    def __init__(self, source: Ir, has_loop: Search) -> None:
        super().__init__(source)
        self._has_loop = has_loop
        sites = (site for graph in source.graphs for site in graph.sites)
        self._bodies = {site.body for site in sites if isinstance(site, LoopSite)}
        self._iterations: set[Tensor] = set()

    def add_inputs(self, copy: Copy, inputs: Iterable[Tensor]) -> None:
        super().add_inputs(copy, inputs)
        if copy.source in self._bodies:
            self._iterations.add(copy.target.inputs[0])

    def rewrite_op(self, op: Op, copy: Copy) -> Sequence[Tensor]:
        if isinstance(op.site, CallSite) and self._hides(op, copy):
            return self.inline(op.site, 0, copy)
        return super().rewrite_op(op, copy)

    def _hides(self, call: Op, copy: Copy) -> bool:
        operands = copy.all(call.operands)
        if not copy.target.is_main:
            return not self._iterations.isdisjoint(operands)
        data = (t for t in operands if t.kind not in (TensorKind.CONSTANT, TensorKind.VARIABLE))
        has_data = any(device_bytes(t.info) >= thresholds.LEAST_STREAMED_BYTES for t in data)
        return has_data or self._has_loop.within(call)


def _streamed(loop: LoopSite, sites: Sites) -> Streamed:
    trips = int(loop.trips.data)
    scans = (scan for scan in loop.scanned if loop.inputs.count(scan) == 1)
    sources = {scan: way for scan in scans if (way := _way_from_input(scan, trips))}
    sinks = {stack: way for stack in loop.stacks if (way := _way_to_output(stack))}
    stages = {place.pipeline_stage for place in sites.spread(loop.op)} - {None}
    return Streamed(loop, trips, sources, sinks, has_stages=len(stages) > 1)


def _way_from_input(tensor: Tensor, trips: int) -> list[Tensor]:
    """Each trip needs a piece of each tensor on it: the next `size` of its elements."""
    way, size = [tensor], tensor.info.fixed_size // trips
    while len({*tensor.consumers}) == 1 and tensor not in tensor.graph.results and size:
        if tensor.kind is TensorKind.STREAM:
            return way[::-1]
        if not (op := tensor.producer) or not (operand := _taken_in_pieces(op, size)):
            break
        way.append(tensor := operand)
    return []


def piece_shape(tensor: Tensor, size: int) -> FixedShape:
    """Whole rows, if that many elements make some."""
    _, *row = tensor.info.fixed_shape
    rows, rest = divmod(size, math.prod(row))
    return (size,) if rest else (rows, *row)


def keeps_pieces(op: Op) -> bool:
    """Whether its result is the first elements of its operand."""
    if op.definition is not SLICE:
        return op.definition is RESHAPE
    [(start, _, step), *others] = op.attrs["pattern"]
    _, *row = op.operands[0].info.shape
    return (start, step) == (0, 1) and others == [(0, length, 1) for length in row]


def _taken_in_pieces(op: Op, size: int) -> Tensor | None:
    """The operand whose pieces give those of the result, as `x` in `(x - mean) / 255`."""
    if keeps_pieces(op):
        return op.operands[0]
    if op.requirements or op.may_fail_within or len(op.outputs) != 1:
        return None
    info = op.output.info
    has_rows = len(piece_shape(op.output, size)) == info.rank
    if op.definition is TRANSPOSE:
        return op.operands[0] if has_rows and op.attrs["axes"][0] == 0 else None
    arrays = {tensor for tensor in op.operands if tensor.info.shape}
    if has_rows:
        arrays = {t for t in arrays if t.info.rank == info.rank and t.info.shape[0] != 1}
    shapes = [tensor.info.shape for tensor in arrays]
    return arrays.pop() if op.is_elementwise and shapes == [info.shape] else None


def _way_to_output(tensor: Tensor) -> list[Tensor]:
    way, main = [tensor], tensor.graph
    while [op.definition for op in tensor.consumers] == [RESHAPE] and tensor not in main.results:
        way.append(tensor := tensor.consumers[0].output)
    is_only_output = not tensor.consumers and tensor not in main.updates.values()
    return way if is_only_output and tensor.info.size else []
