"""The C of a long program stays in proportion to it, and quick to compile."""

import subprocess

import numpy as np
import pytest

import graphc
from graphc_runtime.backends.native.emit.long import cutting, dividing, helper_calls
from graphc_runtime.backends.native.generator import generate
from graphc_runtime.backends.native.kernels.kernel import Machine
from tests.runtime.backends.native.compilers import REAL
from tests.runtime.backends.native.loops import check_loop
from tests.runtime.backends.native.sized import check_sized_loop
from tests.runtime.backends.native.support import EAGER, native_session, program_of
from tests.runtime.backends.sweep import check_seed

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
    monkeypatch.setattr(helper_calls, "MOST_INLINED_OUTSIDE_LOOPS", 1000)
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


def test_long_helpers_are_inlined_only_a_few_times():
    first = np.float16(0.3)
    short, long = (chain("{last} * -0.5 - {earlier} * 0.25", n, first) for n in (10, 50))
    assert length_of_assembly(long) < 3 * length_of_assembly(short)
    assert_like_the_interpreter(long, first)


def test_no_function_and_no_file_grows_with_the_program():
    first = np.int64(7)
    program = chain("({last} * 3 + 1) // ({earlier} | 1) + {n}", 700, first)
    generated = generate(program.ir, MACHINE)
    assert max(text.count("\n") for text in generated.code) < 300
    assert (
        max(file.text.count("\n") for file in generated.files) < 2000 < generated.source.count("\n")
    )
    assert_like_the_interpreter(program, first)


def test_only_code_that_runs_once_is_optimised_less():
    program = chain("cumsum({last}) * 0.5 + {earlier}", 220, np.ones(100, "f4"))
    files = generate(program.ir, MACHINE).files
    own = {file.level: file.text.partition("/* The program. */")[2] for file in files}
    assert {level: "for (" in text for level, text in own.items()} == {"-O2": True, "-Og": False}


@pytest.fixture
def small_parts(monkeypatch, tmp_path):
    monkeypatch.setenv("GRAPHC_CFLAGS", "-O0")
    monkeypatch.setattr("graphc_runtime.thresholds.MOST_STRAIGHT_COST", 4)
    monkeypatch.setattr(cutting, "LONGEST_BLOCK", 4)
    monkeypatch.setattr(cutting, "LONGEST_PART", 3)
    monkeypatch.setattr(dividing, "LINES_OF_A_FILE", 300)


@pytest.mark.parametrize("seed", range(4))
def test_random_programs_in_small_parts(seed, small_parts):
    check_seed(seed, ["native"])


def test_loops_in_small_parts(small_parts):
    for name in "recurrence", "independent trips":
        check_loop(name, EAGER)
    check_sized_loop("recurrence", EAGER)


def test_a_failure_in_a_part_has_its_place(small_parts):
    program = chain("{last} // ({earlier} - {n}) + 9", 12, np.int64(0))
    with pytest.raises(graphc.RunError, match=r"nodes\.v2"):
        native_session(program).run({"v0": 2})
