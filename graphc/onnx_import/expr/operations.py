"""Applies the spec's ops to terms. Each op's own definition types the result."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, cast

import numpy as np

from graphc.onnx_import.expr.dimensions import follow
from graphc.onnx_import.expr.folding import FOLDS
from graphc.onnx_import.expr.sizes import Symbol
from graphc.onnx_import.expr.syntax import (
    NOT,
    SIGN,
    SPLICED,
    Expr,
    Slot,
    called,
    infix,
    listed,
    suffixed,
    text,
)
from graphc.onnx_import.expr.terms import (
    LARGEST_COMPUTED,
    Like,
    Term,
    computed,
    constant,
    is_short,
    sized,
)
from graphc_runtime.semantics.interpreter import Interpreter
from graphc_schema.diagnostics.problem import Fault
from graphc_schema.diagnostics.specs.limits import MAX_RANK
from graphc_schema.ir.module import Ir
from graphc_schema.ops import OPS
from graphc_schema.ops.definition import Arity, Attribute, Attrs, OpDef, Operand, Trait, spell
from graphc_schema.types import Array, DType, TensorInfo, default_dtype

_INFIX = {
    "add": "+",
    "subtract": "-",
    "multiply": "*",
    "divide": "/",
    "floor_divide": "//",
    "remainder": "%",
    "pow": "**",
    "matmul": "@",
    "bitwise_and": "&",
    "bitwise_or": "|",
    "bitwise_xor": "^",
    "left_shift": "<<",
    "right_shift": ">>",
    "equal": "==",
    "not_equal": "!=",
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
    "logical_and": "and",
    "logical_or": "or",
}
_PREFIX = {"negative": ("-", SIGN), "bitwise_not": ("~", SIGN), "logical_not": ("not ", NOT)}
_WEAK_ON_LISTS = ("sum", "prod", "max", "min", "full", "matmul")
_WRAPPING = (DType.I8, DType.I16, DType.U8, DType.U16, DType.U32, DType.U64)


class _Ops:
    """`ops.where(c, a, b)` is the spec's `where(c, a, b)`, for any op with one result."""

    def __getattr__(self, name: str) -> Callable[..., Term]:
        return lambda *arguments, **keywords: apply(name, *arguments, **keywords)[0]


ops = _Ops()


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
    expr = _written(definition, operands, written, positional=len(arguments))
    arrays = _evaluated(definition, operands, attrs, infos)
    has_symbols = bool(varying)
    if name == "reshape":
        # The rule needs the -1, which the canonical attribute no longer has.
        varying["shape"] = written["shape"]
    results = []
    for number, (info, array) in enumerate(zip(infos, arrays, strict=True)):
        dims = follow(
            name, [term.dims for term in present], {**attrs, **varying}, info.shape, not has_symbols
        )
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


def _attribute_expr(value: Any) -> Expr:
    if isinstance(value, list | tuple):
        return listed(map(_attribute_expr, value))
    if isinstance(value, Symbol) or (isinstance(value, Term) and value.varies):
        return value.expr
    return text(spell(_example(value)))


def _written(
    definition: OpDef, operands: Sequence[Term | None], attrs: Mapping[str, Any], positional: int
) -> Expr:
    exprs = iter(_operand_exprs(definition, operands, attrs))
    name = definition.name
    if name in _INFIX:
        return replace(infix(_INFIX[name], *cast(Any, exprs)), kind=name)
    if name in _PREFIX:
        symbol, level = _PREFIX[name]
        return Expr([symbol, Slot(cast(Expr, next(exprs)), level + 1)], level, kind=name)
    arguments: list[Expr] = []
    keywords: dict[str, Expr] = {}
    for position, item in enumerate(definition.parameters):
        if isinstance(item, Attribute):
            value = attrs.get(item.name, item.default)
            is_default = type(value) is type(item.default) and value == item.default
            parts = [] if is_default else [_attribute_expr(value)]
        elif item.arity is Arity.ONE:
            parts = list(filter(None, [next(exprs)]))
        else:
            parts = list(filter(None, exprs))
            parts = [_list_of(parts)] if item.arity is Arity.LIST else parts
        if position < positional and position == len(arguments):
            arguments += parts
        elif parts:
            keywords[item.name] = parts[0]
    return called(name, *arguments, keywords=keywords)


def _list_of(parts: Sequence[Expr]) -> Expr:
    """Unlike a list of sizes, it is written once, so its items need no names."""
    return replace(listed(parts), floating=False, kind=SPLICED)


def _operand_exprs(
    definition: OpDef, operands: Sequence[Term | None], attrs: Mapping[str, Any]
) -> list[Expr | None]:
    """A literal is written bare where the other operands leave no doubt of its dtype."""
    pairs = list(zip(definition.operands_for(len(operands)), operands, strict=True))
    has_tensor = any(term and not term.weak for term in operands)
    is_settled = any(term and not term.weak and operand.shared for operand, term in pairs)
    # A weak number that does not fit an integer dtype is an error, where a tensor wraps.
    keeps_sizes = definition.name == "cast" and attrs["dtype"] not in _WRAPPING
    exprs: list[Expr | None] = []
    for operand, term in pairs:
        if term is None:
            exprs.append(None)
        elif term.weak and operand.shared and is_settled:
            exprs.append(term.weak)
        else:
            is_safe = has_tensor or Trait.ELEMENTWISE not in definition.traits
            is_safe &= not definition.is_variadic and definition.name not in _WEAK_ON_LISTS
            is_safe |= keeps_sizes and term.varies
            exprs.append(term.plain if is_safe else term.expr)
            is_settled |= operand.shared
    return exprs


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
    arrays = [term.array for term in operands if term]
    known = [array for array in arrays if array is not None]
    if len(known) == len(arrays) and all(info.size <= LARGEST_COMPUTED for info in infos):
        graph = Ir().main
        inputs = [graph.add_input("x", term.info) if term else None for term in operands]
        op = graph.append_op(definition, inputs, attrs, infos)
        if op.work <= 64 * LARGEST_COMPUTED:
            # An op that fails stays in the spec, to fail if it is reached.
            with suppress(Fault):
                return Interpreter().run_op(op, known)
    return [None] * len(infos)
