"""Native code for open sizes beside the pinned build: `python -m benchmarks.sizes [WORKLOAD]...`.

Each param that is a dimension of a workload's inputs becomes a size, with no bounds but those
that the spec needs.
"""

import os
import statistics
import tempfile
from collections.abc import Callable
from functools import partial

import yaml

import graphc
from benchmarks.cases import GROUPS, Workload
from benchmarks.native import set_up, warm_up
from benchmarks.turns import take_turns

ROW = "{:<20}{:<24}{:>11}{:>11}{:>8}{:>14}{:>14}"
BOUNDS = {("distilgpt2", "n"): {"max": 1000}}


def sizes_of(workload: Workload) -> list[str]:
    ir = graphc.load(workload.spec).ir
    params = (name for names in ir.sizing_params.values() for name in names if name)
    return [*dict.fromkeys([*ir.sizes, *params])]


def opened(workload: Workload, sizes: list[str], params: dict[str, int]) -> graphc.Program:
    spec = yaml.safe_load(workload.spec.read_text(encoding="utf-8"))
    spec.pop("tests", None)
    kept = {name: value for name, value in spec["params"].items() if name not in sizes}
    bounds = {name: BOUNDS.get((workload.name, name), {}) for name in sizes}
    return graphc.compile({"sizes": bounds} | spec | {"params": kept}, params)


def built(program: Callable[[], graphc.Program], backend: str) -> tuple[graphc.Session, float]:
    """A session, and the seconds of CPU that the C compiler took for it."""
    loaded, before = program(), os.times()
    session = loaded.session(backend)
    return session, sum(os.times()[2:4]) - sum(before[2:4])


def measure(workload: Workload, sizes: list[str], backend: str, rounds: int) -> list[float]:
    """Prints a row for each case, and gives their ratios."""
    ratios = []
    for case in (workload.make_case(*size) for size in workload.sizes):
        params = {name: value for name, value in case.params.items() if name not in sizes}
        builds = {
            "open": built(partial(opened, workload, sizes, params), backend),
            "pinned": built(partial(graphc.load, workload.spec, case.params), backend),
        }
        outputs, sides = {}, {}
        for name, (session, _) in builds.items():
            outputs[name], sides[name] = warm_up(partial(session.run, case.inputs))
        for label, expected in outputs["pinned"].items():
            workload.check(outputs["open"][label], expected, "the open build", "the pinned one")
        seconds = take_turns(sides, rounds)
        ratios.append(seconds["open"] / seconds["pinned"])
        times = [f"{value * 1e3:.3f}" for value in seconds.values()]
        compiling = [f"{value:.2f}" if value else "cached" for _, value in builds.values()]
        row = ROW.format(workload.name, case.size, *times, f"{ratios[-1]:.2f}", *compiling)
        print(row, flush=True)
    return ratios


def main() -> None:
    workloads = {workload.name: workload for group in GROUPS.values() for workload in group}
    options = set_up("Times open sizes beside pinned ones.", [*workloads])
    sizes = {name: sizes_of(workloads[name]) for name in options.workloads or workloads}

    print("Runs are in ms, and the C compiler's times in seconds of CPU.")
    for name, own in sizes.items():
        print(f"{name}: {', '.join(own) or 'no param is a dimension of an input'}")
    print()
    print(ROW.format("", "", "open", "pinned", "ratio", "C for open", "C for pinned"))
    with tempfile.TemporaryDirectory() as folder:
        os.environ["GRAPHC_CACHE_DIR"] = folder
        # The first session of a process also compiles the pool of threads.
        graphc.compile({"graphc": 1, "outputs": {"y": "1.0"}}).session(options.backend)
        ratios = [
            ratio
            for name, own in sizes.items()
            if own
            for ratio in measure(workloads[name], own, options.backend, options.rounds)
        ]
    for label, summary in (("geometric mean", statistics.geometric_mean), ("worst", max)):
        if ratios:
            print(ROW.format(label, *[""] * 3, f"{summary(ratios):.2f}", "", "").rstrip())


if __name__ == "__main__":
    main()
