"""Runs the random programs of a range of seeds on every back end, and as exported files.

python -m tests.runtime.backends.sweep 0 5000
"""

import argparse
import os
import random
import sys
import tempfile
import traceback

import numpy as np

import graphc
from graphc_runtime.backends.onnx.interface import read_interface
from tests.runtime.backends.onnx.support import STOPPED, loaded, run
from tests.runtime.backends.random_specs import random_case

BACKENDS = ("numpy", "native", "onnxruntime", "file")


def runs_on(backend, program, feeds):
    """Each run's outputs and variables, or None if an assertion stopped it."""
    with program.session(backend) as session:
        for feed in feeds:
            try:
                yield session.run(feed) | dict(session.variables)
            except graphc.RunError as error:
                assert error.diagnostics[0].code == "G0801", error
                yield None


def runs_of_file(program, feeds):
    model = program.to_onnx()
    interface, session = read_interface(model), loaded(model)
    state = dict(program.session("interpreter").variables)
    for feed in feeds:
        try:
            found = run(session, feed | state)
        except STOPPED as error:
            assert "assertion failed: lenient or" in str(error), error
            yield None
        else:
            state |= {name: found.pop(new) for name, new in interface.variables.items() if new}
            yield {interface.outputs.get(name, name): x for name, x in found.items()} | state


def check_seed(seed, backends=BACKENDS):
    """The reference is the interpreter, on the program as written. Two seeds in three are
    optimised for the others."""
    chance = random.Random(seed)
    spec, feeds, _ = random_case(chance, chance.randint(4, 24))
    plain = graphc.compile(spec, optimize=False)
    program = graphc.compile(spec) if seed % 3 else plain
    expected = list(runs_on("interpreter", plain, feeds))
    for name in backends:
        runs = runs_of_file(program, feeds) if name == "file" else runs_on(name, program, feeds)
        for number, (found, wanted) in enumerate(zip(runs, expected, strict=True)):
            where = f"seed {seed}, {name}, run {number}"
            assert (found and set(found)) == (wanted and set(wanted)), where
            for label, array in (wanted or {}).items():
                np.testing.assert_array_equal(found[label], array, f"{where}, {label}", strict=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("start", type=int)
    parser.add_argument("stop", type=int)
    parser.add_argument(
        "--backend", action="append", choices=(*BACKENDS, "jax"), help="by default, all but jax"
    )
    arguments, failed = parser.parse_args(), []
    seeds = range(arguments.start, arguments.stop)
    with tempfile.TemporaryDirectory() as cache:
        os.environ["GRAPHC_CACHE_DIR"] = cache
        for seed in seeds:
            try:
                check_seed(seed, arguments.backend or BACKENDS)
            except Exception:
                failed.append(seed)
                print(f"seed {seed} fails: {traceback.format_exc(limit=-1)}", flush=True)
    seconds = sum(os.times()[:4]) / max(len(seeds), 1)
    print(f"{len(seeds)} seeds at {seconds:.2f} CPU seconds each; these fail: {failed}")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
