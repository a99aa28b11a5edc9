"""A value of the model, as an expression of the spec with what is known of it, and the applying
of the spec's ops to such terms. Each op's own definition types the result."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from graphc.onnx_import.expr.calls import call_expr, operand_exprs
from graphc.onnx_import.expr.demands import Unmatched, inferred
from graphc.onnx_import.expr.folding import UNKNOWN, Unknown, folded, is_number
from graphc.onnx_import.expr.subscripts import Key, Subscript
from graphc.onnx_import.expr.syntax import (
    ATOM,
    Expr,
    Slot,
    Stored,
    Weight,
    called,
    spelling,
    suffixed,
    text,
    written_out,
)
from graphc.onnx_import.refusals import Malformed, NoFormula, NotFixed, NotStatic
from graphc_runtime.semantics.evaluator import Budget, compute_definition
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.specs.limits import MAX_RANK
from graphc_schema.ops import OPS
from graphc_schema.ops.definition import Arity, Attrs, OpDef, Operand
from graphc_schema.types import Array, Dim, DType, Number, Shape, Size, TensorInfo, default_dtype
from graphc_schema.types.arrays import convert, info_of, shortest_numbers
from graphc_schema.types.sizes import Condition, Truth, found_in, replaced, sizes_in

Like: TypeAlias = "Term | Number | Size"

LARGEST_COMPUTED = 1 << 16
_LONGEST_LITERAL = 16
PART = "part"
"""What a term is made by if it is a fixed subscript of another."""


def _operator(name: str, reflected: bool = False) -> Callable[[Term, Like], Term]:
    def method(self: Term, other: Like) -> Term:
        return apply(name, *((other, self) if reflected else (self, other)))[0]

    return method


@dataclass(eq=False)
class Term:
    expr: Expr
    info: TensorInfo
    array: Array | None = None
    """The value, if constants alone decide it, and it is small or stored."""
    varies: frozenset[Size] = frozenset()
    """The sizes that decide the value, if nothing else but literals does."""
    from_file: bool = False
    """Whether a stored tensor decides it, so that the compiler will not take it as static."""
    origins: frozenset[str] = frozenset()
    """The model's inputs and parameters that decide it."""
    weak: Expr | None = None
    """For a literal or a list of sizes, its spelling beside a tensor."""
    items: Array | None = None
    """The elements of a literal, or of a short tensor that varies, as `folding` takes them."""
    made_by: tuple[str, tuple[Term, ...], Attrs] = ("", (), {})

    @property
    def dtype(self) -> DType:
        return self.info.dtype

    @property
    def dims(self) -> Shape:
        return self.info.shape

    @property
    def rank(self) -> int:
        return self.info.rank

    @property
    def is_fixed(self) -> bool:
        return self.array is not None

    @property
    def is_static(self) -> bool:
        """Whether it can decide a shape."""
        return self.is_fixed or bool(self.varies)

    @property
    def has_formulas(self) -> bool:
        """Whether it can decide a shape, and the sizes behind it stay open."""
        return self.is_fixed or (self.items is not None and not _unknown_in(self.items))

    @property
    def plain(self) -> Expr:
        """The shortest spelling in a place that makes a tensor of it."""
        is_default = self.dtype in (DType.I64, DType.F32, DType.BOOL)
        return self.weak if self.weak and is_default else self.expr

    def fixed(self, what: str) -> Array:
        """The value. `what` completes "its ..." in a refusal."""
        if self.array is not None:
            return self.array
        if self.varies:
            raise NotFixed(what, names_in(self.varies))
        raise NotStatic(what, self.origins)

    def integers(self, what: str) -> list[int]:
        return [int(number) for number in self.fixed(what).flat]

    def sizes(self, what: str) -> list[Dim]:
        """The elements of a static tensor of integers, in row-major order."""
        if not self.dtype.is_integer:
            raise Malformed(f"its {what} is {self.info}, and must be integers")
        if self.items is None:
            return [*self.integers(what)]
        if unknown := _unknown_in(self.items):
            raise unknown.remedy or NotFixed(what, names_in(self.varies))
        return list(self.items.flat)

    def cast(self, dtype: DType) -> Term:
        return self if dtype is self.dtype else apply("cast", self, dtype)[0]

    def fitted(self, dims: Sequence[Dim]) -> Term:
        """In a shape that has been demanded to be its own. Where data decides a size no proof knows
        that, so it takes a `reshape`."""
        pairs = zip(self.dims, dims, strict=True)
        own = tuple(new if found_in([old, new]) else old for old, new in pairs)
        return self if own == self.dims else apply("reshape", self, own)[0]

    def fitted_within(self, dims: Sequence[Dim]) -> Term:
        """Likewise, for a shape to which it broadcasts."""
        pairs = zip(self.dims, dims[len(dims) - self.rank :], strict=True)
        return self.fitted([1 if old == 1 else new for old, new in pairs])

    def __getitem__(self, key: Key) -> Term:
        at = Subscript(key, as_term)
        if at.is_whole:
            return self
        sources = [self, *at.indices.values()]
        info, array, items = at.selection(self), None, None
        with suppress(IndexError):
            if at.is_fixed and self.array is not None and info.fixed_size <= LARGEST_COMPUTED:
                array = np.asarray(self.array[at.key()])
            elif at.is_fixed and self.items is not None:
                items = np.asarray(self.items[at.key()], object)
        expr = replace(suffixed(self.expr, *at.pieces()), kind=PART)
        result = computed(expr, info, sources, array, items, at.sizes)
        if at.is_fixed:
            result.made_by = PART, (self,), {"key": at.key()}
        return result

    def __neg__(self) -> Term:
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


def names_in(sizes: Iterable[Size]) -> list[str]:
    return sorted({name for size in sizes for name in size.names})


def constant(value: Any, dtype: DType | None = None, hint: str = "") -> Term:
    """A few numbers become a literal, and anything else is stored."""
    array = np.asarray(value)
    if dtype is not None and array.dtype != dtype.numpy:
        array = convert(array, dtype)
    info = info_of(array)
    if not _is_literal(info):
        return Term(Stored(array=array, hint=hint, floating=True), info, array, from_file=True)
    if not info.size:
        empty = called("zeros", spelling(info.shape), text(info.dtype), floating=True)
        return Term(empty, info, array, items=array.astype(object))
    return replace(_spelled_out(array.astype(object), info), array=array)


def parameter(array: Array, name: str) -> Term:
    """Training will change its value, so that is as unknown as an input's, and nothing folds."""
    weight, info = Weight(array=array, hint=name, floating=True), info_of(array)
    return Term(weight, info, origins=frozenset({name}))


def untrained(term: Term) -> Term:
    """A parameter's present value, for a use that is not to follow it in training. Exporters merge
    equal initializers, so a scale of 1 may double as a variance, or as the 1 in a formula."""
    weight = term.expr
    return constant(weight.array, hint=weight.hint) if isinstance(weight, Weight) else term


def sized(values: Any, dtype: DType = DType.I64) -> Term:
    """A tensor of one size or condition, or of nested lists of them."""
    items = np.asarray(values, object)
    sizes = sizes_in([x.margin if isinstance(x, Condition) else x for x in items.flat])
    if not sizes:
        return constant(items.astype(dtype.numpy))
    return replace(_spelled_out(items, TensorInfo(dtype, items.shape)), varies=frozenset(sizes))


def _is_literal(info: TensorInfo) -> bool:
    return info.fixed_size <= _LONGEST_LITERAL // (2 if info.dtype.is_float else 1)


def is_short(info: TensorInfo) -> bool:
    return info.is_fixed and info.fixed_size <= 2 * MAX_RANK


def _spelled_out(items: Array, info: TensorInfo) -> Term:
    weak = spelling(shortest_numbers(items.tolist(), info.dtype))
    return Term(called("cast", weak, text(info.dtype), floating=True), info, weak=weak, items=items)


def computed(
    expr: Expr,
    info: TensorInfo,
    sources: Sequence[Term],
    array: Array | None = None,
    items: Array | None = None,
    sizes: Iterable[Size] = (),
) -> Term:
    """The result of an expression on its `sources` and some `sizes`."""
    if array is not None and _is_literal(info):
        return constant(array)
    from_file = any(source.from_file for source in sources)
    origins = frozenset[str]().union(*(source.origins for source in sources))
    varies = frozenset(sizes).union(*(source.varies for source in sources))
    if array is not None or from_file or not (varies and all(x.is_static for x in sources)):
        return Term(expr, info, array, from_file=from_file, origins=origins)
    if not is_short(info):
        return Term(expr, info, varies=varies)
    if items is None:
        earlier = (_unknown_in(source.items) for source in sources if source.items is not None)
        items = np.full(info.fixed_shape, next(filter(None, earlier), UNKNOWN), object)
    items = items.copy()
    for position, item in np.ndenumerate(items):
        if item is UNKNOWN and not info.dtype.is_float:
            items[position] = _as_own_size(expr, info.dtype, position, varies)
    is_weak = info.dtype in (DType.I64, DType.BOOL) and not _unknown_in(items)
    if is_weak or all(map(is_number, items.flat)):
        return sized(items, info.dtype)
    return Term(expr, info, varies=varies, items=items)


def _unknown_in(items: Array) -> Unknown | None:
    return next((item for item in items.flat if isinstance(item, Unknown)), None)


def _as_own_size(
    expr: Expr, dtype: DType, position: Sequence[int], varies: frozenset[Size]
) -> Dim | Truth | Unknown:
    """An element that has no formula goes by its expression, once a shape has needed it."""
    if found_in([*varies]):
        return Unknown()
    wide = expr if dtype is DType.I64 else called("cast", expr, text(DType.I64))
    line = written_out(Slot(suffixed(wide, str(list(position))) if position else wide, ATOM))
    if line is None or line not in (sizes := next(iter(varies)).sizes):
        return Unknown(None if line is None else NoFormula(line, names_in(varies)))
    return sizes[line] > 0 if dtype is DType.BOOL else sizes[line]


def apply(name: str, *arguments: Any, **keywords: Any) -> list[Term]:
    """Takes arguments as a spec's call does. Operands may be numbers and sizes."""
    definition = OPS[name]
    given = _bind(definition, arguments, keywords)
    operands = _operands(definition, given)
    written = {item.name: given[item.name] for item in definition.attributes if item.name in given}
    while True:
        try:
            attrs, infos = inferred(definition, [x.info if x else None for x in operands], written)
            break
        except Unmatched as demand:
            operands = [x and x.fitted(replaced(x.dims, demand.merged)) for x in operands]
            written = replaced(written, demand.merged)
    present, sizes = [term for term in operands if term], sizes_in(written)
    exprs = operand_exprs(definition, operands, attrs)
    expr = call_expr(definition, exprs, _attribute_exprs(definition, written), len(arguments))
    arrays = [None] * len(infos) if sizes else _evaluated(definition, operands, attrs, infos)
    items = None if sizes else _folded(definition, operands, attrs, infos[0])
    results = []
    for number, (info, array) in enumerate(zip(infos, arrays, strict=True)):
        own = suffixed(expr, f".{definition.results[number]}") if definition.results else expr
        results.append(computed(own, info, present, array, items, sizes))
        results[-1].made_by = name, tuple(present), attrs
    return results


def _bind(
    definition: OpDef, arguments: Sequence[Any], keywords: Mapping[str, Any]
) -> dict[str, Any]:
    given = dict(keywords)
    for position, item in enumerate(definition.parameters[: len(arguments)]):
        takes_rest = isinstance(item, Operand) and item.arity is Arity.REST
        given[item.name] = arguments[position:] if takes_rest else arguments[position]
    return given


def _operands(definition: OpDef, given: Mapping[str, Any]) -> list[Term | None]:
    values: list[Any] = []
    for operand in definition.operands:
        value = given.get(operand.name, operand.default)
        values += [value] if operand.arity is Arity.ONE else value
    pairs = list(zip(definition.operands_for(len(values)), values, strict=True))
    dtypes = (value.dtype for operand, value in pairs if operand.shared and isinstance(value, Term))
    dtype = next(dtypes, None)
    return [
        None if value is None else as_term(value, dtype if operand.shared else None)
        for operand, value in pairs
    ]


def as_term(value: Like | Condition, dtype: DType | None = None) -> Term:
    if isinstance(value, Term):
        return value
    if isinstance(value, Condition):
        return sized(value, DType.BOOL)
    if isinstance(value, Size):
        return sized(value).cast(dtype or DType.I64)
    return constant(value, dtype or default_dtype([value]))


def _attribute_exprs(definition: OpDef, written: Mapping[str, Any]) -> dict[str, Expr]:
    values = ((item, written.get(item.name, item.default)) for item in definition.attributes)
    return {
        item.name: spelling(value)
        for item, value in values
        if type(value) is not type(item.default) or value != item.default
    }


def _folded(
    definition: OpDef, operands: Sequence[Term | None], attrs: Attrs, info: TensorInfo
) -> Array | None:
    present = [term for term in operands if term]
    if not any(term.varies for term in present) or any(term.items is None for term in present):
        return None
    pairs = [(term.items, term.dtype) if term else (None, None) for term in operands]
    return folded(definition, pairs, attrs, info.dtype) if is_short(info) else None


def _evaluated(
    definition: OpDef, operands: Sequence[Term | None], attrs: Attrs, infos: Sequence[TensorInfo]
) -> Sequence[Array | None]:
    is_known = all(term.array is not None for term in operands if term)
    if is_known and all(info.fixed_size <= LARGEST_COMPUTED for info in infos):
        arrays = [term.array if term else None for term in operands]
        # An op that fails stays in the spec, to fail if it is reached.
        with suppress(Fault):
            return compute_definition(definition, arrays, attrs, Budget(work=64 * LARGEST_COMPUTED))
    return [None] * len(infos)
