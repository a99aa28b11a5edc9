"""Brings a program to the form that code generators want: primitives, and few calls."""

from collections.abc import Container, Sequence

from graphc_runtime import thresholds
from graphc_runtime.semantics.evaluator import Budget
from graphc_runtime.transforms.dead_code import remove_dead_code
from graphc_runtime.transforms.fold import Folder
from graphc_schema.composites import EXPANSIONS, expansion
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.ir.findings import Findings
from graphc_schema.ir.graph import Graph, callees_first
from graphc_schema.ir.module import Ir, count_uses
from graphc_schema.ir.op import Op
from graphc_schema.ir.provenance import Role
from graphc_schema.ir.rewriter import Copy
from graphc_schema.ir.sites import CallSite, Site
from graphc_schema.ir.tensor import Data, Tensor
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.shaping import RESHAPE

_PRECOMPUTED_BYTES = 128 << 20
_PRECOMPUTED_WORK = 1 << 27


def flatten(ir: Ir) -> Ir:
    """Expands composites, inlines calls while the code stays small, and computes what every run
    would compute alike. Weights are not copied: a view of one stays a view."""
    return Flattener(ir).flattened()


class Flattener(Folder):
    def __init__(self, source: Ir, kept: Container[OpDef] = ()) -> None:
        """The composites that are `kept` stay whole."""
        super().__init__(source, _graphs_to_inline(source))
        self._budget, self._kept = Budget(_PRECOMPUTED_BYTES, _PRECOMPUTED_WORK), kept

    def flattened(self) -> Ir:
        return remove_dead_code(self.run())

    def rewrite_op(self, op: Op, copy: Copy) -> Sequence[Tensor]:
        if op.definition not in EXPANSIONS or op.definition in self._kept:
            return super().rewrite_op(op, copy)
        return self.splice(Copy(expansion(op), copy.target, copy.call_sites), copy.all(op.operands))

    def values_of(self, op: Op, operands: Sequence[Tensor]) -> Sequence[Data] | None:
        try:
            if not op.is_view or op.definition is RESHAPE:
                self._budget.pay_for(op)
        except Fault:
            return None
        return super().values_of(op, operands)

    def should_build_in(self, known: Tensor, site: Site, formal: Tensor) -> bool:
        return not isinstance(site, CallSite) or formal in site.callee.captures


def _graphs_to_inline(ir: Ir) -> set[Graph]:
    """Callees come first, as they run most often, until the program's room to grow is spent."""
    graphs = callees_first(ir.main)
    uses = count_uses(ir)
    sizes: dict[Graph, int] = {}
    findings = Findings()
    inlined, room = set(), thresholds.MOST_INLINED_OPS
    for graph in graphs:
        size = sizes[graph] = len(graph.ops) + sum(
            sizes[callee]
            for site in graph.sites
            for callee in site.called_graphs
            if callee in inlined or not isinstance(site, CallSite)
        )
        # Two copies in one graph would give one size two values.
        is_apart = uses[graph] > 1 and findings.found_within(graph)
        if is_apart or Role.RECOMPUTED in graph.origin.roles:
            continue
        if size <= thresholds.ALWAYS_INLINED_OPS:
            inlined.add(graph)
        elif (repeated := size * (uses[graph] - 1)) <= room:
            inlined.add(graph)
            room -= repeated
    return inlined
