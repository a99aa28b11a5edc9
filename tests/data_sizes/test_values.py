"""Sizes that data decides give numpy's results, on every back end and as exported C."""

import numpy as np
import pytest

import graphc
from tests.data_sizes.programs import EXPRESSIONS, FEEDS, PROGRAMS, program_of
from tests.runtime.backends.configurations import CONFIGURATIONS, REFERENCE

WAYS = [
    pytest.param(way, id=way.name, marks=[pytest.mark.slow] * (way.backend == "native"))
    for way in (REFERENCE, *CONFIGURATIONS)
    if way.backend != "jax"
]
# More than a first try has room for, and then less again.
LONG = {"x": np.random.default_rng(0).normal(size=700), "k": 600}


def assert_same(found, expected, name):
    assert found.shape == np.shape(expected), name
    np.testing.assert_allclose(found, expected, 1e-9, 1e-12, err_msg=name)


@pytest.mark.parametrize("way", WAYS)
def test_expressions(way):
    texts = {f"y{at}": text for at, text in enumerate(EXPRESSIONS)}
    session = way.session(program_of("{}", way.optimize, **texts))
    for feeds in (*FEEDS, LONG, FEEDS[0]):
        for label, found in session.run(feeds).items():
            assert_same(found, eval(texts[label], vars(np) | feeds), texts[label])


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", PROGRAMS)
def test_program(name, way):
    text, reference = PROGRAMS[name]
    session = way.session(program_of(text, way.optimize, y="y"))
    for feeds in (*FEEDS, *[LONG] * (way.backend == "native")):
        assert_same(session.run(feeds)["y"], reference(**feeds), str(feeds))


@pytest.mark.slow
def test_expressions_on_jax():
    """It compiles for each length of the input, so these tests keep to one."""
    texts = {f"y{at}": text for at, text in enumerate(EXPRESSIONS)}
    session, x = program_of("{}", **texts).session("jax"), LONG["x"][:6]
    for feeds in {"x": x, "k": 2}, {"x": -abs(x), "k": -9}, {"x": abs(x), "k": 0}:
        for label, found in session.run(feeds).items():
            assert_same(found, eval(texts[label], vars(np) | feeds), texts[label])


@pytest.mark.slow
@pytest.mark.parametrize("name", PROGRAMS)
def test_program_on_jax(name):
    text, reference = PROGRAMS[name]
    assert_same(program_of(text, y="y").run(FEEDS[0], "jax")["y"], reference(**FEEDS[0]), name)


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_compiled_file_and_a_pinned_build(name, tmp_path):
    text, reference = PROGRAMS[name]
    program_of(text, y="y").save(path := tmp_path / "it.gcir")
    for feeds in FEEDS[:3]:
        program = graphc.load(path, {"n": len(feeds["x"])})
        assert_same(program.run(feeds)["y"], reference(**feeds), str(feeds))
