"""The data of constants, variables and defaults that are given by an expression."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

from graphc.compiler.static.replicas import refuse_per_replica_ops
from graphc_runtime.analysis.effects import Search
from graphc_runtime.semantics.evaluator import Budget, Step, compute_later
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.runs.replicating import replicas_too_early
from graphc_schema.diagnostics.specs.limits import STATIC_WORK, over_static_budget
from graphc_schema.diagnostics.specs.typing_rules import source_reads_input
from graphc_schema.ir.module import Ir
from graphc_schema.ir.op import Op
from graphc_schema.ir.tensor import Data, Tensor, TensorKind
from graphc_schema.ops.collectives import REPLICA_INDEX
from graphc_schema.ops.creation import FULL, ONES, ZEROS
from graphc_schema.ops.shaping import BROADCAST_TO
from graphc_schema.types import Array, Shape
from graphc_schema.types.sizes import sizes_in

Origin: TypeAlias = Callable[[Tensor], Tensor]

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


class DiffersByReplica(Fault):
    """A source's value is not the same in every replica, as only a variable's may be."""


def initial_data(results: Sequence[Tensor], origin: Origin) -> list[Data]:
    """Computed when it is first read. `origin` looks through captures. A variable means its initial
    value, and any other input is an error."""
    ops, stored = _sources(results, origin)
    try:
        refuse_per_replica_ops(ops, "an initial value")
        if own := next((tensor for tensor in stored if tensor.starts_by_replica), None):
            raise replicas_too_early(own.name, "an initial value").at(results[0].span)
    except Fault as fault:
        raise DiffersByReplica(fault.diagnostic) from None
    return _computed(results, ops, origin, {})


def initial_rows(results: Sequence[Tensor], origin: Origin, budget: Budget) -> list[Data]:
    """The same for variables. One in which the replicas differ has a row for each."""
    ops, stored = _sources(results, origin)
    refuse_per_replica_ops(ops, "an initial value", but=REPLICA_INDEX)
    rowed = [tensor for tensor in stored if tensor.starts_by_replica]
    differing, asks = set(rowed), Search(lambda op: op.is_per_replica)
    for op in ops:
        if asks.at(op) or not differing.isdisjoint(map(origin, op.operands)):
            differing.update(op.outputs)
    own = [tensor for tensor in results if origin(tensor) in differing]
    ir = results[0].ir
    infos = [ir.replicated(tensor.info) for tensor in own]

    def stacked(arrays: Sequence[Array]) -> list[Array]:
        import numpy as np

        from graphc_runtime.semantics.kernels.collectives import as_replica

        rows = []
        for replica in range(ir.target.replicas):
            given = {t: Data.of(x[replica]) for t, x in zip(rowed, arrays, strict=True)}
            with as_replica(replica):
                rows.append([data.array for data in _computed(own, ops, origin, given)])
        columns = zip(infos, *rows, strict=True)
        return [np.stack(column).reshape(info.fixed_shape) for info, *column in columns]

    found = dict(zip(results, _computed(results, ops, origin, {}), strict=True))
    step = Step(stacked, [tensor.require_data() for tensor in rowed], results[0].span)
    found.update(zip(own, step.data(infos), strict=True))
    charge_initial_value(budget, sum(data.info.fixed_nbytes for data in found.values()), ops)
    return [found[tensor] for tensor in results]


def _sources(results: Sequence[Tensor], origin: Origin) -> tuple[list[Op], list[Tensor]]:
    """The ops that lead to the results, in order, and the tensors with data that those read."""
    pending, needed, stored = list(results), set[Op](), dict[Tensor, None]()
    while pending:
        tensor = origin(pending.pop())
        if (op := tensor.producer) is None:
            if tensor.kind not in (TensorKind.CONSTANT, TensorKind.VARIABLE):
                raise source_reads_input(tensor.name)
            stored[tensor] = None
        elif op not in needed:
            needed.add(op)
            pending += op.operands
    return sorted(needed, key=lambda op: op.id), list(stored)


def _computed(
    results: Sequence[Tensor], ops: Sequence[Op], origin: Origin, given: Mapping[Tensor, Data]
) -> list[Data]:
    if sized := [(op.attrs, [t.info.shape for t in op.outputs]) for op in ops if op.is_sized]:
        read = map(origin, (*results, *(tensor for op in ops for tensor in op.operands)))
        reads_variable = any(tensor.kind is TensorKind.VARIABLE for tensor in read)
        raise DependsOnSizes(sized, reads_variable, _filling(results, ops, origin))
    computed = dict(given)

    def data_of(tensors: Sequence[Tensor]) -> list[Data]:
        return [computed.get(tensor) or tensor.require_data() for tensor in map(origin, tensors)]

    span = results[0].span if results else None
    for op in ops:
        computed.update(zip(op.outputs, compute_later(op, data_of(op.operands), span), strict=True))
    return Step(_in_row_order, data_of(results), span).data([tensor.info for tensor in results])


def _filling(
    results: Sequence[Tensor], ops: Sequence[Op], origin: Origin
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
