"""Copies of a loop for tensors of other shapes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from graphc_runtime.analysis.effects import open_requirements
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.op import Op
from graphc_schema.ir.rewriter import Copy, Rewriter
from graphc_schema.ir.sites import LoopInputs, LoopSite
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.creation import SIZE
from graphc_schema.ops.shaping import RESHAPE
from graphc_schema.types import Shape, product

Axis: TypeAlias = int | None
"""Along which a tensor is cut, or None if every part needs the whole of it."""


class Variant(NamedTuple):
    """Each of its operands stands for an input or a constant of the original loop's body."""

    site: LoopSite
    sources: Sequence[tuple[Tensor, Axis]]


def loop_like(site: LoopSite, body: Graph, scans: int) -> LoopSite:
    """A loop with the same trips and carries over another body, in that body's own program."""
    main, taken = body.ir.main, LoopInputs.of(body.inputs, len(site.carried), scans)

    def like(tensor: Tensor) -> Tensor:
        if tensor.is_constant:
            return main.tensors.add_constant(main.unique_id("constant"), tensor.require_data())
        if tensor.producer and tensor.formula is not None:
            return main.add_op(SIZE, [], **tensor.producer.attrs).output
        return main.add_input("operand", tensor.info)

    infos = (t.info.with_shape((site.static_trips or 0, *t.info.shape)) for t in taken.scanned)
    scanned = tuple(main.add_input("scan", info) for info in infos)
    groups = tuple(map(like, taken.carried)), scanned, tuple(map(like, taken.fixed))
    return main.add_site(
        LoopSite(body, like(site.trips), like(site.condition), *groups, site.reverse)
    )


def common_shape(site: LoopSite) -> Shape | None:
    """The shape of a loop that only ever combines the elements at one position, or single
    numbers."""
    parts = site.parts
    changing = {
        t.info.shape for t in (*parts.carried, *parts.rows, *parts.stacked) if t.info.size != 1
    }
    if len(changing) != 1:
        return None
    [shape] = changing
    tensors = site.body.tensors.values()
    if not all(tensor.info.size == 1 or tensor.info.broadcasts_to(shape) for tensor in tensors):
        return None
    for op in site.body.ops:
        is_on_numbers = not op.site and all(t.info.size == 1 for t in (*op.operands, *op.outputs))
        if not (is_on_numbers or (op.is_elementwise and not open_requirements(op))):
            return None
    return shape if product(shape) else None


def flattened(site: LoopSite, shape: Shape) -> Variant:
    """The loop of that `common_shape`, with each of its tensors a vector or a scalar."""
    rewriter = _OnVectors(site.body.ir, site.body.ir.empty_copy())
    copy = rewriter.begin_subgraph(site.body, ())
    arrays = [t for t in site.body.tensors.values() if t.is_constant and t.info.size != 1]
    sources = [(tensor, None) for tensor in (*site.body.inputs, *arrays)]
    for tensor, _ in sources:
        info = tensor.info if tensor.info.size == 1 else tensor.info.with_shape([product(shape)])
        copy.mapping[tensor] = copy.target.add_input_like(tensor, info)
    rewriter.rewrite_ops(copy)
    return Variant(loop_like(site, copy.add_outputs(site.body.outputs), len(site.scanned)), sources)


class _OnVectors(Rewriter):
    """Each op's types follow anew from its operands."""

    def rewrite_op(self, op: Op, copy: Copy) -> Sequence[Tensor]:
        body, inputs = copy.target, list(copy.all(op.operands))
        if any(tensor.info.size != 1 for tensor in inputs):
            for at, tensor in enumerate(inputs):
                if tensor.info.rank and tensor.info.size == 1:
                    inputs[at] = body.add_op(RESHAPE, [tensor], shape=()).output
        new = body.add_op(op.definition, inputs, **op.attrs)
        new.stand_in_for(op)
        return new.outputs
