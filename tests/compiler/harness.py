"""Builds and runs short specs. One with no `inputs` of its own gets those of `FEEDS`."""

import re
from textwrap import dedent

import numpy as np
import pytest

import graphc
from graphc.ir import verify

X = np.array([[1, -2, 3], [0.5, 4, -6]], np.float32)
V = np.array([3, 1, 2], np.float32)
FEEDS = {"x": X, "v": V, "k": np.int64(2), "yes": np.True_, "no": np.False_}
_INPUTS = "inputs: {x: 'f32[2, 3]', v: 'f32[3]', k: i64, yes: bool, no: bool}\n"


def f32(value):
    return np.asarray(value, np.float32)


def table(cases):
    """Runs a test for each entry, whose parts are its `case`."""
    return pytest.mark.parametrize("case", cases.values(), ids=cases.keys())


def completed(spec):
    text = dedent(spec).strip("\n") + "\ngraphc: 1\n"
    return text if re.search("^inputs:", text, re.MULTILINE) else text + _INPUTS


def build(spec, params=None, optimize=False):
    program = graphc.loads(completed(spec), params, optimize=optimize)
    verify(program.ir)
    return program


def sessions(spec, params=None):
    plain = build(spec, params)
    return [plain.session("interpreter"), plain.session(), build(spec, params, True).session()]


def assert_same(found, expected):
    """Python's numbers stand for `i64`, `f32` and `bool`."""
    assert found.keys() == expected.keys()
    for name, value in expected.items():
        wanted = np.asarray(value)
        if wanted.dtype == np.float64 and not hasattr(value, "dtype"):
            wanted = f32(value)
        assert (found[name].dtype, found[name].shape) == (wanted.dtype, wanted.shape), name
        tolerance = 1e-14 if wanted.dtype == np.float64 else 1e-5
        np.testing.assert_allclose(found[name], wanted, rtol=tolerance, err_msg=name)


def assert_gives(spec, outputs, feeds=FEEDS, params=None):
    for session in sessions(spec, params):
        assert_same(session.run(feeds), outputs)


def assert_leaves(spec, variables, params=None):
    """The variables after two runs."""
    for session in sessions(spec, params):
        session.run(FEEDS)
        session.run(FEEDS)
        assert_same(dict(session.variables), variables)


def _unmarked(spec):
    text = completed(spec)
    before = [re.sub("«", "", text[: mark.start()]) for mark in re.finditer("«", text)]
    places = [(part.count("\n") + 1, len(part) - part.rfind("\n")) for part in before]
    return re.sub("«", "", text), places


def _assert_reported(error, places, expected):
    found = [(d.code, (d.line, d.column)) for d in error.diagnostics]
    codes = [words.split()[0] for words in expected]
    assert found == list(zip(codes, places, strict=True)), str(error)
    for diagnostic, words in zip(error.diagnostics, expected, strict=True):
        said = [diagnostic.message, diagnostic.label, diagnostic.help, *diagnostic.notes]
        assert words.partition(" ")[2] in "\n".join(filter(None, said)), str(error)


def assert_refused(spec, *expected):
    """Each `«` marks where an error starts. Each expectation is a code, and words that it says."""
    text, places = _unmarked(spec)
    with pytest.raises(graphc.SpecError) as caught:
        graphc.loads(text)
    _assert_reported(caught.value, places, expected)


def assert_stops(spec, expected):
    """The spec builds, and its run fails at the mark."""
    text, places = _unmarked(spec)
    for optimize in (False, True):
        program = graphc.loads(text, optimize=optimize)
        with pytest.raises(graphc.RunError) as caught:
            program.run(FEEDS)
        _assert_reported(caught.value, places, [expected])


def as_output(scope, expression):
    """A spec whose one output, `y`, is an expression."""
    return f"{dedent(scope)}\noutputs:\n  y: |-\n    {expression}"


def assert_evaluates(scope, expression, expected):
    """A dict stands for a record."""
    is_record = isinstance(expected, dict)
    outputs = {f"y.{k}": v for k, v in expected.items()} if is_record else {"y": expected}
    assert_gives(as_output(scope, expression), outputs)
