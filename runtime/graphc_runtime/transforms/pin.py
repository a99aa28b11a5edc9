"""Gives each size a value, which leaves a program of fixed shapes.

Needs sizes that the program allows. Guarantees that a branch which they rule out is gone: its
shapes may be ones that no tensor can have.
"""

from collections.abc import Iterable, Mapping, Sequence

from graphc_schema.ir.module import NO_SIZES, Ir
from graphc_schema.ir.op import Op
from graphc_schema.ir.rewriter import Copy, Rewriter
from graphc_schema.ir.sites import IfSite
from graphc_schema.ir.tensor import Data, Tensor
from graphc_schema.ops.creation import SIZE
from graphc_schema.types import DType, TensorInfo
from graphc_schema.types.sizes import pinned


def pin_sizes(ir: Ir, sizes: Mapping[str, int]) -> Ir:
    return _Pinner(ir, sizes).run()


def default_at(stored: Data | None, info: TensorInfo) -> Data | None:
    """An input's default, if it has one for a run in which this is its type."""
    if stored is None or stored.info == info:
        return stored
    if stored.info.shape:
        return None
    import numpy as np

    return Data(info, lambda: np.full(info.fixed_shape, stored.array))


class _Pinner(Rewriter):
    def __init__(self, source: Ir, sizes: Mapping[str, int]) -> None:
        super().__init__(source)
        self.result.sizes = NO_SIZES
        self._sizes = sizes

    def add_inputs(self, copy: Copy, inputs: Iterable[Tensor]) -> None:
        super().add_inputs(copy, inputs)
        for tensor in copy.target.inputs:
            tensor.info = tensor.info.pinned(self._sizes)
            tensor.stored = default_at(tensor.stored, tensor.info)

    def rewrite_op(self, op: Op, copy: Copy) -> Sequence[Tensor]:
        if isinstance(op.site, IfSite) and op.site.condition.formula is not None:
            return self.inline(op.site, 0 if copy[op.site.condition].data else 1, copy)
        if op.site or not (op.is_sized or op.definition is SIZE):
            return super().rewrite_op(op, copy)
        attrs = pinned(op.attrs, self._sizes)
        if op.definition is SIZE:
            value = attrs["value"] > 0 if attrs["dtype"] is DType.BOOL else attrs["value"]
            return [copy.constant(op.output, Data.of_numbers([value], op.output.info))]
        inputs = [tensor and copy[tensor] for tensor in op.inputs]
        return copy.adopt(copy.target.add_op(op.definition, inputs, **attrs), op)
