"""The type of a tensor."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias

from graphc_schema.diagnostics.specs.limits import (
    MAX_RANK,
    MAX_TENSOR_BYTES,
    rank_too_high,
    tensor_too_large,
)
from graphc_schema.diagnostics.specs.typing_rules import (
    cannot_broadcast,
    wrong_value,
)
from graphc_schema.types.dtype import DType

Shape: TypeAlias = tuple[int, ...]


@dataclass(frozen=True, slots=True, init=False)
class TensorInfo:
    """A dtype and a static shape."""

    dtype: DType
    shape: Shape

    def __init__(self, dtype: str, shape: Iterable[int] = ()) -> None:
        object.__setattr__(self, "dtype", DType.parse(dtype))
        object.__setattr__(self, "shape", tuple(map(operator.index, shape)))
        if self.shape:
            if len(self.shape) > MAX_RANK:
                raise rank_too_high(len(self.shape))
            if min(self.shape) < 0:
                raise wrong_value("sizes that are not negative", f"the shape {list(self.shape)}")
            if math.prod(filter(None, self.shape)) * self.dtype.itemsize > MAX_TENSOR_BYTES:
                raise tensor_too_large(self)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def with_dtype(self, dtype: DType) -> TensorInfo:
        return self if dtype is self.dtype else TensorInfo(dtype, self.shape)

    def with_shape(self, shape: Iterable[int]) -> TensorInfo:
        return TensorInfo(self.dtype, shape)

    def broadcast(self, other: TensorInfo) -> TensorInfo:
        """This dtype, with the shape that numpy's broadcasting gives the two."""
        if other.shape == self.shape or not other.shape:
            return self
        pairs = itertools.zip_longest(self.shape[::-1], other.shape[::-1], fillvalue=1)
        shape = []
        for ours, theirs in pairs:
            if ours != theirs and ours != 1 and theirs != 1:
                raise cannot_broadcast(self, other, ours, theirs)
            shape.append(theirs if ours == 1 else ours)
        return self.with_shape(reversed(shape))

    def broadcasts_to(self, shape: Shape) -> bool:
        pairs = zip(self.shape[::-1], shape[::-1], strict=False)
        return self.rank <= len(shape) and all(ours in (1, theirs) for ours, theirs in pairs)

    def __str__(self) -> str:
        return f"{self.dtype}[{', '.join(map(str, self.shape))}]"

    def __repr__(self) -> str:
        return f"TensorInfo({self.dtype!r}, {self.shape})"


BOOL_SCALAR = TensorInfo(DType.BOOL)
INDEX_SCALAR = TensorInfo(DType.I64)
