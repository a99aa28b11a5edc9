"""The reference: walks the IR op by op. The simulator's generated code must agree with it."""

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache, partial
from typing import TypeAlias

import numpy as np

from graphc_runtime.analysis.lifetimes import Lifetimes
from graphc_runtime.semantics.kernels import KERNELS
from graphc_runtime.semantics.kernels.kernel import Memory, check_requirement
from graphc_schema.composites import EXPANSIONS, expansion
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.module import Ir
from graphc_schema.ir.op import Op
from graphc_schema.ir.places import located
from graphc_schema.ir.sites import CallSite, IfSite, LoopInputs, LoopSite, Site
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.finding import FIND
from graphc_schema.python_limits import deep_recursion
from graphc_schema.types import Array, Dim, Size
from graphc_schema.types.sizes import found_in, pinned

Step: TypeAlias = Callable[[Sequence[Array]], Sequence[Array]]


_MOST_KEPT_INTERPRETERS = 8


class Interpreter:
    """Serves one choice of sizes. It pins each op when it first reaches it, so it never meets the
    shapes of a branch that they rule out. An op with a size that data decides is pinned anew
    whenever that has changed."""

    def __init__(self, sizes: Mapping[str, int] = {}) -> None:
        self.sizes = sizes
        self._steps: dict[Op, tuple[Mapping[str, int], Step]] = {}
        self._lifetimes: dict[Graph, Lifetimes] = {}

    def run_main(self, ir: Ir, arguments: Sequence[Array]) -> list[Array]:
        """Takes the inputs and then the variables. The results share memory with nothing."""
        given = zip([*ir.main.inputs, *ir.variables], arguments, strict=True)
        with deep_recursion():
            # Runs on several threads each find their own sizes.
            own = copy.copy(self) if ir.sizes.found else self
            return [result.copy() for result in own.run_graph(ir.main, given)]

    def run_graph(self, graph: Graph, given: Iterable[tuple[Tensor, Array]]) -> list[Array]:
        """The graph's results. A tensor that is not given a value has its data."""
        if graph not in self._lifetimes:
            self._lifetimes[graph] = Lifetimes(graph.ops, graph.results)
        values, dying = dict(given), self._lifetimes[graph].dying

        def read(tensors: Iterable[Tensor]) -> list[Array]:
            return [values[tensor] if tensor in values else tensor.data for tensor in tensors]

        for op in graph.ops:
            values.update(zip(op.outputs, self.run_op(op, read(op.operands)), strict=True))
            for tensor in dying[op]:
                values.pop(tensor, None)
        return read(graph.results)

    def run_op(self, op: Op, operands: Sequence[Array]) -> Sequence[Array]:
        """Raises a fault at the op's place if the operands break a requirement."""
        try:
            if op.site:
                return self._run_site(op.site, operands)
            if op.definition is FIND:
                self._find({op.attrs["size"]: int(operands[0])})
                return ()
            return self.step_for(op)(operands)
        except Fault as fault:
            raise located(fault, op) from None

    def step_for(self, op: Op) -> Step:
        kept = self._steps.get(op)
        if kept is None or not kept[0].items() <= self.sizes.items():
            names = found_in([op.attrs, [x.info.shape for x in (*op.operands, *op.outputs)]])
            step = self._step(_pinned(op, self.sizes) if self.sizes else op)
            kept = self._steps[op] = {name: self.sizes[name] for name in names}, step
        return kept[1]

    def _find(self, values: Mapping[Size, Dim]) -> None:
        if values:
            found = {str(size): pinned(value, self.sizes) for size, value in values.items()}
            self.sizes = {**self.sizes, **found}

    def _step(self, op: Op) -> Step:
        is_composite, requirements = op.definition in EXPANSIONS, op.requirements
        compute = partial(self._call, expansion(op)) if is_composite else self.kernel_for(op)

        def step(operands: Sequence[Array]) -> Sequence[Array]:
            for requirement in requirements:
                check_requirement(requirement, operands[requirement.operand])
            with np.errstate(all="ignore"):
                return compute(operands)

        return step

    def kernel_for(self, op: Op) -> Step:
        """Of a primitive, at fixed sizes and for operands that meet its requirements. A back end
        may give its own."""
        return _primitive(op)

    def run_callee(self, site: Site, callee: Graph, arguments: Sequence[Array]) -> list[Array]:
        return self._call(callee, arguments)

    def _call(self, graph: Graph, arguments: Iterable[Array]) -> list[Array]:
        return self.run_graph(graph, zip(graph.inputs, arguments, strict=True))

    def _run_site(self, site: Site, operands: Sequence[Array]) -> Sequence[Array]:
        match site:
            case CallSite():
                return self.run_callee(site, site.callee, operands)
            case IfSite():
                condition, for_then, for_else = site.group_inputs(operands)
                if condition.item():
                    return self.run_callee(site, site.then_branch, for_then)
                return self.run_callee(site, site.else_branch, for_else)
            case LoopSite():
                return self._run_loop(site, operands)

    def _run_loop(self, site: LoopSite, operands: Sequence[Array]) -> Sequence[Array]:
        count, condition, initial, scanned, fixed = site.group_inputs(operands)
        trips = int(count)
        carried: Sequence[Array] = initial
        made: list[Sequence[Array]] = []
        self._find({each.size: each.first for each in site.resized})
        for trip in range(trips):
            if not condition:
                break
            row = trips - 1 - trip if site.reverse else trip
            rows = tuple([scan[row, ...] for scan in scanned])
            arguments = LoopInputs(np.array(trip, np.int64), condition, tuple(carried), rows, fixed)
            results = self.run_callee(site, site.body, arguments.flat())
            condition, carried, stacked = site.group_results(results)
            made += [stacked] * bool(site.stacks or site.length)
            self._find({each.size: each.following for each in site.resized})
        self._find({each.final: each.size for each in site.resized})
        self._find({site.length: len(made)} if site.length else {})
        infos = (stack.info.pinned(self.sizes) for stack in site.stacks)
        stacks = [np.zeros(info.fixed_shape, info.dtype.numpy) for info in infos]
        for trip, stacked in enumerate(made):
            for stack, value in zip(stacks, stacked, strict=True):
                stack[~trip if site.reverse else trip] = value
        return [*carried, *stacks]


def interpreters_of(ir: Ir) -> Callable[[Sequence[Array]], Interpreter]:
    """Finds an interpreter for the sizes of a run's arguments. Threads may share it."""
    kept = lru_cache(_MOST_KEPT_INTERPRETERS)(lambda *sizes: Interpreter(dict(sizes)))
    return lambda arguments: kept(*ir.sizes_in([x.shape for x in arguments]).items())


def _pinned(op: Op, sizes: Mapping[str, int]) -> Op:
    """A likeness that no graph lists. It keeps the op's number, by which replicas meet."""

    def pin(tensor: Tensor) -> Tensor:
        likeness = copy.copy(tensor)
        likeness.info = tensor.info.pinned(sizes)
        return likeness

    likeness = copy.copy(op)
    likeness.attrs = pinned(op.attrs, sizes)
    likeness.inputs = tuple(tensor and pin(tensor) for tensor in op.inputs)
    likeness.outputs = tuple(map(pin, op.outputs))
    return likeness


def _primitive(op: Op) -> Step:
    kernel = KERNELS[op.definition](op)

    def step(operands: Sequence[Array]) -> Sequence[Array]:
        if kernel.memory is Memory.OVERWRITE:
            operands = [operands[0].copy(), *operands[1:]]
        result = kernel.run(*operands, *kernel.arguments)
        if len(op.outputs) > 1:
            return [*map(np.asarray, result)]
        return [np.asarray(result)] if op.outputs else []

    return step
