"""One session of replicas serves every size."""

import numpy as np
import pytest

import graphc
from tests.runtime.programs import refusal, values_of
from tests.runtime.replicas.programs import (
    check_every_collective,
    open_collectives,
    program,
    uneven,
)

BACKEND = pytest.mark.parametrize("backend", ["numpy", "interpreter", "native"])


@BACKEND
def test_collectives_on_open_axes(backend):
    with open_collectives(3).session(backend) as session:
        for shape in (6, 5), (3, 1), (0, 2), (9, 0):
            x = uneven(3, *shape)
            check_every_collective(session.run({"x": x}), x)


def test_an_open_axis_must_be_known_to_divide_among_the_replicas():
    arguments = 2, {"x": "f32[n]"}, {"y": "reduce_scatter(x)"}
    found = refusal(graphc.SpecError, program, *arguments, sizes=["n"])
    assert (found.code, found.notes[0]) == ("G1601", "fails for n = 1")


@pytest.mark.parametrize("backend", ["numpy", "interpreter", "native", "onnxruntime"])
def test_sizes_come_from_rows_broadcast_streams_and_defaults(backend):
    inputs = {
        "x": "i64[n]",
        "scale": {"type": "i64[m]", "stream": "broadcast", "default": [1, 10]},
        "shift": {"type": "i64[n]", "default": 100},
        "last": {"type": "i64[p]", "default": [5, 6, 7]},
    }
    outputs = {"y": "x * sum(scale) + shift", "sizes": "stack([n, m, p])"}
    sections = {"sizes": ["n", "m", "p"], "variables": {"t": 0}, "updates": {"t": "t + sum(x)"}}
    with program(2, inputs, outputs, **sections).session(backend) as session:
        found = session.run({"x": [[1], [2]]})
        assert values_of(found) == {"y": [[111], [122]], "sizes": [[1, 2, 3]] * 2}
        found = session.run({"x": [[1, 2], [3, 4]], "scale": [2], "last": [[0], [0]]})
        assert values_of(found) == {"y": [[102, 104], [106, 108]], "sizes": [[2, 1, 1]] * 2}
        assert session.variables["t"].tolist() == [4, 9]
        for feeds in (
            {"x": [1, 2]},
            {"x": [[1], [2], [3]]},
            {"x": [[1], [2]], "shift": [[1, 2]] * 2},
        ):
            assert refusal(graphc.InputError, session.run, feeds).code == "G0703"


@BACKEND
def test_gradients_pass_collectives_in_a_loop_of_open_length(backend):
    loop = {"scan": {"row": "x"}, "stack": {"parts": "reduce_scatter(row * row)"}}
    outputs = {"dx": "grad(sum(all_gather(run.parts)), x)"}
    sections = {
        "sizes": {"n": {"min": 0}, "m": {"multiple_of": 2}},
        "nodes": {"run": {"loop": loop}},
    }
    with program(2, {"x": "f32[n, m]"}, outputs, **sections).session(backend) as session:
        for shape in (3, 4), (0, 2), (1, 2):
            x = uneven(2, *shape)
            np.testing.assert_array_equal(session.run({"x": x})["dx"], 4 * x, strict=True)


@BACKEND
def test_replicas_that_part_ways_are_told_the_shapes_of_the_run(backend):
    outputs = {"y": "all_reduce(x[1:]) if x[0] > 0 else x[1:]"}
    with program(2, {"x": "i64[n]"}, outputs, sizes=["n"]).session(backend) as session:
        found = refusal(graphc.RunError, session.run, {"x": [[1, 2, 3], [0, 2, 3]]})
        assert found.code == "G1603"
        assert "replica 0 reached the `all_reduce` of i64[2]" in found.notes[0]
        assert session.run({"x": [[1, 2], [1, 3]]})["y"].tolist() == [[5], [5]]
