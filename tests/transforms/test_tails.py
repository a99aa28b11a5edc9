"""The slopes of activations, far from zero."""

import numpy as np
import pytest
from scipy.special import expit

import graphc

BACKENDS = ["numpy", "interpreter", "native", "onnxruntime"]


def _bell(x):
    return expit(x) * expit(-x)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("dtype", "rtol"), [("f32", 1e-5), ("f64", 1e-12)])
def test_slopes_keep_their_digits_in_both_tails(backend, dtype, rtol):
    x = np.array([-40, -18, -3, -0.25, 0.5, 3, 18, 40])
    expected = {
        "softplus": (expit(x), _bell(x)),
        "sigmoid": (_bell(x), -_bell(x) * np.tanh(x / 2)),
        "tanh": (np.cosh(x) ** -2, -2 * np.tanh(x) * np.cosh(x) ** -2),
        "silu": (expit(x) + x * _bell(x), _bell(x) * (2 - x * np.tanh(x / 2))),
    }
    nodes = {f"{f}_1": f"grad(sum({f}(x)), x)" for f in expected}
    nodes |= {f"{f}_2": f"grad(sum({f}_1), x)" for f in expected}
    spec = {"graphc": 1, "inputs": {"x": f"{dtype}[8]"}, "nodes": nodes, "outputs": list(nodes)}
    found = graphc.compile(spec).run({"x": x}, backend)
    for name, slopes in expected.items():
        for order, slope in enumerate(slopes, 1):
            np.testing.assert_allclose(found[f"{name}_{order}"], slope, rtol, err_msg=name)
