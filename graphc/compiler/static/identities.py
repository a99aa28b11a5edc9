"""Tells that two tensors are computed alike, so that one mask gives one size however often it is
written."""

from __future__ import annotations

from collections.abc import Callable, Hashable

from graphc_schema.ir.sites import CallSite
from graphc_schema.ir.tensor import Tensor

_LARGEST_COMPARED = 64


class Identities:
    def __init__(self, source: Callable[[Tensor], Tensor]) -> None:
        """`source` gives the tensor that an input stands for."""
        self._source = source
        self._numbers: dict[Hashable, int] = {}
        self._known: dict[Tensor, int] = {}

    def of(self, tensor: Tensor) -> int:
        """Tensors with the same number have the same value."""
        tensor = self._source(tensor)
        if tensor not in self._known:
            self._known[tensor] = self._numbers.setdefault(self._recipe(tensor), len(self._numbers))
        return self._known[tensor]

    def _recipe(self, tensor: Tensor) -> Hashable:
        if tensor.is_constant and tensor.info.fixed_size <= _LARGEST_COMPARED:
            return tensor.info, tensor.data.tobytes()
        if (op := tensor.producer) is None or not isinstance(op.site, CallSite | None):
            return tensor
        operands = tuple([x and self.of(x) for x in op.inputs])
        return op.definition, repr(op.attrs), op.called_graphs, operands, op.outputs.index(tensor)
