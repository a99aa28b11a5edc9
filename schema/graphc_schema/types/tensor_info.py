"""The type of a tensor."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias, cast

from graphc_schema.diagnostics.errors import IrError
from graphc_schema.diagnostics.specs.limits import (
    MAX_RANK,
    MAX_TENSOR_BYTES,
    rank_too_high,
    tensor_too_large,
)
from graphc_schema.diagnostics.specs.typing_rules import cannot_broadcast, wrong_value
from graphc_schema.types.dtype import DType
from graphc_schema.types.sizes import Dim, Size, pinned, typical

Shape: TypeAlias = tuple[Dim, ...]
FixedShape: TypeAlias = tuple[int, ...]
PartialShape: TypeAlias = tuple[Dim | None, ...]
"""None is a dimension that is not known."""


@dataclass(frozen=True, slots=True, init=False)
class TensorInfo:
    """A dtype and a shape, whose dimensions are numbers or sizes."""

    dtype: DType
    shape: Shape
    is_fixed: bool = field(compare=False)
    """Whether every dimension is a number."""

    def __init__(self, dtype: str, shape: Iterable[Dim] = ()) -> None:
        dims: tuple[Any, ...] = tuple(shape)
        try:
            numbers = dims = tuple(map(operator.index, dims))
        except TypeError:
            dims = tuple([d if isinstance(d, Size | str) else operator.index(d) for d in dims])
            numbers = tuple([dim for dim in dims if type(dim) is int])
        object.__setattr__(self, "dtype", DType.parse(dtype))
        object.__setattr__(self, "shape", dims)
        object.__setattr__(self, "is_fixed", numbers is dims)
        if len(dims) > MAX_RANK:
            raise rank_too_high(len(dims))
        if numbers:
            if min(numbers) < 0:
                raise wrong_value("sizes that are not negative", f"the shape {list(dims)}")
            if math.prod(filter(None, numbers)) * self.dtype.itemsize > MAX_TENSOR_BYTES:
                raise tensor_too_large(self)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Dim:
        return product(self.shape)

    @property
    def nbytes(self) -> Dim:
        return self.size * self.dtype.itemsize

    @property
    def fixed_shape(self) -> FixedShape:
        """For a type that has no sizes: that of data, or any type of a pinned program."""
        if not self.is_fixed:
            raise IrError(f"{self} has no fixed shape")
        return cast(FixedShape, self.shape)

    @property
    def fixed_size(self) -> int:
        return math.prod(self.fixed_shape)

    @property
    def fixed_nbytes(self) -> int:
        return self.fixed_size * self.dtype.itemsize

    @property
    def typical_size(self) -> int:
        """For estimates of cost. It is exact for a fixed shape."""
        return math.prod(self.fixed_shape if self.is_fixed else map(typical, self.shape))

    @property
    def typical_nbytes(self) -> int:
        return self.typical_size * self.dtype.itemsize

    def pinned(self, sizes: Mapping[str, int]) -> TensorInfo:
        return self if self.is_fixed else self.with_shape([pinned(d, sizes) for d in self.shape])

    def with_names(self) -> TensorInfo:
        """As the public API shows it: with the text of each open dimension."""
        return self.with_shape(
            cast(Dim, _Named(dim)) if isinstance(dim, Size) else dim for dim in self.shape
        )

    def with_dtype(self, dtype: DType) -> TensorInfo:
        return self if dtype is self.dtype else TensorInfo(dtype, self.shape)

    def with_shape(self, shape: Iterable[Dim]) -> TensorInfo:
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


def product(dims: Iterable[Dim]) -> Dim:
    return math.prod(cast("Iterable[int]", dims))


class _Named(str):
    """A size as text. A product is that of the sizes, so `size` and `nbytes` are text too."""

    def __init__(self, dim: Dim) -> None:
        self._dim = dim

    def __mul__(self, other: Any) -> Any:
        result = self._dim * (other._dim if isinstance(other, _Named) else other)
        return _Named(result) if isinstance(result, Size) else result

    __rmul__ = __mul__


BOOL_SCALAR = TensorInfo(DType.BOOL)
INDEX_SCALAR = TensorInfo(DType.I64)
