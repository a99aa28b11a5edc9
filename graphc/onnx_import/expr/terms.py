"""A value of the model, as an expression of the spec with what is known of it."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from graphc.onnx_import.expr.sizes import Size, Symbol, dimension_of, element_of, example
from graphc.onnx_import.expr.syntax import Expr, Stored, Weight, called, listed, text
from graphc.onnx_import.refusals import FREEZE_DIMENSION, Malformed, NotStatic, Unsupported
from graphc_schema.diagnostics.specs.limits import MAX_RANK
from graphc_schema.ops.definition import Attrs, spell
from graphc_schema.types import Array, DType, Number, TensorInfo
from graphc_schema.types.arrays import convert, info_of

if TYPE_CHECKING:
    from graphc.onnx_import.expr.subscripts import Key

Like: TypeAlias = "Term | Number | Symbol"

LARGEST_COMPUTED = 1 << 16
_LONGEST_LITERAL = 16
_LONGEST_SYMBOL = 24


def _operator(name: str, reflected: bool = False) -> Callable[[Term, Like], Term]:
    def method(self: Term, other: Like) -> Term:
        from graphc.onnx_import.expr.operations import apply

        return apply(name, *((other, self) if reflected else (self, other)))[0]

    return method


@dataclass(eq=False)
class Term:
    """`info` and `array` are for the params' defaults, and `dims` holds for any values of them."""

    expr: Expr
    info: TensorInfo
    dims: tuple[Size, ...]
    array: Array | None = None
    """The value, if neither an input nor a parameter decides it, and it is small or stored."""
    varies: bool = False
    """Whether a param decides the value."""
    from_file: bool = False
    """Whether a stored tensor decides it, so that the compiler will not take it as static."""
    origins: frozenset[str] = frozenset()
    """The model's inputs and parameters that decide it."""
    weak: Expr | None = None
    """For a literal or a list of sizes, its spelling beside a tensor."""
    items: Array | None = None
    """The elements as Python numbers and symbols, where there is a weak spelling."""
    made_by: tuple[str, tuple[Term, ...], Attrs] = ("", (), {})

    @property
    def dtype(self) -> DType:
        return self.info.dtype

    @property
    def rank(self) -> int:
        return self.info.rank

    @property
    def is_fixed(self) -> bool:
        """Whether `array` is the value, whatever the inputs and params are."""
        return self.array is not None and not self.varies

    @property
    def plain(self) -> Expr:
        """The shortest spelling in a place that makes a tensor of it."""
        is_default = self.dtype in (DType.I64, DType.F32, DType.BOOL)
        return self.weak if self.weak and is_default else self.expr

    def static(self, what: str) -> Array:
        """The value at the params' defaults. `what` completes "its ..." in a refusal."""
        if self.array is None:
            raise NotStatic(what, self.origins)
        return self.array

    def fixed(self, what: str) -> Array:
        """The value, which may depend on neither inputs nor params."""
        array = self.static(what)
        if self.varies:
            raise Unsupported(f"a named dimension decides its {what}", FREEZE_DIMENSION)
        return array

    def integers(self, what: str) -> list[int]:
        return [int(number) for number in self.fixed(what).flat]

    def sizes(self, what: str) -> list[Size]:
        """The elements of a static tensor of integers, in row-major order."""
        if not self.dtype.is_integer:
            raise Malformed(f"its {what} is {self.info}, and must be integers")
        array = self.static(what)
        if self.is_fixed:
            return [*self.integers(what)]
        if self.items is not None:
            return list(self.items.flat)
        wide = self.cast(DType.I64).expr
        positions = np.ndindex(*map(operator.index, self.dims))
        return [element_of(wide, position, int(array[position])) for position in positions]

    def cast(self, dtype: DType) -> Term:
        from graphc.onnx_import.expr.operations import apply

        return self if dtype is self.dtype else apply("cast", self, dtype)[0]

    def __getitem__(self, key: Key) -> Term:
        from graphc.onnx_import.expr.subscripts import subscript

        return subscript(self, key)

    def __neg__(self) -> Term:
        from graphc.onnx_import.expr.operations import apply

        return apply("negative", self)[0]

    __iter__ = None
    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", reflected=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", reflected=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", reflected=True)
    __floordiv__, __mod__ = _operator("floor_divide"), _operator("remainder")
    __pow__, __matmul__ = _operator("pow"), _operator("matmul")
    __and__, __or__ = _operator("logical_and"), _operator("logical_or")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")


def constant(value: Any, dtype: DType | None = None, hint: str = "") -> Term:
    """A few numbers become a literal, and anything else is stored."""
    array = np.asarray(value)
    if dtype is not None and array.dtype != dtype.numpy:
        array = convert(array, dtype)
    info = info_of(array)
    if not is_literal(info):
        stored = Stored(array=array, hint=hint, floating=True)
        return Term(stored, info, info.shape, array, from_file=True)
    if not info.size:
        empty = called("zeros", text(spell(info.shape)), text(info.dtype), floating=True)
        return Term(empty, info, info.shape, array, items=array.astype(object))
    return _spelled_out(array.astype(object), array)


def parameter(array: Array, name: str) -> Term:
    """Training will change its value, so that is as unknown as an input's, and nothing folds."""
    weight, info = Weight(array=array, hint=name, floating=True), info_of(array)
    return Term(weight, info, info.shape, origins=frozenset({name}))


def untrained(term: Term) -> Term:
    """A parameter's present value, for a use that is not to follow it in training. Exporters merge
    equal initializers, so a scale of 1 may double as a variance, or as the 1 in a formula."""
    weight = term.expr
    return constant(weight.array, hint=weight.hint) if isinstance(weight, Weight) else term


def sized(sizes: Any) -> Term:
    """An `i64` tensor of one size, or of nested lists of them."""
    items = np.asarray(sizes, object)
    values = np.array([example(size) for size in items.flat], np.int64).reshape(items.shape)
    if all(isinstance(size, int) for size in items.flat):
        return constant(values)
    return replace(_spelled_out(items, values), varies=True)


def is_literal(info: TensorInfo) -> bool:
    return info.size <= _LONGEST_LITERAL // (2 if info.dtype.is_float else 1)


def is_short(items: Array) -> bool:
    lengths = (item.length for item in items.flat if isinstance(item, Symbol))
    return items.size <= 2 * MAX_RANK and max(lengths, default=0) <= _LONGEST_SYMBOL


def _spelled_out(items: Array, array: Array) -> Term:
    info = info_of(array)

    def spelling(item: Any) -> Expr:
        if isinstance(item, list):
            return listed(map(spelling, item))
        if isinstance(item, Symbol):
            return item.expr
        return text(spell(shortest_float(float(item), info.dtype) if info.dtype.is_float else item))

    weak = spelling(items.tolist())
    strong = called("cast", weak, text(info.dtype), floating=True)
    return Term(strong, info, info.shape, array, weak=weak, items=items)


def shortest_float(number: float, dtype: DType = DType.F32) -> float:
    """The fewest digits that give this very number in the dtype."""
    for digits in range(1, 17):
        short = float(f"{number:.{digits}g}")
        if abs(short) < dtype.overflow and float(convert(np.array(short), dtype)) == number:
            return short
    return number


def computed(
    expr: Expr,
    info: TensorInfo,
    dims: Sequence[Size | None],
    sources: Iterable[Term],
    array: Array | None = None,
    *,
    varies: bool = False,
) -> Term:
    """The result of an expression. A dimension that is None is asked of the result itself."""
    sources = list(sources)
    varies |= any(source.varies for source in sources)
    from_file = any(source.from_file for source in sources)
    if array is not None and not varies and is_literal(info):
        return constant(array)
    known = tuple(
        dimension_of(expr, axis, size)
        if dim is None or (isinstance(dim, Symbol) and dim.length > _LONGEST_SYMBOL)
        else replace(dim, is_natural=True)
        if isinstance(dim, Symbol)
        else dim
        for axis, (dim, size) in enumerate(zip(dims, info.shape, strict=True))
    )
    origins = frozenset[str]().union(*(source.origins for source in sources))
    return Term(
        expr, info, known, None if varies and from_file else array, varies, from_file, origins
    )
