"""Files that an earlier release wrote still open, and mean what they meant.

The files in `frozen/` are never rewritten: a new version of a format adds its own beside them.
`tour.gcir` is the build of `tour.yaml`, and `tour_state.safetensors` its state after one run on
`XS`. `tour_2.gcir` and `tour_state_2.safetensors` are the same in format 2. `sizes_3.gcir` is the
build of `sizes.yaml`, in format 3.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest

import graphc

FROZEN = Path(__file__).parent / "frozen"
XS = np.float32([[1, -2], [0, 0], [0.5, 3]])


def expected_outputs(mode, runs):
    """`tour.yaml` in numpy, after `runs` earlier runs."""
    w, b = np.array([[0.5, -1], [0.25, 0.75]]), np.array([0.125, -0.5])
    bias, h, states = np.array([0.25, -0.25]), np.zeros(2), []
    for x in XS:
        h = np.tanh(x @ w + h * 0.5 + b) if x.any() else h
        states.append(h)
    cases = {0: np.maximum(bias, 0), 1: np.exp(bias) / np.exp(bias).sum()}
    marked = XS[::-1].copy()
    marked[mode] = 0.5
    return {
        "states": np.float32(states),
        "trips": np.int64((40 + runs).bit_length() - 1),
        "layered": np.float32(bias * 2 * 3),
        "scaled": np.float32(bias * 2**3),
        "chosen": np.float32(cases.get(mode, -bias)),
        "top.values": np.float32([1, 0.5]),
        "top.indices": np.int64([0, 2]),
        "marked": marked,
        "gram": XS.T @ XS,
        "pooled": np.float32(np.convolve(XS.sum(axis=1), [1, 1]).reshape(1, 1, 2, 2).max(axis=-1)),
        "total": np.float32(h * (runs + 1)),
    }


def assert_outputs(outputs, expected):
    assert outputs.keys() == expected.keys()
    for name, array in expected.items():
        np.testing.assert_allclose(outputs[name], array, rtol=1e-5, err_msg=name, strict=True)


@pytest.fixture(params=["tour.yaml", "tour.gcir", "tour_2.gcir"])
def program(request):
    return graphc.load(FROZEN / request.param)


def test_the_program_computes_what_it_did(program):
    for mode in (0, 1, -1):
        assert_outputs(program.run({"xs": XS, "mode": mode}), expected_outputs(mode, runs=0))


def test_the_program_is_drawn_and_watched_by_the_names_of_its_spec(program, tmp_path):
    program.draw(tmp_path / "tour.mmd", depth=1)
    drawing = (tmp_path / "tour.mmd").read_text()
    assert all(words in drawing for words in ("case 1", "default", "call lib.scale"))
    session = program.debug(watch=["rnn.new.then.new"])
    session.run({"xs": XS, "mode": 0})
    assert [watched.trips for watched in session.watched] == [(0,), (2,)]


def test_the_program_fails_where_it_did(program):
    with pytest.raises(graphc.RunError, match=r"(?s)index 3 is out of range.*tour\.yaml:67:11"):
        program.run({"xs": XS, "mode": 3})


@pytest.mark.parametrize("name", ["tour_state.safetensors", "tour_state_2.safetensors"])
def test_the_state_is_taken_up(program, name, tmp_path):
    session, path = program.session(), shutil.copyfile(FROZEN / name, tmp_path / name)
    with session.resume(path):
        assert session.variables["runs"] == 1
        session.save_state(path)
    assert path.read_bytes() == (FROZEN / "tour_state_2.safetensors").read_bytes()
    assert_outputs(session.run({"xs": XS, "mode": 0}), expected_outputs(0, runs=1))


@pytest.mark.parametrize("name", ["sizes.yaml", "sizes_3.gcir"])
def test_the_program_with_sizes_takes_those_that_it_did(name):
    session = graphc.load(FROZEN / name).session()
    for rows, width in ((0, 2), (4, 6)):
        x = np.arange(rows * width, dtype=np.float32).reshape(rows, width)
        expected = {
            "totals": 1 + np.cumsum(x, axis=0) - x,
            "pairs": (1 + x.sum(axis=0)).reshape(-1, 2) / np.float32(width),
            "head": x[:3, ::-2],
            "third": x[2] if rows > 2 else np.ones(width % 4, np.float32),
        }
        assert_outputs(session.run({"x": x}), expected)
    with pytest.raises(graphc.RunError, match=r"(?s)rows != 5.*sizes\.yaml:9:5"):
        session.run({"x": np.zeros((5, 2))})
    for width in (3, 10):
        with pytest.raises(graphc.InputError, match="from 1 to 8, and a multiple of 2"):
            session.run({"x": np.zeros((1, width))})
