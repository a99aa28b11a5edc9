"""`cross_entropy` on a batch with padding."""

import numpy as np
import pytest
from scipy.special import log_softmax, softmax

import graphc

BACKENDS = ["numpy", "interpreter", "native", "onnxruntime"]
LOGITS = np.random.default_rng(0).normal(size=(3, 200))


def _loss(arguments, labels="i64"):
    return graphc.compile(
        {
            "graphc": 1,
            "inputs": {"logits": "f32[3, 200]", "labels": f"{labels}[3]"},
            "nodes": {"loss": f"cross_entropy(logits, labels{arguments})"},
            "outputs": {"loss": "loss", "slope": "grad(loss, logits)"},
        }
    )


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("ignore", "dtype"), [(-100, "i64"), (255, "u8"), (0, "i32")])
def test_ignored_rows_count_for_nothing(backend, ignore, dtype):
    logits = LOGITS.copy()
    logits[1] = np.nan
    feeds = {"logits": logits, "labels": [5, ignore, 7]}
    found = _loss(f", ignore={ignore}", dtype).run(feeds, backend)
    slope = softmax(LOGITS, axis=1) - np.eye(200)[[5, 0, 7]]
    slope[1] = 0
    np.testing.assert_allclose(found["loss"], -log_softmax(LOGITS, 1)[[0, 2], [5, 7]].mean(), 1e-6)
    np.testing.assert_allclose(found["slope"], slope / 2, 1e-5)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("arguments", ["", ", ignore=-1"])
def test_a_negative_label_stops_the_run(backend, arguments):
    with pytest.raises(graphc.RunError, match="ignore=-100") as caught:
        _loss(arguments).run({"logits": LOGITS, "labels": [5, -100, 7]}, backend)
    assert [found.code for found in caught.value.diagnostics] == ["G0806"]
