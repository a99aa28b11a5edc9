"""Sizes at which kernels take another path than they do for the samples."""

import numpy as np
import pytest
from scipy import signal

from tests.schema.ops.checking import evaluate, sessions
from tests.schema.ops.sample import data


def test_conv_of_a_batch_that_goes_in_several_parts():
    """The patches of all five images would take 64 MB."""
    random = np.random.default_rng(0)
    x, w = random.normal(size=(5, 1, 600, 600)), random.normal(size=(1, 1, 3, 3))
    expected = [[signal.correlate2d(image, w[0, 0], "valid")] for [image] in x]
    np.testing.assert_allclose(evaluate("conv(x, w)", x=x, w=w), expected, atol=1e-12)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("step", [1, -1])
def test_last_of_many_repeated_indices_wins_in_any_memory_layout(order, step):
    def laid_out(array):
        return np.array(array[::step, ::step], order=order)[::step, ::step]

    i, v = data("u8", 150, 90).astype(np.int64), data("f32", 150, 90)
    inputs = {"x": np.zeros(9, np.float32), "i": laid_out(i), "v": laid_out(v)}
    last = dict(zip(i.flat, v.flat, strict=True))
    last_of_a_row = dict(zip(i[0], v[0], strict=True))
    outputs = {"all": "x.at[i].set(v)", "row": "x.at[i[0]].set(v[0])"}
    for session in sessions(outputs, inputs).values():
        found = session.run(inputs)
        assert dict(enumerate(found["all"])) == last
        assert dict(enumerate(found["row"])) == last_of_a_row
