"""A value of the model, as an expression of the spec with what is known of it, and the applying
of the spec's ops to such terms. Each op's own definition types the result."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from graphc.onnx_import.expr.calls import call_expr, operand_exprs
from graphc.onnx_import.expr.dimensions import follow
from graphc.onnx_import.expr.folding import FOLDS
from graphc.onnx_import.expr.sizes import Size, Symbol, dimension_of, element_of, example
from graphc.onnx_import.expr.subscripts import Key, Subscript
from graphc.onnx_import.expr.syntax import Expr, Stored, Weight, called, listed, suffixed, text
from graphc.onnx_import.refusals import FREEZE_DIMENSION, Malformed, NotStatic, Unsupported
from graphc_runtime.semantics.evaluator import Budget, compute_definition
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.specs.limits import MAX_RANK
from graphc_schema.ops import OPS
from graphc_schema.ops.definition import Arity, Attrs, OpDef, Operand, spell
from graphc_schema.types import Array, DType, Number, TensorInfo, default_dtype
from graphc_schema.types.arrays import convert, info_of

Like: TypeAlias = "Term | Number | Symbol"

LARGEST_COMPUTED = 1 << 16
_LONGEST_LITERAL = 16
_LONGEST_SYMBOL = 24


def _operator(name: str, reflected: bool = False) -> Callable[[Term, Like], Term]:
    def method(self: Term, other: Like) -> Term:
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
        return self if dtype is self.dtype else apply("cast", self, dtype)[0]

    def __getitem__(self, key: Key) -> Term:
        at = Subscript(key, as_term)
        if at.is_whole:
            return self
        sources = [self, *at.indices.values()]
        shape, dims = at.selection(self)
        info, array = self.info.with_shape(shape), None
        if all(term.array is not None for term in sources) and info.size <= LARGEST_COMPUTED:
            is_fixed = not at.varies and all(index.is_fixed for index in at.indices.values())
            with suppress(IndexError):
                array = np.asarray(self.static("value")[at.example()])
                if self.varies and self.items is not None and is_fixed:
                    return sized(self.items[at.example()])
        expr = replace(suffixed(self.expr, *at.pieces()), kind="part")
        return computed(expr, info, dims, sources, array, varies=at.varies)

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
    known: list[Size] = []
    for axis, (dim, size) in enumerate(zip(dims, info.shape, strict=True)):
        if dim is None or (isinstance(dim, Symbol) and dim.length > _LONGEST_SYMBOL):
            known.append(dimension_of(expr, axis, size))
        else:
            known.append(replace(dim, is_natural=True) if isinstance(dim, Symbol) else dim)
    origins = frozenset[str]().union(*(source.origins for source in sources))
    array = None if varies and from_file else array
    return Term(expr, info, tuple(known), array, varies, from_file, origins)


def apply(name: str, *arguments: Any, **keywords: Any) -> list[Term]:
    """Takes arguments as a spec's call does. Operands may be numbers and sizes; attributes may
    hold sizes and static terms."""
    definition = OPS[name]
    given = _bind(definition, arguments, keywords)
    operands = _operands(definition, given)
    written = {item.name: given[item.name] for item in definition.attributes if item.name in given}
    present = [term for term in operands if term]
    attrs, infos = definition.infer(
        [term.info if term else None for term in operands],
        {key: _example(value) for key, value in written.items()},
    )
    varying = {key: value for key, value in written.items() if _varies(value)}
    if not varying and (folded := _folded(name, present, attrs, infos[0])):
        return [folded]
    exprs = operand_exprs(definition, operands, attrs)
    expr = call_expr(definition, exprs, _attribute_exprs(definition, written), len(arguments))
    arrays = _evaluated(definition, operands, attrs, infos)
    has_symbols = bool(varying)
    if name == "reshape":
        # The rule needs the -1, which the canonical attribute no longer has.
        varying["shape"] = written["shape"]
    results, shapes = [], [term.dims for term in present]
    for number, (info, array) in enumerate(zip(infos, arrays, strict=True)):
        dims = follow(name, shapes, {**attrs, **varying}, info.shape, not has_symbols)
        own = suffixed(expr, f".{definition.results[number]}") if definition.results else expr
        results.append(computed(own, info, dims, present, array, varies=has_symbols))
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


def as_term(value: Like, dtype: DType | None = None) -> Term:
    if isinstance(value, Term):
        return value
    if isinstance(value, Symbol):
        return sized(value).cast(dtype or DType.I64)
    return constant(value, dtype or default_dtype([value]))


def _example(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_example(item) for item in value]
    if isinstance(value, Term):
        return value.static("attribute").tolist()
    return value.example if isinstance(value, Symbol) else value


def _varies(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_varies, value))
    return isinstance(value, Symbol) or (isinstance(value, Term) and value.varies)


def _attribute_exprs(definition: OpDef, written: Mapping[str, Any]) -> dict[str, Expr]:
    values = ((item, written.get(item.name, item.default)) for item in definition.attributes)
    return {
        item.name: _attribute_expr(value)
        for item, value in values
        if type(value) is not type(item.default) or value != item.default
    }


def _attribute_expr(value: Any) -> Expr:
    if isinstance(value, list | tuple):
        return listed(map(_attribute_expr, value))
    if isinstance(value, Symbol) or (isinstance(value, Term) and value.varies):
        return value.expr
    return text(spell(_example(value)))


def _folded(name: str, operands: Sequence[Term], attrs: Attrs, info: TensorInfo) -> Term | None:
    if name not in FOLDS or not any(term.varies for term in operands) or info.size > MAX_RANK * 2:
        return None
    if any(term.items is None or term.dtype not in (DType.I64, DType.BOOL) for term in operands):
        return None
    result = FOLDS[name](*(term.items for term in operands), **attrs)
    if result is None:
        return None
    if info.dtype is DType.BOOL:
        return constant(result)
    items = np.asarray(result, object)
    return sized(items) if is_short(items) else None


def _evaluated(
    definition: OpDef, operands: Sequence[Term | None], attrs: Attrs, infos: Sequence[TensorInfo]
) -> Sequence[Array | None]:
    is_known = all(term.array is not None for term in operands if term)
    if is_known and all(info.size <= LARGEST_COMPUTED for info in infos):
        arrays = [term.array if term else None for term in operands]
        # An op that fails stays in the spec, to fail if it is reached.
        with suppress(Fault):
            return compute_definition(definition, arrays, attrs, Budget(work=64 * LARGEST_COMPUTED))
    return [None] * len(infos)
