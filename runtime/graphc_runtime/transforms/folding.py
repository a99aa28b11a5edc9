"""Computing ahead of time what depends on constants alone."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from graphc_runtime.semantics.interpreter import Interpreter
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.ir.op import Op
from graphc_schema.ir.rewriter import Copy, Known, Rewriter
from graphc_schema.ir.sites import IfSite, LoopSite, Site
from graphc_schema.ir.tensor import Data, Tensor


class Folder(Rewriter):
    """Replaces an op on constants by its value, and an If on a constant by its branch. An op that
    would fail stays, to fail if it is reached. A subclass says what is worth the time and
    memory."""

    def should_fold(self, op: Op) -> bool:
        raise NotImplementedError

    def should_build_in(self, constant: Tensor, site: Site, formal: Tensor) -> bool:
        """Whether a constant argument should become a constant of the graph that takes it."""
        raise NotImplementedError

    def rewrite_op(self, op: Op, copy: Copy) -> Sequence[Tensor]:
        site = op.site
        if isinstance(site, IfSite) and (condition := copy[site.condition]).is_constant:
            return self.inline(site, 0 if condition.data.item() else 1, copy)
        if site is None and not op.is_per_replica:
            operands = copy.all(op.operands)
            if all(tensor.is_constant for tensor in operands) and self.should_fold(op):
                with suppress(Fault):
                    arrays = Interpreter().run_op(op, [tensor.data for tensor in operands])
                    return [
                        copy.constant(tensor, Data(tensor.info, partial(np.asarray, array)))
                        for tensor, array in zip(op.outputs, arrays, strict=True)
                    ]
        return super().rewrite_op(op, copy)

    def known_inputs(self, site: Site, branch: int, copy: Copy) -> Known:
        first = len(site.inputs) - len(site.fixed) if isinstance(site, LoopSite) else 0
        return tuple(
            (index, copy[actual].require_data())
            for index, (formal, actual) in enumerate(site.bindings(branch))
            if index >= first
            and copy[actual].is_constant
            and self.should_build_in(copy[actual], site, formal)
        )
