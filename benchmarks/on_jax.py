"""The back end `jax` beside the same programs written in JAX:
`python -m benchmarks.on_jax [WORKLOAD]...`.

Both sides take numpy arrays and give numpy arrays, and keep their weights on the device.
"""

import statistics
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

import graphc
from benchmarks import training
from benchmarks.cases import GROUPS, SPECS, Workload
from benchmarks.fields import FIELDS
from benchmarks.native import set_up, warm_up
from benchmarks.networks import training_feeds
from benchmarks.peers import networks
from benchmarks.turns import take_turns

ROW = "{:<20}{:<28}{:>11}{:>11}{:>8}"


class Pair(NamedTuple):
    size: str
    ours: Callable[[], Any]
    theirs: Callable[[], Any]
    check: Callable[[Any, Any], None]
    needs_x64: bool = False


def on_host(function: Callable[..., Any], **inputs: Any) -> Callable[[], Any]:
    compiled = jax.jit(function)
    return lambda: jax.tree.map(np.asarray, compiled(**inputs))


def computations(workload: Workload) -> Iterator[Pair]:
    for size in workload.sizes:
        case = workload.make_case(*size)
        peer = partial(workload.peer, **workload.peer_params(case))
        with graphc.load(workload.spec, case.params).session("jax") as session:
            yield Pair(
                case.size,
                partial(session.run, case.inputs),
                on_host(peer, **case.inputs, **jax.device_put(workload.peer_inputs())),
                lambda outputs, expected: workload.check(*outputs.values(), expected, "jax"),
                workload.needs_x64,
            )


def gradients(workload: training.Workload) -> Iterator[Pair]:
    for size, params in workload.sizes.items():
        program = graphc.load(SPECS / f"{workload.name}.yaml", params)
        inputs = training.inputs_for(program)
        net = {name[4:]: x for name, x in inputs.items() if name.startswith("net.")}
        data = {name: x for name, x in inputs.items() if not name.startswith("net.")}
        with program.session("jax") as session:
            yield Pair(
                size,
                partial(session.run, inputs),
                on_host(workload.peer, net=net, **data),
                partial(training.check, workload, source="JAX"),
            )


def steps(name: str) -> Iterator[Pair]:
    feeds = training_feeds()[name]
    with graphc.load(SPECS / f"{name}_step.yaml").session("jax") as session:
        weights = {key[2:]: x for key, x in session.variables.items() if key.startswith("w.")}
        yield Pair(
            "a step of Adam",
            partial(session.run, feeds),
            networks.jax_step(getattr(networks, f"{name}_in_jax"), weights, feeds),
            lambda outputs, loss: np.testing.assert_allclose(outputs["loss"], loss, 1e-3),
        )


WORKLOADS = {
    **{x.name: partial(computations, x) for group in (*GROUPS.values(), FIELDS) for x in group},
    **{x.name: partial(gradients, x) for x in training.WORKLOADS},
    **{name: partial(steps, name) for name in ("cnn", "transformer")},
}


def measure(name: str, pair: Pair, rounds: int) -> float:
    """Prints a row, and gives its ratio."""
    with jax.enable_x64(pair.needs_x64):
        pair.check(pair.ours(), pair.theirs())
        sides = {"ours": warm_up(pair.ours)[1], "theirs": warm_up(pair.theirs)[1]}
        ours, theirs = take_turns(sides, rounds).values()
    cells = f"{ours * 1e3:.3f}", f"{theirs * 1e3:.3f}", f"{ours / theirs:.2f}"
    print(ROW.format(name, pair.size, *cells), flush=True)
    return ours / theirs


def main() -> None:
    options = set_up("Times the back end `jax` beside JAX.", list(WORKLOADS))
    print("Times are in ms. The target is a ratio of at most 1.1.\n")
    print(ROW.format("", "", "jax", "JAX", "ratio"))
    ratios = [
        measure(name, pair, options.rounds)
        for name in options.workloads or WORKLOADS
        for pair in WORKLOADS[name]()
    ]
    for label, summary in (("geometric mean", statistics.geometric_mean), ("worst", max)):
        print(ROW.format(label, *[""] * 3, f"{summary(ratios):.2f}"))


if __name__ == "__main__":
    main()
