"""The generated C under the sanitizers, and for other vector units than this machine's own."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SWEEP = ["tests/test_cases.py::test_valid_case", "tests/native/test_loops.py::test_loop"]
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
        CC="gcc",
        GRAPHC_CFLAGS=f"-O1 {SANITIZERS}",
        LD_PRELOAD=asked.stdout.strip(),
        ASAN_OPTIONS="detect_leaks=0",
    )


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the flag is for x86")
def test_cases_pass_with_the_narrowest_vectors():
    run_tests_with([*SWEEP, "-k", "native and not eager"], GRAPHC_CFLAGS="-march=x86-64")
