"""The complementary error function, the logarithm of the gamma function, and its derivatives."""

import math
from collections.abc import Sequence
from functools import reduce
from operator import add

from graphc_schema.composites.terms import Builder, Expansion, Term, in_f32
from graphc_schema.ops import elementwise
from graphc_schema.ops.definition import OpDef
from graphc_schema.ops.elementwise import (
    ABS,
    EQUAL,
    EXP,
    EXPM1,
    FLOOR,
    ISINF,
    LOG,
    MINIMUM,
    POW,
    ROUND,
    SIN,
)
from graphc_schema.types import DType

# Each table is a polynomial, highest power first, that interpolates at Chebyshev's points.

# ((1 + 2x) exp(x^2) erfc(x) - 1) / u, in powers of u - 3/8, where u = x / (x + 3).
_ERFC = {
    DType.F32: (
        -0.2926992, 0.05659981, 0.753243, -0.6263311, -1.3012671, 3.8573935, -5.0900755, 4.3029103,
        -2.4201, 0.7503372,
    ),
    DType.F64: (
        -0.011515487722874456, 0.006951251528258071, 0.024532222000578533, -0.004183365465736047,
        -0.035688424931726116, -0.015167525466606784, 0.041341378068487866, 0.04914218420500624,
        -0.0369493180734572, -0.09970735403541403, 0.021244974224759842, 0.18384343985553608,
        -0.0035825190860480204, -0.3577513654630771, 0.05488423062470547, 0.7622875161441756,
        -0.6258202706598891, -1.301816053907168, 3.8573512338855385, -5.090062593393541,
        4.30291135806268, -2.420100021856327, 0.7503371731403128,
    ),
}  # fmt: skip
# Past these, erfc rounds to 0.
_ERFC_END = {DType.F32: 11, DType.F64: 28}

# lgamma(x) / ((x - 1)(x - 2)) from 1 to 8, in powers of (x - 3) / (x + 3).
_LGAMMA = {
    DType.F32: (
        0.097307995, -0.078540176, 0.011452582, -0.034605157, 0.053268317, -0.060667742, 0.0586094,
        -0.07863884, 0.07872732, -0.12385438, 0.122556075, -0.35080928, 0.3465736,
    ),
    DType.F64: (
        0.1684999678165641, -0.07165465879683654, -0.15631278765584447, 0.019094427150587876,
        0.11850927965179127, -0.03736459708237296, -0.010897763131941718, -0.020307346866653076,
        0.03167640801671152, -0.027339929126806068, 0.025886280262501553, -0.029861977641241086,
        0.030381024480821747, -0.03407880031970067, 0.03443995700311423, -0.039562825660102496,
        0.03997984375918116, -0.047233966450342696, 0.04765849667345884, -0.05881269316591509,
        0.05914023412599193, -0.0787690226503071, 0.07870437915457044, -0.12385048222728194,
        0.12255643438935801, -0.35080930722435255, 0.34657359027997264,
    ),
}  # fmt: skip
# digamma(x) / (x - its root), in the same way.
_DIGAMMA = {
    DType.F32: (
        1.7265868, -1.1405964, -0.2444502, -0.1845732, 0.6276061, -0.51030606, 0.43275473,
        -0.4565363, 0.45812178, -0.47200873, 0.46652448, -0.51248395, 0.514648, -0.7992066,
        0.59984636,
    ),
    DType.F64: (
        -6.545341938931079, 2.0815911101530835, 7.628144695083868, -0.8245595667512331,
        -5.636108484303288, 0.9802634923791418, 1.5646170509255741, 0.32168795206176914,
        -0.9833454521161848, 0.47885119953232036, -0.36062055049167224, 0.4527934376764657,
        -0.4691275017170536, 0.4557347130169445, -0.45567895935752584, 0.45529280611931433,
        -0.457173412066281, 0.4550766890273321, -0.45757175151691143, 0.4548246166936911,
        -0.45865066460704473, 0.4548595388750019, -0.46165599864344864, 0.4566469859208156,
        -0.4717500512878261, 0.46657141861200985, -0.5124897379512217, 0.5146474725281638,
        -0.7992065518394023, 0.5998463449949618,
    ),
}  # fmt: skip
# Its nearest float, and what that misses by.
_ROOT = {
    DType.F32: (1.4616321325302124, 1.2438149939891e-08),
    DType.F64: (1.4616321449683622, 9.549995429965697e-17),
}
_STIRLING_FROM = 8

# B2, B4 and on.
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)


def _polynomial(x: Term, coefficients: Sequence[float]) -> Term:
    return reduce(lambda total, c: total * x + c, coefficients[1:], x.like(coefficients[0]))


@in_f32
def _erfc(build: Builder, x: Term) -> Term:
    size = x.apply(ABS).apply(MINIMUM, _ERFC_END[x.dtype])
    u = size / (size + 3)
    scaled = (1 + u * _polynomial(u - 0.375, _ERFC[x.dtype])) / (1 + 2 * size)
    # `exp` would magnify the rounding of a square, so it gets one that is exact.
    head = (size * 256).apply(FLOOR) / 256
    rest = ((head - size) * (head + size)).apply(EXPM1)
    tail = (scaled + scaled * rest) * (-head * head).apply(EXP)
    return tail.unless(x < 0, 2 - tail)


def _fitted(size: Term, coefficients: Sequence[float]) -> Term:
    """At `size`, or at `size + 1` if it is below 1."""
    at = size.unless(size < 1, size + 1)
    return _polynomial((at - 3) / (at + 3), coefficients)


def _asymptotic(x: Term, order: int) -> Term:
    """What Bernoulli's numbers add to Stirling's formula for this derivative of `lgamma`, without
    its sign and a factor of `x ** -(order + 1)`."""
    numbers = _BERNOULLI if x.dtype is DType.F64 else _BERNOULLI[:4]
    terms = [
        number * math.factorial(2 * k + order) / math.factorial(2 * k + 2)
        for k, number in enumerate(numbers)
    ]
    return _polynomial(1 / (x * x), terms[::-1])


def _past_integer(x: Term) -> Term:
    return x - x.apply(ROUND)


def _cotangent(x: Term) -> Term:
    """Of `pi * x`, and accurate near its zeros too."""
    offset = _past_integer(x)
    return ((0.5 - offset.apply(ABS)) * math.pi).apply(SIN) / (offset * math.pi).apply(SIN)


@in_f32
def _lgamma(build: Builder, x: Term) -> Term:
    size = x.apply(ABS)
    is_small, log = size < 1, size.apply(LOG)
    near = (size - 1) * (size - 2).unless(is_small, size) * _fitted(size, _LGAMMA[x.dtype])
    far = (size - 0.5) * (log - 1) + (_asymptotic(size, 0) / size + (math.log(math.tau) - 1) / 2)
    shifted = near.unless(size > _STIRLING_FROM, far)
    sine = (_past_integer(size).apply(ABS) * math.pi).apply(SIN)
    reflected = -(sine / math.pi).apply(LOG) - (shifted + log.unless(is_small, 0))
    result = (shifted + (-log).unless(~is_small, 0)).unless(x < 0, reflected)
    return result.unless(x.apply(ISINF) | ((x < 0) & sine.apply(EQUAL, 0)), math.inf)


@in_f32
def _digamma(build: Builder, x: Term) -> Term:
    size = x.apply(ABS)
    is_small, inverse = size < 1, 1 / x
    root, rest = _ROOT[x.dtype]
    past_root = (size - root).unless(is_small, size - (root - 1)) - rest
    near = past_root * _fitted(size, _DIGAMMA[x.dtype])
    far = size.apply(LOG) - (0.5 + _asymptotic(size, 1) / size) / size
    shifted = near.unless(size > _STIRLING_FROM, far)
    reflected = shifted - inverse.unless(is_small, 0) - math.pi * _cotangent(x)
    reflected = reflected.unless(_past_integer(x).apply(EQUAL, 0), math.nan)
    return shifted.unless(is_small, shifted - inverse).unless(x < 0, reflected)


def _cotangent_derivative(x: Term, order: int) -> Term:
    """The derivative of `cot(pi * x)` is a polynomial in it, with only even or only odd powers."""
    powers = [0, 1]
    for _ in range(order):
        slopes = [power * c for power, c in enumerate(powers)][1:]
        powers = [-(a + b) for a, b in zip([*slopes, 0, 0], [0, 0, *slopes], strict=True)]
    cotangent = _cotangent(x)
    even = _polynomial(cotangent * cotangent, [c * math.pi**order for c in powers[::-2]])
    return even if order % 2 else even * cotangent


@in_f32
def _polygamma(build: Builder, x: Term, n: int) -> Term:
    """The series of `(x + k) ** -(n + 1)`, with Euler's and Maclaurin's formula for its tail."""
    if not n:
        return _digamma(build, x)
    at = x.apply(ABS).unless(x < 0, 1 - x)
    count = (11 if x.dtype is DType.F64 else 5) + n // 2
    end = at + count
    # In this unit, a power overflows only where its term is about to underflow.
    unit = 2.0 ** round(math.log2(math.factorial(n)) / (n + 1))
    head = reduce(add, (1 / ((at + k) / unit).apply(POW, n + 1) for k in reversed(range(count))))
    tail = (math.factorial(n) / 2 + _asymptotic(end, n + 1) / end) / end + math.factorial(n - 1)
    size = head * (math.factorial(n) / unit ** (n + 1)) + tail / unit**n / (end / unit).apply(
        POW, n
    )
    reflected = -size - math.pi * _cotangent_derivative(x, n)
    return (size if n % 2 else -size).unless(x < 0, reflected)


EXPANSIONS: dict[OpDef, Expansion] = {
    elementwise.ERFC: _erfc,
    elementwise.LGAMMA: _lgamma,
    elementwise.DIGAMMA: _digamma,
    elementwise.POLYGAMMA: _polygamma,
}
