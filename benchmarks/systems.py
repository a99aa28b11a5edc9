"""Linear systems beside SciPy and numpy: `python -m benchmarks.systems [WORKLOAD]...`."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.linalg

import graphc
from benchmarks.native import set_up, warm_up
from benchmarks.turns import take_turns
from graphc_schema.types import Array

ROW = "{:<20}{:<24}{:>11}{:>11}{:>8}"


class Workload(NamedTuple):
    expression: str
    peer: Callable[[Array, Array], Array]
    shape: tuple[int, ...]
    is_definite: bool = False


WORKLOADS = {
    "solve": Workload("solve(a, b)", partial(scipy.linalg.solve, assume_a="gen"), (400, 400)),
    "cholesky": Workload(
        "cholesky(a)", lambda a, b: scipy.linalg.cholesky(a, lower=True), (400, 400), True
    ),
    "inv": Workload("inv(a)", lambda a, b: scipy.linalg.inv(a), (400, 400)),
    "expm": Workload("expm(a)", lambda a, b: scipy.linalg.expm(a), (400, 400)),
    # SciPy is slower than numpy on a batch.
    "many_solves": Workload("solve(a, b)", np.linalg.solve, (1000, 3, 3)),
}


def measure(name: str, workload: Workload, backend: str, rounds: int) -> None:
    random, n = np.random.default_rng(0), workload.shape[-1]
    a, b = random.normal(size=workload.shape) / np.sqrt(n), random.normal(size=n)
    inputs = {"a": a @ a.mT + np.eye(n) if workload.is_definite else a, "b": b}
    read = {name: x for name, x in inputs.items() if name == "a" or "b)" in workload.expression}
    types = {name: f"f64{list(x.shape)}" for name, x in read.items()}
    program = graphc.compile({"graphc": 1, "inputs": types, "outputs": {"y": workload.expression}})
    with program.session(backend) as session:
        outputs, ours = warm_up(partial(session.run, read))
        expected, theirs = warm_up(partial(workload.peer, *inputs.values()))
        np.testing.assert_allclose(outputs["y"], expected, rtol=1e-8, atol=1e-9)
        seconds = take_turns({"ours": ours, "theirs": theirs}, rounds)
    times = [f"{value * 1e3:.3f}" for value in seconds.values()]
    ratio = seconds["ours"] / seconds["theirs"]
    print(ROW.format(name, types["a"], *times, f"{ratio:.2f}"), flush=True)


def main() -> None:
    options = set_up("Times linear systems beside SciPy and numpy.", list(WORKLOADS))
    print("Times are in ms.")
    print(ROW.format("", "", options.backend, "peer", "ratio"))
    for name in options.workloads or WORKLOADS:
        measure(name, WORKLOADS[name], options.backend, options.rounds)


if __name__ == "__main__":
    main()
