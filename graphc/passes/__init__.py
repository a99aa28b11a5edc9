"""The optimisation pipeline. Each pass gives a new program with the same results."""

from collections.abc import Callable

from graphc.passes.common_subexpressions import merge_common_subexpressions
from graphc.passes.fold import fold_constants
from graphc.passes.hoist import hoist_invariants
from graphc_runtime.lowering.dead_code import remove_dead_code
from graphc_schema.diagnostics.errors import InternalError, IrError
from graphc_schema.headroom import collection_paused, deep_recursion
from graphc_schema.ir.module import Ir
from graphc_schema.ir.verifier import verify

PIPELINE: tuple[Callable[[Ir], Ir], ...] = (
    remove_dead_code,  # first, so that no later pass works on what nothing needs
    fold_constants,  # before hoisting: a constant index or divisor shows that an op cannot fail
    hoist_invariants,
    merge_common_subexpressions,  # after hoisting, which brings equal ops into one graph
    remove_dead_code,  # the others leave unused inputs and constants behind
)


def run_passes(ir: Ir, *, verify_each: bool = False) -> Ir:
    with deep_recursion(), collection_paused():
        for run in PIPELINE:
            try:
                ir = run(ir)
                if verify_each:
                    verify(ir)
            except IrError as error:
                raise InternalError(f"the pass {run.__name__} broke the IR: {error}") from error
    return ir
