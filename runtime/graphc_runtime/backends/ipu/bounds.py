"""The IPU has no sizes that data decides."""

from collections.abc import Sequence

from graphc_runtime.transforms.dead_code import remove_dead_code
from graphc_runtime.transforms.pin import without_slack
from graphc_schema.composites.terms import Builder, Term
from graphc_schema.diagnostics.errors import SpecError
from graphc_schema.diagnostics.runs.ipu_support import needs_a_bound
from graphc_schema.ir.findings import Findings, first_findings
from graphc_schema.ir.module import Ir
from graphc_schema.ir.op import Op
from graphc_schema.ir.places import found_at
from graphc_schema.ir.rewriter import Copy, Rewriter
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.finding import FIND
from graphc_schema.ops.indexing import DYNAMIC_SLICE, SLICE
from graphc_schema.python_limits import deep_recursion
from graphc_schema.types.sizes import Dim, Sizes, found_in, pinned


def with_fixed_shapes(ir: Ir) -> Ir:
    """Of a program that is given no sizes. A gradient then keeps as many trips as its loop's bound,
    and a slice of a fixed length moves. Raises `SpecError` with the bound that each other size
    needs."""
    if not ir.sizes.found:
        return ir
    with deep_recursion():
        ir = remove_dead_code(_Windows(without_slack(remove_dead_code(ir))).run())
    faults = {
        op: found_at(needs_a_bound(name, *ir.sizes.found[name], is_loop=bool(op.site)), op)
        for name, op in reversed(first_findings(ir.graphs).items())
    }
    if faults:
        raise SpecError(fault.diagnostic for fault in reversed(faults.values()))
    ir.sizes = Sizes()
    return ir


class _Windows(Rewriter):
    """Makes a `dynamic_slice` of a slice like `x[i * n:(i + 1) * n]`, which then needs no size."""

    def __init__(self, source: Ir) -> None:
        super().__init__(source)
        findings = Findings()
        self._finders = dict(pair for graph in source.graphs for pair in findings.finders(graph))

    def rewrite_op(self, op: Op, copy: Copy) -> Sequence[Tensor]:
        if op.definition is not SLICE or not op.output.info.is_fixed:
            return super().rewrite_op(op, copy)
        build, pattern = Builder(copy.target, op, {}), list(op.attrs["pattern"])
        x = Term(build, copy[op.operands[0]])
        for axis, (start, count, step) in enumerate(pattern):
            if step == 1 and (position := self._computed(start, build, copy)):
                x = build(DYNAMIC_SLICE, x, position, size=count, axis=axis)
                pattern[axis] = 0, count, 1
        attrs = {"pattern": tuple(pattern)}
        return copy.adopt(copy.target.append_op(SLICE, [x.tensor], attrs, [op.output.info]), op)

    def _computed(self, start: Dim, build: Builder, copy: Copy) -> Term | None:
        """If it is `a * size + b`, of a size that this graph finds."""
        if len(names := found_in(start)) != 1:
            return None
        [name] = names
        finder, offset = self._finders[build.origin].get(name), pinned(start, {name: 0})
        factor = pinned(start, {name: 1}) - offset
        is_linear = start == factor * self.source.sizes[name] + offset
        if not (is_linear and finder and finder.definition is FIND):
            return None
        position = Term(build, copy[finder.operands[0]]) * factor
        return position + offset if offset else position
