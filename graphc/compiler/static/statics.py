"""Decides which tensors are static, and computes one when something needs its value.

Both are walks back through the IR as it is being built. An input of a graph under construction is
linked to its argument, and the walks note what they learn of it: that is what shaped the graph.
"""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, reduce
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.runs.running import is_run_failure
from graphc_schema.diagnostics.specs.limits import STATIC_BYTES, STATIC_WORK, over_static_budget
from graphc_schema.diagnostics.wording import byte_size
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.op import Op
from graphc_schema.ir.sites import CallSite
from graphc_schema.ir.tensor import Tensor
from graphc_schema.types import Array

if TYPE_CHECKING:
    from graphc_runtime.semantics.interpreter import Interpreter

# What Python spends on an op and on a call, in numpy's elementwise steps.
_WORK_PER_OP = 2048
_WORK_PER_CALL = 16384


class _Activation(NamedTuple):
    """One run of a finished graph, through a site and the runs around that."""

    site: CallSite
    caller: int


_Node: TypeAlias = tuple[Tensor, int]
_OUTSIDE = -1


class Statics:
    def __init__(self) -> None:
        self.links: dict[Tensor, Tensor] = {}
        """Inputs and constants that stand for another tensor."""
        self.opaque: set[Tensor] = set()
        """Constants that come from files or variables."""
        self.consulted: dict[Tensor, Array | None] = {}
        """The value of each input that was needed, or None if it was found not to be static."""
        self._static: dict[Tensor, bool] = {}
        self._reads: dict[Graph, list[list[int] | None]] = {}
        self._values: dict[_Node, Array] = {}
        self._activations: dict[_Activation, int] = {}
        self._activation_list: list[_Activation] = []
        self._bytes_left, self._work_left = STATIC_BYTES, STATIC_WORK

    def captured(self, tensor: Tensor) -> Tensor:
        """The outer tensor that a capture stands for, and any other as it is."""
        while tensor in tensor.graph.captures:
            tensor = self.links[tensor]
        return tensor

    def is_static(self, root: Tensor) -> bool:
        known = self._static
        path: list[tuple[Tensor, Iterator[Tensor]]] = []
        tensor: Tensor | None = root
        while tensor is not None or path:
            if tensor is None:
                known[path.pop()[0]] = True
            elif tensor not in known and (sources := self._sources(tensor)) is not None:
                path.append((tensor, iter(sources)))
            elif not known.get(tensor):
                for dynamic in (tensor, *(step for step, _ in path)):
                    known[dynamic] = False
                    if dynamic.producer is None:
                        self.consulted[dynamic] = None
                return False
            tensor = next(path[-1][1], None) if path else None
        return True

    def _sources(self, tensor: Tensor) -> Sequence[Tensor] | None:
        """What a tensor is static by, or None if it cannot be."""
        op = tensor.producer
        if op is None and tensor in self.links:
            return [self.links[tensor]]
        if op is None:
            return () if tensor.is_constant and tensor not in self.opaque else None
        if op.site is None:
            return None if op.is_per_replica else op.operands
        if not isinstance(op.site, CallSite):
            return None
        read = self._inputs_read(op.site.callee)[op.outputs.index(tensor)]
        return None if read is None else [op.site.arguments[index] for index in read]

    def _inputs_read(self, graph: Graph) -> list[list[int] | None]:
        """For each output of a finished graph, the inputs that must be static for it to be."""
        if graph not in self._reads:
            # One bit for each input; all bits set means never static.
            masks = {tensor: 1 << index for index, tensor in enumerate(graph.inputs)}

            def mask(tensor: Tensor) -> int:
                return masks[tensor] if tensor in masks else -(tensor in self.opaque)

            for op in graph.ops:
                for tensor in op.outputs:
                    sources = self._sources(tensor)
                    masks[tensor] = (
                        -1 if sources is None else reduce(operator.or_, map(mask, sources), 0)
                    )
            self._reads[graph] = [
                None
                if bits < 0
                else [index for index in range(bits.bit_length()) if bits >> index & 1]
                for bits in map(mask, graph.outputs)
            ]
        return self._reads[graph]

    def value(self, root: Tensor) -> Array:
        """The value of a static tensor. Raises the fault that computing it meets."""
        values, pending = self._values, [(root, _OUTSIDE)]
        while pending:
            node = tensor, activation = pending[-1]
            if node in values:
                pending.pop()
                continue
            op, needs = tensor.producer, self._needs(node)
            if missing := [need for need in needs if need not in values]:
                pending += missing
            elif op and not op.site:
                self._charge(op)
                results = self._interpreter.run_op(op, [values[need] for need in needs])
                values.update(
                    zip(((output, activation) for output in op.outputs), results, strict=True)
                )
            else:
                self._spend(0, _WORK_PER_OP // 8)
                values[node] = values[needs[0]] if needs else self._load(tensor)
                if op is None and activation == _OUTSIDE:
                    self.consulted[tensor] = values[node]
        return values[root, _OUTSIDE]

    def _needs(self, node: _Node) -> list[_Node]:
        tensor, activation = node
        op = tensor.producer
        if op is None and (tensor.is_constant or activation == _OUTSIDE):
            return [(self.links[tensor], _OUTSIDE)] if tensor in self.links else []
        if op is None:
            site, caller = self._activation_list[activation]
            return [(site.argument(tensor.graph.inputs.index(tensor)), caller)]
        if not isinstance(op.site, CallSite):
            return [(operand, activation) for operand in op.operands]
        inner = _Activation(op.site, activation)
        if inner not in self._activations:
            self._spend(0, _WORK_PER_CALL)
            self._activations[inner] = len(self._activation_list)
            self._activation_list.append(inner)
        return [(op.site.callee.outputs[op.outputs.index(tensor)], self._activations[inner])]

    def _load(self, constant: Tensor) -> Array:
        if not constant.require_data().is_loaded:
            self._spend(constant.info.nbytes, 0)
        return constant.data

    def _charge(self, op: Op) -> None:
        self._spend(sum(tensor.info.nbytes for tensor in op.outputs), _WORK_PER_OP + op.work)

    def _spend(self, size: int, work: int) -> None:
        if size > self._bytes_left:
            raise over_static_budget(f"{byte_size(size)}, with {byte_size(self._bytes_left)} left")
        if work > self._work_left:
            raise over_static_budget(f"more than {STATIC_WORK:,} steps of work in all")
        self._bytes_left -= size
        self._work_left -= work

    def unlink(self, inputs: Iterable[Tensor]) -> None:
        if [self.links.pop(tensor) for tensor in inputs if tensor in self.links]:
            self._static.clear()

    def known(self, tensor: Tensor) -> Array | None:
        """The value, unless it is not static, or has a failure that only a run may report."""
        if not self.is_static(tensor):
            return None
        try:
            return self.value(tensor)
        except Fault as fault:
            if not is_run_failure(fault):
                raise
            return None

    @cached_property
    def _interpreter(self) -> Interpreter:
        from graphc_runtime.semantics.interpreter import Interpreter

        return Interpreter()
