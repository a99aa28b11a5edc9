"""A lower bound on the memory that a program needs on each IPU.

Whatever the device's compiler could save is left out. Views take no memory, an op may overwrite its
operand, and a tensor counts as live at an op only if it is so in every order of the ops. Code,
exchange buffers and the gaps between tensors are not counted either. So the bound can show that a
program does not fit, and never that it does.
"""

from __future__ import annotations

import heapq
import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

from graphc_runtime.analysis.lifetimes import Lifetimes
from graphc_runtime.backends.ipu.dtypes import NARROWED, device_bytes
from graphc_runtime.backends.ipu.transforms.host import needs_host
from graphc_runtime.transforms.dead_code import remove_dead_code
from graphc_runtime.transforms.ipu_copies import Homes, insert_ipu_copies, ipu_of
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.module import Ir
from graphc_schema.ir.op import Op
from graphc_schema.ir.sites import IfSite, LoopSite, Site
from graphc_schema.ir.tensor import Data, Tensor, TensorKind
from graphc_schema.ops.creation import FULL, ONES, ZEROS
from graphc_schema.ops.elementwise import CAST, STOP_GRADIENT
from graphc_schema.ops.linear.products import MATMUL
from graphc_schema.ops.networks import CONV
from graphc_schema.ops.shaping import CONCAT, PAD, STACK, TILE
from graphc_schema.python_limits import deep_recursion

TILES, BYTES_PER_TILE = 1472, 638_976
CAPACITY = TILES * BYTES_PER_TILE
"""The same for the Mk2, the Bow and the C600."""

_ALIASING = (CONCAT, STACK, PAD, TILE, ZEROS, ONES, FULL, STOP_GRADIENT)
_KEEPING_OPERANDS = (MATMUL, CONV)
_MOMENTS_EXAMINED = 8


class Buffer(NamedTuple):
    """The memory behind a tensor. Views share the `owner`, and may need only a part of it."""

    owner: Tensor
    ipu: int
    nbytes: int
    is_weight: bool = False


class Usage(NamedTuple):
    """Of one IPU. `peak` is the op at which the activations are live together."""

    weights: Sequence[Buffer] = ()
    activations: Sequence[Buffer] = ()
    peak: Op | None = None

    @property
    def nbytes(self) -> int:
        return total([*self.weights, *self.activations])

    def largest(self, count: int) -> list[Buffer]:
        return heapq.nlargest(count, [*self.weights, *self.activations], key=lambda b: b.nbytes)


def total(buffers: Iterable[Buffer]) -> int:
    return sum(buffer.nbytes for buffer in buffers)


def memory_usage(ir: Ir) -> list[Usage]:
    """For each IPU that the program uses, from 0. Reads no weights."""
    with deep_recursion():
        ir = insert_ipu_copies(remove_dead_code(ir))
        estimate = _Estimate(ir)
        inputs = [
            Buffer(t, estimate.homes[t], device_bytes(t.info) * bool(t.consumers))
            for t in ir.main.inputs
        ]
        peaks = estimate.summary(ir.main, inputs).peaks
    weights: dict[int, list[Buffer]] = defaultdict(list)
    for buffer in _distinct(estimate.weights):
        weights[buffer.ipu].append(buffer)
    return [
        peaks.get(ipu, Usage())._replace(weights=weights[ipu])
        for ipu in range(max([0, *peaks, *weights]) + 1)
    ]


def _distinct(buffers: Iterable[Buffer]) -> list[Buffer]:
    """Of the buffers with one owner on one IPU, the largest."""
    ordered = sorted(buffers, key=lambda buffer: buffer.nbytes)
    return list({(b.owner, b.ipu): b for b in ordered if b.nbytes}.values())


def _changes_no_bits(op: Op) -> bool:
    dtypes = (tensor.info.dtype for tensor in (*op.operands, *op.outputs))
    return op.definition is CAST and len({NARROWED.get(dtype, dtype) for dtype in dtypes}) == 1


def _exported_branches(site: Site) -> Sequence[int]:
    if isinstance(site, IfSite) and site.condition.is_constant:
        return [0 if site.condition.data.item() else 1]
    if isinstance(site, LoopSite) and site.static_trips is not None and site.static_trips <= 0:
        return []
    return range(len(site.called_graphs))


class _Summary(NamedTuple):
    peaks: dict[int, Usage]
    results: list[Buffer]


class _Estimate:
    def __init__(self, ir: Ir) -> None:
        self.homes = Homes(ir)
        self.weights: list[Buffer] = []
        self._updated = ir.main.updates
        self._owners: dict[Data, Tensor] = {}
        self._summaries: dict[Hashable, _Summary] = {}

    def summary(self, graph: Graph, inputs: Sequence[Buffer]) -> _Summary:
        key = graph, tuple(inputs)
        if key not in self._summaries:
            buffers = dict(zip(graph.inputs, inputs, strict=True)) | self._stored(graph)
            inner: dict[Op, dict[int, Usage]] = {}
            for op in graph.ops:
                results = self._site(op.site, buffers, inner) if op.site else self._op(op, buffers)
                buffers.update(zip(op.outputs, results, strict=True))
            peaks = _Moments(graph, buffers, inner).peaks()
            self._summaries[key] = _Summary(peaks, [buffers[tensor] for tensor in graph.outputs])
            if graph.is_main:
                self.weights += [buffers[t] for t in graph.results if buffers[t].is_weight]
        return self._summaries[key]

    def _stored(self, graph: Graph) -> dict[Tensor, Buffer]:
        buffers = {}
        for tensor in graph.tensors.of_kind(TensorKind.CONSTANT, TensorKind.VARIABLE):
            owner = tensor
            if tensor.is_constant:
                owner = self._owners.setdefault(tensor.require_data(), tensor)
            is_weight = tensor.id not in graph.ir.target.remote
            buffers[tensor] = Buffer(
                owner, self.homes[tensor], device_bytes(tensor.info), is_weight
            )
            if is_weight and not tensor.is_constant and tensor.consumers:
                self.weights.append(buffers[tensor])
        return buffers

    def _op(self, op: Op, buffers: Mapping[Tensor, Buffer]) -> list[Buffer]:
        operands, ipu = [buffers[tensor] for tensor in op.operands], ipu_of(op)
        sizes = [device_bytes(tensor.info) for tensor in op.outputs]
        if op.definition in _ALIASING and not operands:
            return [Buffer(op.output, ipu, 0, is_weight=True)]
        largest = max(operands, key=lambda buffer: buffer.nbytes, default=None)
        is_view = op.is_view or op.definition in _ALIASING or _changes_no_bits(op)
        # The host may compute this ahead of time, so that only the result is a weight.
        is_foldable = all(b.is_weight and b.owner.kind is not TensorKind.VARIABLE for b in operands)
        if is_foldable and needs_host(op) and not is_view:
            return [Buffer(t, ipu, size, True) for t, size in zip(op.outputs, sizes, strict=True)]
        if largest and is_foldable and (is_view or sum(sizes) <= largest.nbytes):
            return [largest._replace(ipu=ipu, nbytes=min(size, largest.nbytes)) for size in sizes]
        self.weights += [
            buffer._replace(ipu=ipu)
            for buffer in operands
            if buffer.is_weight and not op.is_ipu_copy
        ]
        if largest and is_view:
            return [largest._replace(nbytes=min(size, largest.nbytes)) for size in sizes]
        # A variable's new value may take the place of the old one.
        replaced = [b for b in operands if b.owner in self._updated and [b.nbytes] == sizes]
        if replaced and op.definition not in _KEEPING_OPERANDS and not op.is_ipu_copy:
            return replaced[:1]
        return [Buffer(tensor, ipu, size) for tensor, size in zip(op.outputs, sizes, strict=True)]

    def _site(
        self, site: Site, buffers: Mapping[Tensor, Buffer], inner: dict[Op, dict[int, Usage]]
    ) -> list[Buffer]:
        summaries = [
            self.summary(site.called_graphs[branch], self._arguments(site, branch, buffers))
            for branch in _exported_branches(site)
        ]
        if isinstance(site, LoopSite) and not summaries:
            zeros = (Buffer(stack, self.homes[stack], 0, is_weight=True) for stack in site.stacks)
            return [*(buffers[tensor] for tensor in site.carried), *zeros]
        peaks = sorted(
            (pair for s in summaries for pair in s.peaks.items()), key=lambda pair: pair[1].nbytes
        )
        inner[site.op] = dict(peaks)
        if isinstance(site, LoopSite):
            self.weights += [
                buffers[tensor] for tensor in site.scanned if buffers[tensor].is_weight
            ]
            return [Buffer(t, self.homes[t], device_bytes(t.info)) for t in site.outputs]
        # A result that is an argument, or another result, has no memory of its own.
        owners: dict[Tensor, Tensor] = {}
        return [
            buffer
            if buffer.is_weight
            else Buffer(
                owners.setdefault(buffer.owner, tensor),
                self.homes[tensor],
                buffer.nbytes * (buffer.owner.producer is not None),
            )
            for tensor, buffer in zip(site.outputs, summaries[0].results, strict=True)
        ]

    def _arguments(self, site: Site, branch: int, buffers: Mapping[Tensor, Buffer]) -> list[Buffer]:
        """A subgraph accounts for the arguments that nothing else keeps alive, and its site for the
        others."""
        parts = site.parts if isinstance(site, LoopSite) else None
        carried, unchanging = (
            (parts.carried, parts.fixed) if parts else ((), site.called_graphs[branch].inputs)
        )
        uses, arguments = Counter(site.arguments_of(branch)), []
        for formal, actual in site.bindings(branch):
            outer, nbytes = buffers[actual], 0
            if formal in carried:
                nbytes = device_bytes(formal.info)
            elif outer.is_weight and formal in unchanging:
                arguments.append(outer)
                continue
            elif not parts and outer.owner is actual and len(actual.consumers) == uses[actual] == 1:
                nbytes = outer.nbytes
            arguments.append(Buffer(formal, self.homes[formal], nbytes))
        return arguments


class _Moments:
    """Finds where in one graph the most is live, given the same for the graphs that it calls."""

    def __init__(
        self, graph: Graph, buffers: Mapping[Tensor, Buffer], inner: Mapping[Op, dict[int, Usage]]
    ) -> None:
        self._graph = graph
        self._inner = inner
        self._buffers = {t: b for t, b in buffers.items() if b.nbytes and not b.is_weight}

    def peaks(self) -> dict[int, Usage]:
        ipus = {buffer.ipu for buffer in self._buffers.values()}.union(*self._inner.values())
        found = {ipu: [self._usage_at(op, ipu) for op in self._candidates(ipu)] for ipu in ipus}
        return {
            ipu: max(each, key=lambda usage: usage.nbytes) for ipu, each in found.items() if each
        }

    def _candidates(self, ipu: int) -> list[Op]:
        """The ops with the most live in the order as written, and those that touch the most."""
        ops = self._graph.ops
        own = {tensor: b.nbytes for tensor, b in self._buffers.items() if b.ipu == ipu}
        live = Lifetimes(ops, kept=()).bytes_held(own)
        touched = {op: sum(own.get(t, 0) for t in {*op.operands, *op.outputs}) for op in ops}
        for op, peaks in self._inner.items():
            for sizes in (live, touched):
                sizes[op] += peaks.get(ipu, Usage()).nbytes
        ranked = (
            heapq.nlargest(_MOMENTS_EXAMINED, ops, sizes.__getitem__) for sizes in (live, touched)
        )
        return list(dict.fromkeys(itertools.chain(*ranked)))

    def _usage_at(self, op: Op, ipu: int) -> Usage:
        earlier = _reached(op, lambda other: filter(None, (t.producer for t in other.operands)))
        later = _reached(op, lambda other: (user for t in other.outputs for user in t.consumers))
        across = [
            tensor
            for tensor in self._buffers
            if _is_there_after(earlier, tensor) and not later.isdisjoint(tensor.consumers)
        ]

        def usage(*groups: Iterable[Tensor], within: Usage | None = None) -> Usage:
            buffers = [
                self._buffers[t] for t in itertools.chain(across, *groups) if t in self._buffers
            ]
            own = _distinct(buffer for buffer in buffers if buffer.ipu == ipu)
            if within:
                return Usage((), [*own, *within.activations], within.peak)
            return Usage((), own, op)

        moments = [usage(op.operands), usage(op.outputs)]
        if op.definition in _KEEPING_OPERANDS:
            moments.append(usage(op.operands, op.outputs))
        if within := self._inner.get(op, {}).get(ipu):
            site = op.site
            kept = (site.scanned, site.fixed, site.stacks) if isinstance(site, LoopSite) else ()
            moments.append(usage(*kept, within=within))
        return max(moments, key=lambda moment: moment.nbytes)


def _is_there_after(ops: set[Op], tensor: Tensor) -> bool:
    """A remote variable is loaded when it is first read."""
    if tensor.kind is TensorKind.VARIABLE:
        return not ops.isdisjoint(tensor.consumers)
    return tensor.producer is None or tensor.producer in ops


def _reached(start: Op, neighbours: Callable[[Op], Iterable[Op]]) -> set[Op]:
    seen: set[Op] = set()
    pending = [start]
    while pending:
        new = set(neighbours(pending.pop())) - seen
        seen |= new
        pending += new
    return seen
