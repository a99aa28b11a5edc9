"""Gives sizes their values. If all get one, that leaves a program of fixed shapes.

Needs values within the sizes' bounds. Guarantees that a branch which they rule out is gone: its
shapes may be ones that no tensor can have.
"""

import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, reduce
from itertools import starmap
from typing import Any

from graphc_schema.composites.terms import Builder, Term
from graphc_schema.diagnostics.runs.running import assertion_failed
from graphc_schema.diagnostics.specs.sizing import spell_sizes
from graphc_schema.ir.findings import first_findings
from graphc_schema.ir.graph import Graph, callees_first, guards_by_graph
from graphc_schema.ir.module import Ir
from graphc_schema.ir.op import Op
from graphc_schema.ir.rewriter import Copy, Rewriter
from graphc_schema.ir.sites import IfSite, LoopSite, Resized, Site
from graphc_schema.ir.tensor import Data, Tensor, may_be_default
from graphc_schema.ops.creation import SIZE, ZEROS
from graphc_schema.ops.finding import FIND
from graphc_schema.types import Dim, DType, TensorInfo
from graphc_schema.types.sizes import (
    Condition,
    Formula,
    Found,
    Sizes,
    Truth,
    fold_formula,
    replaced,
    sizes_in,
)
from graphc_schema.types.sizes.symbolic import applied


def pin_sizes(ir: Ir, sizes: Mapping[str, int]) -> Ir:
    """Raises the fault of an assertion that the values break."""
    return _Pinner(ir, sizes).run()


def without_slack(ir: Ir) -> Ir:
    """Each size that has slack and a ceiling is as large as that."""
    return _Pinner(ir, {}, takes_up_slack=True).run()


def default_at(stored: Data | None, info: TensorInfo) -> Data | None:
    """An input's default, if it has one for a run in which this is its type."""
    if stored is None or stored.info == info:
        return stored
    if stored.info.shape:
        return None
    import numpy as np

    return Data(info, lambda: np.full(info.fixed_shape, stored.array))


class _Pinner(Rewriter):
    def __init__(self, source: Ir, values: Mapping[str, int], takes_up_slack: bool = False) -> None:
        super().__init__(source)
        self._values: dict[str, Dim] = dict(values)
        bounds = {name: own for name, own in source.sizes.bounds.items() if name not in values}
        self.result.sizes = Sizes(bounds)
        premises, all_hold = [], self._holds(())
        for margins, text, span in source.sizes.premises:
            holds = self._holds(margins)
            if (all_hold := all_hold & holds) is False:
                raise assertion_failed(text).noting(f"with {spell_sizes(values)}").at(span)
            if isinstance(holds, Condition):
                premises.append(holds.as_premise(text, span))
        if premises:
            self.result.sizes = Sizes(bounds, premises)
        for name, old in source.sizes.found.items():
            found = Found(*self._pinned(old))
            if takes_up_slack and found.has_slack and found.ceiling is not None:
                self._values[name] = found.ceiling
            else:
                self._values[name] = self.result.sizes.add_found(name, found)

    def copy_site(self, site: Site, copy: Copy) -> Site:
        if not isinstance(new := super().copy_site(site, copy), LoopSite):
            return new
        length, resized = self._pinned((new.length, new.resized))
        length = None if length == new.static_trips else length
        return replace(new, length=length, resized=tuple(starmap(Resized, resized)))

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
        if isinstance(site, LoopSite) and self._is_never_entered(site):
            return self._without_trips(site, copy)
        if op.site or not (op.is_sized or op.definition is SIZE):
            return super().rewrite_op(op, copy)
        attrs = self._pinned(op.attrs)
        if op.definition is FIND and attrs["size"] == 0:
            return ()
        if op.definition is SIZE:
            value = attrs["value"] > 0 if attrs["dtype"] is DType.BOOL else attrs["value"]
            if isinstance(value, int):
                op.output.info.dtype.check_fits(value)
                return [copy.constant(op.output, Data.of_numbers([value], op.output.info))]
        inputs = [tensor and copy[tensor] for tensor in op.inputs]
        attrs, infos = op.definition.infer([x.info if x else None for x in inputs], attrs)
        return copy.adopt(copy.target.append_op(op.definition, inputs, attrs, infos), op)

    def _is_never_entered(self, site: LoopSite) -> bool:
        """Only a body that has its trip's number as a size may then have shapes that cannot be."""
        return self._pinned(site.static_trips) == 0 and bool(
            first_findings(callees_first(site.body))
        )

    def _without_trips(self, site: LoopSite, copy: Copy) -> Sequence[Tensor]:
        build = Builder(copy.target, site.op, {})
        for _, first, _, final in self._pinned(site.resized):
            build.apply_all(FIND, build.scalar(first, DType.I64), size=final)
        shapes = self._pinned([y.info.shape for y in site.finals])
        finals = (
            Term(build, copy[x]).reshape(shape)
            for x, shape in zip(site.carried, shapes, strict=True)
        )
        stacks = (
            build(ZEROS, shape=self._pinned(y.info.shape), dtype=y.info.dtype) for y in site.stacks
        )
        return build.tensors([*finals, *stacks])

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
        return fold_formula(formula, self._leaf, applied)

    def _leaf(self, leaf: int | str) -> Dim:
        if isinstance(leaf, int):
            return leaf
        return self._values[leaf] if leaf in self._values else self.result.sizes[leaf]
