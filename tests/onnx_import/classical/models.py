"""Models of one node of `ai.onnx.ml`."""

import numpy as np
import onnx

from tests.onnx_import.models import assert_matches_runtime, node_model, random_feeds

TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]
ROWS = {"x": ("float32", ["batch", 4])}


def ml_model(op, inputs=ROWS, version=3, **attributes):
    model = node_model(op, inputs, domain="ai.onnx.ml", **attributes)
    model.opset_import.append(onnx.helper.make_opsetid("ai.onnx.ml", version))
    return model


def numbers(count, seed=0):
    return np.random.default_rng(seed).normal(size=count).tolist()


def assert_matches_at_two_sizes(model, **options):
    feeds = [random_feeds(model, batch=1), random_feeds(model, batch=40)]
    assert_matches_runtime(model, *feeds, **options)


def tensor(values, dtype):
    return onnx.numpy_helper.from_array(np.array(values, dtype))
