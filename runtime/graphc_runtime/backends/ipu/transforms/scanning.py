"""Makes a scan of each tensor that a loop takes apart by its trip's number, as in `images[i]`, so
that it can be streamed. Only the loops of the main graph change."""

from __future__ import annotations

from collections.abc import Sequence

from graphc_schema.composites.terms import Builder, Term
from graphc_schema.ir.module import Ir
from graphc_schema.ir.op import Op
from graphc_schema.ir.rewriter import Copy, Rewriter
from graphc_schema.ir.sites import LoopSite, Site
from graphc_schema.ir.tensor import Tensor, TensorKind
from graphc_schema.ops.elementwise import CAST, MULTIPLY
from graphc_schema.ops.indexing import DYNAMIC_SLICE, GATHER, TAKE
from graphc_schema.types import DType


def scan_what_is_indexed(ir: Ir) -> Ir:
    return _Scanner(ir).run()


class _Scanner(Rewriter):
    def __init__(self, source: Ir) -> None:
        super().__init__(source)
        self._pieces: set[Tensor] = set()

    def copy_site(self, site: Site, copy: Copy) -> Site:
        if not (copy.source.is_main and isinstance(site, LoopSite) and (steps := _steps(site))):
            return super().copy_site(site, copy)
        build, trips = Builder(copy.target, site.op, {}), int(site.trips.data)
        fixed = dict(zip(site.parts.fixed, copy.all(site.fixed), strict=True))
        body = self.begin_subgraph(site.body, (t for t in site.body.inputs if t not in fixed))
        scanned = list(copy.all(site.scanned))
        for formal, step in steps.items():
            whole = Term(build, fixed.pop(formal))
            used = whole if whole.shape[0] == trips * step else whole.slice(0, 0, trips * step)
            piece = formal.info.with_shape((step, *whole.shape[1:]))
            scanned.append(used.reshape((trips, *piece.shape)).tensor)
            body.mapping[formal] = body.target.add_input(formal.name, piece)
            self._pieces.add(body[formal])
        self.add_inputs(body, fixed)
        self.rewrite_ops(body)
        return LoopSite(
            body.add_outputs(site.body.outputs),
            copy[site.trips],
            copy[site.condition],
            carried=copy.all(site.carried),
            scanned=tuple(scanned),
            fixed=tuple(fixed.values()),
        )

    def rewrite_op(self, op: Op, copy: Copy) -> Sequence[Tensor]:
        if not op.operands or copy.mapping.get(op.operands[0]) not in self._pieces:
            return super().rewrite_op(op, copy)
        piece, _, *others = copy.all(op.operands)
        first = copy.target.add_scalar(0, DType.I32)
        return copy.adopt(copy.add_like(op, [piece, first, *others]), op)


def _steps(loop: LoopSite) -> dict[Tensor, int]:
    """The fixed inputs of the body of which each trip reads only its own rows, and their number."""
    if loop.reverse or not loop.trips.is_constant or (trips := int(loop.trips.data)) < 2:
        return {}
    steps = {}
    for formal, actual in zip(loop.parts.fixed, loop.fixed, strict=True):
        if actual.kind in (TensorKind.CONSTANT, TensorKind.VARIABLE):
            continue
        found = {_step(op, formal, loop.parts.iteration) for op in formal.consumers}
        step = found.pop() if len(found) == 1 and formal not in loop.body.outputs else 0
        if step > 0 and trips * step <= formal.info.fixed_shape[0]:
            steps[formal] = step
    return steps


def _step(op: Op, whole: Tensor, iteration: Tensor) -> int:
    """How many rows the op moves on with each trip, if it reads none beyond those. Else 0."""
    if op.definition is GATHER:
        takes_rows = op.attrs["pattern"][:1] == (None,)
    else:
        takes_rows = op.definition in (TAKE, DYNAMIC_SLICE) and op.attrs["axis"] == 0
    if not takes_rows or whole in op.operands[1:]:
        return 0
    step = _factor(op.operands[1], iteration, whole.info.fixed_shape[0])
    return step if op.attrs.get("size", 1) <= step else 0


def _factor(index: Tensor, iteration: Tensor, length: int) -> int:
    """The `n` of an index that is `n * iteration`, and cannot wrap below the length. Else 0."""
    if index is iteration:
        return 1
    op, info = index.producer, index.info
    if not op or info.shape or not info.dtype.is_integer or info.dtype.bounds[1] < length:
        return 0
    if op.definition is CAST:
        return _factor(op.operands[0], iteration, length)
    if op.definition is MULTIPLY:
        other, number = sorted(op.operands, key=lambda tensor: tensor.is_constant)
        if number.is_constant:
            return max(int(number.data), 0) * _factor(other, iteration, length)
    return 0
