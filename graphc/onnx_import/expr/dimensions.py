"""Follows named dimensions through ops, so that the spec can say `batch` for `shape(x)[0]`.

A rule takes the operands' dimensions and the attributes, and gives the result's. It gives None
for a size that it does not follow, and so may an op have no rule.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from graphc.onnx_import.expr.sizes import Size, Symbol, example, is_natural, product
from graphc_schema.ops import OPS
from graphc_schema.ops.definition import Attrs, Trait
from graphc_schema.ops.einsum_notation import parse_contraction
from graphc_schema.types import DType, Shape, TensorInfo

Dims: TypeAlias = "Sequence[Size]"
Followed: TypeAlias = "Sequence[Size | None]"


def broadcast(*operands: Dims, **attrs: object) -> Followed:
    columns = itertools.zip_longest(*(dims[::-1] for dims in operands), fillvalue=1)
    result: list[Size | None] = []
    for column in columns:
        sizes = {size for size in column if size != 1} or {1}
        numbers = [size for size in sizes if isinstance(size, int)]
        result.append(numbers[0] if numbers else sizes.pop() if len(sizes) == 1 else None)
    return result[::-1]


def _same(x: Dims, *others: Dims, **attrs: object) -> Followed:
    return x


def _replaced(x: Dims, axis: int, size: Size | None) -> Followed:
    return [*x[:axis], size, *x[axis:][1:]]


def _reshape(x: Dims, shape: Dims) -> Followed:
    known, left = [size for size in shape if size != -1], list(x)
    if not all(map(is_natural, known)):
        return [size if is_natural(size) else None for size in shape]
    for symbol in [size for size in known if isinstance(size, Symbol) and size in left]:
        if symbol in left:
            known.remove(symbol)
            left.remove(symbol)
    rest: Size | None = None
    if -1 in shape and all(isinstance(size, int) for size in known):
        number = math.prod(size for size in left if isinstance(size, int))
        times, remainder = divmod(number, example(product(known)))
        symbols = [size for size in left if isinstance(size, Symbol)]
        rest = None if remainder else product([*symbols, times])
    return [rest if size == -1 else size for size in shape]


def _reduced(x: Dims, axis: int | Shape | None, keepdims: bool, **attrs: object) -> Followed:
    axes = range(len(x)) if axis is None else [axis] if isinstance(axis, int) else axis
    return [1 if at in axes else size for at, size in enumerate(x) if keepdims or at not in axes]


def _expand_dims(x: Dims, axis: Shape) -> Followed:
    sizes = iter(x)
    return [1 if at in axis else next(sizes) for at in range(len(x) + len(axis))]


def _matmul(x: Dims, y: Dims) -> Followed:
    return [*broadcast(x[:-2], y[:-2]), *x[-2:-1], *(y[-1:] if len(y) > 1 else ())]


def _concat(*parts: Dims, axis: int) -> Followed:
    return _replaced(parts[0], axis, sum(part[axis] for part in parts))


def _made(*operands: Dims, shape: Dims, **attrs: object) -> Followed:
    return shape


def _arange(start: Any, stop: Any, step: Any, dtype: object) -> Followed:
    start, stop = (0, start) if stop is None else (start, stop)
    counts_up = start == 0 and step == 1 and isinstance(stop, Symbol) and stop.is_natural
    return [stop if counts_up else None]


RULES: dict[str, Callable[..., Followed]] = {
    **{name: broadcast for name, op in OPS.items() if Trait.ELEMENTWISE in op.traits},
    **dict.fromkeys(
        ("softmax", "log_softmax", "layer_norm", "batch_norm", "flip", "tril", "triu"), _same
    ),
    **dict.fromkeys(("sum", "prod", "mean", "var", "max", "min", "any", "all"), _reduced),
    **dict.fromkeys(("logsumexp", "argmax", "argmin"), _reduced),
    **dict.fromkeys(("zeros", "ones", "full", "broadcast_to"), _made),
    "reshape": _reshape,
    "transpose": lambda x, axes: [x[axis] for axis in axes],
    "squeeze": lambda x, axis: _reduced(x, axis, keepdims=False),
    "expand_dims": _expand_dims,
    "matmul": _matmul,
    "concat": _concat,
    "stack": lambda *parts, axis: [*parts[0][:axis], len(parts), *parts[0][axis:]],
    "take": lambda x, indices, axis: [*x[:axis], *indices, *x[axis + 1 :]],
    "take_along_axis": lambda x, indices, axis: broadcast([*x[:axis], 1, *x[axis + 1 :]], indices),
    "cumsum": lambda x, axis: [product(x)] if axis is None else x,
    "topk": lambda x, k, axis, largest: _replaced(x, axis, k),
    "dynamic_slice": lambda x, start, size, axis: _replaced(x, axis, size),
    "tile": lambda x, reps: [size * count for size, count in zip(x, reps, strict=True)],
    "pad": lambda x, value, widths: [
        size + sum(pair) for size, pair in zip(x, widths, strict=True)
    ],
    "arange": _arange,
}
_WINDOWED = ("conv", "conv_transpose", "max_pool", "avg_pool")


def follow(
    name: str, operands: Sequence[Dims], attrs: Attrs, result: Shape, fixed_attrs: bool
) -> Followed:
    """`result` is the shape at the params' defaults."""
    if fixed_attrs and all(isinstance(size, int) for dims in operands for size in dims):
        return result
    if name in _WINDOWED:
        (batch, _, *spatial), *filters = operands
        is_fixed = all(isinstance(size, int) for dims in filters for size in dims)
        channels = operands[0][1] if not filters else result[1] if is_fixed else None
        is_fixed &= fixed_attrs
        pairs = zip(spatial, result[2:], strict=True)
        return [
            batch,
            channels,
            *(new if is_fixed and isinstance(old, int) else None for old, new in pairs),
        ]
    if name == "einsum":
        infos = [TensorInfo(DType.F32, map(example, dims)) for dims in operands]
        inputs, output, _ = parse_contraction(attrs["equation"], infos)
        sizes = [
            pair for item in zip(inputs, operands, strict=True) for pair in zip(*item, strict=True)
        ]
        return [broadcast(*([size] for own, size in sizes if own == label))[0] for label in output]
    return RULES[name](*operands, **attrs) if name in RULES else [None] * len(result)
