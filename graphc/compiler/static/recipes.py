"""Data that is computed from other data when it is first needed, by running part of the IR."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from graphc.compiler.static.replicas import refuse_per_replica_ops
from graphc_schema.diagnostics.errors import SpecError
from graphc_schema.diagnostics.problem import raising
from graphc_schema.diagnostics.runs.running import out_of_memory
from graphc_schema.diagnostics.specs.limits import INITIAL_BYTES, STATIC_WORK, over_static_budget
from graphc_schema.diagnostics.specs.typing_rules import source_reads_input
from graphc_schema.diagnostics.wording import byte_size
from graphc_schema.ir.op import Op
from graphc_schema.ir.tensor import Data, Tensor, TensorKind
from graphc_schema.python_limits import deep_recursion
from graphc_schema.types import Array

_INITIAL_WORK = 256 * STATIC_WORK


class _Recipe(NamedTuple):
    ops: list[Op]
    aliases: dict[Tensor, Tensor]
    needs: list[Data]
    results: list[Tensor]
    arrays: list[Array]


class Recipes:
    def __init__(self) -> None:
        self._by_data: dict[Data, _Recipe] = {}
        self._bytes_left = INITIAL_BYTES

    def data_for(
        self, results: list[Tensor], captured: Callable[[Tensor], Tensor | None]
    ) -> list[Data]:
        """`captured` gives the outer tensor that an input stands for. A variable means its initial
        value, and any other input is an error."""
        recipe = _Recipe([], {}, [], results, [])
        pending, seen = list(results), set()
        while pending:
            tensor = pending.pop()
            if (op := tensor.producer) and op not in seen:
                seen.add(op)
                pending += op.operands
            elif op is None and (outer := captured(tensor)):
                recipe.aliases[tensor] = outer
                pending.append(outer)
            elif op is None and tensor.kind in (TensorKind.CONSTANT, TensorKind.VARIABLE):
                recipe.needs.append(tensor.require_data())
            elif op is None:
                raise source_reads_input(tensor.name)
        recipe.ops.extend(sorted(seen, key=lambda op: op.id))
        refuse_per_replica_ops(recipe.ops, "an initial value")
        data = [
            Data(tensor.info, partial(self._load, recipe, index))
            for index, tensor in enumerate(results)
        ]
        self._by_data.update(dict.fromkeys(data, recipe))
        return data

    def charge(self, size: int, ops: Sequence[Op] = ()) -> None:
        """Refuses, before anything is computed, values that a short spec could make without
        bound."""
        largest = max([size, *(tensor.info.nbytes for op in ops for tensor in op.outputs)])
        if largest > self._bytes_left:
            raise over_static_budget(
                f"{byte_size(largest)}, with {byte_size(self._bytes_left)} left"
            )
        if sum(op.work for op in ops) > _INITIAL_WORK:
            raise over_static_budget(f"more than {_INITIAL_WORK:,} steps of work")
        self._bytes_left -= size

    def _load(self, recipe: _Recipe, index: int) -> Array:
        # A constant may depend on a long chain of others, which are computed first, in a loop.
        pending = [recipe]
        while pending:
            needed = (self._by_data.get(data) for data in pending[-1].needs)
            if waiting := [other for other in needed if other and not other.arrays]:
                pending += waiting
            elif not (current := pending.pop()).arrays:
                current.arrays.extend(_compute(current))
        return recipe.arrays[index]


def _compute(recipe: _Recipe) -> list[Array]:
    import numpy as np

    from graphc_runtime.semantics.interpreter import Interpreter

    def source(tensor: Tensor) -> Tensor:
        while tensor in recipe.aliases:
            tensor = recipe.aliases[tensor]
        return tensor

    values: dict[Tensor, Array] = {}
    uses = Counter(map(source, [*recipe.results, *(t for op in recipe.ops for t in op.operands)]))

    def take(tensor: Tensor) -> Array:
        uses[tensor := source(tensor)] -= 1
        if tensor.producer is None:
            return tensor.data
        return values[tensor] if uses[tensor] else values.pop(tensor)

    interpreter = Interpreter()
    with raising(SpecError), deep_recursion():
        try:
            for op in recipe.ops:
                values.update(
                    zip(op.outputs, interpreter.run_op(op, [*map(take, op.operands)]), strict=True)
                )
            return [np.asarray(take(tensor), order="C") for tensor in recipe.results]
        except MemoryError:
            raise out_of_memory().at(recipe.results[0].span) from None
