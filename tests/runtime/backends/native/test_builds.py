"""The generated C under the sanitizers, and for other vector units than this machine's own."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from graphc_runtime.backends.native.generator import generate
from graphc_runtime.backends.native.kernels.kernel import Machine
from tests import ROOT
from tests.runtime.backends.native.support import program_of
from tests.runtime.backends.native.test_loops import INPUTS, LOOPS

LOOP_TESTS = "tests/runtime/backends/native/test_loops.py::test_loop"
SWEEP = ["tests/test_cases.py::test_valid_case", LOOP_TESTS]
SANITIZERS = "-fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all"


def run_tests_with(selection, **environment):
    command = [sys.executable, "-m", "pytest", "-qx", "-s", "-p", "no:cacheprovider", *selection]
    done = subprocess.run(
        command, cwd=ROOT, env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]


def test_cases_are_clean_under_the_sanitizers():
    asked = subprocess.run(["gcc", "-print-file-name=libasan.so"], capture_output=True, text=True)
    if not Path(asked.stdout.strip()).is_absolute():
        pytest.skip("gcc has no AddressSanitizer here")
    run_tests_with(
        [*SWEEP, "-k", "native"],
        # The sanitizer's library would make the compiler itself several times slower.
        CC="env -u LD_PRELOAD gcc",
        GRAPHC_CFLAGS=f"-O0 {SANITIZERS}",
        LD_PRELOAD=asked.stdout.strip(),
        ASAN_OPTIONS="detect_leaks=0:malloc_context_size=0",
    )


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the compilers are those of x86")
@pytest.mark.parametrize(
    ("command", "vector_bytes"),
    [
        ("gcc -march=skylake-avx512", 64),
        ("clang -march=skylake-avx512", 64),
        ("aarch64-linux-gnu-gcc", 16),
    ],
)
def test_other_machines_get_code_without_warnings(command, vector_bytes):
    if not shutil.which(command.split()[0]):
        pytest.skip("that compiler is not installed")
    outputs = {
        f"{name}_{dtype}": f"{name}(cast(x, {dtype}))"
        for name in ("exp", "log", "tanh", "erf", "sin", "sqrt", "floor", "round", "sum")
        for dtype in ("f32", "f64")
    }
    nodes = {name: {"loop": LOOPS[name]} for name in ("masks", "recurrence")}
    program = program_of({"nodes": nodes, "outputs": outputs | {n: n for n in nodes}}, INPUTS)
    done = subprocess.run(
        [*command.split(), "-Wall", "-xc", "-S", "-o", os.devnull, "-"],
        input=generate(program.ir, Machine(vector_bytes, 32, 2)).source,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the flag is for x86")
def test_cases_pass_with_the_narrowest_vectors():
    run_tests_with([*SWEEP, "-k", "native and not eager"], GRAPHC_CFLAGS="-march=x86-64 -O0")


@pytest.mark.skipif(not shutil.which("clang"), reason="clang is not installed")
def test_loops_pass_with_clang():
    run_tests_with([LOOP_TESTS, "-k", "eager and (masks or recurrence or trips)"], CC="clang")
