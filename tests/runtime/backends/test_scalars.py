"""The simulator holds scalars as Python numbers, which must act as numpy's do at the edges."""

import itertools

import numpy as np
import pytest

import graphc

INTEGERS = {"i8": np.int8, "i64": np.int64, "u8": np.uint8, "u32": np.uint32, "u64": np.uint64}
FLOATS = {"f16": np.float16, "f32": np.float32, "f64": np.float64}
# Each is valid both in a spec and in Python, given numpy's names.
ANY_NUMBER = "a + b; a - b; a * b * a * b * a - 1; -a; abs(a); maximum(a, b); minimum(a + b, b)"
COMPARED = "a + 1 > b; a * b == 0; -a <= b; a != b"
INTEGER = (
    "a // (b | 1); a % (b | 1); (a + b) // 3; (a * b) % 8; (a - b) % 7; abs(a) // 2; ~a; a ^ b; "
    "(a - b) & 100; (a << 7) >> 3; (a + b) >> 1; a << (b & 7); (a % 4) * 100 // 3; a % 1 - b"
)
SIGNED = "a // -1; a // -3; a % -3; (a & b) // -1"
FLOAT = "a / b; a / 0; a / 3; a // b; a % b; sqrt(a); exp(a); log(a); sin(a); cos(a); tanh(a)"


def edges(dtype):
    if np.issubdtype(dtype, np.floating):
        limits = np.finfo(dtype)
        return [0, 1.5, -3, 709.5, 710, limits.max, limits.smallest_subnormal, -np.inf, np.nan]
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    near = [0, 1, -1, 2, low, low + 1, high, high - 1, high // 2 + 1, 2**30, -(2**30)]
    return sorted({value for value in near if low <= value <= high})


def run_each(name, dtype, expressions, a, b):
    """Each expression's values, computed one pair of scalars at a time."""
    outputs = {f"y{k}": expression for k, expression in enumerate(expressions)}
    spec = {"graphc": 1, "inputs": {"a": name, "b": name}, "outputs": outputs}
    session = graphc.compile(spec).session()
    runs = [session.run({"a": dtype(x), "b": dtype(y)}) for x, y in zip(a, b, strict=True)]
    return [np.array([run[label] for run in runs]) for label in outputs]


@pytest.mark.parametrize(("name", "dtype"), (INTEGERS | FLOATS).items())
def test_arithmetic(name, dtype):
    families = [ANY_NUMBER, COMPARED, FLOAT if name in FLOATS else INTEGER]
    expressions = "; ".join(families + [SIGNED] * name.startswith("i")).split("; ")
    a, b = np.array(list(itertools.product(edges(dtype), repeat=2)), dtype).T
    for text, found in zip(expressions, run_each(name, dtype, expressions, a, b), strict=True):
        with np.errstate(all="ignore"):
            expected = eval(text, vars(np) | {"a": a, "b": b})
            assert found.dtype == expected.dtype, text
            if found.dtype.kind == "f":
                np.testing.assert_allclose(found, expected, 2 * np.finfo(dtype).eps, err_msg=text)
            else:
                np.testing.assert_array_equal(found, expected, text)


@pytest.mark.parametrize(("name", "dtype"), INTEGERS.items())
def test_cast_of_a_sum_that_wrapped(name, dtype):
    targets = INTEGERS | {"f32": np.float32, "f64": np.float64, "bool": np.bool_}
    a, b = np.array(list(itertools.product(edges(dtype), repeat=2)), dtype).T
    results = run_each(name, dtype, [f"cast(a + b, {target})" for target in targets], a, b)
    for target, found in zip(targets.values(), results, strict=True):
        np.testing.assert_array_equal(found, (a + b).astype(target), strict=True)


def test_until_reads_the_carry_from_before_the_trip(configuration):
    loop = {"times": 9, "carry": {"k": "start"}, "until": "k >= 2", "next": {"k": "k + 1"}}
    spec = {"inputs": {"start": "i64"}, "nodes": {"run": {"loop": loop}}, "outputs": {"y": "run.k"}}
    assert configuration.load(spec).run({"start": 0})["y"] == 3
