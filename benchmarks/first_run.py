"""Prints the seconds that a build and its first run take, once all is imported, and saves the
result: `python -m benchmarks.first_run WORKLOAD jax|BACKEND OUTPUT.npy`."""

import gc
import sys
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import jax
import numpy as np

import graphc
from benchmarks.cases import LOOPS, OTHERS, Case, Workload

WORKLOADS = {workload.name: workload for workload in (*LOOPS, *OTHERS)}
_IMPORTED_LATE = (
    "graphc.api",
    "graphc.caching.builds",
    "graphc.compiler.queries.resolved",
    "graphc_runtime.choosing",
    "graphc_runtime.transforms.pipeline",
    "graphc_runtime.backends.numpy.program",
    "graphc_runtime.backends.native.backend",
    "graphc_runtime.backends.native.building",
)


def in_jax(workload: Workload, case: Case) -> Callable[[], Any]:
    jax.config.update("jax_enable_x64", workload.needs_x64)
    jax.devices()
    function = partial(workload.peer, **workload.peer_params(case))
    return lambda: jax.jit(function)(**case.inputs).block_until_ready()


def in_graphc(workload: Workload, case: Case, backend: str) -> Callable[[], Any]:
    for module in _IMPORTED_LATE:
        import_module(module)
    return lambda: graphc.load(workload.spec, case.params).run(case.inputs, backend)["out"]


def main(name: str, side: str, output: str) -> None:
    workload = WORKLOADS[name]
    case = workload.make_case(*workload.sizes[0])
    work = in_jax(workload, case) if side == "jax" else in_graphc(workload, case, side)
    # What the imports have left to collect would fall on either side by chance.
    gc.collect()
    started = time.perf_counter()
    result = work()
    print(time.perf_counter() - started)
    np.save(output, result)


if __name__ == "__main__":
    main(*sys.argv[1:])
