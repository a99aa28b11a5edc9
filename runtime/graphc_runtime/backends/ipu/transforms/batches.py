"""Chooses the loop whose trips become the batches of PopART's step.

PopART runs a model's main graph once for each batch, and streams its inputs and anchors each time.
That is the one way in which an ONNX model reaches the host from within a loop, and what PopART's
pipelining works on.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from graphc_runtime import thresholds
from graphc_runtime.analysis.effects import Search
from graphc_runtime.backends.ipu.dialect.placement import Sites
from graphc_runtime.backends.ipu.dtypes import device_bytes, is_lacking
from graphc_schema.ir.module import Ir
from graphc_schema.ir.op import Op
from graphc_schema.ir.rewriter import Copy, Rewriter
from graphc_schema.ir.sites import CallSite, LoopSite
from graphc_schema.ir.tensor import Tensor, TensorKind
from graphc_schema.ops.shaping import RESHAPE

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
    """The loop may be that of a copy of the program, in which the calls around it are inlined."""
    has_loop = Search(lambda op: isinstance(op.site, LoopSite))
    if not any(map(has_loop.at, ir.main.ops)):
        return None
    ir = _LoopExposer(ir, has_loop).run()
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
    def __init__(self, source: Ir, has_loop: Search) -> None:
        super().__init__(source)
        self._has_loop = has_loop

    def rewrite_op(self, op: Op, copy: Copy) -> Sequence[Tensor]:
        if copy.target.is_main and isinstance(op.site, CallSite) and self._has_loop.within(op):
            return self.inline(op.site, 0, copy)
        return super().rewrite_op(op, copy)


def _streamed(loop: LoopSite, sites: Sites) -> Streamed:
    assert isinstance(loop.static_trips, int)
    scans = (scan for scan in loop.scanned if loop.inputs.count(scan) == 1)
    sources = {scan: way for scan in scans if (way := _way_from_input(scan))}
    sinks = {stack: way for stack in loop.stacks if (way := _way_to_output(stack))}
    stages = {place.pipeline_stage for place in sites.spread(loop.op)} - {None}
    return Streamed(loop, loop.static_trips, sources, sinks, has_stages=len(stages) > 1)


def _way_from_input(tensor: Tensor) -> list[Tensor]:
    way = [tensor]
    while len(tensor.consumers) == 1 and tensor not in tensor.graph.results and tensor.info.size:
        if tensor.kind is TensorKind.STREAM:
            return way[::-1]
        if not (op := tensor.producer) or not _works_on_any_piece(op):
            break
        tensor = next(operand for operand in op.operands if not _is_number(operand))
        way.append(tensor)
    return []


def _works_on_any_piece(op: Op) -> bool:
    """As `cast(x, f32) / 255` does, on any run of the elements of `x`."""
    arrays = [operand for operand in op.operands if not _is_number(operand)]
    if len(arrays) != 1 or op.requirements or op.may_fail_within:
        return False
    return op.definition is RESHAPE or (op.is_elementwise and len(op.outputs) == 1)


def _is_number(tensor: Tensor) -> bool:
    return tensor.is_constant and not tensor.info.shape


def _way_to_output(tensor: Tensor) -> list[Tensor]:
    way, main = [tensor], tensor.graph
    while [op.definition for op in tensor.consumers] == [RESHAPE] and tensor not in main.results:
        way.append(tensor := tensor.consumers[0].output)
    is_only_output = not tensor.consumers and tensor not in main.updates.values()
    return way if is_only_output and tensor.info.size else []
