"""Replicas on four devices. JAX counts those when it starts, so this is a process of its own."""

from unittest import mock

import jax
import numpy as np

import graphc
from tests.runtime.programs import refusal
from tests.runtime.replicas import programs
from tests.runtime.replicas.programs import FAIL, OTHER, SKIP, SPIN, STEP, TROUBLE
from tests.runtime.replicas.test_groups import OWN


def collectives():
    for replicas, device in (4, "cpu"), (6, "cpu"), (2, "cpu:3"):
        x = programs.uneven(replicas, replicas, 5)[..., : 1 + replicas // 2]
        program = programs.every_collective(replicas, x.shape[1:], ops=["sum", "mean"])
        with mock.patch("graphc_runtime.thresholds.MOST_GATHERED_BYTES", 200):
            found = program.run({"x": x}, "jax", device=device)
        programs.check_every_collective(found, x, ops=["sum", "mean"])
    own = graphc.loads(OWN)
    np.testing.assert_equal(own.run({}, "jax"), own.run({}, "numpy"))
    programs.check_groups("group_size=2, stride=2", "jax")


def training():
    whole, shared = programs.training_data()
    expected = programs.trained_weights("numpy", 1, whole)[1]
    with graphc.loads(programs.TRAINING, {"copies": 4, "rows": 2}).session("jax") as session:
        session.run(shared)
        assert {len(x.devices()) for x in jax.live_arrays() if x.shape == (4, 3, 4)} == {4}
        for name, rows in session.variables.items():
            np.testing.assert_allclose(rows, [expected[name]] * 4, 1e-12)


def failures(device):
    program = graphc.loads(TROUBLE)
    session, reference = program.session("jax", device=device), program.session("numpy")
    for modes in [STEP, SKIP, STEP, OTHER], [STEP, FAIL, SKIP, FAIL], [SPIN, STEP, FAIL, STEP]:
        found, expected = (
            refusal(graphc.RunError, each.run, {"mode": modes}) for each in (session, reference)
        )
        assert found == expected, found
    spin = {"mode": [STEP, STEP, SPIN, STEP]}
    assert refusal(graphc.RunError, lambda: session.run(spin, timeout=0.1)).code == "G0810"
    assert session.run({"mode": [STEP] * 4})["total"].tolist() == [4] * 4
    assert session.variables["count"].tolist() == [4] * 4


def function_on_shards():
    spec = {"graphc": 1, "inputs": {"x": "f32[2]"}, "outputs": {"y": "x * x[argmax(x)]"}}
    function, rows = graphc.compile(spec).to_jax(), jax.P("rows")
    mesh = jax.sharding.Mesh(jax.devices(), "rows")
    mapped = jax.shard_map(
        lambda x: function({"x": x})["y"], mesh=mesh, in_specs=rows, out_specs=rows
    )
    slopes = jax.jit(jax.grad(lambda x: mapped(x)[::2].sum()))(np.arange(8, dtype=np.float32))
    assert slopes.tolist() == [1, 0, 3, 2, 5, 4, 7, 6], slopes


if __name__ == "__main__":
    collectives()
    training()
    failures("cpu")
    failures(["cpu:1", jax.devices()[3]])
    function_on_shards()
    print("done")
