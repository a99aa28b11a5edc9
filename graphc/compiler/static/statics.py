"""Decides which tensors are static, and has one computed when something needs its value.

An input of a graph under construction is linked to its argument. What is learnt of it on the way
back through the IR is noted: that is what shaped the graph.
"""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce

from graphc_runtime.semantics.evaluator import Budget, Evaluator
from graphc_runtime.semantics.size_arithmetic import size_result
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.runs.running import is_run_failure
from graphc_schema.diagnostics.specs.limits import INITIAL_BYTES, STATIC_BYTES, STATIC_WORK
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.sites import CallSite
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.elementwise import CAST
from graphc_schema.types import BOOL_SCALAR, INDEX_SCALAR, Array, Dim
from graphc_schema.types.sizes import Truth


class Statics:
    def __init__(self) -> None:
        self.links: dict[Tensor, Tensor] = {}
        """Inputs and constants that stand for another tensor."""
        self.opaque: set[Tensor] = set()
        """Constants that come from files or variables."""
        self._evaluator = Evaluator(self.links, Budget(STATIC_BYTES, STATIC_WORK))
        self.consulted = self._evaluator.consulted
        """The value of each input that was needed, or None if it was found not to be static."""
        self.initial_budget = Budget(INITIAL_BYTES)
        """For the static constants and variables that are computed only when they are read."""
        self._static: dict[Tensor, bool] = {}
        self._open_values: dict[Tensor, Dim | Truth | None] = {}
        self._reads: dict[Graph, list[list[int] | None]] = {}

    def captured(self, tensor: Tensor) -> Tensor:
        """The outer tensor that a capture stands for, and any other as it is."""
        while tensor in tensor.graph.captures:
            tensor = self.links[tensor]
        return tensor

    def source(self, tensor: Tensor) -> Tensor:
        """What an input or a constant stands for, as far back as that is known."""
        while tensor in self.links:
            tensor = self.links[tensor]
        return tensor

    def open_value(self, tensor: Tensor) -> Dim | Truth | None:
        """The formula of an `i64` or `bool` scalar that sizes decide, such as a typed argument."""
        tensor = self.source(tensor)
        if not tensor.ir.sizes or tensor.info not in (INDEX_SCALAR, BOOL_SCALAR):
            return None
        if tensor not in self._open_values:
            self._open_values[tensor] = self._find_open_value(tensor)
        return self._open_values[tensor]

    def _find_open_value(self, tensor: Tensor) -> Dim | Truth | None:
        if (formula := tensor.formula) is not None:
            return formula > 0 if tensor.info == BOOL_SCALAR else formula
        if (op := tensor.producer) is None or not op.is_elementwise:
            return None
        values = [self.open_value(x) if x else None for x in op.inputs]
        if all(value is None for value in values):
            return None
        for at, operand in enumerate(op.inputs):
            if operand and values[at] is None:
                if (known := self.known(operand)) is None:
                    return None
                values[at] = known.item()
        if op.definition is CAST:
            return values[0] if op.operands[0].info == tensor.info else None
        return size_result(op.definition, values, True)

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
            return None if op.is_per_replica or op.is_sized else op.operands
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
        return self._evaluator.value(root)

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
