"""A whole `graphc run` with an empty cache, beside a whole JAX script:
`python -m benchmarks.cold_start [--backend NAME]`."""

import argparse
import json
import os
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.cases import LOOPS, Workload
from benchmarks.processes import GRAPHC, cache_bytecode_in, run
from benchmarks.timing import Comparison, compare

ROUNDS = 5
WORKLOADS = ("collatz", "logistic", "nested", "rnn")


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


def measure(workload: Workload, backend: str, folder: Path) -> Comparison:
    ours, theirs = (partial(run, x) for x in checked_commands(workload, backend, folder))
    return compare(ours, theirs, ROUNDS, partial(empty_the_cache, folder))


def main() -> None:
    parser = argparse.ArgumentParser(description="Times a cold `graphc run` beside a JAX script.")
    parser.add_argument("--backend", default="native")
    backend = parser.parse_args().backend
    os.environ["JAX_PLATFORMS"] = "cpu"
    print(f"{'workload':<20}{'graphc run':>12}{'JAX script':>12}{'ratio':>8}")
    with tempfile.TemporaryDirectory() as folder:
        cache_bytecode_in(folder)
        for workload in LOOPS:
            if workload.name in WORKLOADS:
                ours, theirs, ratio = measure(workload, backend, Path(folder))
                print(f"{workload.name:<20}{ours:>10.2f} s{theirs:>10.2f} s{ratio:>8.2f}")


if __name__ == "__main__":
    main()
