"""Values that are computed before a run."""

import tracemalloc

import numpy as np
import pytest

import graphc
from graphc_runtime.semantics.evaluator import Step
from graphc_schema.ir.tensor import Data


def test_chain_of_steps_may_be_longer_than_the_stack_is_deep():
    data = Data.of([0])
    for _ in range(25_000):
        [data] = Step(lambda arrays: [arrays[0] + 1], [data], None).data([data.info])
    assert data.array.tolist() == [25_000]


def test_step_runs_once_and_only_when_a_result_is_read():
    runs, x = [], Data.of([7])

    def divide(arrays):
        runs.append(arrays)
        return np.divmod(arrays[0], 2)

    quotient, remainder = Step(divide, [x], None).data([x.info, x.info])
    assert not runs
    assert (quotient.array.tolist(), remainder.array.tolist(), len(runs)) == ([3], [1], 1)


def test_initial_value_frees_each_intermediate_after_its_last_use():
    terms = " + ".join(["ones([250000]) * 2"] * 20)
    graphc.loads("graphc: 1\noutputs: {y: arange(2) * 2}").run()  # imports are not to be counted
    tracemalloc.start()
    try:
        program = graphc.loads(f"graphc: 1\nvariables:\n  v: sum({terms})\noutputs: [v]")
        assert program.ir.variables[0].data == pytest.approx(250_000 * 2 * 20)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    # Each of the 39 products and partial sums takes a megabyte.
    assert peak < 10e6
