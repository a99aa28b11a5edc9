"""The optimisation pipeline. Each pass gives a new program with the same results."""

import os
from collections.abc import Callable

from graphc_runtime.transforms.common_subexpressions import merge_common_subexpressions
from graphc_runtime.transforms.dead_code import remove_dead_code
from graphc_runtime.transforms.fold import fold_constants
from graphc_runtime.transforms.hoist import hoist_invariants
from graphc_schema.diagnostics.errors import InternalError, IrError
from graphc_schema.ir.module import Ir
from graphc_schema.ir.verifier import verify
from graphc_schema.python_limits import collection_paused, deep_recursion

PIPELINE: tuple[Callable[[Ir], Ir], ...] = (
    remove_dead_code,  # first, so that no later pass works on what nothing needs
    fold_constants,  # before hoisting: a constant index or divisor shows that an op cannot fail
    hoist_invariants,
    merge_common_subexpressions,  # after hoisting, which brings equal ops into one graph
    remove_dead_code,  # the others leave unused inputs and constants behind
)


def run_passes(ir: Ir) -> Ir:
    """With `GRAPHC_VERIFY_PASSES` set, verifies the IR after each, to name one that breaks it."""
    with deep_recursion(), collection_paused():
        for run in PIPELINE:
            try:
                ir = run(ir)
                if os.environ.get("GRAPHC_VERIFY_PASSES"):
                    verify(ir)
            except IrError as error:
                raise InternalError(f"the pass {run.__name__} broke the IR: {error}") from error
    return ir
