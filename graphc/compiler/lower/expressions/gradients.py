"""`grad(loss, wrt)`. By the time that it is lowered, all that lies between the two is in the IR."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from functools import partial

from graphc.compiler.lower.context import Context
from graphc.compiler.static.values import Value, available, describe, walk, with_tensors
from graphc.transforms.grad.flow import Flow
from graphc.transforms.grad.sites import differentiate_site
from graphc.transforms.grad.sweep import Differentiator, Sweep, Tape
from graphc_schema.composites.terms import Term
from graphc_schema.diagnostics.span import Span
from graphc_schema.diagnostics.specs.gradients import loss_ignores_wrt, not_differentiable
from graphc_schema.diagnostics.specs.naming import too_few_inputs
from graphc_schema.ir.graph import callees_first
from graphc_schema.ir.op import Op
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.creation import ONES


def _ops_behind(tape: Tape, loss: Tensor, leaves: Sequence[Tensor]) -> list[Op]:
    """In order, those that the loss needs, from the first leaf on."""
    since = min((leaf.producer.id if leaf.producer else 0 for leaf in leaves), default=0)
    found: set[Op] = set()
    pending = [loss]
    while pending:
        op = tape.origin(pending.pop()).producer
        if op and op.id >= since and op not in found:
            found.add(op)
            pending += op.operands
    return sorted(found, key=lambda op: op.id)


def evaluate_grad(cx: Context, span: Span, loss: Value, wrt: Value = ...) -> Value:
    if wrt is ...:
        raise too_few_inputs("grad", ["wrt"])
    if not isinstance(loss, Tensor) or not loss.info.dtype.is_float or loss.info.shape:
        has_axes = isinstance(loss, Tensor) and loss.info.shape
        fix = "reduce it with `sum(...)` or `mean(...)`" if has_axes else None
        raise not_differentiable("the loss must be a float scalar", describe(loss), fix)
    # The loss may have been computed, wholly or in part, in the graphs around the current one.
    tape = Tape(cx.frame.graph, cx.frame.use, cx.build.statics.captured)
    leaves = [tape.origin(_float_leaf(name, leaf)) for name, leaf in walk(wrt, "wrt")]
    ops = _ops_behind(tape, loss, leaves)
    shared = cx.build.differentiator = cx.build.differentiator or Differentiator()
    reads = tape.origin(loss) in Flow(gradients=False).reached(ops, leaves, tape.origin)
    if not reads and not _may_be_a_flat_gradient(shared, tape.origin(loss), ops):
        raise loss_ignores_wrt()
    shared.count_op = partial(cx.build.growth.add_op, span)
    if cx.build.outline:
        shared.note_copy = cx.build.outline.add_copy
    sweep = Sweep(shared, tape, shared.flow.reached(ops, leaves, tape.origin), differentiate_site)
    seed = cx.emit(ONES, [], span, shape=(), dtype=loss.info.dtype)
    build = sweep.builder(seed)
    sweep.add(loss, Term(build, seed.output))
    sweep.run(ops)
    gradients = [sweep.gradient(leaf, build).tensor for leaf in leaves]
    shared.results.update(gradients)
    return with_tensors(wrt, iter(gradients))


def _may_be_a_flat_gradient(shared: Differentiator, loss: Tensor, ops: Sequence[Op]) -> bool:
    """The slope of `3 * x` no longer reads `x`, and yet asking for its own slope is no mistake."""
    inner = callees_first(*(graph for op in ops for graph in op.called_graphs))
    tensors = itertools.chain(
        [loss], *(op.operands for op in ops), *(g.tensors.values() for g in inner)
    )
    return not shared.results.isdisjoint(tensors)


def _float_leaf(name: str, leaf: Value) -> Tensor:
    leaf = available(leaf)
    if isinstance(leaf, Tensor) and leaf.info.dtype.is_float:
        return leaf
    advice = "a param or a literal is no tensor; make it a constant or an input"
    fix = None if isinstance(leaf, Tensor) else advice
    raise not_differentiable(f"`{name}` must be a float tensor", describe(leaf), fix)
