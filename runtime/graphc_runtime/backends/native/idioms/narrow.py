"""Keeps narrow weights narrow, where flattening would store their cast to a wider dtype."""

from collections.abc import Sequence

from graphc_runtime.backends.native.idioms.quantised import QUANTISED_PRODUCT
from graphc_runtime.transforms.flatten import Flattener
from graphc_schema.ir.op import Op
from graphc_schema.ir.rewriter import Copy
from graphc_schema.ir.tensor import Data, Tensor
from graphc_schema.ops.elementwise import CAST
from graphc_schema.ops.indexing import DYNAMIC_SLICE, GATHER
from graphc_schema.ops.linear.products import MATMUL
from graphc_schema.types import DType

_LEAST_BYTES = 8 << 10


class _Widened(Data):
    """As a constant, it finds its way into the loops that read it. It is computed only for an op
    that gains nothing by the narrow one."""

    def __init__(self, narrow: Data, dtype: DType) -> None:
        super().__init__(narrow.info.with_dtype(dtype), lambda: narrow.array.astype(dtype.numpy))
        self.narrow = narrow


def _narrow_data(tensor: Tensor) -> Data | None:
    data = tensor.stored if tensor.is_constant else None
    return data.narrow if isinstance(data, _Widened) else None


class NarrowFlattener(Flattener):
    """Each reader gets a cast of its own, after any view, so that the cast fuses with it."""

    def rewrite_op(self, op: Op, copy: Copy) -> Sequence[Tensor]:
        if op.site or not op.operands:
            return super().rewrite_op(op, copy)
        operands = copy.all(op.operands)
        if op.definition is CAST and _is_worth_keeping(operands[0], op.output.info.dtype):
            data = _Widened(operands[0].require_data(), op.output.info.dtype)
            return [copy.constant(op.output, data)]
        if not any(narrow := [*map(_narrow_data, operands)]):
            return super().rewrite_op(op, copy)
        if (op.is_view or op.definition in (GATHER, DYNAMIC_SLICE)) and narrow[0]:
            return [self._view(op, copy, [copy.target.add_literal(narrow[0]), *operands[1:]])]
        if all(map(self.is_known, operands)):
            gains = op.is_elementwise and _ends_in_products(op.output)
        else:
            gains = op.is_elementwise or op.definition is MATMUL
        if not (gains or op.definition is QUANTISED_PRODUCT):
            return super().rewrite_op(op, copy)
        given = (
            _cast(op, copy, copy.constant(wide, data), wide.info.dtype) if data else wide
            for wide, data in zip(operands, narrow, strict=True)
        )
        return copy.adopt(copy.add_like(op, given), op)

    def _view(self, op: Op, copy: Copy, operands: Sequence[Tensor]) -> Tensor:
        dtype, rest = op.output.info.dtype, iter(operands)
        info = op.output.info.with_dtype(operands[0].info.dtype)
        view = copy.target.append_op(
            op.definition, [x and next(rest) for x in op.inputs], op.attrs, [info]
        )
        [result] = copy.adopt(view, op)
        is_known = all(x.is_constant for x in operands) and not op.is_sized
        if is_known and (values := self.values_of(view, operands)):
            return copy.constant(op.output, _Widened(values[0], dtype))
        return _cast(op, copy, result, dtype)


def _ends_in_products(x: Tensor, steps: int = 6) -> bool:
    """As weights do that a spec scales by hand. Anything else is best computed once."""

    def leads_on(op: Op) -> bool:
        is_formula = (op.is_elementwise or op.is_view) and steps > 0
        return op.definition is MATMUL or (is_formula and _ends_in_products(op.output, steps - 1))

    return len(x.consumers) == 1 and leads_on(x.consumers[0])


def _is_worth_keeping(x: Tensor, dtype: DType) -> bool:
    own = x.info.dtype
    is_exact = own.is_integer or (own.is_half and dtype.is_float)
    is_wider = is_exact and own.itemsize <= 2 < dtype.itemsize
    return x.is_constant and is_wider and x.info.fixed_nbytes >= _LEAST_BYTES


def _cast(reader: Op, copy: Copy, x: Tensor, dtype: DType) -> Tensor:
    op = copy.target.add_op(CAST, [x], dtype=dtype)
    op.stand_in_for(reader)
    op.call_sites += copy.call_sites
    return op.output
