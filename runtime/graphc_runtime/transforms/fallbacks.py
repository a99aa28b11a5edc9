"""Replaces the primitives that a target lacks by their fallbacks.

Guarantees that no composite is left that hides such a primitive, a check, a loop or a branch, so
that the transforms after this one see them all.
"""

from collections.abc import Container, Hashable, Sequence

from graphc_runtime.transforms.common_subexpressions import merge_common_subexpressions
from graphc_runtime.transforms.dead_code import remove_dead_code
from graphc_schema.composites import EXPANSIONS, expansion
from graphc_schema.composites.fallbacks import FALLBACKS
from graphc_schema.ir.graph import Graph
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
    """`emitted` are the ops that the target has. Gives `ir` itself if nothing must change.

    A fallback may use primitives that have their own. The highest go first, so that two solutions
    with one matrix come to share its factors before those turn into loops."""
    heights = _Heights(emitted)
    while highest := heights.within(ir):
        chosen = {op for graph in ir.graphs for op in graph.ops if heights.of(op) == highest}
        ir = remove_dead_code(merge_common_subexpressions(_Replacer(ir, chosen).run()))
    return ir


class _Heights:
    """How many rounds it takes to leave nothing of an op that must go."""

    def __init__(self, emitted: Container[OpDef]) -> None:
        self._emitted = emitted
        self._known: dict[Hashable, int] = {}

    def within(self, ir: Ir) -> int:
        return max((self.of(op) for graph in ir.graphs for op in graph.ops), default=0)

    def of(self, op: Op) -> int:
        is_lacking = op.definition in FALLBACKS and any(t.info.size for t in op.outputs)
        if op.definition in self._emitted or not (is_lacking or op.definition in EXPANSIONS):
            return 0
        key = (op.definition, *op.input_infos, *op.attrs.values())
        if key not in self._known:
            draft = replacement(op)
            inner = self.within(draft.ir)
            must_go = is_lacking or inner or draft.sites or op.may_fail_within
            self._known[key] = inner + 1 if must_go else 0
        return self._known[key]


def replacement(op: Op) -> Graph:
    if op.definition in EXPANSIONS:
        return expansion(op)
    draft = expansion(op, {op.definition: FALLBACKS[op.definition]} | EXPANSIONS)
    for inner in (inner for graph in draft.ir.graphs for inner in graph.ops):
        inner.is_trusted = inner.definition in _TRUSTED
    return draft


class _Replacer(Rewriter):
    def __init__(self, source: Ir, chosen: Container[Op]) -> None:
        super().__init__(source)
        self._chosen = chosen

    def rewrite_op(self, op: Op, copy: Copy) -> Sequence[Tensor]:
        if op not in self._chosen:
            return super().rewrite_op(op, copy)
        inner = Copy(replacement(op), copy.target, copy.call_sites)
        return self.splice(inner, copy.all(op.operands))
