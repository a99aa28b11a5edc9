"""Gradients and training beside `jax.jit`: `python -m benchmarks.training [WORKLOAD]...`."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

import graphc
from benchmarks.native import set_up, warm_up
from benchmarks.peers import training as peers
from benchmarks.turns import Side, take_turns

SPECS = Path(__file__).parent / "workloads"
ROW = "{:<15}{:<27}{:>10}{:>10}{:>8}{:>10}{:>14}  {}"


class Workload(NamedTuple):
    peer: Callable[..., Any]
    """The program in JAX, under the workload's name."""
    sizes: dict[str, dict[str, int]]
    """The spec's params, under a heading for the row."""
    forms: tuple[str, ...] = ()
    """Flags that give other ways to write it in JAX. The fastest way counts."""
    is_gradient: bool = True
    """Whether the spec's `backward` can be turned off, to leave the forward pass."""
    tolerance: float = 1e-4
    """For the length of a tensor's difference from JAX's, over the length of JAX's."""

    @property
    def name(self) -> str:
        return self.peer.__name__


LARGE_MLP = {"batch": 256, "features": 784, "width": 512}
WORKLOADS = (
    Workload(
        peers.mlp_training,
        {"200 steps of 32 x 64": {}, "10 steps of 256 x 512": {"steps": 10, **LARGE_MLP}},
        is_gradient=False,
        # Adam makes a whole step of the rounding in a gradient that is nearly zero.
        tolerance=1e-2,
    ),
    Workload(peers.mlp_gradient, {"32 x 64": {}, "256 x 512": LARGE_MLP}),
    Workload(
        peers.lstm_gradient,
        {
            "256 steps of 8 x 64": {},
            "64 steps of 32 x 256": {"steps": 64, "batch": 32, "features": 128, "width": 256},
        },
        forms=("hoist",),
    ),
)


def inputs_for(program: graphc.Program) -> dict[str, Any]:
    random, inputs = np.random.default_rng(0), {}
    for name, info in program.inputs.items():
        if name == "labels":
            inputs[name] = random.integers(*program.inputs["net.last.bias"].shape, size=info.shape)
        else:
            bound = info.shape[-1] ** -0.5 if name.startswith("net.") else 1
            inputs[name] = random.uniform(-bound, bound, info.shape).astype(np.float32)
    return inputs


def check(workload: Workload, outputs: Mapping[str, Any], in_jax: Any, source: str) -> None:
    loss, net = in_jax
    expected = {"out.loss": loss} | {f"out.net.{name}": value for name, value in net.items()}
    for name, value in expected.items():
        if outputs[name].shape != value.shape:
            raise SystemExit(f"{workload.name}: {name} has another shape in {source}")
        error = np.linalg.norm(outputs[name] - np.asarray(value)) / np.linalg.norm(value)
        if not error <= workload.tolerance:
            raise SystemExit(f"{workload.name}: {name} differs from {source} by {error:.1e}")


def fastest_in_jax(
    workload: Workload, inputs: Mapping[str, Any], outputs: Mapping[str, Any]
) -> tuple[Side, str]:
    """The fastest form and its name. Every form must give `outputs`."""
    net = {name.removeprefix("net."): x for name, x in inputs.items() if name.startswith("net.")}
    data = {name: x for name, x in inputs.items() if not name.startswith("net.")}
    arguments, sides = jax.device_put({"net": net, **data}), {}
    for form in ("", *workload.forms):
        function = jax.jit(partial(workload.peer, **({form: True} if form else {})))
        compiled = function.lower(**arguments).compile()
        result, sides[form] = warm_up(lambda run=compiled: jax.block_until_ready(run(**arguments)))
        check(workload, outputs, result, f"JAX {form}".strip())
    seconds = take_turns(sides, 3) if workload.forms else {"": 0.0}
    best = min(seconds, key=seconds.__getitem__)
    return sides[best], best


def measure(workload: Workload, size: str, backend: str, rounds: int) -> None:
    spec, params = SPECS / f"{workload.name}.yaml", workload.sizes[size]
    program = graphc.load(spec, params)
    inputs, sides = inputs_for(program), {}
    with ExitStack() as stack:
        session = stack.enter_context(program.session(backend))
        outputs, sides["ours"] = warm_up(partial(session.run, inputs))
        sides["jax"], form = fastest_in_jax(workload, inputs, outputs)
        if workload.is_gradient:
            forward = graphc.load(spec, {**params, "backward": False})
            session = stack.enter_context(forward.session(backend))
            alone, sides["forward"] = warm_up(partial(session.run, inputs))
            if not np.isclose(alone["out"], outputs["out.loss"], workload.tolerance):
                raise SystemExit(f"{workload.name}: the forward pass alone gives another loss")
        seconds = take_turns(sides, rounds)
    ours = seconds["ours"]
    cells = [f"{ours * 1e3:.3f}"]
    for other in (seconds["jax"], seconds.get("forward")):
        cells += [f"{other * 1e3:.3f}", f"{ours / other:.2f}"] if other else ["", ""]
    print(ROW.format(workload.name, size, *cells, form).rstrip(), flush=True)


def main() -> None:
    names = [workload.name for workload in WORKLOADS]
    options = set_up("Times gradients and training beside JAX.", names)

    print("Times are in ms, and sizes are batch x width.")
    print("The targets: a ratio to JAX of at most 1, and to the forward pass of at most 4.\n")
    headings = [options.backend, "JAX", "to JAX", "forward", "to forward", "JAX's form"]
    print(ROW.format("", "", *headings))
    for workload in WORKLOADS:
        for size in workload.sizes if workload.name in (options.workloads or names) else ():
            measure(workload, size, options.backend, options.rounds)


if __name__ == "__main__":
    main()
