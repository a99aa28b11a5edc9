"""The standard library beside JAX and diffrax: `python -m benchmarks.composing [WORKLOAD]...`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import diffrax
import jax
import jax.numpy as jnp
import numpy as np

import graphc
from benchmarks.native import set_up, warm_up
from benchmarks.turns import take_turns

WORKLOADS = Path(__file__).with_name("workloads")
ROW = "{:<14}{:>10}{:>10}{:>8}  {}"


class Workload(NamedTuple):
    inputs: dict[str, Any]
    peers: dict[str, Callable[..., Any]]
    """The forms that a user of JAX might write. The fastest counts."""
    tolerance: float


def _kalman(gain_of: Callable[..., Any], zs: Any, a: Any, h: Any, q: Any, r: Any) -> Any:
    def step(state: Any, z: Any) -> Any:
        x, p = a @ state[0], a @ state[1] @ a.T + q
        seen = h @ p
        gain = gain_of(seen @ h.T + r, seen).T
        x = x + gain @ (z - h @ x)
        return (x, p - gain @ seen), x

    return jax.lax.scan(step, (jnp.zeros(6), jnp.eye(6)), zs)[1]


def kalman() -> Workload:
    inputs = {
        "zs": np.random.default_rng(0).normal(size=(10_000, 3)).cumsum(axis=0),
        "a": np.eye(6) + 0.1 * np.eye(6, k=3),
        "h": np.eye(3, 6),
        "q": 0.01 * np.eye(6),
        "r": 0.5 * np.eye(3),
    }
    solvers = {
        "solve": jnp.linalg.solve,
        "cholesky": partial(jax.scipy.linalg.solve, assume_a="pos"),
    }
    return Workload(inputs, {name: partial(_kalman, by) for name, by in solvers.items()}, 1e-9)


def _van_der_pol(adjoint: Any, starts: Any, dampings: Any) -> Any:
    def slope(t: Any, y: Any, mu: Any) -> Any:
        return jnp.stack([y[1], mu * (1 - y[0] * y[0]) * y[1] - y[0]])

    def end_of(start: Any, mu: Any) -> Any:
        control = diffrax.PIDController(rtol=1e-6, atol=1e-9)
        problem = diffrax.ODETerm(slope), diffrax.Dopri5(), 0.0, 10.0, None, start, mu
        return diffrax.diffeqsolve(*problem, stepsize_controller=control, adjoint=adjoint).ys[-1]

    return jax.vmap(end_of)(starts, dampings)


def van_der_pol() -> Workload:
    random = np.random.default_rng(0)
    inputs = {"starts": random.uniform(1, 2, (1000, 2)), "dampings": random.uniform(0.5, 3, 1000)}
    adjoints = {"default": diffrax.RecursiveCheckpointAdjoint(), "forward": diffrax.ForwardMode()}
    peers = {f"diffrax, {name}": partial(_van_der_pol, each) for name, each in adjoints.items()}
    return Workload(inputs, peers, 1e-3)


def measure(name: str, workload: Workload, backend: str, rounds: int) -> None:
    on_device, sides = jax.device_put(workload.inputs), {}
    with graphc.load(WORKLOADS / f"{name}.yaml").session(backend) as session:
        outputs, sides["ours"] = warm_up(partial(session.run, workload.inputs))
        for form, peer in workload.peers.items():
            compiled = jax.jit(peer).lower(**on_device).compile()
            found, sides[form] = warm_up(lambda run=compiled: run(**on_device).block_until_ready())
            np.testing.assert_allclose(*outputs.values(), found, *[workload.tolerance] * 2)
        seconds = take_turns(sides, rounds)
    ours, best = seconds["ours"], min(workload.peers, key=seconds.__getitem__)
    times = (f"{value * 1e3:.2f}" for value in (ours, seconds[best]))
    print(ROW.format(name, *times, f"{ours / seconds[best]:.2f}", best), flush=True)


def main() -> None:
    makers = {make.__name__: make for make in (kalman, van_der_pol)}
    options = set_up("Times the standard library beside JAX and diffrax.", list(makers))
    print(ROW.format("ms", options.backend, "JAX", "ratio", "JAX's form"))
    with jax.enable_x64():
        for name in options.workloads or makers:
            measure(name, makers[name](), options.backend, options.rounds)


if __name__ == "__main__":
    main()
