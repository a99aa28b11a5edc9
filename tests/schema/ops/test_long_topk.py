"""On a long axis, `topk` selects before it sorts."""

import math

import numpy as np
import pytest

import graphc


def row_of(kind, rng):
    row = rng.normal(size=64).astype(np.float32)
    if kind == "ties":
        return np.round(row)
    row[rng.choice(64, {"distinct": 0, "a few NaN": 2, "mostly NaN": 62}[kind], replace=False)] = (
        np.nan
    )
    return row


@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.parametrize("kind", ["distinct", "ties", "a few NaN", "mostly NaN"])
def test_it_agrees_with_a_stable_sort(kind, largest):
    rng = np.random.default_rng(0)
    x = np.stack([row_of(kind, rng) for _ in range(6)]).reshape(2, 3, 64).transpose(0, 2, 1)
    outputs = {"top": f"topk(x, 4, axis=1, largest={largest})"}
    found = graphc.compile({"graphc": 1, "inputs": {"x": "f32[2, 64, 3]"}, "outputs": outputs}).run(
        {"x": x}
    )
    for first, last in np.ndindex(2, 3):
        row = x[first, :, last]
        keys = [math.inf if math.isnan(value) else value for value in row]
        expected = sorted(range(64), key=keys.__getitem__, reverse=largest)[:4]
        assert found["top.indices"][first, :, last].tolist() == expected
        np.testing.assert_array_equal(found["top.values"][first, :, last], row[expected])
