"""The optimisers in narrow dtypes."""

import numpy as np
import pytest
from safetensors.numpy import save_file

import graphc
from graphc_schema.types import DType

OPTIM = {"graphc": 1, "imports": {"optim": "std:optim"}}


@pytest.mark.parametrize("dtype", ["f16", "bf16"])
def test_adam_takes_whole_steps_in_half_precision(dtype):
    """Under a constant gradient, each step of Adam is the learning rate."""
    loop = {
        "times": 3000,
        "carry": {"state": "optim.adam_init(g)", "moved": "g"},
        "nodes": {"new": "optim.adam(zeros_like(g), g, state, 0.125)"},
        "next": {"state": "new.state", "moved": "new.weights"},
    }
    spec = OPTIM | {"inputs": {"g": f"{dtype}[4]"}, "nodes": {"run": {"loop": loop}}}
    found = graphc.compile(spec | {"outputs": {"y": "run.moved"}}).run({"g": [0, 1e-4, 1, -300]})
    assert found["y"].dtype == DType.parse(dtype).numpy
    np.testing.assert_allclose(np.float64(found["y"]), [0, -0.125, -0.125, 0.125], rtol=2e-3)


def test_clipping_by_a_factor_that_f16_cannot_hold():
    outputs = {"y": "optim.clip_by_global_norm(g, 0.001)"}
    found = graphc.compile(OPTIM | {"inputs": {"g": "f16[2]"}, "outputs": outputs})
    np.testing.assert_allclose(found.run({"g": [30000, 40000]})["y"], [6e-4, 8e-4], rtol=1e-3)


def test_a_state_with_moments_in_f16_still_opens(tmp_path):
    stored = {"w": np.float16([1]), "adam.m": np.float16([0.1]), "adam.v": np.float16([0.2])}
    save_file(stored | {"adam.step": np.array(3, np.int32)}, tmp_path / "state")
    variables = {"w": {"type": "f16[1]", "value": 0}, "adam": "optim.adam_init(w)"}
    session = graphc.compile(OPTIM | {"variables": variables, "outputs": ["w"]}).session()
    session.load_state(tmp_path / "state")
    np.testing.assert_array_equal(
        session.variables["adam.v"], np.float32(stored["adam.v"]), strict=True
    )
