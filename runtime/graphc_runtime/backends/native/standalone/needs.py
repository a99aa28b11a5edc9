"""The memory that runs need, where that depends on their sizes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache

from graphc_runtime.backends.native.kernels.amounts import Amount, Room
from graphc_runtime.backends.native.kernels.lines import function_of
from graphc_runtime.backends.native.kernels.measures import SIZE_FUNCTIONS, clamped
from graphc_schema.types import Size
from graphc_schema.types.sizes import fold_formula

_NOT_MONOTONIC = "size_rest", "size_choice", "padded_length", "matrix_height"


def need_at(need: Amount, sizes: Mapping[str, int]) -> int:
    @cache
    def value(x: Amount) -> int:
        if isinstance(x, int):
            return x
        if isinstance(x.source, Size):
            return x.source.at(sizes)
        if isinstance(x.source, Room):
            return sizes[x.source.name]
        return x.source.compute(*[value(operand) for operand in x.operands])

    return value(need)


def need_between(need: Amount, sizes: Sequence[str]) -> str:
    """The C function that bounds it, for an interval of each size."""
    steps: dict[str, str] = {}

    def applied(function: str, *operands: str) -> str:
        listed = ", ".join(operands)
        is_own = function in _NOT_MONOTONIC
        text = f"{function}_between({listed})" if is_own else f"by_corners({function}, {listed})"
        return steps.setdefault(text, f"x{len(steps)}")

    def leaf(x: int | str) -> str:
        if isinstance(x, str):
            return f"sizes[{sizes.index(x)}]"
        return f"(Interval){{{clamped(x)}, {clamped(x)}}}"

    @cache
    def interval(x: Amount) -> str:
        if isinstance(x, int):
            return leaf(x)
        if isinstance(x.source, Room):
            return leaf(x.source.name)
        if isinstance(x.source, Size):
            return fold_formula(
                x.source.formula, leaf, lambda symbol, *both: applied(SIZE_FUNCTIONS[symbol], *both)
            )
        return applied(x.source.function, *[interval(operand) for operand in x.operands])

    result = interval(need)
    body = [
        *(f"const Interval {name} = {text};" for text, name in steps.items()),
        f"return {result};",
    ]
    return function_of("static RARELY_RUN Interval need_between(const Interval *sizes)", body)
