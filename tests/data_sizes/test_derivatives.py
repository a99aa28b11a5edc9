"""Derivatives through sizes that data decides, beside finite differences of numpy."""

import numpy as np
import pytest

from tests.data_sizes.programs import FEEDS, PROGRAMS, program_of

DERIVATIVES = {
    "slope": "grad(sum(sin(y)), x)",
    "along": "jvp(sum(sin(y)), x, cos(x))",
    "curve": "hessian(sum(sin(y)), x)",
    "twice": "grad(sum(grad(sum(sin(y)), x)), x)",
}


def differences(function, x, step):
    return np.array([function(x + e) - function(x - e) for e in step * np.eye(len(x))]) / (2 * step)


@pytest.mark.parametrize(
    "backend", ["numpy", "onnxruntime", pytest.param("native", marks=pytest.mark.slow)]
)
@pytest.mark.parametrize("name", PROGRAMS)
def test_derivatives(name, backend):
    text, reference = PROGRAMS[name]
    wanted = DERIVATIVES if backend == "numpy" else {"slope": DERIVATIVES["slope"]}
    session = program_of(text, **wanted).session(backend)
    for feeds in FEEDS[:5]:

        def slope(x, k=feeds["k"]):
            return differences(lambda x: np.sin(reference(x, k)).sum(), x, 1e-5)

        x = feeds["x"]
        curve = differences(slope, x, 1e-4).reshape(len(x), len(x)) if backend == "numpy" else x
        expected = {"slope": slope(x), "along": slope(x) @ np.cos(x), "curve": curve}
        for label, found in session.run(feeds).items():
            np.testing.assert_allclose(found, expected.get(label, curve.sum(0)), 1e-3, 1e-4)
