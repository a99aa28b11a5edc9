"""The generated C under the sanitizers, and for other vector units than this machine's own."""

import os
import subprocess
import sys

import pytest

from graphc import compile as compile_spec
from graphc_runtime.backends.native.generator import generate
from graphc_runtime.backends.native.kernels.kernel import Machine
from tests import ROOT
from tests.cli.harness import graphc, graphc_process
from tests.corpus import VALID, case_name
from tests.needs import need
from tests.runtime.backends.native.compilers import on_x86
from tests.runtime.backends.native.loops import INPUTS, LOOPS, check_loop
from tests.runtime.backends.native.sized import sized_loop
from tests.runtime.backends.native.support import EAGER, program_of

FOLDERS = sorted({path.parent for path in VALID})
SANITIZERS = "-fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all"


def sanitized():
    """The environment of a new process, since the sanitizer must be loaded before all else."""
    return {
        # Its library would make the compiler itself several times slower.
        "CC": f"env -u LD_PRELOAD {need('gcc')}",
        "GRAPHC_CFLAGS": f"-O0 {SANITIZERS}",
        "LD_PRELOAD": need("libasan"),
        "ASAN_OPTIONS": "detect_leaks=0:malloc_context_size=0",
    }


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_cases_are_clean_under_the_sanitizers(folder):
    done = graphc_process("test", folder, "--backend", "native", env=sanitized())
    assert done.status == 0, done.stdout + done.stderr


@pytest.mark.parametrize("thresholds", [{}, EAGER], ids=["usual", "eager"])
def test_loops_are_clean_under_the_sanitizers(thresholds):
    script = f"""
from tests.runtime.backends.native.loops import LOOPS, check_loop
for name in LOOPS:
    check_loop(name, {thresholds})
"""
    done = graphc_process(command=[sys.executable, "-c", script], env=sanitized(), cwd=ROOT)
    assert done.status == 0, done.stderr


@pytest.mark.slow
def test_open_sizes_are_clean_under_the_sanitizers():
    script = f"""
from tests.runtime.backends.native.sized import check_group, check_sized_loop
check_group("views", {EAGER})
check_sized_loop("recurrence", {EAGER})
"""
    done = graphc_process(command=[sys.executable, "-c", script], env=sanitized(), cwd=ROOT)
    assert done.status == 0, done.stderr


@pytest.fixture
def narrowest_vectors(monkeypatch):
    monkeypatch.setenv("GRAPHC_CFLAGS", "-march=x86-64 -O0")


@on_x86
@pytest.mark.parametrize("path", VALID[::2], ids=case_name)
@pytest.mark.sampled(2)
def test_case_passes_with_the_narrowest_vectors(path, narrowest_vectors):
    done = graphc("test", path, "--backend", "native")
    assert done.status == 0, done.stdout + done.stderr


@on_x86
@pytest.mark.parametrize("name", LOOPS)
@pytest.mark.sampled(2)
def test_loop_passes_with_the_narrowest_vectors(name, narrowest_vectors):
    check_loop(name, {})


@pytest.mark.parametrize("name", ["masks", "recurrence", "independent trips"])
def test_loop_passes_with_clang(name, monkeypatch):
    monkeypatch.setenv("CC", need("clang"))
    check_loop(name, EAGER)


@on_x86
@pytest.mark.parametrize("has_sizes", [False, True], ids=["fixed", "open"])
@pytest.mark.parametrize(
    ("command", "vector_bytes"),
    [
        ("gcc -march=skylake-avx512", 64),
        ("clang -march=skylake-avx512", 64),
        ("gcc -march=haswell", 32),
        ("clang -march=haswell", 32),
        ("aarch64-linux-gnu-gcc", 16),
    ],
)
def test_other_machines_get_code_without_warnings(command, vector_bytes, has_sizes):
    need(command.split()[0])
    outputs = {
        f"{name}_{dtype}": f"{name}(cast(x, {dtype}))"
        for name in ("exp", "log", "tanh", "erf", "sin", "sqrt", "floor", "round", "sum")
        for dtype in ("f32", "f64")
    }
    nodes = {name: {"loop": LOOPS[name]} for name in ("masks", "recurrence")}
    program = program_of({"nodes": nodes, "outputs": outputs | {n: n for n in nodes}}, INPUTS)
    if has_sizes:
        program = compile_spec(sized_loop("recurrence"))
    done = subprocess.run(
        [*command.split(), "-Wall", "-xc", "-S", "-o", os.devnull, "-"],
        input=generate(program.ir, Machine(vector_bytes, 32, 2)).source,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, "")
