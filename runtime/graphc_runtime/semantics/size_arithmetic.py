"""Arithmetic on weak integers and bools that sizes decide, as far as a proof can follow it."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, cast

from graphc_schema.diagnostics.specs.limits import MAX_WEAK_BITS
from graphc_schema.ops import elementwise as ops
from graphc_schema.ops.definition import OpDef
from graphc_schema.types import Dim, Size
from graphc_schema.types.sizes import (
    Condition,
    Truth,
    equal,
    found_in,
    implies,
    maximum,
    minimum,
    negated,
    pinned,
    simplified,
)

_HIGHEST_POWER = 8


def _xor(x: Truth, y: Truth) -> Truth:
    return (x & negated(y)) | (negated(x) & y)


def _clip(x: Dim, low: Dim | None, high: Dim | None) -> Dim:
    x = x if low is None else maximum(x, low)
    return x if high is None else minimum(x, high)


def _by_constant(work: Callable[[Any, int], Dim], most: int, x: Dim, count: Dim) -> Dim | None:
    return work(x, count) if isinstance(count, int) and 0 <= count <= most else None


_OF_TRUTHS: dict[OpDef, Callable[..., Truth]] = {
    **dict.fromkeys((ops.LOGICAL_AND, ops.BITWISE_AND, ops.MINIMUM), operator.and_),
    **dict.fromkeys((ops.LOGICAL_OR, ops.BITWISE_OR, ops.MAXIMUM), operator.or_),
    **dict.fromkeys((ops.LOGICAL_XOR, ops.BITWISE_XOR, ops.NOT_EQUAL), _xor),
    **dict.fromkeys((ops.LOGICAL_NOT, ops.BITWISE_NOT), negated),
    ops.EQUAL: lambda x, y: negated(_xor(x, y)),
    ops.WHERE: lambda c, x, y: (c & x) | (negated(c) & y),
}
_COMPARISONS: dict[OpDef, Callable[..., Truth]] = {
    ops.EQUAL: equal,
    ops.NOT_EQUAL: lambda x, y: negated(equal(x, y)),
    ops.LESS: operator.lt,
    ops.LESS_EQUAL: operator.le,
    ops.GREATER: operator.gt,
    ops.GREATER_EQUAL: operator.ge,
}
_OF_DIMS: dict[OpDef, Callable[..., Dim | Truth | None]] = {
    ops.ADD: operator.add,
    ops.SUBTRACT: operator.sub,
    ops.MULTIPLY: operator.mul,
    ops.FLOOR_DIVIDE: operator.floordiv,
    ops.REMAINDER: operator.mod,
    ops.NEGATIVE: operator.neg,
    ops.ABS: lambda x: maximum(x, -x),
    ops.SQUARE: lambda x: x * x,
    ops.POW: partial(_by_constant, lambda x, count: math.prod([x] * count), _HIGHEST_POWER),
    ops.LEFT_SHIFT: partial(_by_constant, lambda x, count: x * 2**count, MAX_WEAK_BITS),
    ops.RIGHT_SHIFT: partial(_by_constant, lambda x, count: x // 2**count, MAX_WEAK_BITS),
    ops.MAXIMUM: maximum,
    ops.MINIMUM: minimum,
    ops.RELU: lambda x: maximum(x, 0),
    ops.SIGN: lambda x: _clip(x, -1, 1),
    ops.CLIP: _clip,
    **dict.fromkeys((ops.FLOOR, ops.CEIL, ops.ROUND, ops.TRUNC, ops.STOP_GRADIENT), lambda x: x),
    **_COMPARISONS,
}


def size_result(definition: OpDef, operands: Sequence[object], known: Truth) -> Dim | Truth | None:
    """None where the result is no formula of the sizes. `known` is what the guards say."""
    if definition in _COMPARISONS:
        operands = _without_fractions(operands)
    if not all(isinstance(x, int | Size | Condition | None) for x in operands):
        return None
    given = cast("Sequence[Any]", operands)
    if definition in _OF_TRUTHS and all(isinstance(x, bool | Condition) for x in given):
        return decided(_OF_TRUTHS[definition](*given), known)
    dims = [as_integer(x) if isinstance(x, bool | Condition) else x for x in given]
    if definition is ops.WHERE:
        return either(given[0], dims[1], dims[2], known)
    if definition in (ops.FLOOR_DIVIDE, ops.REMAINDER) and not implies(known, dims[1] > 0):
        if not implies(known, dims[1] < 0):
            return None
        result = -dims[0] // -dims[1] if definition is ops.FLOOR_DIVIDE else -(-dims[0] % -dims[1])
    elif definition not in _OF_DIMS or (result := _OF_DIMS[definition](*dims)) is None:
        return None
    # A back end could not compute it.
    if isinstance(result, Size) and max(map(abs, result.polynomial.terms.values())) >= 2**63:
        return None
    return decided(result, known) if isinstance(result, Condition) else simplified(result, known)


def _without_fractions(sides: Sequence[object]) -> Sequence[object]:
    """`n > 2.5` is `2 * n > 5`."""
    match sides:
        case [Size() as size, float() as number] if math.isfinite(number):
            whole, scale = number.as_integer_ratio()
            return [size * scale, whole]
        case [float(), Size()]:
            return _without_fractions(sides[::-1])[::-1]
    return sides


def decided(truth: Truth, known: Truth) -> Truth:
    return True if implies(known, truth) else False if (known & truth) is False else truth


def as_integer(truth: Truth) -> Dim:
    return _clip(truth.margin + 1, 0, 1) if isinstance(truth, Condition) else int(truth)


def either(condition: Truth, then: Dim, otherwise: Dim, known: Truth) -> Dim:
    """The first where the condition holds and the second elsewhere, as simply as it can be put."""
    if then == otherwise:
        return then
    cases = (known & condition, then), (known & negated(condition), otherwise)
    for dim in _clamps(condition, then, otherwise, known):
        if all(implies(guard, equal(dim, wanted)) for guard, wanted in cases):
            return dim
    return otherwise + as_integer(condition) * (then - otherwise)


def _clamps(condition: Truth, then: Dim, otherwise: Dim, known: Truth) -> Iterator[Dim]:
    """What such a choice often is: `n - 1 if n > 1 else n` is `maximum(n - 1, 1)`."""
    yield from (then, otherwise, minimum(then, otherwise), maximum(then, otherwise))
    for side, varying, steady in (
        (negated(condition), then, otherwise),
        (condition, otherwise, then),
    ):
        guard = known & side
        if found_in(steady):
            continue
        if isinstance(guard, Condition) and (least := guard.sizes.least(guard.margins)):
            yield from (clamp(varying, pinned(steady, least)) for clamp in (maximum, minimum))
