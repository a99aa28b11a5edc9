"""Computes once what a graph computes twice.

Needs nothing: every op is a pure function of its operands, random ones included. Guarantees that
assertions, and ops in different places, stay apart.
"""

from collections.abc import Hashable, Sequence

from graphc_runtime.analysis.effects import Effects
from graphc_schema.ir.module import Ir
from graphc_schema.ir.op import Op
from graphc_schema.ir.rewriter import Copy, Rewriter
from graphc_schema.ir.sites import LoopSite
from graphc_schema.ir.tensor import Tensor


def merge_common_subexpressions(ir: Ir) -> Ir:
    return _Merger(ir).run()


class _Merger(Rewriter):
    def __init__(self, source: Ir) -> None:
        super().__init__(source)
        self._effects = Effects()
        self._computed: dict[Hashable, Sequence[Tensor]] = {}

    def rewrite_op(self, op: Op, copy: Copy) -> Sequence[Tensor]:
        if self._effects.has_side_effect(op):
            return super().rewrite_op(op, copy)
        key = (
            copy.target,
            op.definition,
            tuple([_identity(copy[tensor]) if tensor else None for tensor in op.inputs]),
            # `repr` tells 1 from 1.0 and 0.0 from -0.0, which `==` does not.
            repr(op.attrs),
            op.placement,
            op.called_graphs,
            _settings(op.site) if isinstance(op.site, LoopSite) else None,
        )
        if key not in self._computed:
            self._computed[key] = super().rewrite_op(op, copy)
        return self._computed[key]


def _settings(site: LoopSite) -> Hashable:
    return len(site.carried), site.reverse, site.length, site.resized


def _identity(tensor: Tensor) -> Hashable:
    if not tensor.is_constant:
        return tensor
    return (tensor.info, tensor.data.tobytes()) if tensor.info.fixed_size <= 64 else tensor.stored
