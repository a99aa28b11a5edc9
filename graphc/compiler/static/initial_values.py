"""The data of constants, variables and defaults that are given by an expression."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from graphc.compiler.static.replicas import refuse_per_replica_ops
from graphc_runtime.semantics.evaluator import Budget, Step, compute_later
from graphc_schema.diagnostics.specs.limits import STATIC_WORK, over_static_budget
from graphc_schema.diagnostics.specs.typing_rules import source_reads_input
from graphc_schema.ir.module import Ir
from graphc_schema.ir.op import Op
from graphc_schema.ir.tensor import Data, Tensor, TensorKind
from graphc_schema.ops.creation import FULL, ONES, ZEROS
from graphc_schema.ops.shaping import BROADCAST_TO
from graphc_schema.types import Array, Shape
from graphc_schema.types.sizes import sizes_in

_INITIAL_WORK = 256 * STATIC_WORK


class DependsOnSizes(Exception):
    """A source's value is not the same in every run. `filling` is its shape and its one element,
    if all its elements are alike."""

    def __init__(
        self, value: object, reads_variable: bool = False, filling: tuple[Shape, Data] | None = None
    ) -> None:
        self.filling = filling
        self.names = [*dict.fromkeys(name for size in sizes_in(value) for name in size.names)]
        self.reads_variable = reads_variable


def initial_data(results: Sequence[Tensor], origin: Callable[[Tensor], Tensor]) -> list[Data]:
    """Computed when it is first read. `origin` looks through captures. A variable means its initial
    value, and any other input is an error."""
    pending, needed = list(results), set[Op]()
    while pending:
        tensor = origin(pending.pop())
        if (op := tensor.producer) and op not in needed:
            needed.add(op)
            pending += op.operands
        elif op is None and tensor.kind not in (TensorKind.CONSTANT, TensorKind.VARIABLE):
            raise source_reads_input(tensor.name)
    ops = sorted(needed, key=lambda op: op.id)
    refuse_per_replica_ops(ops, "an initial value")
    if sized := [(op.attrs, [t.info.shape for t in op.outputs]) for op in ops if op.is_sized]:
        read = map(origin, (*results, *(tensor for op in ops for tensor in op.operands)))
        reads_variable = any(tensor.kind is TensorKind.VARIABLE for tensor in read)
        raise DependsOnSizes(sized, reads_variable, _filling(results, ops, origin))
    computed: dict[Tensor, Data] = {}

    def data_of(tensors: Sequence[Tensor]) -> list[Data]:
        return [computed.get(tensor) or tensor.require_data() for tensor in map(origin, tensors)]

    span = results[0].span if results else None
    for op in ops:
        computed.update(zip(op.outputs, compute_later(op, data_of(op.operands), span), strict=True))
    return Step(_in_row_order, data_of(results), span).data([tensor.info for tensor in results])


def _filling(
    results: Sequence[Tensor], ops: Sequence[Op], origin: Callable[[Tensor], Tensor]
) -> tuple[Shape, Data] | None:
    """For one result that only repeats scalars and computes with those, as `ones([n]) * 2` does."""
    computed: dict[Tensor, Data] = {}
    for op in ops:
        operands = [computed.get(tensor) or tensor.stored for tensor in map(origin, op.operands)]
        repeats = op.is_elementwise or op.definition in (ZEROS, ONES, FULL, BROADCAST_TO)
        if not repeats or any(data is None or data.info.shape for data in operands):
            return None
        graph = Ir().main
        scalars = [x and graph.add_input("x", x.info.with_shape(())) for x in op.inputs]
        attrs = {name: () if name == "shape" else value for name, value in op.attrs.items()}
        one = graph.add_op(op.definition, scalars, **attrs)
        [computed[op.output]] = compute_later(one, [*filter(None, operands)], op.span)
    return (results[0].info.shape, computed[origin(results[0])]) if len(results) == 1 else None


def _in_row_order(arrays: Sequence[Array]) -> list[Array]:
    return [array if array.flags.c_contiguous else array.copy() for array in arrays]


def charge_initial_value(budget: Budget, size: int, ops: Sequence[Op]) -> None:
    """Refuses, before anything is computed, values that a short spec could make without bound."""
    budget.check(max([size, *(tensor.info.typical_nbytes for op in ops for tensor in op.outputs)]))
    if sum(op.work for op in ops) > _INITIAL_WORK:
        raise over_static_budget(f"more than {_INITIAL_WORK:,} steps of work")
    budget.spend(size)
