"""How the use of an op is spelled: as an operator or a call, with bare literals where it can."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

from graphc.onnx_import.expr.syntax import SPLICED, Expr, Slot, called, infix, listed
from graphc_schema.ops.definition import Arity, Attribute, Attrs, OpDef, Trait
from graphc_schema.spec.expressions.operators import BINARY, NOT, SIGN
from graphc_schema.types import DType

if TYPE_CHECKING:
    from graphc.onnx_import.expr.terms import Term

_INFIX = {definition.name: symbol for symbol, definition in BINARY.items()}
_PREFIX = {"negative": ("-", SIGN), "bitwise_not": ("~", SIGN), "logical_not": ("not ", NOT)}
_WEAK_ON_LISTS = ("sum", "prod", "max", "min", "full", "matmul")
_WRAPPING = (DType.I8, DType.I16, DType.U8, DType.U16, DType.U32, DType.U64)


def call_expr(
    definition: OpDef, operands: Sequence[Expr | None], attrs: Mapping[str, Expr], positional: int
) -> Expr:
    """`attrs` are those that differ from their defaults."""
    exprs = iter(operands)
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
            parts = [attrs[item.name]] if item.name in attrs else []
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


def operand_exprs(
    definition: OpDef, operands: Sequence[Term | None], attrs: Attrs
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
            is_safe |= keeps_sizes and bool(term.varies)
            exprs.append(term.plain if is_safe else term.expr)
            is_settled |= operand.shared
    return exprs
