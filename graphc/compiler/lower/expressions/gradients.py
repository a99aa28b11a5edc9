"""`grad(loss, wrt)`. By the time that it is lowered, all that lies between the two is in the IR."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from functools import partial

from graphc.compiler.lower.context import Context, Frame
from graphc.compiler.static.values import Value, available, describe, walk, with_tensors
from graphc.transforms.grad.flow import Flow
from graphc.transforms.grad.sites import differentiate_site
from graphc.transforms.grad.sweep import Differentiator, Sweep
from graphc_schema.composites.terms import Term
from graphc_schema.diagnostics.span import Span
from graphc_schema.diagnostics.specs.gradients import loss_ignores_wrt, not_differentiable
from graphc_schema.diagnostics.specs.naming import too_few_inputs
from graphc_schema.ir.graph import callees_first
from graphc_schema.ir.op import Op
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.creation import ONES


class _FrameTape:
    """The loss may have been computed, wholly or in part, in the graphs around the current one."""

    def __init__(self, frame: Frame) -> None:
        self.graph = frame.graph
        self.use = frame.use
        self.origin = frame.build.statics.captured

    def ops_behind(self, tensor: Tensor, since: int) -> list[Op]:
        """In order, those that the tensor needs, from the given id on."""
        found: set[Op] = set()
        pending = [tensor]
        while pending:
            op = self.origin(pending.pop()).producer
            if op and op.id >= since and op not in found:
                found.add(op)
                pending += op.operands
        return sorted(found, key=lambda op: op.id)


def evaluate_grad(cx: Context, span: Span, loss: Value, wrt: Value = ...) -> Value:
    if wrt is ...:
        raise too_few_inputs("grad", ["wrt"])
    if not isinstance(loss, Tensor) or not loss.info.dtype.is_float or loss.info.shape:
        fix = (
            "reduce it with `sum(...)` or `mean(...)`"
            if isinstance(loss, Tensor) and loss.info.shape
            else None
        )
        raise not_differentiable("the loss must be a float scalar", describe(loss), fix)
    tape = _FrameTape(cx.frame)
    leaves = [tape.origin(_float_leaf(name, leaf)) for name, leaf in walk(wrt, "wrt")]
    ops = tape.ops_behind(
        loss, min((t.producer.id if t.producer else 0 for t in leaves), default=0)
    )
    shared = cx.build.differentiator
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
    fix = (
        None
        if isinstance(leaf, Tensor)
        else "a param or a literal is no tensor; make it a constant or an input"
    )
    raise not_differentiable(f"`{name}` must be a float tensor", describe(leaf), fix)
