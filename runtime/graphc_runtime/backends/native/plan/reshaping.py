"""Copies of a loop for tensors of other shapes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from graphc_runtime.analysis.effects import open_requirements
from graphc_schema.ir.graph import Graph
from graphc_schema.ir.module import Ir
from graphc_schema.ir.sites import LoopSite
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.shaping import RESHAPE
from graphc_schema.types import Shape

Axis: TypeAlias = int | None
"""Along which a tensor is cut, or None if every part needs the whole of it."""


class Variant(NamedTuple):
    """Each of its operands is one of the original loop's, by index, or a constant of that's
    body."""

    site: LoopSite
    sources: Sequence[tuple[int | Tensor, Axis]]


def loop_like(site: LoopSite, body: Graph, scans: int) -> LoopSite:
    """A loop with the same trips and carries over another body, in that body's own program."""
    main, count = body.ir.main, len(site.carried)

    def like(tensor: Tensor) -> Tensor:
        if tensor.is_constant:
            return main.tensors.add_constant(main.unique_id("constant"), tensor.require_data())
        return main.add_input("operand", tensor.info)

    carried, rest = body.inputs[2 : 2 + count], body.inputs[2 + count :]
    scanned = (
        row.info.with_shape((site.static_trips or 0, *row.info.shape)) for row in rest[:scans]
    )
    groups = (
        tuple(map(like, carried)),
        tuple(main.add_input("scan", info) for info in scanned),
        tuple(map(like, rest[scans:])),
    )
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
    return shape if math.prod(shape) else None


def flattened(site: LoopSite, shape: Shape) -> Variant:
    """The loop of that `common_shape`, with each of its tensors a vector or a scalar."""
    body, mapping = Ir().create_graph("flat"), dict[Tensor, Tensor]()
    sources: list[tuple[int | Tensor, Axis]] = []
    constants = [tensor for tensor in site.body.tensors.values() if tensor.is_constant]
    for number, tensor in enumerate([*site.body.inputs, *constants]):
        if tensor.is_constant and tensor.info.size == 1:
            mapping[tensor] = body.tensors.add_constant(tensor.id, tensor.require_data())
        else:
            info = (
                tensor.info if tensor.info.size == 1 else tensor.info.with_shape([math.prod(shape)])
            )
            mapping[tensor] = body.add_input(tensor.name, info)
            sources.append((tensor if tensor.is_constant else number, None))
    for op in site.body.ops:
        inputs = [mapping[tensor] for tensor in op.operands]
        if any(tensor.info.size != 1 for tensor in inputs):
            inputs = [
                body.add_op(RESHAPE, [t], shape=()).output
                if t.info.rank and t.info.size == 1
                else t
                for t in inputs
            ]
        new = body.add_op(op.definition, inputs, **op.attrs)
        new.stand_in_for(op)
        mapping.update(zip(op.outputs, new.outputs, strict=True))
    body.outputs = [mapping[tensor] for tensor in site.body.outputs]
    return Variant(loop_like(site, body, len(site.scanned)), sources)
