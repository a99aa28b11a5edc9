"""The generator against published vectors, and the distributions against their statistics."""

import math

import numpy as np
import pytest
from scipy import stats

from graphc_runtime.semantics.kernels.randomness import threefry as kernel
from tests.schema.ops import threefry
from tests.schema.ops.checking import evaluate
from tests.schema.ops.sample import FLOATS

# The key, the counter and the result: Random123's known answers for Threefry-2x32 with 20 rounds.
_VECTORS = [
    ((0, 0), (0, 0), (0x6B200159, 0x99BA4EFE)),
    ((0xFFFFFFFF, 0xFFFFFFFF), (0xFFFFFFFF, 0xFFFFFFFF), (0x1CB996FC, 0xBB002BE7)),
    ((0x13198A2E, 0x03707344), (0x243F6A88, 0x85A308D3), (0xC4923A9C, 0x483DF7A0)),
]
_COUNT = 100_000
_FIVE_SIGMA = 5 / math.sqrt(_COUNT)


@pytest.mark.parametrize(("key", "counter", "answer"), _VECTORS)
def test_known_answers(key, counter, answer):
    assert threefry.encrypt(key, counter) == answer
    assert kernel(key, *counter) == answer
    words = kernel(key, *(np.array([word], np.uint32) for word in counter))
    assert tuple(word.item() for word in words) == answer


def test_empty_seed_gives_the_known_answer_of_the_zero_key():
    found = evaluate("random_uniform(seed, [2])", seed=np.zeros(0, np.int64))
    assert found.tolist() == [0x6B2001 / 2**24, 0x99BA4E / 2**24]


def test_long_draw_counts_on_from_chunk_to_chunk():
    found = evaluate("random_uniform(7, [70001])")
    np.testing.assert_array_equal(found, threefry.uniform(7, [70001]))


@pytest.mark.parametrize("dtype", FLOATS)
def test_uniform_fills_the_unit_interval_and_excludes_one(dtype):
    x = evaluate(f"random_uniform(1, [{_COUNT}], {dtype})").astype(np.float64)
    assert 0 <= x.min() < 0.01 and 0.99 < x.max() < 1
    assert stats.chisquare(np.histogram(x, 64, (0, 1))[0]).pvalue > 1e-4
    assert abs(np.corrcoef(x[1:], x[:-1])[0, 1]) < _FIVE_SIGMA


@pytest.mark.parametrize("dtype", FLOATS)
def test_normal_has_the_normal_moments(dtype):
    x = evaluate(f"random_normal(2, [{_COUNT}], {dtype})").astype(np.float64)
    for power, moment, variance in ((1, 0, 1), (2, 1, 2), (3, 0, 15), (4, 3, 96)):
        assert abs(np.mean(x**power) - moment) < _FIVE_SIGMA * math.sqrt(variance)
    assert stats.kstest(x, "norm").pvalue > 1e-4


def test_neighbouring_seeds_are_uncorrelated():
    seeds = ["0", "1", "[0, 0]", "[0, 1]", "[1, 0]", "2 ** 32", "-1"]
    draws = [evaluate(f"random_uniform({seed}, [{_COUNT}])") for seed in seeds]
    assert np.abs(np.corrcoef(draws) - np.eye(len(seeds))).max() < _FIVE_SIGMA


def test_dropout_drops_its_rate_and_keeps_the_mean():
    y = evaluate("dropout(x, 3, 0.2)", x=np.ones(_COUNT, np.float32))
    assert set(y.tolist()) == {0, 1.25}
    assert abs(np.mean(y == 0) - 0.2) < _FIVE_SIGMA * math.sqrt(0.2 * 0.8)
