"""`erf` is a fitted formula in f32, so it and `gelu` are checked over their whole range."""

import numpy as np
import pytest
from scipy import special

from tests.schema.ops.checking import evaluate
from tests.schema.ops.sample import NUMPY

_EPS = float(np.finfo(np.float32).eps)


@pytest.fixture(scope="module")
def x():
    """Finite f32 values of every exponent and both signs, and densely where `erf` bends."""
    spread = np.arange(0, 0x7F800000, 4099, dtype=np.uint32).view(np.float32)
    return np.concatenate([spread, -spread, np.linspace(-8, 8, 400_001, dtype=np.float32)])


def test_erf_is_within_four_places(x):
    exact = special.erf(x.astype(np.float64))
    places = np.spacing(np.abs(exact).astype(np.float32))
    assert (np.abs(evaluate("erf(x)", x=x) - exact) / places).max() <= 4


def test_erf_reaches_one_and_never_passes_it(x):
    found = evaluate("erf(x)", x=x)
    assert np.abs(found).max() == 1
    np.testing.assert_array_equal(found[np.abs(x) > 4.5], np.sign(x[np.abs(x) > 4.5]))


@pytest.mark.parametrize("dtype", ["f16", "bf16"])
def test_erf_of_every_half_is_within_one_place(dtype):
    x = np.arange(0x7C00 if dtype == "f16" else 0x7F80, dtype=np.uint16).view(NUMPY[dtype])
    exact = special.erf(x.astype(np.float64)).astype(x.dtype)
    found = evaluate("erf(x)", x=x)
    assert np.abs(found.view(np.int16) - exact.view(np.int16)).max() <= 1


def test_gelu_is_close_and_vanishes_to_the_left(x):
    wide = x.astype(np.float64)
    found = evaluate("gelu(x)", x=x)
    error = np.abs(found - wide * special.ndtr(wide))
    assert (error <= 2 * _EPS * np.abs(wide) + 1e-44).all()
    assert not found[x < -6.5].any()
