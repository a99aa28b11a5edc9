"""Replaces the primitives that a target lacks by their fallbacks.

Guarantees that no composite is left that hides such a primitive, a check, a loop or a branch, so
that the transforms after this one see them all.
"""

from collections.abc import Container, Hashable, Sequence

from graphc_runtime.transforms.dead_code import remove_dead_code
from graphc_schema.composites import EXPANSIONS, expansion
from graphc_schema.composites.fallbacks import FALLBACKS
from graphc_schema.ir.module import Ir
from graphc_schema.ir.op import Op
from graphc_schema.ir.rewriter import Copy, Rewriter
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops import FAMILIES
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.elementwise import FLOOR_DIVIDE, REMAINDER

# A fallback finds its own positions, and whatever the data are they lie within its tensors.
_TRUSTED = {*FAMILIES["Index"], FLOOR_DIVIDE, REMAINDER}


def with_fallbacks(ir: Ir, emitted: Container[OpDef]) -> Ir:
    """`emitted` are the ops that the target has. Gives `ir` itself if nothing must change."""
    replacer = _Replacer(ir, emitted)
    if any(replacer.must_go(op) for graph in ir.graphs for op in graph.ops):
        return remove_dead_code(replacer.run())
    return ir


class _Replacer(Rewriter):
    def __init__(self, source: Ir, emitted: Container[OpDef]) -> None:
        super().__init__(source)
        self._emitted = emitted
        self._hiding: dict[Hashable, bool] = {}

    def must_go(self, op: Op) -> bool:
        if op.definition in self._emitted:
            return False
        if op.definition in FALLBACKS:
            return any(tensor.info.size for tensor in op.outputs)
        return op.may_fail_within or (op.definition in EXPANSIONS and self._hides(op))

    def _hides(self, composite: Op) -> bool:
        key = (composite.definition, *composite.input_infos, *composite.attrs.values())
        if key not in self._hiding:
            ops = expansion(composite).ops
            self._hiding[key] = any(op.site or op.definition in FALLBACKS for op in ops)
        return self._hiding[key]

    def rewrite_op(self, op: Op, copy: Copy) -> Sequence[Tensor]:
        if not self.must_go(op):
            return super().rewrite_op(op, copy)
        if op.definition in FALLBACKS:
            draft = expansion(op, {op.definition: FALLBACKS[op.definition]} | EXPANSIONS)
            for inner in (inner for graph in draft.ir.graphs for inner in graph.ops):
                inner.is_trusted = inner.definition in _TRUSTED
        else:
            draft = expansion(op)
        return self.splice(Copy(draft, copy.target, copy.call_sites), copy.all(op.operands))
