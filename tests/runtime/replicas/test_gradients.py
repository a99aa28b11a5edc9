"""Through collectives, each replica gets the gradient of the sum of all the losses."""

import numpy as np
import pytest

from tests.runtime.replicas.programs import UFUNCS, program, trained_weights, training_data

INPUTS = {"x": "f64[6]", "c": "f64"}
LOOP = {
    "times": 3,
    "carry": {"h": "x"},
    "next": {"h": 'tanh(h * c + all_reduce(h * x, op="mean"))'},
}
VALUES = [
    "all_gather(x)",
    *(f'{name}(x, op="{op}")' for name in ("all_reduce", "reduce_scatter") for op in UFUNCS),
    "looped.h",
    "all_reduce(x * x) if all_reduce(c) > 0 else x",
    'grad(sum(sin(c * all_reduce(x, op="prod"))) + sum(all_gather(x * c) ** 3), x)',
]


@pytest.mark.parametrize("value", VALUES)
def test_against_finite_differences(value):
    nodes = {"looped": {"loop": LOOP}, "loss": f"sum(sin(c * ({value})))"}
    session = program(3, INPUTS, {"l": "loss", "g": "grad(loss, x)"}, nodes=nodes).session()
    x, c = np.random.default_rng(0).normal(size=(3, 6)) / 2, [0.5, -0.3, 0.9]
    x[1, 2] = 0

    def total(x):
        return session.run({"x": x, "c": c})["l"].sum()

    steps = 1e-6 * np.eye(x.size).reshape(-1, *x.shape)
    expected = np.reshape([(total(x + step) - total(x - step)) / 2e-6 for step in steps], x.shape)
    np.testing.assert_allclose(session.run({"x": x, "c": c})["g"], expected, rtol=1e-6, atol=1e-7)


def test_ties_share_equally():
    built = program(3, {"x": "f64"}, {"g": 'grad(all_reduce(x, op="max"), x)'})
    assert built.run({"x": [2, 1, 2]})["g"].tolist() == [1.5, 0, 1.5]


@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_four_replicas_train_as_one_with_four_times_the_batch(backend):
    whole, shared = training_data()
    first, alone = trained_weights(backend, 1, whole)
    _, together = trained_weights(backend, 4, shared)
    hidden, last = first["before.hidden"], first["before.last"]
    for x, y in zip(whole["x"], whole["y"], strict=True):
        h = np.tanh(x @ hidden)
        d = 2 * (h @ last - y) / y.size
        hidden, last = hidden - 0.1 * x.T @ (d @ last.T * (1 - h * h)), last - 0.1 * h.T @ d
    for name, expected in {"net.hidden": hidden, "net.last": last}.items():
        np.testing.assert_allclose(alone[name], expected, rtol=1e-11)
        np.testing.assert_allclose(together[name][0], expected, rtol=1e-11)
        assert (together[name] == together[name][0]).all()
