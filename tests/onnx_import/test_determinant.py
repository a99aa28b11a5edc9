import numpy as np

from tests.onnx_import.models import assert_matches_runtime, node_model, random_feeds


def test_any_order_and_batch():
    model = node_model("Det", {"x": ("float32", ["batch", 2, "n", "n"])})
    sizes = [(2, 5), (1, 1), (3, 2)]
    assert_matches_runtime(model, *(random_feeds(model, batch=b, n=n) for b, n in sizes))


def test_matrices_that_need_pivoting_or_are_singular():
    matrices = [
        [[0, 1, 0], [0, 0, 1], [1, 0, 0]],
        [[1e-20, 1, 1], [1, 1, 0], [1, 0, 1]],
        [[0, 1, 2], [0, 3, 4], [0, 5, 7]],
        [[1, 2, 3], [2, 4, 6], [1, 0, 1]],
    ]
    model = node_model("Det", {"x": ("float32", [3, 3])}, opset=11)
    assert_matches_runtime(model, *({"x": np.float32(matrix)} for matrix in matrices))
