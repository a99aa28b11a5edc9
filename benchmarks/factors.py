"""Orthogonal factors beside scipy and numpy: `python -m benchmarks.factors [FUNCTION]...`."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

import graphc
from benchmarks.native import set_up, warm_up
from benchmarks.turns import take_turns

SHAPES = [(1000, 6, 6), (200, 200)]
ROW = "{:<10}{:<18}{:>10}{:>10}{:>10}{:>10}{:>10}"


class Function(NamedTuple):
    results: str
    in_scipy: Callable[..., Any]
    in_numpy: Callable[..., Any]
    arguments: str = "a"
    """`h` is symmetric."""


def _numpy_lstsq(a: Any, b: Any) -> Any:
    """It takes no batches."""
    return [*map(_numpy_lstsq, a, b)] if a.ndim > 2 else np.linalg.lstsq(a, b)[0]


FUNCTIONS = {
    "qr": Function("q, r", partial(scipy.linalg.qr, mode="economic"), np.linalg.qr),
    "eigh": Function("w, v", scipy.linalg.eigh, np.linalg.eigh, "h"),
    "eigvalsh": Function("w", scipy.linalg.eigvalsh, np.linalg.eigvalsh, "h"),
    "svd": Function("u, s, vh", scipy.linalg.svd, np.linalg.svd),
    "svdvals": Function("s", scipy.linalg.svdvals, np.linalg.svdvals),
    "lstsq": Function("x", lambda a, b: scipy.linalg.lstsq(a, b)[0], _numpy_lstsq, "a, b"),
}


def measure(name: str, shape: tuple[int, ...], backend: str, rounds: int) -> None:
    function, random = FUNCTIONS[name], np.random.default_rng(0)
    a, b = random.normal(size=shape), random.normal(size=(*shape[:-1], 1))
    arrays = {"a": a, "h": a + a.mT, "b": b}
    inputs = {key: arrays[key] for key in function.arguments.split(", ")}
    spec = {
        "graphc": 1,
        "inputs": {key: f"f64{list(array.shape)}" for key, array in inputs.items()},
        "nodes": {function.results: f"{name}({function.arguments})"},
        "outputs": function.results.split(", "),
    }
    with graphc.compile(spec).session(backend) as session:
        found, ours = warm_up(partial(session.run, inputs))
        expected, in_scipy = warm_up(partial(function.in_scipy, *inputs.values()))
        _, in_numpy = warm_up(partial(function.in_numpy, *inputs.values()))
        # The signs of vectors are each library's own.
        for x, y in zip(found.values(), expected if len(found) > 1 else [expected], strict=True):
            np.testing.assert_allclose(np.abs(x), np.abs(y), rtol=1e-7, atol=1e-9)
        seconds = take_turns({"ours": ours, "scipy": in_scipy, "numpy": in_numpy}, rounds)
    times = [f"{value * 1e3:.3f}" for value in seconds.values()]
    ratios = [f"{seconds['ours'] / seconds[peer]:.2f}" for peer in ("scipy", "numpy")]
    print(ROW.format(name, f"f64{list(shape)}", *times, *ratios), flush=True)


def main() -> None:
    options = set_up("Times orthogonal factors beside scipy and numpy.", list(FUNCTIONS))
    print("Times are in ms.")
    print(ROW.format("", "", options.backend, "scipy", "numpy", "to scipy", "to numpy"))
    for name in options.workloads or FUNCTIONS:
        for shape in SHAPES:
            measure(name, shape, options.backend, options.rounds)


if __name__ == "__main__":
    main()
