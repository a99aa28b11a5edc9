"""Makes a function of JAX from a program, and the derivatives that JAX asks of it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from graphc.compilation import Compilation
from graphc.transforms.programs import differentiate
from graphc.transforms.state import Transforms
from graphc_runtime.extras import require_extra
from graphc_runtime.transforms.pin import pin_sizes
from graphc_runtime.transforms.pipeline import run_passes
from graphc_schema.diagnostics.errors import SpecError
from graphc_schema.diagnostics.problem import raising
from graphc_schema.ir.module import Ir
from graphc_schema.python_limits import deep_recursion

if TYPE_CHECKING:
    from graphc_runtime.backends.jax.functions.forms import Derivative
    from graphc_runtime.backends.jax.functions.function import JaxFunction


def jax_function(compilation: Compilation, room: int | None, on_failure: str) -> JaxFunction:
    require_extra("jax", "jax", "`to_jax`")
    from graphc_runtime.backends.jax.functions.function import JaxFunction

    return JaxFunction(compilation.runnable_ir(), partial(_derived, compilation), room, on_failure)


def _derived(compilation: Compilation, chain: Sequence[Derivative]) -> Ir:
    with raising(SpecError), deep_recursion():
        ir, shared = _with_rules(compilation)
        differentiate(ir, shared, chain)
        return run_passes(ir)


def _with_rules(compilation: Compilation) -> tuple[Ir, Transforms]:
    """An IR that may be changed. Only a new build knows of `gradient` and `recompute`."""
    if request := compilation.request:
        ir, shared = request.spec.build_with_rules(request.params)
        if shared.stated or shared.recomputed:
            return ir, shared
    return pin_sizes(compilation.ir, {}), Transforms()
