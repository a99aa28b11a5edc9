"""Programs from ten fields, beside JAX and PyTorch: `python -m benchmarks.fields [WORKLOAD]...`."""

import statistics
from functools import partial

import jax
import numpy as np
import torch

import graphc
from benchmarks.cases import SPECS, Case, Workload, uniform
from benchmarks.native import ROW, fastest_in_jax, set_up, warm_up
from benchmarks.peers import fields, fields_in_torch
from benchmarks.turns import take_turns

_random = partial(np.random.default_rng, 0)
_workload = partial(Workload, folder=SPECS / "fields")


def _pagerank(pages: int, links: int, steps: int) -> Case:
    # A few pages get most of the links.
    source, target = (pages * _random().random((2, links)) ** [[1], [3]]).astype(np.int32)
    params = {"pages": pages, "links": links, "steps": steps}
    return Case(f"{links} links, {steps} steps", params, {"source": source, "target": target})


def _equalise(rows: int, columns: int) -> Case:
    image = _random().normal(100, 25, (rows, columns)).clip(0, 255).astype(np.uint8)
    return Case(f"{rows}x{columns}", {"rows": rows, "columns": columns}, {"image": image})


def _viterbi(states: int, symbols: int, length: int) -> Case:
    inputs = uniform(moves=(-9, 0, states, states), emissions=(-9, 0, states, symbols))
    inputs["seen"] = _random().integers(symbols, size=length, dtype=np.int32)
    params = {"states": states, "symbols": symbols, "length": length}
    return Case(f"{states} states, {length} steps", params, inputs)


def _smith_waterman(m: int, n: int) -> Case:
    letters = _random().integers(4, size=m + n, dtype=np.int32)
    return Case(f"{m}x{n}", {"m": m, "n": n}, {"a": letters[:m], "b": letters[m:]})


def _particle_in_cell(particles: int, cells: int, steps: int) -> Case:
    random = _random()
    inputs = {"x0": random.uniform(0, cells, particles), "v0": random.normal(0, 5, particles)}
    params = {"particles": particles, "cells": cells, "steps": steps}
    return Case(f"{particles}, {steps} steps", params, inputs)


def _lattice_boltzmann(rows: int, columns: int, steps: int) -> Case:
    f0 = uniform(f=(0.9, 1.1, 9, rows, columns))["f"] * np.float32(fields.WEIGHTS)[:, None, None]
    params = {"rows": rows, "columns": columns, "steps": steps}
    return Case(f"{rows}x{columns}, {steps} steps", params, {"f0": f0})


def _box_filter(rows: int, columns: int, side: int) -> Case:
    image = _random().integers(256, size=(rows, columns, 3), dtype=np.uint8)
    params = {"rows": rows, "columns": columns, "side": side}
    return Case(f"{rows}x{columns}x3", params, {"image": image})


def _floyd_warshall(n: int) -> Case:
    return Case(f"{n} nodes", {"n": n}, uniform(lengths=(1, 100, n, n)))


def _binomial_tree(options: int, steps: int) -> Case:
    strike, volatility = _random().uniform([[[80]], [[0.1]]], [[[120]], [[0.5]]], (2, options, 1))
    params, inputs = {"options": options, "steps": steps}, {"strike": strike}
    return Case(f"{options} x {steps} steps", params, inputs | {"volatility": volatility})


def _particle_filter(particles: int, steps: int) -> Case:
    random = _random()
    inputs = {
        "noise": random.normal(size=(steps, particles)),
        "seen": random.uniform(0, 10, steps),
        "offsets": random.random(steps),
    }
    return Case(f"{particles}, {steps} steps", {"particles": particles, "steps": steps}, inputs)


FIELDS = [
    _workload(fields.pagerank, _pagerank, [(100_000, 1_000_000, 20)]),
    _workload(fields.equalise, _equalise, [(1536, 2048)]),
    _workload(fields.viterbi, _viterbi, [(128, 32, 2000)], ({"by_rows": True},)),
    _workload(fields.smith_waterman, _smith_waterman, [(2000, 3000)], ({"unroll": 3},)),
    _workload(fields.particle_in_cell, _particle_in_cell, [(200_000, 512, 20)], needs_x64=True),
    _workload(fields.lattice_boltzmann, _lattice_boltzmann, [(128, 256, 50)], ({"apart": True},)),
    _workload(fields.box_filter, _box_filter, [(768, 1024, 15)]),
    _workload(fields.floyd_warshall, _floyd_warshall, [(384,)]),
    _workload(fields.binomial_tree, _binomial_tree, [(128, 500)], ({"unroll": 2},), needs_x64=True),
    _workload(
        fields.particle_filter,
        _particle_filter,
        [(20_000, 50)],
        ({"method": "scan_unrolled"},),
        needs_x64=True,
    ),
]


def measure(workload: Workload, case: Case, backend: str, rounds: int) -> float:
    """Prints a row, and gives its ratio."""
    tensors = {name: torch.from_numpy(array) for name, array in case.inputs.items()}
    peer = partial(getattr(fields_in_torch, workload.name), **tensors, **workload.peer_params(case))
    program = graphc.load(workload.spec, case.params)
    with jax.enable_x64(workload.needs_x64), program.session(backend) as session:
        expected, in_jax, form = fastest_in_jax(workload, case)
        outputs, ours = warm_up(partial(session.run, case.inputs))
        workload.check(*outputs.values(), expected, backend)
        with torch.inference_mode():
            output, in_torch = warm_up(peer)
            workload.check(output, expected, "PyTorch")
            seconds = take_turns({"ours": ours, "jax": in_jax, "torch": in_torch}, rounds)
    ratio = seconds["ours"] / min(seconds["jax"], seconds["torch"])
    times = [f"{value * 1e3:.3f}" for value in seconds.values()]
    print(ROW.format(workload.name, case.size, *times, f"{ratio:.2f}", form).rstrip(), flush=True)
    return ratio


def main() -> None:
    names = [workload.name for workload in FIELDS]
    options = set_up("Times a back end beside JAX and PyTorch.", names)
    print("Times are in ms. The ratio is to the faster peer.\n")
    print(ROW.format("", "", options.backend, "JAX", "PyTorch", "ratio", "JAX's form"))
    ratios = [
        measure(workload, workload.make_case(*size), options.backend, options.rounds)
        for workload in FIELDS
        if workload.name in (options.workloads or names)
        for size in workload.sizes
    ]
    for label, summary in (("geometric mean", statistics.geometric_mean), ("worst", max)):
        print(ROW.format(label, *[""] * 4, f"{summary(ratios):.2f}", "").rstrip())


if __name__ == "__main__":
    main()
