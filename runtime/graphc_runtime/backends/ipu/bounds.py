"""The IPU has no sizes that data decides."""

from graphc_runtime.transforms.dead_code import remove_dead_code
from graphc_runtime.transforms.pin import without_slack
from graphc_schema.diagnostics.errors import SpecError
from graphc_schema.diagnostics.runs.ipu_support import needs_a_bound
from graphc_schema.ir.findings import first_findings
from graphc_schema.ir.module import Ir
from graphc_schema.ir.places import found_at
from graphc_schema.python_limits import deep_recursion
from graphc_schema.types.sizes import Sizes


def with_fixed_shapes(ir: Ir) -> Ir:
    """Of a program that is given no sizes. A gradient then keeps as many trips as its loop's bound.
    Raises `SpecError` with the bound that each other size needs."""
    if not ir.sizes.found:
        return ir
    with deep_recursion():
        ir = remove_dead_code(without_slack(remove_dead_code(ir)))
    faults = {
        op: found_at(needs_a_bound(name, *ir.sizes.found[name], is_loop=bool(op.site)), op)
        for name, op in reversed(first_findings(ir.graphs).items())
    }
    if faults:
        raise SpecError(fault.diagnostic for fault in reversed(faults.values()))
    ir.sizes = Sizes()
    return ir
