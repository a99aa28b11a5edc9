"""Numbers of every width share vectors, and give the interpreter's bits."""

import itertools

import numpy as np
import pytest

import graphc
from tests.needs import need
from tests.runtime.backends.native.compilers import on_x86
from tests.runtime.backends.native.support import native_session
from tests.schema.ops.sample import NUMPY

FLOATS = ["f16", "bf16", "f32", "f64"]
INTEGERS = ["i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64"]
DTYPES = ["bool", *INTEGERS, *FLOATS]
LENGTH = 397
CASTS = [f"cast({x}_x, {to})" for x, to in itertools.permutations(DTYPES, 2)]
ON_INTEGERS = [
    "maximum(X * Y - 3, -X) + abs(Y) + sign(X)",
    "(X << Y) ^ (X >> Y) ^ ~(X << 3) ^ (Y >> 2)",
    "X // (Y | 1) + X % (Y | 1) * 3",
    "(X >> 20) // ((Y >> 40) | 1)",
    "X // 7 + X % 100 * 3 + (X >> 20) % 9",
]
ON_FLOATS = [
    "maximum(X * Y + X, -Y) / minimum(X, 3)",
    "X % Y",
    "fmod(X, 2.5)",
    "floor(X) - sqrt(Y)",
]
ON_ALL = [
    "where(X > Y, X, Y)[::-1]",
    "where((X < Y) ^ bool_x, f64_x, f64_y)",
    "where((f64_x < f64_y) | (f32_x < 0), X, Y)",
    "X[1:-1:3] == Y[2::3]",
    "X[i32_x % len(X)]",
    "X.at[i64_x % 5 - 2].set(Y)",
    "max(X[:-3])",
]
MIXED = [
    "sum(f32_x > 0) + sum(i8_x) + sum(i32_x)",
    "cast(round(clip(f32_x / 3 + 128, 0, 255)), u8)",
    "cast(cast(i8_x, f16) * f16_y, f64) + f64_x",
    "cast(arange(len(u8_x)), i32) * 3 + cast(u8_x, i32)",
    "cast(tan(floor(f64_x) * 0), f32) + f32_y",
    "i16_x.at[u8_x % 7].add(i16_y * 3)",
    "bitcast(bitcast(f32_x, i32) >> 3, f32)",
    "any(bool_x & bool_y) & all(bool_x | (u8_x < 255))",
]
FORMULAS = [
    text.replace("X", f"{dtype}_x").replace("Y", f"{dtype}_y")
    for texts, dtypes in [(ON_INTEGERS, INTEGERS), (ON_FLOATS, FLOATS), (ON_ALL, DTYPES)]
    for text, dtype in itertools.product(texts, dtypes)
]
ALL = CASTS + FORMULAS


def awkward(dtype, chance):
    """Numbers around every power of two and the ends of every type, and small ones."""
    if dtype == "bool":
        return chance.random(LENGTH) < 0.5
    powers = [2**bits for bits in (7, 8, 11, 15, 16, 24, 31, 32, 50, 51, 53, 63, 64)]
    ties = [2**30 + 2**22, 2**62 + 2**54, 2**25 + 2**17]
    edges = [sign * x + step for x in powers + ties for sign in (1, -1) for step in (-1, 0, 1)]
    numbers = [*edges, *map(int, chance.integers(-9, 10, 150))]
    numbers += [int(x) >> int(x) % 64 for x in chance.integers(-(2**63), 2**63, LENGTH)]
    if dtype in INTEGERS:
        values = np.array([x % 2**64 for x in numbers], np.uint64)
    else:
        odd = [np.nan, np.inf, -np.inf, -0.0, 6e-8, 3e-8, 1e-40, 65519.9, 65520, 1 + 2**-8 + 2**-40]
        values = np.array([*odd, *chance.normal(0, 100, 70), *map(float, numbers)])
    with np.errstate(all="ignore"):
        return chance.permutation(values[:LENGTH].astype(NUMPY[dtype]))


def check(texts, is_open):
    chance = np.random.default_rng(0)
    feeds = {f"{dtype}_{name}": awkward(dtype, chance) for dtype in DTYPES for name in "xy"}
    spec = {
        "graphc": 1,
        "sizes": {"n": {"min": 10}},
        "inputs": {name: f"{name[:-2]}[n]" for name in feeds},
        "outputs": {f"y{number}": text for number, text in enumerate(texts)},
    }
    pinned = graphc.compile(spec, {"n": LENGTH}, optimize=False)
    program = graphc.compile(spec, optimize=False) if is_open else pinned
    found, wanted = native_session(program).run(feeds), pinned.run(feeds, "interpreter")
    for text, label in zip(texts, wanted, strict=True):
        x, y = found[label], wanted[label]
        if y.dtype.kind not in "biu":
            x, y = x.astype("f8"), y.astype("f8")
            is_signed = ~np.isnan(y) & ("max" not in text)
            np.testing.assert_array_equal(np.signbit(x[is_signed]), np.signbit(y[is_signed]), text)
        np.testing.assert_array_equal(x, y, text, strict=True)


@pytest.mark.parametrize("is_open", [False, True], ids=["fixed", "open"])
def test_on_this_machine(is_open, monkeypatch):
    monkeypatch.setenv("GRAPHC_CFLAGS", "-O1")
    check(ALL[1::11] + MIXED if is_open else ALL[::3] + MIXED, is_open)


@on_x86
@pytest.mark.slow
@pytest.mark.parametrize(
    ("compiler", "flags", "first"),
    [("gcc", "-march=x86-64", 2), ("gcc", "-mno-avx512f", 4), ("clang", "-mno-sse4a", 5)],
)
def test_with_other_vectors(compiler, flags, first, monkeypatch):
    monkeypatch.setenv("CC", need(compiler))
    monkeypatch.setenv("GRAPHC_CFLAGS", f"-O0 {flags}")
    check(ALL[first::9] + MIXED, is_open=False)
