"""Starts with an empty cache, beside JAX: `python -m benchmarks.cold_start [PART]...`.

The part `commands` times a whole `graphc run` beside a whole JAX script, `builds` a build and its
first run beside `jax.jit`'s, and `chains` the builds of long programs.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

import graphc
from benchmarks.cases import LOOPS, OTHERS, Workload
from benchmarks.processes import GRAPHC, cache_bytecode_in, run
from benchmarks.timing import compare

ROUNDS = 5
WORKLOADS = ("collatz", "logistic", "nested", "rnn")
CHAINS = ("f16", 400), ("f32", 5_000), ("f32", 10_000), ("f32", 20_000)
ROW = "{:<20}{:>10.3f} s{:>10.3f} s{:>8.2f}"


def checked_commands(workload: Workload, backend: str, folder: Path) -> tuple[list[str], list[str]]:
    """Ours and the JAX script, each of which has run once."""
    case = workload.make_case(*workload.sizes[0])
    inputs, our_output, their_output = (str(folder / f"{name}.npz") for name in ("in", "a", "b"))
    np.savez(inputs, **case.inputs)
    command = [GRAPHC, "run", str(workload.spec), "--backend", backend, "-o", our_output]
    for name, value in case.inputs.items():
        np.save(folder / f"{name}.npy", value)
        command += ["-i", f"{name}={folder / name}.npy"]
    script = [sys.executable, "-m", "benchmarks.peers.script", workload.name]
    script += [json.dumps(workload.peer_params(case)), inputs, their_output]
    empty_the_cache(folder)
    run(command)
    run(script)
    workload.check(np.load(our_output)["out"], np.load(their_output)["out"], backend)
    return command, script


def empty_the_cache(folder: Path) -> None:
    os.environ["GRAPHC_CACHE_DIR"] = tempfile.mkdtemp(dir=folder)


def time_commands(backend: str, rounds: int, folder: Path) -> None:
    print(f"{'workload':<20}{'graphc run':>12}{'JAX script':>12}{'ratio':>8}")
    for workload in LOOPS:
        if workload.name in WORKLOADS:
            ours, theirs = (partial(run, x) for x in checked_commands(workload, backend, folder))
            found = compare(ours, theirs, rounds, partial(empty_the_cache, folder))
            print(ROW.format(workload.name, *found))


def first_run(name: str, side: str, folder: Path) -> float:
    """In a process of its own, which has no library loaded."""
    empty_the_cache(folder)
    command = [sys.executable, "-m", "benchmarks.first_run", name, side, folder / f"{side}.npy"]
    return float(subprocess.check_output(command))


def time_builds(backend: str, rounds: int, folder: Path) -> None:
    print(f"{'workload':<20}{backend:>12}{'jax.jit':>12}{'ratio':>8}")
    ratios = []
    for workload in (*LOOPS, *OTHERS):
        pairs = [
            [first_run(workload.name, x, folder) for x in (backend, "jax")] for _ in range(rounds)
        ]
        workload.check(np.load(folder / f"{backend}.npy"), np.load(folder / "jax.npy"), backend)
        ours, theirs = map(statistics.median, zip(*pairs, strict=True))
        ratios.append(ours / theirs)
        print(ROW.format(workload.name, ours, theirs, ratios[-1]), flush=True)
    print(f"{'geometric mean':<44}{statistics.geometric_mean(ratios):>8.2f}")


def time_chains(backend: str, rounds: int, folder: Path) -> None:
    """Once each. Every node is read twice, so that none is fused away."""
    print(f"{'nodes':<20}{'compile':>12}{'session':>12}")
    for dtype, length in CHAINS:
        empty_the_cache(folder)
        nodes = {f"v{n}": f"v{n - 1} * -0.5 - v{max(0, n - 2)}" for n in range(1, length + 1)}
        spec = {"graphc": 1, "inputs": {"v0": dtype}, "nodes": nodes, "outputs": [f"v{length}"]}
        started = time.perf_counter()
        program = graphc.compile(spec)
        compiled = time.perf_counter()
        session = program.session(backend)
        seconds = compiled - started, time.perf_counter() - compiled
        np.testing.assert_equal(session.run({"v0": 3}), program.run({"v0": 3}, "interpreter"))
        print(f"{f'{length:,} of {dtype}':<20}{seconds[0]:>10.2f} s{seconds[1]:>10.2f} s")


PARTS = {"commands": time_commands, "builds": time_builds, "chains": time_chains}


def main() -> None:
    parser = argparse.ArgumentParser(description="Times starts with an empty cache.")
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--backend", default="native")
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no part is called {min(unknown)}; there are {', '.join(PARTS)}")
    os.environ["JAX_PLATFORMS"] = "cpu"
    with tempfile.TemporaryDirectory() as folder:
        cache_bytecode_in(folder)
        for part in options.parts or PARTS:
            PARTS[part](options.backend, options.rounds, Path(folder))


if __name__ == "__main__":
    main()
