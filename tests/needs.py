"""What some tests need beyond the `dev` extra and a C compiler.

A test whose need is not met is skipped. With `GRAPHC_TESTS_NEED_ALL=1`, as in CI, it fails.
"""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests import ROOT


def _program(*names):
    return lambda: next(filter(None, map(shutil.which, names)), None)


def _sdk_python():
    folder = ROOT / ".venv-sdk"
    return (folder / ".ready").exists() and str(folder / "bin" / "python")


def _address_sanitizer():
    if not shutil.which("gcc"):
        return None
    path = subprocess.check_output(["gcc", "-print-file-name=libasan.so"], text=True).strip()
    return Path(path).is_absolute() and path


# How to find each, and how to get it on Debian.
_NEEDS = {
    "aarch64-linux-gnu-gcc": (
        _program("aarch64-linux-gnu-gcc"),
        "apt install gcc-aarch64-linux-gnu libc6-dev-arm64-cross",
    ),
    "arm-none-eabi-gcc": (
        _program("arm-none-eabi-gcc"),
        "apt install gcc-arm-none-eabi libnewlib-arm-none-eabi",
    ),
    "cmake": (_program("cmake"), "apt install cmake"),
    "g++": (_program("g++"), "apt install g++"),
    "node": (_program("node"), "apt install nodejs"),
    "qemu-aarch64": (_program("qemu-aarch64"), "apt install qemu-user"),
    "qemu-system-arm": (_program("qemu-system-arm"), "apt install qemu-system-arm"),
    "tcc": (_program("tcc"), "apt install tcc"),
    "wasm-ld": (_program("wasm-ld"), "apt install lld wasi-libc libclang-rt-dev-wasm32"),
    "chromium": (_program("chromium", "chromium-browser", "google-chrome"), "apt install chromium"),
    "clang": (_program("clang"), "apt install clang"),
    "gcc": (_program("gcc"), "apt install gcc"),
    "libasan": (_address_sanitizer, "apt install gcc"),
    "mpiexec": (_program("mpiexec"), "apt install openmpi-bin"),
    "python3.8": (_sdk_python, "make sdk-python"),
}


def need(name):
    """The path of what is needed. Without it, the test goes no further."""
    find, remedy = _NEEDS[name]
    if not (path := find()):
        stop = pytest.fail if os.environ.get("GRAPHC_TESTS_NEED_ALL") else pytest.skip
        stop(f"needs {name}: run `{remedy}`")
    return path
