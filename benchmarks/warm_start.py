"""A whole `graphc run` of a cached program, beside one with an empty cache and beside a whole JAX
script that has its own cache: `python -m benchmarks.warm_start [--backend NAME]`."""

import argparse
import os
import tempfile
from functools import partial
from pathlib import Path
from unittest import mock

from benchmarks.cases import LOOPS, Workload
from benchmarks.cold_start import ROUNDS, WORKLOADS, checked_commands, empty_the_cache
from benchmarks.processes import cache_bytecode_in, run
from benchmarks.timing import compare

ROW = "{:<14}{:>9}{:>9}{:>8}{:>13}{:>8}"


def measure(workload: Workload, backend: str, folder: Path) -> list[str]:
    command, script = checked_commands(workload, backend, folder)

    def run_cold() -> None:
        with mock.patch.dict(os.environ):
            empty_the_cache(folder)
            run(command)

    cold = compare(partial(run, command), run_cold, ROUNDS)
    jax = compare(partial(run, command), partial(run, script), ROUNDS)
    others = ((f"{other.theirs:.2f} s", f"{other.ratio:.2f}") for other in (cold, jax))
    return [f"{cold.ours:.2f} s", *(cell for pair in others for cell in pair)]


def main() -> None:
    parser = argparse.ArgumentParser(description="Times a warm `graphc run`.")
    parser.add_argument("--backend", default="native")
    backend = parser.parse_args().backend
    print(ROW.format("workload", "warm", "cold", "ratio", "JAX script", "ratio"))
    with tempfile.TemporaryDirectory() as folder:
        cache_bytecode_in(folder)
        os.environ.update(
            JAX_PLATFORMS="cpu",
            JAX_COMPILATION_CACHE_DIR=str(Path(folder, "jax")),
            JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0",
        )
        for workload in LOOPS:
            if workload.name in WORKLOADS:
                print(ROW.format(workload.name, *measure(workload, backend, Path(folder))))


if __name__ == "__main__":
    main()
