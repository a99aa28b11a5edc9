"""Replaces computations on constants by their values, and takes branches that are decided.

Needs nothing. Guarantees that an op which would fail stays where it is, to fail if it is reached.
"""

from collections import Counter
from collections.abc import Container, Sequence
from contextlib import suppress
from functools import cached_property, partial

import numpy as np

from graphc_runtime.semantics.evaluator import compute
from graphc_schema.composites.quantisation import widens_weights
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.module import Ir, count_uses
from graphc_schema.ir.op import Op
from graphc_schema.ir.rewriter import Copy, Known, Rewriter
from graphc_schema.ir.sites import CallSite, IfSite, LoopSite, Site
from graphc_schema.ir.tensor import Data, Tensor

_LARGEST_FOLDED_BYTES = 16 << 10
_MOST_WORK = 1 << 20


def fold_constants(ir: Ir) -> Ir:
    """Only small constants are read or made."""
    return _SmallFolder(ir).run()


class Folder(Rewriter):
    """The transform, which also inlines the calls of some graphs. A subclass is a policy: it says
    what is worth the time and memory. Its methods are given operands of the new program."""

    def __init__(self, source: Ir, inlined: Container[Graph] = ()) -> None:
        super().__init__(source)
        self._inlined = inlined
        self._unfolded: dict[Tensor, Data] = {}

    def values_of(self, op: Op, operands: Sequence[Tensor]) -> Sequence[Data] | None:
        """For an op whose operands are all known; None if it fails. A policy gives None also for
        what is not worth knowing, and may leave the computing for later."""
        with suppress(Fault):
            results = compute(op, [self.data_of(t).array for t in operands])
            arrays = zip(op.outputs, results, strict=True)
            return [Data(tensor.info, partial(np.asarray, array)) for tensor, array in arrays]
        return None

    def should_fold(self, op: Op, operands: Sequence[Tensor]) -> bool:
        """Whether an op that has values gives way to them. If not, a later op may still do so."""
        return True

    def should_build_in(self, known: Tensor, site: Site, formal: Tensor) -> bool:
        """Whether a known argument should become a constant of the graph that takes it."""
        raise NotImplementedError

    def is_known(self, tensor: Tensor) -> bool:
        return tensor.is_constant or tensor in self._unfolded

    def data_of(self, known: Tensor) -> Data:
        return self._unfolded.get(known) or known.require_data()

    def rewrite_op(self, op: Op, copy: Copy) -> Sequence[Tensor]:
        site = op.site
        if isinstance(site, IfSite) and (condition := copy[site.condition]).is_constant:
            return self.inline(site, 0 if condition.data.item() else 1, copy)
        if isinstance(site, CallSite) and site.callee in self._inlined:
            return self.inline(site, 0, copy)
        operands = () if site else copy.all(op.operands)
        is_for_a_run = site or op.is_per_replica or widens_weights(op)
        is_known = not is_for_a_run and all(map(self.is_known, operands))
        if not is_known or op.is_sized or (values := self.values_of(op, operands)) is None:
            return super().rewrite_op(op, copy)
        if self.should_fold(op, operands):
            return [copy.constant(*pair) for pair in zip(op.outputs, values, strict=True)]
        results = super().rewrite_op(op, copy)
        self._unfolded.update(zip(results, values, strict=True))
        return results

    def known_inputs(self, site: Site, branch: int, copy: Copy) -> Known:
        fixed = set(site.parts.fixed) if isinstance(site, LoopSite) else None
        return tuple(
            (index, self.data_of(copy[actual]))
            for index, (formal, actual) in enumerate(site.bindings(branch))
            if (fixed is None or formal in fixed)
            and self.is_known(copy[actual])
            and self.should_build_in(copy[actual], site, formal)
        )


def _is_small(tensor: Tensor) -> bool:
    return tensor.info.fixed_nbytes <= _LARGEST_FOLDED_BYTES


class _SmallFolder(Folder):
    def values_of(self, op: Op, operands: Sequence[Tensor]) -> Sequence[Data] | None:
        is_cheap = all(map(_is_small, (*operands, *op.outputs))) and op.work <= _MOST_WORK
        return super().values_of(op, operands) if is_cheap else None

    def should_build_in(self, known: Tensor, site: Site, formal: Tensor) -> bool:
        # Building a constant into a shared graph would split it.
        return _is_small(known) and self._uses[formal.graph] == 1

    @cached_property
    def _uses(self) -> Counter[Graph]:
        return count_uses(self.source)
