"""The least and the greatest element of an integer tensor, as far as a build can tell."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce

from graphc_schema.ir.op import Op
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops import creation, elementwise, reductions
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.indexing import GATHER
from graphc_schema.ops.shaping import CONCAT, STACK, TILE
from graphc_schema.types import Dim, DType, Size
from graphc_schema.types.sizes import Truth, interval_of, maximum, minimum

_DEEPEST = 8
# As far as a binary search goes. With sizes, each step would need proofs.
_DEEPEST_WITHOUT_SIZES = 72


@dataclass(frozen=True, eq=False)
class Range:
    """Stands in for an operand in a requirement's test. A comparison tells when it surely holds
    for every element."""

    low: Dim
    high: Dim

    def __ge__(self, bound: Dim) -> Truth:
        return self.low >= bound

    def __le__(self, bound: Dim) -> Truth:
        return self.high <= bound

    def __lt__(self, bound: Dim) -> Truth:
        return self.high < bound

    def __ne__(self, bound: Dim) -> Truth:  # type: ignore[override]
        return (self.low > bound) | (self.high < bound)


def _around(*ends: Dim) -> Range:
    return Range(reduce(minimum, ends), reduce(maximum, ends))


def _joined(*parts: Range) -> Range:
    return _around(*(end for part in parts for end in (part.low, part.high)))


def _quotients(x: Range, y: Range) -> Range | None:
    is_one_divisor = y.low == y.high and (y.low > 0) is True
    return Range(x.low // y.low, x.high // y.low) if is_one_divisor else None


_RULES: dict[OpDef, Callable[..., Range | None]] = {
    elementwise.ADD: lambda x, y: Range(x.low + y.low, x.high + y.high),
    elementwise.SUBTRACT: lambda x, y: Range(x.low - y.high, x.high - y.low),
    elementwise.MULTIPLY: lambda x, y: _around(
        *(a * b for a in (x.low, x.high) for b in (y.low, y.high))
    ),
    elementwise.NEGATIVE: lambda x: Range(-x.high, -x.low),
    elementwise.FLOOR_DIVIDE: _quotients,
    elementwise.REMAINDER: lambda x, y: Range(0, y.high - 1) if (y.low > 0) is True else None,
    elementwise.MINIMUM: lambda x, y: Range(minimum(x.low, y.low), minimum(x.high, y.high)),
    elementwise.MAXIMUM: lambda x, y: Range(maximum(x.low, y.low), maximum(x.high, y.high)),
    **dict.fromkeys((elementwise.CAST, CONCAT, STACK, TILE), _joined),
}


def range_of(tensor: Tensor, given: Mapping[Tensor, Range] = {}) -> Range | None:
    """It need not be tight, and says nothing for sizes that leave the tensor empty. `given` is what
    one site tells of its graph's inputs."""
    return _range(tensor, lambda own: own, _cannot_wrap, given, 0)


def likely_range_of(tensor: Tensor, origin: Callable[[Tensor], Tensor]) -> Range | None:
    """As if integers never wrapped. `origin` gives the tensor that another stands for."""
    return _range(tensor, origin, lambda *_: True, {}, 0)


def _range(
    tensor: Tensor,
    origin: Callable[[Tensor], Tensor],
    fits: Callable[[Range, DType], bool],
    given: Mapping[Tensor, Range],
    depth: int,
) -> Range | None:
    tensor = origin(tensor)
    op, dtype = tensor.producer, tensor.info.dtype
    if dtype.is_float or not tensor.info.size or depth > _DEEPEST:
        return None
    if tensor.is_constant:
        return Range(int(tensor.data.min()), int(tensor.data.max()))
    if op is None:
        return given.get(tensor)
    if op.definition in (creation.SIZE, creation.IOTA, creation.ARANGE):
        return None if dtype is DType.BOOL else _counted(op)
    if op.is_view and not op.requirements:
        return _range(op.operands[0], origin, fits, given, depth + 1)
    if op.definition not in _RULES:
        return None
    operands = [_range(operand, origin, fits, given, depth + 1) for operand in op.operands]
    found = _RULES[op.definition](*operands) if all(operands) else None
    return found if found and fits(found, dtype) else None


def _masked(x: Range, y: Range) -> Range | None:
    highs = [each.high for each in (x, y) if (each.low >= 0) is True]
    return Range(0, reduce(minimum, highs)) if highs else None


def _shifted(x: Range, y: Range) -> Range | None:
    if not (isinstance(y.low, int) and y.low == y.high and 0 <= y.low < 64):
        return None
    return _quotients(x, Range(1 << y.low, 1 << y.low))


_RULES_FOR_DATA: dict[OpDef, Callable[..., Range | None]] = {
    **_RULES,
    elementwise.BITWISE_AND: _masked,
    elementwise.RIGHT_SHIFT: _shifted,
}
_PICKING = GATHER, reductions.MAX, reductions.MIN, reductions.SORT
_LOCATING = reductions.ARGMAX, reductions.ARGMIN, reductions.ARGSORT, reductions.ARGTOPK


def bounds_of(tensor: Tensor, given: Mapping[Tensor, Range] = {}) -> Range | None:
    """As `range_of`, but also for what data decides, such as a remainder or the place of a
    maximum."""
    known: dict[Tensor, Range] = {}
    deepest = _DEEPEST if tensor.ir.sizes.bounds else _DEEPEST_WITHOUT_SIZES

    def of(x: Tensor, depth: int) -> Range:
        if x not in known:
            found = derived(x, depth + 1) if depth < deepest and x.info.size else None
            fits = found and _cannot_wrap(found, x.info.dtype)
            known[x] = found if found and fits else Range(*x.info.dtype.bounds)
        return known[x]

    def derived(x: Tensor, depth: int) -> Range | None:
        if not (op := x.producer) or not op.operands:
            return range_of(x, given)
        first, axis = op.operands[0], op.attrs.get("axis")
        if op.definition in _LOCATING:
            return Range(0, (first.info.size if axis is None else first.info.shape[axis]) - 1)
        if first.info.dtype.is_float:
            return None
        if op.is_view or op.definition in _PICKING:
            return of(first, depth)
        if op.definition is elementwise.WHERE:
            return _joined(*[of(choice, depth) for choice in op.operands[1:]])
        rule = _RULES_FOR_DATA.get(op.definition)
        return rule(*[of(operand, depth) for operand in op.operands]) if rule else None

    return None if tensor.info.dtype.is_float else of(tensor, 0)


def _counted(op: Op) -> Range:
    if (formula := op.output.formula) is not None:
        return Range(formula, formula)
    start = 0 if op.attrs.get("stop") is None else op.attrs["start"] or 0
    first, step = start if isinstance(start, Size) else int(start), int(op.attrs.get("step", 1))
    last = first + (op.output.info.size - 1) * step
    return Range(first, last) if step > 0 else Range(last, first)


def _cannot_wrap(found: Range, dtype: DType) -> bool:
    least, most = dtype.bounds
    return least <= interval_of(found.low)[0] and interval_of(found.high)[1] <= most
