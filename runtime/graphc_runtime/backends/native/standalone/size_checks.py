"""The C that refuses sizes which the proof does not cover, as `graphc_runtime.sizes` does."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial

from graphc_runtime.backends.native.kernels.lines import function_of
from graphc_runtime.backends.native.kernels.measures import formula_in_c
from graphc_runtime.backends.native.standalone.interface import Interface
from graphc_runtime.sizes import limits_of, open_types, reach
from graphc_schema.diagnostics.runs.running import assertion_failed
from graphc_schema.diagnostics.span import Span
from graphc_schema.diagnostics.specs.limits import MAX_TENSOR_BYTES
from graphc_schema.ir.places import place_of
from graphc_schema.types import DType, Size, TensorInfo
from graphc_schema.types.sizes import Condition, Formula, Truth, formula_of


def bytes_formula(info: TensorInfo) -> Formula:
    whole: Formula = math.prod(x for x in info.shape if isinstance(x, int)) * info.dtype.itemsize
    for size in (x.formula for x in info.shape if isinstance(x, Size)):
        whole = size if whole == 1 else ("*", whole, size)
    return whole


def in_c(interface: Interface, formula: Formula) -> str:
    """Where `sizes` is an array of them all."""
    return formula_in_c(formula, {name: f"sizes[{at}]" for at, name in enumerate(interface.sizes)})


def size_checks(interface: Interface) -> str:
    """A function that gives a status."""
    lines: dict[str, str] = {}
    for test, message, span in _refusals(interface):
        if test not in lines:
            lines[test] = f"if ({test}) return {interface.status(message, span)};"
    return function_of("static int check_sizes(const i64 *sizes)", [*lines.values(), "return 0;"])


def _refusals(interface: Interface) -> Iterator[tuple[str, str, Span | None]]:
    ir, spell = interface.ir, partial(in_c, interface)
    for name, bounds in ir.sizes.bounds.items():
        size, allowed = spell(name), bounds.allowed
        test = f"{size} < {allowed[0]} || {size} > {allowed[-1]}"
        test += f" || {size} % {allowed.step}" * (allowed.step > 1)
        span = next((tensor.span for tensor, _ in ir.sources_of(name)), None)
        yield test, f"the size `{name}` must be {bounds}", span
    for margins, text, span in ir.sizes.premises:
        if test := " || ".join(f"{spell(margin)} < 0" for margin in margins):
            yield test, assertion_failed(text).diagnostic.message, span
    largest = max((bounds.allowed[-1] for bounds in ir.sizes.bounds.values()), default=0)

    def guarded(guard: Truth, test: str) -> str:
        if isinstance(guard, Condition):
            return f"{spell(formula_of(guard.margin))} >= 0 && ({test})"
        return test

    for (guard, info), tensor in open_types(ir).items():
        if guard is not False and reach(largest, nbytes := bytes_formula(info)) > MAX_TENSOR_BYTES:
            test = guarded(guard, f"{spell(nbytes)} > {MAX_TENSOR_BYTES}")
            yield test, "with these sizes, a tensor is too large", place_of(tensor)
    for (guard, value, dtype), tensor in limits_of(ir):
        if guard is False or not isinstance(value, Size):
            continue
        steps = [(step, DType.I64) for step in _unchecked_steps(value.formula)]
        for formula, kind in (*steps, (value.formula, dtype)):
            # The ends of 64 bits are where the arithmetic has stopped.
            low, high = max(kind.bounds[0], 2 - 2**63), min(kind.bounds[1], 2**63 - 2)
            if not isinstance(formula, int) and (not low or reach(largest, formula) > high):
                test = guarded(guard, f"{spell(formula)} < {low} || {spell(formula)} > {high}")
                yield test, f"with these sizes, a number does not fit {kind}", place_of(tensor)


def _unchecked_steps(formula: Formula) -> Iterator[Formula]:
    """Those whose overflow would not show in the whole, as that of a factor does."""
    if isinstance(formula, tuple):
        for operand in formula[1:]:
            yield from _unchecked_steps(operand)
            yield from [operand] * (formula[0] != "*")
