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
@pytest.mark.sampled(2)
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


@pytest.mark.parametrize("backend", ["numpy", "onnxruntime", "native"])
@pytest.mark.parametrize("bound", ["", "times: 100000000,", "times: k,"])
def test_each_row_of_a_vmap_keeps_the_trips_that_it_made(bound, backend):
    text = f"""
    graphs:
      slope:
        inputs: [v, k]
        nodes: {{run: {{loop: {{{bound} carry: {{w: v}}, while: w < 50, next: {{w: w * v}}}}}}}}
        outputs: {{d: "grad(run.w, v)"}}"""
    program = program_of(text, y="vmap(slope, x, arange(n) + k)")
    x = np.array([1.5, 60, 8, 1.01])
    powers = np.ceil(np.log(50) / np.log(x))
    found = program.run({"x": x, "k": 1000}, backend)["y"]
    np.testing.assert_allclose(found, powers * x ** (powers - 1))
