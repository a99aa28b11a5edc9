"""Matches the results of the branches of a choice with one another."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple, cast

from graphc.compiler.lower.coercion import common_dtype, mismatched, to_tensor
from graphc.compiler.lower.context import Context, pointing_at
from graphc.compiler.lower.data_sizes import new_size
from graphc.compiler.static.values import (
    Record,
    Value,
    as_items,
    available,
    children,
    describe,
    walk,
)
from graphc_runtime.semantics.size_arithmetic import either
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.span import Span
from graphc_schema.diagnostics.specs.control import branches_differ, results_reordered
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.finding import FIND
from graphc_schema.ops.shaping import RESHAPE
from graphc_schema.spec.expressions.syntax import NamePath
from graphc_schema.types import Dim, DType, Shape, Size
from graphc_schema.types.sizes import Truth, found_in, maximum


class Arm(NamedTuple):
    """A branch that has been built, up to its outputs."""

    label: str
    cx: Context
    span: Span
    value: Value
    joined: dict[tuple[Dim, ...], Dim]
    """Shared by all: the size that stands for each choice between dimensions."""
    result: NamePath = ()
    """Which of the branch's results `value` is, where it is not the whole."""
    guard: Truth = True


def unify(arms: Sequence[Arm], results: list[list[Tensor]]) -> Value:
    """The first branch's value, with tensors for its weak parts. Adds each branch's to
    `results`."""
    first, values = arms[0], [available(arm.value) for arm in arms]
    if _match_by_parts(values, first.cx.unpacks and not first.result):
        matched = [_matching_parts(first, arm) for arm in arms]
        parts = {
            name: unify(
                [
                    arm._replace(value=own[position], result=(*arm.result, name))
                    for arm, own in zip(arms, matched, strict=True)
                ],
                results,
            )
            for position, (name, _) in enumerate(children(first.value) or ())
        }
        return (
            Record(parts, first.value.ordered)
            if isinstance(first.value, Record)
            else list(parts.values())
        )
    if isinstance(first.value, str | None) and all(value == first.value for value in values):
        return first.value
    dtype = common_dtype(first.cx, values)
    tensors = [settled(arm, dtype) for arm in arms]
    shape = _found_shape(arms, tensors) or _chosen_shape(arms, tensors)
    for arm, tensor, own in zip(arms, tensors, results, strict=True):
        if shape is None:
            own.append(arm.cx.reshaped(tensor, tensors[0].info.shape, arm.span))
        else:
            own.append(_as_chosen(arm, tensor, shape))
        if own[-1].info != results[0][-1].info:
            fault = _differ(first._replace(value=tensors[0]), arm._replace(value=tensor))
            raise mismatched(arm.cx, fault, tensors[0], tensor)
    return results[0][-1]


def _found_shape(arms: Sequence[Arm], tensors: Sequence[Tensor]) -> Shape | None:
    """An axis whose size data decides in some branch may differ, and then gets a new size."""
    infos = [tensor.info for tensor in tensors]
    if len({(info.dtype, info.rank) for info in infos}) > 1:
        return None
    axes = [*zip(*(info.shape for info in infos), strict=True)]
    differing = [dims for dims in dict.fromkeys(axes) if len({*dims}) > 1]
    if not differing or not all(map(found_in, differing)):
        return None
    cx, made = arms[0].cx, arms[0].joined
    for dims in (dims for dims in differing if dims not in made):
        ceilings = [cx.build.ir.sizes.ceiling_of(dim) for dim in dims]
        ceiling = None if None in ceilings else reduce(maximum, cast(list[Dim], ceilings))
        made[dims] = size = new_size(cx, f"len({'.'.join([cx.node, *arms[0].result])})", ceiling)
        for arm, dim in zip(arms, dims, strict=True) if isinstance(size, Size) else ():
            arm.cx.emit(FIND, [to_tensor(arm.cx, dim, arm.span)], arm.span, size=size)
    return tuple(made.get(dims, dims[0]) for dims in axes)


def _chosen_shape(arms: Sequence[Arm], tensors: Sequence[Tensor]) -> Shape | None:
    """Where sizes choose the branch, they also choose the shape of its result."""
    first, last = tensors[0].info.shape, tensors[-1].info.shape
    if arms[0].guard is True or len(first) != len(last):
        return None
    known = cast(Context, arms[0].cx.parent).frame.known
    return tuple(either(arms[0].guard, *pair, known) for pair in zip(first, last, strict=True))


def _as_chosen(arm: Arm, tensor: Tensor, shape: Shape) -> Tensor:
    """The shape is the tensor's own wherever this branch runs, so there is nothing to prove."""
    if tensor.info.shape == shape:
        return tensor
    frame, info = arm.cx.frame, tensor.info.with_shape(shape)
    op = frame.graph.append_op(RESHAPE, [frame.use(tensor)], {"shape": shape}, [info])
    arm.cx.build.untyped.add_op(arm.cx, op, [tensor], {})
    return arm.cx.placed(op, arm.span).output


def _match_by_parts(values: Sequence[Value], unpacked: bool) -> bool:
    """A list is one tensor beside a tensor. So are lists of numbers, if they would otherwise come
    apart into integers and floats."""
    if any(isinstance(value, Record) and not value.as_list() for value in values):
        return True
    if not unpacked and all(isinstance(value, list) for value in values):
        kinds = {type(leaf) for _, leaf in walk(list(values))}
        return kinds != {int, float}
    return all(children(value) is not None for value in values)


def _matching_parts(first: Arm, arm: Arm) -> list[Value]:
    """One branch's results, in the order of the first branch's."""
    ours, theirs = children(first.value), children(arm.value)
    if ours is None or theirs is None or len(ours) != len(theirs):
        if arm is first:
            return []
        raise _differ(first, arm)
    names, others = [name for name, _ in ours], [name for name, _ in theirs]
    if has_positions(first.value) and has_positions(arm.value):
        if names != others and set(names) == set(others):
            raise results_reordered(names, others).at(arm.span)
        return [value for _, value in theirs]
    if set(names) != set(others):
        raise _differ(first, arm)
    return [dict(theirs)[name] for name in names]


def _differ(first: Arm, arm: Arm) -> Fault:
    return branches_differ(
        f"`{first.label}`",
        describe(first.value),
        f"`{arm.label}`",
        describe(arm.value),
        ".".join(arm.result),
    ).at(arm.span)


def has_positions(value: Value) -> bool:
    return as_items(value) is not None or (isinstance(value, Record) and value.ordered)


def settled(arm: Arm, dtype: DType) -> Tensor:
    with pointing_at(arm.span):
        return to_tensor(arm.cx, arm.value, arm.span, dtype)
