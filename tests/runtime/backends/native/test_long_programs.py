"""The C of a long program stays in proportion to it, and quick to compile."""

import subprocess

import numpy as np
import pytest

from graphc_runtime.backends.native.generator import generate
from graphc_runtime.backends.native.kernels.kernel import Machine
from tests.runtime.backends.native.compilers import REAL
from tests.runtime.backends.native.support import native_session, program_of

MACHINE = Machine(16, 16, 1)


def chain(step, length, first):
    """Each node may read the last one, and the one two before that."""
    nodes = {
        f"v{n}": step.format(last=f"v{n - 1}", earlier=f"v{max(0, n - 3)}", n=n)
        for n in range(1, length + 1)
    }
    return program_of({"nodes": nodes, "outputs": {"y": f"v{length}"}}, {"v0": first})


def length_of_c(program):
    """Without what every program has."""
    empty = program_of({"outputs": {}}, {})
    return len(generate(program.ir, MACHINE).source) - len(generate(empty.ir, MACHINE).source)


def length_of_assembly(program):
    source = generate(program.ir, MACHINE).source
    command = [REAL, "-O1", "-w", "-xc", "-S", "-o", "-", "-"]
    return len(subprocess.check_output(command, input=source, text=True))


def assert_like_the_interpreter(program, first):
    feeds = {"v0": first}
    np.testing.assert_equal(native_session(program).run(feeds), program.run(feeds, "interpreter"))


@pytest.mark.parametrize(
    ("step", "first", "growth"),
    [
        ("{last} * 0.5 + {earlier}", np.float32(1), 1.5),
        ("{last} // ({earlier} | 1) + {n}", np.int64(1), 1.5),
        # An array that is read twice is stored, by a kernel of its own.
        ("{last} // ({earlier} | 1) + {n}", np.ones(3, "i8"), 2.6),
    ],
    ids=["numbers", "checked numbers", "checked arrays"],
)
def test_a_value_that_is_read_twice_is_computed_once(step, first, growth):
    read_once = chain(step.replace("{earlier}", "v0"), 30, first)
    assert length_of_c(chain(step, 30, first)) < growth * length_of_c(read_once)


@pytest.mark.parametrize("dtype", ["i2", "f2", "f8"])
def test_costly_formulas_become_calls(dtype, monkeypatch):
    first = np.array(5, dtype)
    program = chain("({last} * 3 + {earlier} + {n}) % 17", 30, first)
    inlined = length_of_assembly(program)
    monkeypatch.setattr("graphc_runtime.thresholds.MOST_INLINED_FORMULAS", 5)
    assert length_of_assembly(program) < 0.75 * inlined
    assert_like_the_interpreter(program, first)


def test_kernels_that_differ_in_a_float_become_one(monkeypatch):
    monkeypatch.setattr("graphc_runtime.thresholds.MANY_DEFINITIONS", 5)
    first = np.arange(40, dtype="f4")
    differing, alike = (chain(f"sort({{last}} * -0.5 + {x}.25)", 40, first) for x in ("{n}", 1))
    assert length_of_c(differing) < 1.3 * length_of_c(alike)
    assert_like_the_interpreter(differing, first)
