"""The C of a long program stays in proportion to it, and quick to compile."""

import re

import numpy as np
import pytest

from graphc_runtime.backends.native.generator import generate
from graphc_runtime.backends.native.kernels.kernel import Machine
from tests.runtime.backends.native.support import native_session, program_of


def chain(step, length, first):
    """Each node reads the last one, and the one two before that. Gives the program's own C."""
    nodes = {
        f"v{n}": step.format(last=f"v{n - 1}", earlier=f"v{max(0, n - 3)}", n=n)
        for n in range(1, length + 1)
    }
    program = program_of({"nodes": nodes, "outputs": {"y": f"v{length}"}}, {"v0": first})
    return program, generate(program.ir, Machine(32, 16, 1)).source.partition("/* The program.")[2]


def assert_like_the_interpreter(program, first):
    feeds = {"v0": first}
    np.testing.assert_equal(native_session(program).run(feeds), program.run(feeds, "interpreter"))


def test_numbers_are_computed_once():
    _, source = chain("{last} * 0.5 + {earlier}", 100, np.float32(1))
    assert source.count("* 0.5f") == 100


@pytest.mark.parametrize("shape", [(), (3,)])
def test_checked_values_are_computed_once(shape):
    _, source = chain("{last} // ({earlier} | 1) + {n}", 30, np.ones(shape, "i8"))
    assert 30 <= source.count("floor_divide_i64(") <= 60
    assert max(body.count("floor_divide_i64(") for body in source.split("KERNEL")) <= 30


@pytest.mark.parametrize("dtype", ["i2", "f2", "f8"])
def test_costly_formulas_become_calls(dtype, monkeypatch):
    monkeypatch.setattr("graphc_runtime.backends.native.emit.outlining._MOST_INLINED", 20)
    first = np.array(5, dtype)
    program, source = chain("({last} * 3 + {earlier} + {n}) % 17", 50, first)
    assert len(re.findall(r"remainder_[if]\d+\(", source)) <= 21
    assert_like_the_interpreter(program, first)


def test_kernels_that_differ_in_a_float_become_one(monkeypatch):
    monkeypatch.setattr("graphc_runtime.backends.native.emit.unit._MANY_DEFINITIONS", 5)
    first = np.arange(40, dtype="f4")
    program, source = chain("sort({last} * -0.5 + {n}.25)", 40, first)
    assert source.count("KERNEL") < 10
    assert_like_the_interpreter(program, first)
