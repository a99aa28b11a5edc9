"""Ops that read or replace the elements at given positions."""

from __future__ import annotations

from collections.abc import Sequence

from graphc.onnx_import.converters.common import fixed_dim, positions, reshaped
from graphc.onnx_import.expr.blocks import Loop
from graphc.onnx_import.expr.operations import ops, updated
from graphc.onnx_import.expr.run_values import lengths
from graphc.onnx_import.expr.subscripts import along
from graphc.onnx_import.expr.terms import Term, apply
from graphc.onnx_import.nodes import Converter, Node, axis_of
from graphc_schema.types import DType, product

_COMBINATIONS = {"mul": "multiply", "max": "maximum", "min": "minimum"}


def _gather(node: Node, x: Term, indices: Term) -> Term:
    axis = axis_of(node.attr("axis"), x.rank)
    return ops.take(x, indices, axis=axis) if x.weak or axis > 2 else x[along(axis, indices)]


def _element_key(x: Term, indices: Term, axis: int) -> tuple[Term, ...]:
    """`indices` may be smaller than `x` on the other axes."""
    axis = axis_of(axis, x.rank)
    if indices.rank != x.rank:
        raise ValueError("its indices have another rank than its data")
    return tuple(
        indices if at == axis else positions(size, at, x.rank)
        for at, size in enumerate(indices.dims)
    )


def _gather_elements(node: Node, x: Term, indices: Term) -> Term:
    axis = axis_of(node.attr("axis"), x.rank)
    if all(at == axis or size == indices.dims[at] for at, size in enumerate(x.dims)):
        return ops.take_along_axis(x, indices, axis)
    return x[_element_key(x, indices, axis)]


def _coordinates(indices: Term) -> tuple[Term, ...]:
    count = fixed_dim(indices.dims[-1], "number of coordinates")
    return tuple(indices[..., column] for column in range(count))


def _gather_nd(node: Node, x: Term, indices: Term) -> Term:
    batch = range(node.attr("batch_dims", 0))
    key = (*(positions(x.dims[at], at, indices.rank - 1) for at in batch), *_coordinates(indices))
    return x[key] if key else ops.broadcast_to(x, [*indices.dims[:-1], *x.dims])


def _scattered(node: Node, x: Term, key: Sequence[Term], updates: Term) -> Term:
    reduction = node.choice("reduction", ("none", "add", "mean", *_COMBINATIONS), "none")
    if reduction in ("none", "add"):
        return updated(x, tuple(key), updates, add=reduction == "add")
    if reduction == "mean":
        return _scattered_mean(x, tuple(key), updates)
    # Repeated positions must all count, and only adding does that in one step.
    leading, trailing = updates.dims[: updates.rank - (x.rank - len(key))], x.dims[len(key) :]
    count = product(leading)
    columns = [("position", reshaped(ops.broadcast_to(index, leading), [count])) for index in key]
    loop = Loop([("result", x)], [*columns, ("update", reshaped(updates, [count, *trailing]))])
    [result], (*position, update) = loop.carries, loop.rows
    [value] = apply(_COMBINATIONS[reduction], result[tuple(position)], update)
    return loop.close([updated(result, tuple(position), value)])[0]


def _scattered_mean(x: Term, key: tuple[Term, ...], updates: Term) -> Term:
    """Each part is divided before it is added, so that no sum overflows."""
    wide = DType.F64 if x.dtype.is_float else DType.U64 if x.dtype.is_unsigned else DType.I64
    old, new = x.cast(wide), updates.cast(wide)
    counts = updated(ops.ones(x.dims, wide), key, 1, add=True)
    if wide.is_float:
        return updated(old / counts, key, new / counts[key], add=True).cast(x.dtype)
    quotients = updated(old // counts, key, new // counts[key], add=True)
    remainders = updated(old % counts, key, new % counts[key], add=True)
    return (quotients + remainders // counts).cast(x.dtype)


def _scatter_elements(node: Node, x: Term, indices: Term, updates: Term) -> Term:
    return _scattered(node, x, _element_key(x, indices, node.attr("axis")), updates)


def _scatter_nd(node: Node, x: Term, indices: Term, updates: Term) -> Term:
    if indices.dims[-1] == 0:
        whole = ops.zeros(indices.dims[:-1], DType.I64)
        return _scattered(node, x[None], [whole], updates)[0]
    return _scattered(node, x, _coordinates(indices), updates)


def _tensor_scatter(node: Node, cache: Term, update: Term, starts: Term | None = None) -> Term:
    axis = axis_of(node.attr("axis"), cache.rank)
    key = [positions(size, at, axis + 1) for at, size in enumerate(update.dims[: axis + 1])]
    if starts:
        key[axis] = key[axis] + starts[(slice(None), *[None] * axis)]
    if node.choice("mode", ("linear", "circular")) == "circular":
        key[axis] = key[axis] % cache.dims[axis]
    return updated(cache, tuple(key), update)


def _one_hot(node: Node, indices: Term, depth: Term, values: Term) -> Term:
    """Unlike ours, it gives a row of zeros for an index out of range."""
    [count] = lengths(depth.cast(DType.I64), "depth")
    axis = axis_of(node.attr("axis"), indices.rank + 1)
    chosen = ops.expand_dims(indices.cast(DType.I64), axis)
    if node.version >= 11:
        chosen = ops.where(chosen < 0, chosen + count, chosen)
    return ops.where(ops.equal(chosen, positions(count, axis, chosen.rank)), values[1], values[0])


def _reverse_sequence(node: Node, x: Term, lengths: Term) -> Term:
    time, batch = node.attr("time_axis"), node.attr("batch_axis")
    steps = positions(x.dims[time], time, x.rank)
    limits = lengths[tuple(slice(None) if at == batch else None for at in range(x.rank))]
    return ops.take_along_axis(x, ops.where(steps < limits, limits - 1 - steps, steps), time)


CONVERTERS: dict[str, Converter] = {
    "Gather": _gather,
    "GatherElements": _gather_elements,
    "GatherND": _gather_nd,
    "Scatter": _scatter_elements,
    "ScatterElements": _scatter_elements,
    "ScatterND": _scatter_nd,
    "TensorScatter": _tensor_scatter,
    "OneHot": _one_hot,
    "ReverseSequence": _reverse_sequence,
}
