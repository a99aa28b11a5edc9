"""`grad` and its relatives. By the time that one is lowered, all that lies between its two
arguments is in the IR."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence

from graphc.compiler.lower.coercion import filled_like
from graphc.compiler.lower.context import Context
from graphc.compiler.static.values import (
    Record,
    Value,
    available,
    describe,
    tensors_in,
    walk,
    with_tensors,
)
from graphc.transforms.jacobians import Between
from graphc.transforms.state import Tape, Transforms
from graphc_schema.diagnostics.calls import is_in_library
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.span import Span
from graphc_schema.diagnostics.specs.gradients import ignores_wrt, not_differentiable
from graphc_schema.diagnostics.specs.typing_rules import wrong_value
from graphc_schema.ir.graph import callees_first
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.creation import ONES


def _grad(
    cx: Context, span: Span, loss: Value, wrt: Value, function: str = "grad", name: str = "wrt"
) -> Value:
    loss = _loss(function, loss)
    between = _between(cx, span, function, loss, wrt, ("the loss", name))
    seed = cx.emit(ONES, [], span, shape=(), dtype=loss.info.dtype).output
    return _derivative(cx, wrt, between.vjp([seed]))


def _vjp(cx: Context, span: Span, y: Value, x: Value, dy: Value) -> Value:
    seeds = _direction(cx, span, "vjp", "dy", dy, y)
    return _derivative(cx, x, _between(cx, span, "vjp", y, x).vjp(seeds))


def _jvp(cx: Context, span: Span, y: Value, x: Value, dx: Value) -> Value:
    seeds = _direction(cx, span, "jvp", "dx", dx, x)
    return _derivative(cx, y, _between(cx, span, "jvp", y, x).jvp(seeds))


def _jacobian(cx: Context, span: Span, y: Value, x: Value, name: str = "jacobian") -> Value:
    blocks = _between(cx, span, name, y, x).jacobian()
    return with_tensors(y, (_derivative(cx, x, row) for row in blocks))


def _hessian(cx: Context, span: Span, loss: Value, x: Value) -> Value:
    return _jacobian(cx, span, _grad(cx, span, loss, x, "hessian", "x"), x, "hessian")


DERIVATIVES: dict[str, Callable[..., Value]] = {
    "grad": _grad,
    "vjp": _vjp,
    "jvp": _jvp,
    "jacobian": _jacobian,
    "hessian": _hessian,
}


def _derivative(cx: Context, form: Value, tensors: Sequence[Tensor]) -> Value:
    assert cx.build.transforms
    cx.build.transforms.results.update(tensors)
    return with_tensors(form, iter(tensors))


def _loss(function: str, loss: Value) -> Tensor:
    if not isinstance(loss, Tensor) or not loss.info.dtype.is_float or loss.info.shape:
        has_axes = isinstance(loss, Tensor) and loss.info.shape
        fix = "reduce it with `sum(...)` or `mean(...)`, or use `jacobian`" if has_axes else None
        raise not_differentiable(function, "the loss must be a float scalar", describe(loss), fix)
    return loss


def _direction(
    cx: Context, span: Span, function: str, name: str, value: Value, like: Value
) -> list[Tensor]:
    _leaves(function, name[1:], like)
    given = filled_like(cx, value, like, span, _mismatch, name)
    return [tensor for _, tensor in tensors_in(given)]


def _mismatch(name: str, expected: str, found: str) -> Fault:
    return wrong_value(f"{expected} as `{name}`", found)


def _leaves(function: str, name: str, value: Value) -> list[Tensor]:
    leaves = []
    for path, leaf in walk(value, name):
        if not isinstance(leaf := available(leaf), Tensor) or not leaf.info.dtype.is_float:
            advice = "a param or a literal is no tensor; make it a constant or an input"
            fix = None if isinstance(leaf, Tensor) else advice
            if isinstance(leaf, Tensor) and isinstance(value, Record):
                fix = f'leave it out, with `without({name}, "{path.partition(".")[2]}")`'
            raise not_differentiable(
                function, f"`{path}` must be a float tensor", describe(leaf), fix
            )
        leaves.append(leaf)
    return leaves


def _between(
    cx: Context, span: Span, function: str, y: Value, x: Value, names: tuple[str, str] = ("y", "x")
) -> Between:
    xs, ys = _leaves(function, names[1], x), _leaves(function, names[0], y)
    shared = cx.build.transforms_for(span)
    # `y` may have been computed, wholly or in part, in the graphs around the current one.
    tape = Tape(cx.frame.graph, cx.frame.use, cx.build.statics.captured)
    between = Between(shared, tape, xs, ys, cx.place_at(span))
    if not (is_in_library(span) or _reads(shared, tape, between, looks_inside=function == "grad")):
        raise ignores_wrt(*(("`y`", "derivative") if names[0] == "y" else ("the loss", "gradient")))
    return between


def _reads(shared: Transforms, tape: Tape, between: Between, *, looks_inside: bool) -> bool:
    """Whether the two seem to be related. A graph that a solver was passed may well ignore an
    argument, so for the Jacobians that solvers take it is enough to be passed to it."""
    ops, ys = between.ops, between.ys
    if looks_inside:
        is_read = not shared.reads.reached(ops, between.xs, tape.origin).isdisjoint(ys)
    else:
        read = (tape.origin(x) for op in ops for x in op.operands)
        is_read = not set(between.xs).isdisjoint(itertools.chain(ys, read))
    if is_read:
        return True
    # The slope of `3 * x` no longer reads `x`, and yet asking for its own slope is no mistake.
    inner = callees_first(*(graph for op in ops for graph in op.called_graphs))
    tensors = itertools.chain(
        ys, *(op.operands for op in ops), *(g.tensors.values() for g in inner)
    )
    return not shared.results.isdisjoint(tensors)
