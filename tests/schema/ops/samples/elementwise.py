"""Elementwise ops. Integers are checked against Python's, and floats against f64."""

import math
import operator
from fractions import Fraction
from functools import partial

import ml_dtypes
import numpy as np
from scipy import special

from tests.schema.ops.sample import (
    ALL,
    BITS,
    FLOATS,
    INTEGERS,
    NUMBERS,
    NUMPY,
    SIGNED,
    array,
    by_element,
    data,
    edges,
    failing,
    rejected,
    sample,
)


def _gelu(x, approximate="none"):
    if approximate == "none":
        return x * special.ndtr(x)
    return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


# The reference for floats, and the error allowed.
_UNARY_FLOATS = {
    "negative": (np.negative, 0),
    "abs": (np.abs, 0),
    "sign": (np.sign, 0),
    "square": (np.square, 0),
    "floor": (np.floor, 0),
    "ceil": (np.ceil, 0),
    "round": (np.round, 0),
    "relu": (lambda x: np.where(x < 0, 0, x), 0),
    "stop_gradient": (np.copy, 0),
    "sensitivity": (np.zeros_like, 0),
    "sqrt": (np.sqrt, 0),
    "rsqrt": (lambda x: 1 / np.sqrt(x), 2),
    "exp": (np.exp, 4),
    "expm1": (special.expm1, 4),
    "log": (np.log, 4),
    "log1p": (special.log1p, 4),
    "log2": (np.log2, 4),
    "log10": (np.log10, 4),
    "reciprocal": (np.reciprocal, 0),
    "trunc": (np.trunc, 0),
    "erfc": (special.erfc, 8),
    "sin": (np.sin, 4),
    "cos": (np.cos, 4),
    "tan": (np.tan, 4),
    "tanh": (np.tanh, 4),
    "arcsin": (np.arcsin, 4),
    "arccos": (np.arccos, 4),
    "arctan": (np.arctan, 4),
    "sinh": (np.sinh, 4),
    "cosh": (np.cosh, 4),
    "arcsinh": (np.arcsinh, 4),
    "arccosh": (np.arccosh, 4),
    "arctanh": (np.arctanh, 4),
    "erf": (special.erf, 4),
    "sigmoid": (special.expit, 4),
    "silu": (lambda x: x * special.expit(x), 4),
    "softplus": (partial(np.logaddexp, 0), 4),
}
_UNARY_INTEGERS = {
    "negative": operator.neg,
    "abs": abs,
    "sign": lambda x: (x > 0) - (x < 0),
    "square": lambda x: x * x,
    "floor": math.floor,
    "ceil": math.ceil,
    "round": round,
    "trunc": math.trunc,
    "relu": partial(max, 0),
    "stop_gradient": int,
    "bitwise_not": operator.invert,
}
_BINARY_FLOATS = {
    "add": (np.add, 0),
    "subtract": (np.subtract, 0),
    "multiply": (np.multiply, 0),
    "divide": (np.divide, 0),
    "floor_divide": (np.floor_divide, 1),
    "remainder": (np.remainder, 0),
    "fmod": (np.fmod, 0),
    "arctan2": (np.arctan2, 4),
    "hypot": (np.hypot, 1),
    "copysign": (np.copysign, 0),
    "maximum": (np.maximum, 0),
    "minimum": (np.minimum, 0),
}
_BINARY_INTEGERS = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "left_shift": lambda x, count: x << count if 0 <= count < 64 else 0,
    "right_shift": lambda x, count: x >> (count if 0 <= count < 64 else 64),
}
_DIVISIONS = {
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "fmod": lambda x, y: x - y * math.trunc(Fraction(x, y)),
}
_BITWISE = {
    "maximum": max,
    "minimum": min,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
}
_LOGICAL = {"logical_and": operator.and_, "logical_or": operator.or_, "logical_xor": operator.xor}
_COMPARISONS = {
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
}
_SYMBOLS = {
    "add": "+",
    "subtract": "-",
    "multiply": "*",
    "divide": "/",
    "floor_divide": "//",
    "remainder": "%",
    "pow": "**",
    "left_shift": "<<",
    "right_shift": ">>",
    "bitwise_and": "&",
    "bitwise_or": "|",
    "bitwise_xor": "^",
    "logical_and": "and",
    "logical_or": "or",
    "equal": "==",
    "not_equal": "!=",
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
}


def _unary(op, reference, dtypes, **options):
    for dtype in dtypes:
        yield sample(op, reference, np.append(edges(dtype), data(dtype, 8)), **options)
    yield sample(op, reference, data(dtypes[0], 2, 0), **options)


def _binary(op, reference, dtypes, takes=None, **options):
    """Every pair of edge values, of which `takes` picks those that may stand on the right."""
    for dtype in dtypes:
        x = edges(dtype)
        y = x[takes(x)] if takes else x
        yield sample(op, reference, x[:, None], y, **options)
    yield sample(op, reference, x[:0].reshape(2, 0, 1), y[:1], **options)
    if op in _SYMBOLS:
        yield sample(op, reference, x[:, None], y, form=f"{{}} {_SYMBOLS[op]} {{}}", **options)


def _rounded(number, dtype):
    """The nearest float, ties to even, by exact arithmetic."""
    if not number or not math.isfinite(number):
        return float(number)
    info = ml_dtypes.finfo(NUMPY[dtype])
    exponent = abs(number).bit_length() if isinstance(number, int) else math.frexp(number)[1]
    unit = Fraction(2) ** (max(exponent - 1, info.minexp) - info.nmant)
    nearest = round(Fraction(number) / unit) * unit
    return math.copysign(math.inf, number) if abs(nearest) > float(info.max) else float(nearest)


def _converted(number, dtype):
    if dtype in FLOATS:
        return _rounded(number, dtype)
    if dtype == "bool":
        return number != 0
    if not isinstance(number, float):
        return int(number)
    info = np.iinfo(NUMPY[dtype])
    return 0 if math.isnan(number) else math.trunc(min(max(number, info.min), info.max))


def _cast(x, dtype):
    return by_element(partial(_converted, dtype=dtype))(x)


# Each lies just past a tie of a narrower float, where rounding twice goes the wrong way.
_NEAR_TIES = {
    "f64": [1 + 2**-8 + 2**-40, 1 + 2**-11 + 2**-40, -(1 + 3 * 2**-8 - 2**-40), 2.0**63, 2.0**64],
    "f32": [2.0**31, 2.0**32, -(2.0**31), 255.9, -0.9, 65519, 65520],
    "i32": [2**30 + 2**22 + 1],
    "i64": [
        2**53 + 2**45 + 1,
        -(2**62 + 2**54),
        2**62 + 2**54 + 1,
        -(2**62 + 2**54 + 1),
        2**62 + 2**38 + 1,
        2**62 + 3 * 2**54 - 1,
    ],
    "u64": [2**63 + 2**55 + 1, 2**63 + 2**39 + 1],
}


def _casts():
    for source in ALL:
        x = np.append(edges(source), array(source, _NEAR_TIES.get(source, [])))
        for dtype in ALL:
            yield sample("cast", _cast, x, dtype=dtype, gives=dtype)
    for dtype in ALL:
        yield sample("cast", _cast, data("f64", 0, 2), dtype=dtype, gives=dtype)
    for dtype in ("f32", "bf16", "f64"):
        for numbers in (_NEAR_TIES["i64"], _NEAR_TIES["f64"]):
            yield sample("cast", _cast, numbers, dtype=dtype, gives=dtype)


def _bitcasts():
    def viewing(source):
        return lambda x, dtype: x.astype(source).view(array(dtype, []).dtype)

    for real in FLOATS:
        x = np.append(edges(real), data(real, 8))
        x = x[x == x]
        for whole in (f"{kind}{8 * x.itemsize}" for kind in "iu"):
            bits = viewing(x.dtype)(x, whole)
            yield sample("bitcast", viewing(x.dtype), x, dtype=whole, gives=whole)
            yield sample("bitcast", viewing(bits.dtype), bits, dtype=real, gives=real)


def _selections():
    for dtype in ALL:
        x = edges(dtype)
        yield sample("where", np.where, edges("bool")[:, None], x, x[::-1], gives=dtype)
    yield sample("where", np.where, data("bool", 3, 1), 0, data("u8", 0), gives="u8")
    yield sample("where", np.where, data("bool", 4), 1, 2.5, gives="f32")
    for dtype in NUMBERS:
        x = edges(dtype)
        yield sample("clip", np.clip, x, x[-3:, None, None], x[1:4, None])
    x = edges("f32")
    yield sample("clip", np.clip, x, -1, 2)
    yield sample("clip", np.clip, x, None, 2)
    yield sample("clip", lambda x, min: np.maximum(x, min), x, min=0.5)
    yield sample("clip", lambda x, max: np.minimum(x, max), x, max=0.5)
    yield sample("clip", np.copy, x)


def _decimals():
    for dtype in FLOATS:
        x = np.append(edges(dtype), array(dtype, [0.125, 0.375, -2.718, 250, 350, -1251]))
        for decimals in (2, -2):
            yield sample("round", by_element(round), x, decimals, ulps=1)
    for dtype in INTEGERS:
        x = array(dtype, [0, 4, 5, 6, 15, 25, 114, *[-5, -15, -16] * (dtype in SIGNED)])
        for decimals in (1, -1):
            yield sample("round", by_element(round), x, decimals)


def _polygamma(n, x):
    """SciPy sums a series from `x` up to 0, so it is not asked about `-inf`."""
    return np.where(x == -math.inf, math.nan, special.polygamma(n, np.where(x == -math.inf, 1, x)))


def _gammas():
    """Left of 0, the error near a root is small only beside 1."""
    lgamma = by_element(lambda x: math.inf if x == -math.inf else special.gammaln(x))
    yield from _unary("lgamma", lgamma, FLOATS, ulps=8, scale=1)
    yield from _unary("digamma", special.digamma, FLOATS, ulps=8, scale=1)
    for n, dtype in enumerate(FLOATS):
        x = array(dtype, [0, 0.1, 1, 2.5, 100, -0.25, -2.75, -3, math.inf, -math.inf, math.nan])
        yield sample("polygamma", _polygamma, n + 1, x, gives=dtype, ulps=16)
    yield sample("polygamma", _polygamma, 0, array("f64", [0.1, 3]), gives="f64", ulps=8)


def samples():
    yield from _gammas()
    yield from _binary("logaddexp", np.logaddexp, FLOATS, ulps=4, scale=1)
    yield from _unary("isfinite", by_element(math.isfinite), ALL, gives="bool")
    yield from _unary("signbit", np.signbit, FLOATS, gives="bool")
    for op, (reference, ulps) in _UNARY_FLOATS.items():
        yield from _unary(op, reference, FLOATS, ulps=ulps)
    for op, reference in _UNARY_INTEGERS.items():
        yield from _unary(op, by_element(reference), INTEGERS)
    yield from _unary("gelu", _gelu, FLOATS, ulps=4, scale=1)
    yield from _unary("gelu", _gelu, FLOATS, ulps=4, scale=1, approximate="tanh")
    yield from _unary("isnan", by_element(math.isnan), ALL, gives="bool")
    yield from _unary("isinf", by_element(math.isinf), ALL, gives="bool")
    yield from _unary("stop_gradient", np.copy, ["bool"])
    yield from _unary("logical_not", by_element(operator.not_), ["bool"])
    yield from _unary("bitwise_not", by_element(operator.not_), ["bool"])
    yield sample("negative", np.negative, data("i8", 3), form="-{}")
    yield sample("bitwise_not", np.invert, data("i8", 3), form="~{}")
    yield sample("logical_not", np.invert, data("bool", 3), form="not {}")

    for op, (reference, ulps) in _BINARY_FLOATS.items():
        yield from _binary(op, reference, FLOATS, ulps=ulps)
    for op, reference in _BINARY_INTEGERS.items():
        yield from _binary(op, by_element(reference), INTEGERS)
    for op, reference in _DIVISIONS.items():
        yield from _binary(op, by_element(reference), INTEGERS, takes=lambda y: y != 0)
    for op, reference in _BITWISE.items():
        yield from _binary(op, by_element(reference), BITS)
    for op, reference in _LOGICAL.items():
        yield from _binary(op, by_element(reference), ["bool"])
    for op, reference in _COMPARISONS.items():
        yield from _binary(op, by_element(reference), ALL, gives="bool")
    yield from _binary("pow", np.float_power, FLOATS, ulps=4)
    wrapped_power = by_element(lambda x, y: pow(x, y, 2**64))
    yield from _binary("pow", wrapped_power, INTEGERS, takes=lambda y: y >= 0)
    yield from _selections()
    yield from _casts()
    yield from _bitcasts()
    yield from _decimals()


REJECTED = [
    rejected("G0307", "of one width", "bitcast(x, i64)", x=(2,)),
    rejected("G0307", "a float and an integer", "bitcast(x, f32)", x=(2,)),
    rejected("G0301", "3 is not 2", "x + y", x=(2, 3), y=(2,)),
    rejected("G0301", "0 is not 2", "x < y", x=(0,), y=(2,)),
    rejected("G0301", "3 is not 2", "clip(x, 0, y)", x=(3,), y=(2,)),
    rejected("G0301", "3 is not 2", "where(c, x, 0)", c=data("bool", 2), x=(3,)),
    rejected("G0303", "cast(x, f64)", "x + y", x=(), y=data("f64")),
    rejected("G0303", "cast(x, f32)", "x * y", x=data("i64"), y=()),
    rejected("G0303", "cannot mix", "where(x > 0, x, y)", x=(), y=data("f16")),
    rejected("G0304", "must be a float", "x / x", x=data("i32")),
    rejected("G0304", "must be bool", "where(x, x, x)", x=(2,)),
    rejected("G0305", "0.5", "x * 0.5", x=data("i32")),
    rejected("G0306", "256 does not fit u8", "x + 256", x=data("u8")),
    rejected("G0306", "-1 does not fit u64", "x + -1", x=data("u64")),
    rejected("G0306", "65504", "x + 65520", x=data("f16")),
    rejected("G0308", '"none" or "tanh"', 'gelu(x, "sigmoid")', x=()),
    rejected("G0308", "an integer", "round(x, 0.5)", x=()),
    rejected("G0308", "from -308 to 308", "round(x, decimals=400)", x=()),
    rejected("G0308", "a dtype", "cast(x, 32)", x=()),
    rejected("G0313", "f33", 'cast(x, "f33")', x=()),
    rejected("G0802", "division by zero", "x // 0", x=data("i32", 2)),
    rejected("G0805", "power -1", "x ** -1", x=data("i32", 2)),
]

FAILING = [
    *(
        failing("G0802", "by zero", f"{op}(x, y)", x=array(dtype, 7), y=array(dtype, divisor))
        for op in _DIVISIONS
        for dtype in ("i8", "i64", "u64")
        for divisor in (0, [3, 0])
    ),
    *(
        failing("G0805", "power -2", "x ** y", x=array(dtype, 1), y=array(dtype, exponent))
        for dtype in SIGNED
        for exponent in (-2, [1, -2, -3])
    ),
]
