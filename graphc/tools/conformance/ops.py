"""A use of each primitive in each of its dtypes, and of the composites that targets often have."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from graphc_schema.composites import EXPANSIONS
from graphc_schema.ops import OPS
from graphc_schema.ops.definition import REQUIRED, OpDef, Trait
from graphc_schema.ops.elementwise import CAST
from graphc_schema.types import Array, DType

# In the inputs of `inputs_for`. Any other elementwise op is given the `edges`.
_USES = {
    "pow": "pow(edges[:, null], cast(counts, dtype(x)))",
    "where": "where(mask, x, row)",
    "clip": "clip(edges, row[0], 1)",
    "polygamma": "polygamma(2, edges)",
    "bitcast": "bitcast(x, {twin})",
    "reshape": "reshape(x.T, [2, -1])",
    "transpose": "transpose(image, [2, 0, 3, 1])",
    "broadcast_to": "broadcast_to(x[:, :1], [2, 3, 5])",
    "concat": "concat([x, x[:, :0], x[:, 1:]], axis=1)",
    "pad": "pad(x, [[1, 0], [0, 2]], row[1])",
    "slice": "x[::-1, 1::2]",
    "gather": "x[:, picks]",
    "scatter": "x.at[picks[:2]].set(row)",
    "scatter_add": "x.at[picks].add(row)",
    "dynamic_slice": "dynamic_slice(x, start, 2, axis=1)",
    "dynamic_update": "dynamic_update(x, x[:, :2], start, axis=1)",
    "matmul": "record(batch=image[..., :3] @ x, vector=x @ row, empty=x[:, :0] @ x[:0])",
    "conv": "conv(image, image[:, :1, :2, :2], stride=[2, 1], padding=1, dilation=2, groups=2)",
    "max_pool": "max_pool(image, 3, stride=2, padding=1)",
    "avg_pool": "avg_pool(image, 3, stride=2, padding=1)",
    **{
        name: f"record(rows={name}(x, axis=1, keepdims=true), whole={name}(x))"
        for name in ("sum", "prod", "any", "all")
    },
    **{
        name: f"record(columns={name}(x, axis=0), edges={name}(edges))"
        for name in ("max", "min", "argmax", "argmin")
    },
    "cumsum": "cumsum(x, axis=1)",
    "sort": "record(columns=sort(x, axis=0), edges=sort(edges, descending=true))",
    "argsort": "record(columns=argsort(x, axis=0), edges=argsort(edges, descending=true))",
    "det": "det(square)",
    "slogdet": "slogdet(square)",
    # The signs of factors are free.
    "qr": "abs(qr(square)[1])",
    "eigh": "record(values=eigh(square)[0], vectors=abs(eigh(square)[1]))",
    "svd": "record(values=svd(square)[1], vectors=abs(svd(square)[0]))",
    "solve": "solve(square, x)",
    "solve_triangular": "solve_triangular(square, x)",
    "cholesky": "cholesky(square)",
    "fft": "fft(x, x[::-1])",
    "rfft": "rfft(x, axis=0)",
    "irfft": "irfft(x, x[::-1])",
    "topk": "topk(x, 2)",
    "take_along_axis": "take_along_axis(x, picks[:, null])",
    "softmax": "softmax(x)",
    "layer_norm": "layer_norm(x, row, row)",
    "cross_entropy": "cross_entropy(x, abs(picks))",
    "einsum": "einsum('ij,kj->ki', x, x)",
    "conv_transpose": "conv_transpose(image, image[..., :2, :2], stride=2)",
    "dropout": "dropout(x, start)",
}
_COMPOSITES_IN = (DType.F32, DType.F64)


class Use(NamedTuple):
    op: OpDef
    dtype: DType
    expression: str
    title: str

    @property
    def name(self) -> str:
        return f"{self.title}/{self.dtype}"

    @property
    def label(self) -> str:
        return f"y_{self.title}"


def uses_in(dtype: DType) -> Iterator[Use]:
    twin = f"{'i' if dtype.is_float else 'f'}{8 * dtype.itemsize}"
    for to in DType:
        yield Use(CAST, dtype, f"cast(edges, {to})", f"cast_to_{to}")
    for op in OPS.values():
        expression = _USES.get(op.name) or _on_edges(op, dtype)
        operands = [x for x in op.operands if x.shared] or op.operands
        is_taken = expression and dtype in operands[0].accepts.members
        if is_taken and (op not in EXPANSIONS or dtype in _COMPOSITES_IN):
            yield Use(op, dtype, str(expression).format(twin=twin), op.name)


def _on_edges(op: OpDef, dtype: DType) -> str | None:
    if Trait.ELEMENTWISE not in op.traits or Trait.INTERNAL in op.traits or op is CAST:
        return None
    second = "divisors" if op.requires and dtype.is_integer else "edges"
    is_binary = sum(x.default is REQUIRED for x in op.operands) == 2
    return f"{op.name}(edges[:, null], {second})" if is_binary else f"{op.name}(edges)"


def inputs_for(dtype: DType) -> dict[str, Array]:
    generator = np.random.default_rng(0)

    def drawn(*shape: int) -> Array:
        if dtype.is_float:
            return generator.uniform(-1, 1, shape)
        return generator.integers(
            *((-4, 5) if dtype.is_integer and not dtype.is_unsigned else (0, 3)), shape
        )

    edges = _edges(dtype)
    typed = {
        "x": drawn(3, 4),
        "row": drawn(4),
        "image": drawn(2, 2, 5, 4),
        "square": np.array([[4, 1, 0], [1, 2, 1], [0, 1, 1]]),
        "edges": edges,
        "divisors": edges[edges != 0],
    }
    return {name: array.astype(dtype.numpy) for name, array in typed.items()} | {
        "mask": np.array([True, False, False, True]),
        "picks": np.array([2, -3, 2]),
        "counts": np.array([0, 1, 2, 3]),
        "start": np.array(1),
    }


def _edges(dtype: DType) -> Array:
    """The values at which implementations go wrong."""
    if dtype.is_float:
        finite = [0.0, -0.0, 1, -1, 0.5, -2.5, 3, 1.5, 1e-3, -20, 300]
        return np.array([*finite, math.inf, math.nan, -math.inf])
    if dtype is DType.BOOL:
        return np.array([False, True])
    least, most = dtype.bounds
    bits, negative = 8 * dtype.itemsize, [-1, -3, least] if least else []
    return np.array([0, 1, 2, 7, bits - 1, bits, most, *negative], dtype.numpy)
