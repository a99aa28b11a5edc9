"""The vector functions of generated C, against numpy and scipy in a higher precision."""

import platform

import numpy as np
import pytest

from benchmarks.accuracy import DTYPES, FUNCTIONS, Library, reference, samples, ulps

ROUNDED_ONCE = {"sqrt", "floor", "ceil", "round"}
BOUNDS = {"exp": 2.5, "expm1": 2.5, "log": 1, "log1p": 1, "sin": 2, "cos": 2, "tanh": 3}
BOUNDS["erf"] = 3.3  # 2.9 with a fused multiply-add
NATIVE = ("-march=native",) if platform.machine() == "x86_64" else ()
BUILDS = {
    "16": (16, True, NATIVE),
    "32": (32, True, NATIVE),
    "64": (64, True, NATIVE),
    "oldest-cpu-unfused": (16, False, ()),
}


@pytest.fixture(scope="module", params=BUILDS)
def library(request, tmp_path_factory):
    return Library(tmp_path_factory.mktemp("functions"), *BUILDS[request.param])


def special_values(dtype):
    """Both signs of each place where a function or its method changes, and their neighbours."""
    info = np.finfo(DTYPES[dtype])
    extremes = [info.smallest_subnormal, info.tiny, info.max]
    whole = 2.0**info.nmant
    places = [0, *extremes, *np.log(extremes), np.log(info.smallest_subnormal) - np.log(2)]
    places += [2.0**-60, info.eps, 0.5, 0.5**0.5, 1, 2**0.5, 1.5, 2.5, 4, 9.25, 20, 40, 89, 710]
    places += [176, 1418, 1e4, 2**20, 1e30, whole / 2 + 0.5, whole - 0.5, whole, whole + 1]
    x = np.array([*places, np.inf, np.nan], info.dtype)
    with np.errstate(over="ignore"):
        x = np.concatenate([x, np.nextafter(x, np.inf), np.nextafter(x, -np.inf)])
    return np.concatenate([x, -x])


def every_f32(low, high):
    return np.arange(*np.float32([low, high]).view("u4"), dtype="u4").view("f4")


@pytest.mark.parametrize(("name", "dtype"), FUNCTIONS)
def test_error_is_within_its_bound(library, name, dtype):
    x = np.concatenate([special_values(dtype), samples(dtype, 10_000)])
    got = library(name, dtype, x)
    if name in ROUNDED_ONCE:
        with np.errstate(invalid="ignore"):
            np.testing.assert_array_equal(got, getattr(np, name)(x))
        return
    exact = reference(name, dtype, x)
    errors = ulps(got, exact)
    slack = exact.itemsize == got.itemsize  # where long double is double, the reference errs too
    assert errors.max() <= BOUNDS[name] + slack, f"at {x[errors.argmax()]!r}"


@pytest.mark.parametrize(("name", "dtype"), FUNCTIONS)
def test_signs_zeros_and_limits_are_exact(library, name, dtype):
    x = special_values(dtype)
    got, exact = library(name, dtype, x), reference(name, dtype, x)
    number = ~np.isnan(exact)
    np.testing.assert_array_equal(np.signbit(got[number]), np.signbit(exact[number]))
    known = (x == 0) | ~np.isfinite(x) | (exact == 0)
    np.testing.assert_array_equal(got[known], exact[known])


@pytest.mark.parametrize(("name", "dtype"), [f for f in FUNCTIONS if f[0] in ("tanh", "erf")])
def test_is_odd_and_bounded(library, name, dtype):
    x = samples(dtype, 10_000)
    got = library(name, dtype, x)
    np.testing.assert_array_equal(library(name, dtype, -x), -got)
    assert np.nanmax(abs(got)) == 1


@pytest.mark.parametrize(("name", "near", "reached"), [("tanh", 7, 9.25), ("erf", 3, 4)])
def test_saturates_at_exactly_one(library, name, near, reached):
    assert library(name, "f32", every_f32(near, reached)).max() <= 1
    assert (library(name, "f32", every_f32(reached, reached + 0.5)) == 1).all()


@pytest.mark.parametrize("dtype", DTYPES)
def test_masked_scores_give_zero_without_underflow(library, dtype):
    x = np.array([-np.inf, np.finfo(DTYPES[dtype]).min, -3.4e38, -1e9, -1e4] * 16, DTYPES[dtype])
    libm = library.library
    libm.feclearexcept(-1)
    got = library("exp", dtype, x)
    underflow = 0x10 if platform.machine() == "x86_64" else 0x08  # FE_UNDERFLOW
    assert not libm.fetestexcept(underflow)
    assert not got.any()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", ["sin", "cos"])
def test_a_huge_angle_leaves_the_other_lanes_alone(library, name, dtype):
    x = np.linspace(-50, 50, 4096, dtype=DTYPES[dtype])
    mixed = x.copy()
    mixed[::2] = 1e30
    np.testing.assert_array_equal(library(name, dtype, mixed)[1::2], library(name, dtype, x)[1::2])
