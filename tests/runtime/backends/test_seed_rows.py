"""Each row of a seed with leading axes gives the words that it gives alone."""

import itertools
import math

import numpy as np
import pytest

import graphc
from graphc_runtime.backends.registry import BACKENDS
from graphc_schema.ops.creation import RANDOM_BITS
from tests.schema.ops.threefry import words_of


def program_of(seeds, sizes=()):
    """For each type of a seed, a shape. No spec can call the op."""
    inputs = {f"seed{number}": type for number, (type, _) in enumerate(seeds)}
    spec = {
        "graphc": 1,
        "sizes": {name: {"min": 0} for name in sizes},
        "inputs": inputs,
        "outputs": ["seed0"],
    }
    ir = graphc.compile(spec, optimize=False).ir
    for seed, (_, shape) in zip(ir.main.inputs, seeds, strict=True):
        words = ir.main.add_op(RANDOM_BITS, [seed], shape=shape or seed.info.shape[-1:]).output
        ir.main.add_output(words, f"{seed.id}_words")
    return graphc.Program(ir)


def assert_rows_match(session, seeds):
    results = session.run({f"seed{number}": seed for number, (seed, _) in enumerate(seeds)})
    for number, (seed, shape) in enumerate(seeds):
        found = results[f"seed{number}_words"]
        assert found.shape == (*seed.shape[:-1], *shape)
        for row in np.ndindex(seed.shape[:-1]):
            expected = itertools.islice(words_of(seed[row]), math.prod(shape))
            assert found[row].reshape(-1).tolist() == list(expected)


@pytest.mark.parametrize("backend", ["numpy", "interpreter", "native", "onnxruntime", "ipu"])
def test_fixed_shapes(backend, monkeypatch):
    monkeypatch.setitem(BACKENDS, "ipu", "tests.runtime.backends.ipu.exported:IN_PROCESS")
    shapes = [((37, 2), (3,)), ((2, 3, 1), (35, 2)), ((9, 0), (2,)), ((0, 2), (2,)), ((1, 3), (5,))]
    program = program_of([(f"i32{list(seed)}", shape) for seed, shape in shapes])
    draw = np.random.default_rng(0).integers
    seeds = [(draw(-(2**31), 2**31, seed, np.int32), shape) for seed, shape in shapes]
    assert_rows_match(program.session(backend), seeds)


@pytest.mark.parametrize("backend", ["numpy", "native", "onnxruntime"])
def test_open_sizes(backend):
    session = program_of([("u64[rows, k]", None)], ["rows", "k"]).session(backend)
    for shape in (50, 3), (2, 71), (0, 2), (3, 0), (1, 1):
        seed = np.random.default_rng(0).integers(0, 2**64, shape, np.uint64)
        assert_rows_match(session, [(seed, shape[-1:])])
