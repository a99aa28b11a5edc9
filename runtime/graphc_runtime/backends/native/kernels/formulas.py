"""The C for each elementwise primitive, on scalars and on vectors."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from graphc_runtime.backends.native.kernels.buffers import computed_type
from graphc_runtime.backends.native.kernels.values import Apply, Literal, Load, Node
from graphc_schema.ops import elementwise as ops
from graphc_schema.ops.definition import OpDef
from graphc_schema.types import DType, Number


class Formula(NamedTuple):
    """In a template, `T` is the operands' C type, `V` its vector, and `F` the C library's suffix
    for it. Without a `vector` template, the scalar one is applied lane by lane. `cost` is in simple
    instructions."""

    scalar: str
    vector: str | None = None
    cost: int = 1


def _infix(symbol: str, cost: int = 1, right: object = "{1}") -> Formula:
    template = f"({{0}} {symbol} {right})"
    return Formula(template, template, cost)


def _helper(name: str, cost: int, *, has_vectors: bool = False) -> Formula:
    vector = f"{name}_{{V}}({{0}}, {{1}})" if has_vectors else None
    return Formula(f"{name}_{{T}}({{0}}, {{1}})", vector, cost)


def _own(name: str, cost: int) -> Formula:
    return Formula(f"{name}_{{T}}({{0}})", f"{name}_{{V}}({{0}})", cost)


def _library(name: str, cost: int, vector: str | None = None) -> Formula:
    return Formula(f"{name}{{F}}({{0}})", vector and f"{vector}_{{V}}({{0}})", cost)


MULTIPLY_ADD = replace(ops.ADD, name="fma")
"""`x * y + z` within a product, which is rounded once where the CPU can. No IR has it."""
ADDED_TO_TARGET = replace(ops.NEGATIVE, name="add_to")
"""At the root of a formula, it adds its operand to the element where that would be stored."""
TOGETHER = replace(ops.ADD, name="together")
"""At the root of a formula, it is its last operand. Those before are pairs of a place and what is
stored there on the way. All are computed before any is stored."""
EITHER_SIDE = replace(ops.WHERE, name="either_side")
"""Its second operand where its first is negative, and else its third. It never reaches C."""

_SAME = Formula("{0}", "{0}", 0)
_NOT = Formula("(!{0})", "(~{0})")
FORMULAS: dict[OpDef, Formula] = {
    ops.ADD: _infix("+"),
    ops.SUBTRACT: _infix("-"),
    ops.MULTIPLY: _infix("*"),
    ops.DIVIDE: _infix("/", 8),
    ops.FLOOR_DIVIDE: _helper("floor_divide", 20),
    ops.REMAINDER: _helper("remainder", 20),
    ops.FMOD: _helper("fmod", 20),
    ops.POW: _helper("pow", 60),
    ops.MAXIMUM: _helper("maximum", 3, has_vectors=True),
    ops.MINIMUM: _helper("minimum", 3, has_vectors=True),
    ops.NEGATIVE: Formula("(-{0})", "(-{0})"),
    ops.ABS: Formula("abs_{T}({0})", "abs_{V}({0})"),
    ops.SIGN: Formula("sign_{T}({0})", "sign_{V}({0})", 4),
    ops.SQRT: _library("sqrt", 10, "sqrt"),
    ops.EXP: _own("exp", 20),
    ops.EXPM1: _own("expm1", 25),
    ops.LOG: _own("log", 30),
    ops.LOG1P: _own("log1p", 35),
    ops.LOG2: _library("log2", 40),
    ops.LOG10: _library("log10", 50),
    ops.SIN: _own("sin", 30),
    ops.COS: _own("cos", 30),
    ops.TAN: _library("tan", 80),
    ops.ARCTAN: _library("atan", 50),
    ops.TANH: _own("tanh", 25),
    ops.ERF: _own("erf", 30),
    ops.FLOOR: _library("floor", 1, "floor"),
    ops.CEIL: _library("ceil", 1, "ceil"),
    ops.ROUND: _library("rint", 1, "round"),
    ops.ISNAN: Formula("(isnan({0}) != 0)", "isnan_{V}({0})"),
    ops.ISINF: Formula("(isinf({0}) != 0)", "(abs_{V}({0}) == ({T})INFINITY)", 2),
    ops.EQUAL: _infix("=="),
    ops.NOT_EQUAL: _infix("!="),
    ops.LESS: _infix("<"),
    ops.LESS_EQUAL: _infix("<="),
    ops.GREATER: _infix(">"),
    ops.GREATER_EQUAL: _infix(">="),
    ops.LOGICAL_AND: _infix("&"),
    ops.LOGICAL_OR: _infix("|"),
    ops.LOGICAL_XOR: _infix("^"),
    ops.LOGICAL_NOT: _NOT,
    ops.BITWISE_AND: _infix("&"),
    ops.BITWISE_OR: _infix("|"),
    ops.BITWISE_XOR: _infix("^"),
    ops.BITWISE_NOT: Formula("(~{0})", "(~{0})"),
    ops.LEFT_SHIFT: _helper("left_shift", 3, has_vectors=True),
    ops.RIGHT_SHIFT: _helper("right_shift", 3, has_vectors=True),
    ops.WHERE: Formula("({0} ? {1} : {2})", "select_{V}({0}, {1}, {2})", 2),
    ops.STOP_GRADIENT: _SAME,
}
_FOR_BOOLS = {
    ops.MAXIMUM: _infix("|"),
    ops.MINIMUM: _infix("&"),
    ops.BITWISE_NOT: _NOT,
    # A true lane is -1, which reverses the order.
    ops.LESS: Formula("({0} < {1})", "({0} > {1})"),
    ops.LESS_EQUAL: Formula("({0} <= {1})", "({0} >= {1})"),
    ops.GREATER: Formula("({0} > {1})", "({0} < {1})"),
    ops.GREATER_EQUAL: Formula("({0} >= {1})", "({0} <= {1})"),
}
_FOR_INTEGERS = {
    **dict.fromkeys((ops.FLOOR, ops.CEIL, ops.ROUND), _SAME),
    **dict.fromkeys((ops.ISNAN, ops.ISINF), Formula("0", "(({0} & 0) != 0)")),
}
# C leaves an overflow undefined, also that of small unsigned numbers, which it promotes to `int`.
_PROMOTED_TO_SIGNED = DType.I8, DType.I16, DType.U16, DType.I32, DType.I64
_WRAPPING = {
    ops.NEGATIVE: _own("negative", 1),
    **{op: _helper(op.name, 1, has_vectors=True) for op in (ops.ADD, ops.SUBTRACT, ops.MULTIPLY)},
}
KEEPING_THEIR_RANGE = (
    *(ops.WHERE, ops.MAXIMUM, ops.MINIMUM, ops.SIGN, ops.FLOOR, ops.CEIL, ops.ROUND),
    *(ops.BITWISE_AND, ops.BITWISE_OR, ops.BITWISE_XOR, ops.RIGHT_SHIFT),
)
"""Computed in a wider type, these give what their own type can hold."""
_KEEPING_HALVES_EXACT = (*KEEPING_THEIR_RANGE, ops.NEGATIVE, ops.ABS)


def formula_for(node: Apply) -> Formula:
    """Its scalar form gives a value of the node's dtype, in that dtype's computed type."""
    definition, source = node.definition, node.operands[-1].dtype
    if definition is ops.CAST:
        formula = _cast(source, node.dtype)
    elif definition is ops.BITCAST:
        formula = _bitcast(node.dtype, source)
    elif definition in (ADDED_TO_TARGET, TOGETHER):
        return _SAME
    elif definition is EITHER_SIDE:
        return Formula("", None, 2)
    elif definition is MULTIPLY_ADD:
        formula = Formula("fma_{T}({0}, {1}, {2})", "fma_{V}({0}, {1}, {2})")
    elif source is DType.BOOL and definition in _FOR_BOOLS:
        formula = _FOR_BOOLS[definition]
    elif not source.is_float and definition in _FOR_INTEGERS:
        formula = _FOR_INTEGERS[definition]
    elif source in _PROMOTED_TO_SIGNED and definition in _WRAPPING:
        formula = _WRAPPING[definition]
    elif definition is ops.ERF and source is DType.F64:
        formula = _library("erf", 60)
    else:
        formula = _with_literal(node) or _dividing(definition, source) or FORMULAS[definition]
    if node.dtype.is_half and definition not in _KEEPING_HALVES_EXACT:
        return Formula(f"round_{node.dtype}({formula.scalar})", None, formula.cost + 8)
    if node.dtype.is_integer and node.dtype.itemsize < 4:
        return formula._replace(scalar=f"(({node.dtype}){formula.scalar})")
    return formula


def may_trap(node: Node) -> bool:
    """Whether computing it is safe only after its op's requirements have been checked."""
    if isinstance(node, Load):
        return node.lookup is not None
    divisions = ops.FLOOR_DIVIDE, ops.REMAINDER, ops.FMOD
    return isinstance(node, Apply) and node.definition in divisions and node.dtype.is_integer


def _dividing(definition: OpDef, dtype: DType) -> Formula | None:
    """Those that have a form for vectors."""
    others = (ops.REMAINDER, ops.FMOD if dtype.is_float else ops.FLOOR_DIVIDE)
    if definition in others and dtype.itemsize >= 4:
        return _helper(definition.name, 20, has_vectors=True)
    return None


def _with_literal(node: Apply) -> Formula | None:
    """Cheaper forms for a known second operand."""
    definition, y = node.definition, node.operands[-1]
    if not isinstance(y, Literal) or len(node.operands) != 2:
        return None
    if definition is ops.POW and y.number in (2, 3):
        name = "square" if y.number == 2 else "cube"
        return Formula(f"{name}_{{T}}({{0}})", f"{name}_{{V}}({{0}})", 2)
    if not y.dtype.is_integer:
        return None
    number = int(y.number)
    if definition in (ops.LEFT_SHIFT, ops.RIGHT_SHIFT) and 0 <= number < 8 * y.dtype.itemsize:
        if definition is ops.RIGHT_SHIFT:
            return _infix(">>", right=number)
        shifted = f"(({{V}})((vu{8 * y.dtype.itemsize}){{0}} << {number}))"
        return FORMULAS[definition]._replace(vector=shifted, cost=1)
    if number > 0 and number.bit_count() == 1:
        if definition is ops.FLOOR_DIVIDE:
            return _infix(">>", right=number.bit_length() - 1)
        if definition is ops.REMAINDER:
            return _infix("&", right=literal(number - 1, y.dtype))
    if number > 0 and definition in (ops.FLOOR_DIVIDE, ops.REMAINDER):
        vector = f"{definition.name}_by_{{V}}({{0}}, {literal(number, y.dtype)})"
        return FORMULAS[definition]._replace(vector=vector, cost=10)
    return None


def _bitcast(target: DType, source: DType) -> Formula:
    if target.is_float:
        return Formula(f"from_bits_{target}({{0}})", f"((v{target}){{0}})", 0)
    return Formula(f"(({target})bits_of_{source}({{0}}))", f"((v{target}){{0}})", 0)


def _cast(source: DType, target: DType) -> Formula:
    result = computed_type(target)
    if target is DType.BOOL:
        return Formula("({0} != 0)", "({0} != 0)")
    if source.is_float and target.is_integer:
        return Formula(f"saturate_{target}({{0}})", None, 6)
    if target.is_half and source.itemsize >= 4 and source is not DType.F32:
        wide = f"sticky_{source}({{0}})" if source in (DType.I64, DType.U64) else "{0}"
        return Formula(f"round_to_odd({wide})", None, 8)
    lanes = "-{0}" if source is DType.BOOL else "{0}"
    return Formula(f"(({result}){{0}})", f"__builtin_convertvector({lanes}, v{result})")


def literal(number: Number, dtype: DType) -> str:
    if dtype.is_float:
        wide = dtype is DType.F64
        if math.isfinite(number):
            text = repr(float(number)) if wide else f"{np.float32(number)!s}f"
        else:
            name = "NAN" if math.isnan(number) else "-INFINITY" if number < 0 else "INFINITY"
            text = f"({computed_type(dtype)}){name}"
    elif dtype.itemsize >= 4 and number == dtype.bounds[0] < 0:
        text = f"INT{8 * dtype.itemsize}_MIN"
    else:
        suffix = {DType.U32: "u", DType.I64: "ll", DType.U64: "ull"}.get(dtype, "")
        text = f"{int(number)}{suffix}"
    return f"({text})" if text.startswith("-") else text
