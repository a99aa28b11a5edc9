"""A back end beside JAX and ONNX Runtime: `python -m benchmarks.native [WORKLOAD]...`."""

import argparse
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import onnxruntime

import graphc
from benchmarks.cases import GROUPS, Case, Workload
from benchmarks.turns import SECONDS_A_SAMPLE, Side, sample, take_turns

ROUNDS = 9
ROW = "{:<20}{:<24}{:>11}{:>11}{:>14}{:>8}  {}"


def warm_up(work: Callable[[], Any]) -> tuple[Any, Side]:
    started = time.perf_counter()
    result = work()
    seconds = time.perf_counter() - started
    # A quick thing's first call is mostly the cost of being first.
    return result, Side(work, sample(work) if seconds < 10 * SECONDS_A_SAMPLE else seconds)


def fastest_in_jax(workload: Workload, case: Case) -> tuple[Any, Side, str]:
    """The result of the plain form, and the fastest form with its name."""
    inputs = jax.device_put(case.inputs | workload.peer_inputs())
    results, sides = {}, {}
    for form in ({}, *workload.forms):
        name = ", ".join(key if value is True else f"{key} {value}" for key, value in form.items())
        function = jax.jit(partial(workload.peer, **workload.peer_params(case), **form))
        compiled = function.lower(**inputs).compile()
        results[name], sides[name] = warm_up(lambda run=compiled: run(**inputs).block_until_ready())
        workload.check(results[name], results[""], f"the form `{name}`")
    seconds = take_turns(sides, 3) if workload.forms else {"": 0.0}
    best = min(seconds, key=seconds.__getitem__)
    return results[""], sides[best], best


def measure(workload: Workload, case: Case, backend: str, rounds: int) -> float:
    """Prints a row, and gives its ratio."""
    program = graphc.load(workload.spec, case.params)
    model = onnxruntime.InferenceSession(program.to_onnx().SerializeToString())
    with jax.enable_x64(workload.needs_x64), program.session(backend) as session:
        expected, in_jax, form = fastest_in_jax(workload, case)
        outputs, ours = warm_up(partial(session.run, case.inputs))
        workload.check(*outputs.values(), expected, backend)
        outputs, in_onnx = warm_up(partial(model.run, None, case.inputs))
        workload.check(*outputs, expected, "ONNX Runtime")
        seconds = take_turns({"ours": ours, "jax": in_jax, "onnx": in_onnx}, rounds)
    ratio = seconds["ours"] / min(seconds["jax"], seconds["onnx"])
    times = [f"{value * 1e3:.3f}" for value in seconds.values()]
    print(ROW.format(workload.name, case.size, *times, f"{ratio:.2f}", form).rstrip(), flush=True)
    return ratio


def set_up(description: str, names: list[str]) -> argparse.Namespace:
    """Reads the command line, and keeps JAX on the CPU."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(names))
    parser.add_argument("--backend", default="native")
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(names):
        parser.error(f"no workload is called {min(unknown)}; there are {', '.join(names)}")
    jax.config.update("jax_platforms", "cpu")
    return options


def main() -> None:
    names = [workload.name for group in GROUPS.values() for workload in group]
    options = set_up("Times a back end beside JAX and ONNX Runtime.", names)

    print("Times are in ms. The ratio is to the faster peer.")
    for heading, group in GROUPS.items():
        chosen = [workload for workload in group if workload.name in (options.workloads or names)]
        if not chosen:
            continue
        print()
        print(
            ROW.format(heading, "", options.backend, "JAX", "ONNX Runtime", "ratio", "JAX's form")
        )
        ratios = [
            measure(workload, workload.make_case(*size), options.backend, options.rounds)
            for workload in chosen
            for size in workload.sizes
        ]
        for label, summary in (("geometric mean", statistics.geometric_mean), ("worst", max)):
            print(ROW.format(label, *[""] * 4, f"{summary(ratios):.2f}", "").rstrip())


if __name__ == "__main__":
    main()
