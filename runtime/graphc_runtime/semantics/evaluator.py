"""Computes what is known before a run, with the interpreter, so that a build and a run agree.

Callers decide what is known and what is worth computing. Nothing here imports numpy before a
kernel has to run.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import TYPE_CHECKING, TypeAlias

from graphc_schema.diagnostics.errors import SpecError
from graphc_schema.diagnostics.problem import raising
from graphc_schema.diagnostics.runs.running import out_of_memory
from graphc_schema.diagnostics.span import Span
from graphc_schema.diagnostics.specs.limits import over_static_budget
from graphc_schema.diagnostics.wording import byte_size
from graphc_schema.ir.module import Ir
from graphc_schema.ir.op import Op
from graphc_schema.ir.sites import CallSite
from graphc_schema.ir.tensor import Data, Tensor
from graphc_schema.ops.definition import Attrs, OpDef
from graphc_schema.python_limits import deep_recursion
from graphc_schema.types import Array, TensorInfo

if TYPE_CHECKING:
    from graphc_runtime.semantics.interpreter import Interpreter

# What Python spends on an op and on a call, in numpy's elementwise steps.
_WORK_PER_OP = 2048
_WORK_PER_CALL = 16384


class Budget:
    """The bytes that may be made, and the elementwise steps that may be taken."""

    def __init__(self, size: int = sys.maxsize, work: int = sys.maxsize) -> None:
        self._size_left = size
        self._work_left = self._work = work

    def check(self, size: int, work: int = 0) -> None:
        if size > self._size_left:
            raise over_static_budget(f"{byte_size(size)}, with {byte_size(self._size_left)} left")
        if work > self._work_left:
            raise over_static_budget(f"more than {self._work:,} steps of work in all")

    def spend(self, size: int, work: int = 0) -> None:
        self.check(size, work)
        self._size_left -= size
        self._work_left -= work

    def pay_for(self, op: Op, overhead: int = 0) -> None:
        self.spend(sum(tensor.info.fixed_nbytes for tensor in op.outputs), op.work + overhead)


def _new_interpreter() -> Interpreter:
    from graphc_runtime.semantics.interpreter import Interpreter

    return Interpreter()


def compute(op: Op, operands: Sequence[Array]) -> Sequence[Array]:
    """Raises the fault that a run would meet."""
    return _new_interpreter().run_op(op, operands)


def compute_definition(
    definition: OpDef, inputs: Sequence[Array | None], attrs: Attrs, budget: Budget | None = None
) -> Sequence[Array]:
    """As `compute`, for an op that is in no graph."""
    from graphc_schema.types.arrays import info_of

    graph = Ir().main
    tensors = [None if x is None else graph.add_input("x", info_of(x)) for x in inputs]
    op = graph.add_op(definition, tensors, **attrs)
    if budget:
        budget.pay_for(op)
    return compute(op, [x for x in inputs if x is not None])


def compute_later(op: Op, operands: Sequence[Data], span: Span | None) -> list[Data]:
    return Step(partial(compute, op), operands, span).data([t.info for t in op.outputs])


@dataclass(eq=False)
class Step:
    """A function of data, which runs when a result is first read. It then lets go of its operands,
    which frees those that nothing else holds. Data is read anywhere, so a failure is a `SpecError`,
    at `span` unless it has a place of its own."""

    function: Callable[[list[Array]], Sequence[Array]]
    operands: Sequence[Data]
    span: Span | None
    results: Sequence[Array] | None = None

    def data(self, infos: Sequence[TensorInfo]) -> list[Data]:
        return [_Deferred(info, self, index) for index, info in enumerate(infos)]

    def result(self, index: int) -> Array:
        # A chain of steps can be longer than Python's stack is deep.
        pending = [self]
        while self.results is None:
            steps = [data.step for data in pending[-1].operands if isinstance(data, _Deferred)]
            if waiting := [step for step in steps if step.results is None]:
                pending += reversed(waiting)
            else:
                pending.pop()._run()
        return self.results[index]

    def _run(self) -> None:
        with raising(SpecError, self.span), deep_recursion():
            try:
                arrays = [data.array for data in self.operands]
                if self.results is None:
                    self.results, self.operands = self.function(arrays), ()
            except MemoryError:
                raise out_of_memory() from None


class _Deferred(Data):
    def __init__(self, info: TensorInfo, step: Step, index: int) -> None:
        super().__init__(info, partial(step.result, index))
        self.step = step


@dataclass(eq=False)
class _Call:
    """One run of a finished graph, through a site and the runs around that."""

    site: CallSite
    caller: _Call | None


_Node: TypeAlias = tuple[Tensor, _Call | None]


class Evaluator:
    """Walks back from a tensor, through IR that may still be growing, and remembers each value.
    `links` has the tensor that an input or a constant stands for. Of a call, only the result that
    is wanted is computed."""

    def __init__(self, links: Mapping[Tensor, Tensor], budget: Budget) -> None:
        self.consulted: dict[Tensor, Array | None] = {}
        """The value of each input that was needed. A caller may enter None for one without any."""
        self._links, self._budget = links, budget
        self._values: dict[_Node, Array] = {}
        self._calls: dict[tuple[CallSite, _Call | None], _Call] = {}
        self._interpreter = cache(_new_interpreter)

    def value(self, root: Tensor) -> Array:
        """Raises the fault that computing it meets."""
        values = self._values
        pending: list[_Node] = [(root, None)]
        while pending:
            node = tensor, call = pending[-1]
            if node in values:
                pending.pop()
                continue
            op, needs = tensor.producer, self._needs(tensor, call)
            if missing := [need for need in needs if need not in values]:
                pending += missing
            elif op and not isinstance(op.site, CallSite):
                self._budget.pay_for(op, _WORK_PER_OP)
                results = self._interpreter().run_op(op, [values[need] for need in needs])
                values.update(zip([(t, call) for t in op.outputs], results, strict=True))
            else:
                is_new = not (needs or tensor.require_data().is_loaded)
                self._budget.spend(tensor.info.fixed_nbytes if is_new else 0, _WORK_PER_OP // 8)
                values[node] = values[needs[0]] if needs else tensor.data
                if op is None and call is None:
                    self.consulted[tensor] = values[node]
        return values[root, None]

    def _needs(self, tensor: Tensor, call: _Call | None) -> list[_Node]:
        op = tensor.producer
        if op is None and call and not tensor.is_constant:
            return [(call.site.argument(tensor.graph.inputs.index(tensor)), call.caller)]
        if op is None:
            return [(self._links[tensor], None)] if tensor in self._links else []
        if not isinstance(site := op.site, CallSite):
            return [(operand, call) for operand in op.operands]
        if (site, call) not in self._calls:
            self._budget.spend(0, _WORK_PER_CALL)
            self._calls[site, call] = _Call(site, call)
        return [(site.callee.outputs[op.outputs.index(tensor)], self._calls[site, call])]
