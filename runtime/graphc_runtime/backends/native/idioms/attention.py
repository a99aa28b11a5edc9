"""`softmax(where(mask, queries @ keys * scale + bias, fill)) @ values`, however its heads are
arranged. The scale, the bias and the mask may each be missing."""

from __future__ import annotations

import itertools
import math

from graphc_runtime.backends.native.idioms.heads import meeting, views_of
from graphc_runtime.backends.native.idioms.matching import (
    Copied,
    Mismatch,
    Rewrite,
    demand,
    is_private,
    made_by,
)
from graphc_schema.composites.terms import Term
from graphc_schema.ir.op import Op
from graphc_schema.ir.tensor import Tensor
from graphc_schema.ops.axes import making
from graphc_schema.ops.creation import IOTA
from graphc_schema.ops.definition import Attribute, OpDef, Operand
from graphc_schema.ops.elementwise import ADD, CAST, DIVIDE, EQUAL, MULTIPLY, WHERE
from graphc_schema.ops.linear.products import MATMUL
from graphc_schema.ops.networks import SOFTMAX
from graphc_schema.ops.reductions import MAX, MIN
from graphc_schema.ops.shaping import PAD, RESHAPE, TRANSPOSE
from graphc_schema.types import DType, TensorInfo, product

# A head's queries and results lie on the stack.
_WIDEST_HEAD = 256
_LEAST_PRODUCTS = 2048
# A bias from here down leaves a key out, as the least float does in many models.
_HIDING_BIAS = -1e30


def _as_given(value: object, subject: TensorInfo) -> object:
    return value


ATTENTION = OpDef(
    "attention",
    (
        Operand("queries"),
        Operand("keys"),
        Operand("values"),
        Operand("bias", default=None),
        *(Operand(name, shared=False, default=None) for name in ("mask", "clear", "end")),
        *(Attribute(name, _as_given) for name in ("key_views", "value_views", "heads", "fill")),
    ),
    lambda queries, keys, values, *_, **__: queries.with_shape(
        (*queries.shape[:-1], values.shape[-1])
    ),
    "The keys and values are `[..., 1, length, width]`, and their views give each query its own. "
    "For a query, the bias and mask leave the keys before `clear` as they are, and give those from "
    "`end` on a score of at most `fill`. Those four broadcast to `heads`, which the queries split.",
    axes=lambda queries, *others, **_: making(queries, *others, shape=[None] * len(queries)),
    work=lambda queries, keys, *_, **__: queries.size * keys.shape[-2] // 16,
)


class _Walk:
    """Back from a tensor, through ops whose results nothing else needs."""

    def __init__(self, start: Tensor) -> None:
        self.at = start

    def op(self, *definitions: OpDef) -> Op | None:
        while (op := made_by(self.at, CAST)) and op.operands[0].info.dtype.is_float:
            demand(is_private(self.at))
            self.at = op.operands[0]
        demand(is_private(self.at))
        return made_by(self.at, *definitions)

    def views(self) -> list[Op]:
        """The last first."""
        found = []
        while op := self.op(RESHAPE, TRANSPOSE):
            found.append(op)
            self.at = op.operands[0]
        return found

    def scaling(self, before: OpDef) -> float:
        """Steps over a constant factor on the result of such an op."""
        op = self.op(MULTIPLY, DIVIDE)
        if not (op and made_by(op.operands[0], before)):
            return 1
        scaled, factor = op.operands
        demand(factor.is_constant and not factor.info.shape and 0 < factor.data < math.inf)
        self.at = scaled
        return float(factor.data) ** (1 if op.definition is MULTIPLY else -1)

    def beside(self, definition: OpDef, *places: int) -> Op | None:
        """Steps to the operand in one of the places that leads on to a product."""
        if not (op := self.op(definition)):
            return None
        ways = [op.operands[at] for at in places if _leads_to_a_product(op.operands[at])]
        demand(ways and ways[0].info.shape == self.at.info.shape)
        self.at = ways[0]
        return op


def _leads_to_a_product(x: Tensor, steps: int = 8) -> bool:
    op = made_by(x, MATMUL, ADD, MULTIPLY, DIVIDE, CAST, RESHAPE, TRANSPOSE)
    if not (op and steps and is_private(x)):
        return False
    return op.definition is MATMUL or any(_leads_to_a_product(y, steps - 1) for y in op.operands)


def attention(op: Op) -> Rewrite:
    shares, values = op.operands
    walk = _Walk(shares)
    after = walk.views()
    if not (softmax := walk.op(SOFTMAX)) or values.info.rank < 2:
        raise Mismatch
    walk.at = softmax.operands[0]
    *leading, length = walk.at.info.shape
    demand(softmax.attrs["axis"] == len(leading))
    # A positive number that scales what is masked may as well scale the queries.
    late = walk.scaling(before=WHERE)
    masking = walk.beside(WHERE, 1, 2)
    is_kept = not masking or walk.at is masking.operands[1]
    fill = -math.inf
    if masking:
        other = masking.operands[2 if is_kept else 1]
        demand(other.is_constant and other.info.size == 1)
        fill = float(other.data.item()) * late
    adding, bias = walk.beside(ADD, 0, 1), None
    if adding:
        bias = adding.operands[adding.operands[0] is walk.at]
    before = walk.views()
    scaling = walk.beside(MULTIPLY, 0, 1) or walk.beside(DIVIDE, 0)
    factor = scaling and scaling.operands[scaling.operands[0] is walk.at]
    demand(not factor or factor.info.size == 1)
    before += walk.views()
    if not (scores := walk.op(MATMUL)):
        raise Mismatch
    x, y = scores.operands
    is_turned = y.info.rank == 1 or (y.info.shape[-1] == 1 and length != 1)
    keys, depth, width = x if is_turned else y, x.info.shape[-1], values.info.shape[-1]
    demand(keys.info.rank > 1 and keys.info.shape[-2 if is_turned else -1] == length)
    demand(all(isinstance(n, int) and 0 < n <= _WIDEST_HEAD for n in (depth, width)))
    demand(softmax.output.info.typical_size * depth >= _LEAST_PRODUCTS)
    rows = (1,) if is_turned or x.info.rank == 1 else x.info.shape[-2:-1]
    batch = scores.output.info.shape[: max(x.info.rank, y.info.rank, 2) - 2]
    mixed = (*op.output.info.shape[:-1], *[1] * (shares.info.rank == 1))
    demand(op.output.info.dtype.is_float)
    demand(product(mixed) == product(leading))
    key_views, value_views = meeting(
        tuple(leading),
        views_of((*batch, *rows), before[::-1], length, undoing=False),
        views_of(mixed, after, length, undoing=True),
    )
    real = DType.F64 if DType.F64 in (x.info.dtype, values.info.dtype) else DType.F32
    demand(not math.isfinite(fill) or abs(fill) < real.overflow)

    def rewrite(copied: Copied) -> Term:
        queries = copied(y if is_turned else x).cast(real)
        queries = queries.reshape((*queries.shape[:-2], *rows, depth))
        if scaling and factor:
            queries = queries.apply(scaling.definition, copied(factor).cast(real).reshape(()))
        queries = queries if late == 1 else queries * late
        queries = queries.broadcast_to((*batch, *rows, depth))
        for shape, order in key_views:
            queries = queries.reshape((*shape, depth)).transpose((*order, len(order)))
        matrices = copied(keys) if is_turned else copied(keys).mT, copied(values)
        mask = copied(masking.operands[0]) if masking else None
        mask = mask if is_kept or not mask else ~mask
        added = copied(bias).cast(real) if bias else None
        added = added * late if added and late != 1 else added
        result = queries.build(
            ATTENTION,
            queries,
            *(m.cast(real).reshape((*m.shape[:-2], 1, *m.shape[-2:])) for m in matrices),
            added,
            mask,
            *_bounds(mask, added, softmax.output.info),
            key_views=key_views,
            heads=tuple(leading),
            value_views=value_views,
            fill=fill if mask else _HIDING_BIAS,
        )
        for earlier, (shape, order) in reversed([*itertools.pairwise(value_views)]):
            result = result.transpose((*map(order.index, range(len(shape))), len(shape)))
            result = result.reshape((*earlier.result, width))
        return result.reshape(op.output.info.shape).cast(op.output.info.dtype)

    return rewrite


def _bounds(mask: Term | None, bias: Term | None, scores: TensorInfo) -> list[Term | None]:
    """They are found in each run, so any way to write a causal mask or to pad a batch serves."""
    seen = mask or (bias and ~(bias <= _HIDING_BIAS))
    if not seen:
        return [None, None]
    unchanged = bias.apply(EQUAL, 0) if bias else seen
    unchanged = unchanged & mask if mask and bias else unchanged
    length = scores.shape[-1]
    positions = seen.build(IOTA, length=length)

    def extreme(reduction: OpDef, numbers: Term) -> Term:
        if (length > 0) is not True:
            widths = [(0, 0)] * (numbers.info.rank - 1) + [(0, 1)]
            numbers = numbers.apply(PAD, 0, widths=widths)
        return numbers.apply(reduction, axis=-1)

    return [
        extreme(MIN, positions.unless(unchanged, length)),
        extreme(MAX, (positions + 1).unless(~seen, 0)),
    ]
