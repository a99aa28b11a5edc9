"""A loop workload as a whole process, for timing a cold start:
`python -m benchmarks.peers.script WORKLOAD PARAMS_AS_JSON INPUTS.npz OUTPUT.npz`."""

import json
import sys
from functools import partial

import jax
import numpy as np

from benchmarks.peers import loops


def main(workload: str, params: str, inputs_path: str, output_path: str) -> None:
    inputs = dict(np.load(inputs_path))
    jax.config.update("jax_enable_x64", any(value.itemsize == 8 for value in inputs.values()))
    function = jax.jit(partial(getattr(loops, workload), **json.loads(params)))
    np.savez(output_path, out=function(**inputs))


if __name__ == "__main__":
    main(*sys.argv[1:])
