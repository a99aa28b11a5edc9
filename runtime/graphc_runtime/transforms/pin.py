"""Gives sizes their values. If all get one, that leaves a program of fixed shapes.

Needs values within the sizes' bounds. Guarantees that a branch which they rule out is gone: its
shapes may be ones that no tensor can have.
"""

import operator
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, reduce
from typing import Any

from graphc_schema.diagnostics.runs.running import assertion_failed
from graphc_schema.diagnostics.specs.sizing import spell_sizes
from graphc_schema.ir.graph import Graph, guards_by_graph
from graphc_schema.ir.module import NO_SIZES, Ir
from graphc_schema.ir.op import Op
from graphc_schema.ir.rewriter import Copy, Rewriter
from graphc_schema.ir.sites import IfSite
from graphc_schema.ir.tensor import Data, Tensor, may_be_default
from graphc_schema.ops.creation import SIZE
from graphc_schema.types import Dim, DType, TensorInfo
from graphc_schema.types.sizes import (
    Condition,
    Formula,
    Sizes,
    Truth,
    fold_formula,
    maximum,
    minimum,
    replaced,
    sizes_in,
)
from graphc_schema.types.sizes.formulas import OPERATORS

_OPERATORS = OPERATORS | {"minimum": minimum, "maximum": maximum}


def pin_sizes(ir: Ir, sizes: Mapping[str, int]) -> Ir:
    """Raises the fault of an assertion that the values break."""
    return _Pinner(ir, sizes).run()


def default_at(stored: Data | None, info: TensorInfo) -> Data | None:
    """An input's default, if it has one for a run in which this is its type."""
    if stored is None or stored.info == info:
        return stored
    if stored.info.shape:
        return None
    import numpy as np

    return Data(info, lambda: np.full(info.fixed_shape, stored.array))


class _Pinner(Rewriter):
    def __init__(self, source: Ir, values: Mapping[str, int]) -> None:
        super().__init__(source)
        self._values = values
        bounds = {name: own for name, own in source.sizes.bounds.items() if name not in values}
        self.result.sizes = Sizes(bounds) if bounds else NO_SIZES
        premises, all_hold = [], self._holds(())
        for margins, text, span in source.sizes.premises:
            holds = self._holds(margins)
            if (all_hold := all_hold & holds) is False:
                raise assertion_failed(text).noting(f"with {spell_sizes(values)}").at(span)
            if isinstance(holds, Condition):
                premises.append(holds.as_premise(text, span))
        if premises:
            self.result.sizes = Sizes(bounds, premises)

    def add_inputs(self, copy: Copy, inputs: Iterable[Tensor]) -> None:
        super().add_inputs(copy, inputs)
        for tensor in copy.target.inputs:
            info = tensor.info = tensor.info.with_shape(self._pinned(tensor.info.shape))
            if info.is_fixed:
                tensor.stored = default_at(tensor.stored, info)
            elif tensor.stored and not may_be_default(tensor.stored.info, info):
                tensor.stored = None

    def rewrite_op(self, op: Op, copy: Copy) -> Sequence[Tensor]:
        if isinstance(site := op.site, IfSite) and site.condition.formula is not None:
            for branch in (0, 1):
                if not self._may_take(site, branch):
                    return self.inline(site, 1 - branch, copy)
        if op.site or not (op.is_sized or op.definition is SIZE):
            return super().rewrite_op(op, copy)
        attrs = self._pinned(op.attrs)
        if op.definition is SIZE:
            value = attrs["value"] > 0 if attrs["dtype"] is DType.BOOL else attrs["value"]
            if isinstance(value, int):
                op.output.info.dtype.check_fits(value)
                return [copy.constant(op.output, Data.of_numbers([value], op.output.info))]
        inputs = [tensor and copy[tensor] for tensor in op.inputs]
        attrs, infos = op.definition.infer([x.info if x else None for x in inputs], attrs)
        return copy.adopt(copy.target.append_op(op.definition, inputs, attrs, infos), op)

    def _may_take(self, site: IfSite, branch: int) -> bool:
        if isinstance(own := self._truth(site.guard(branch)), bool):
            return own
        # It may now contradict the guards around it.
        ways = self._guards[site.called_graphs[branch]]
        return any(self._truth(way) is not False for way in ways)

    @cached_property
    def _guards(self) -> dict[Graph, list[Truth]]:
        return guards_by_graph(self.source.main)

    def _truth(self, old: Truth) -> Truth:
        if not isinstance(old, Condition):
            return old
        return self._holds(map(old.sizes.theory.formula, old.margins))

    def _holds(self, margins: Iterable[Formula]) -> Truth:
        truths: list[Truth] = [self._dim(margin) >= 0 for margin in margins]
        return reduce(operator.and_, truths, True)

    def _pinned(self, value: object) -> Any:
        return replaced(value, {size: self._dim(size.formula) for size in sizes_in(value)})

    def _dim(self, formula: Formula) -> Dim:
        return fold_formula(formula, self._leaf, lambda symbol, *dims: _OPERATORS[symbol](*dims))

    def _leaf(self, leaf: int | str) -> Dim:
        if isinstance(leaf, int):
            return leaf
        return self._values[leaf] if leaf in self._values else self.result.sizes[leaf]
