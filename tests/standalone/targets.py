"""The compilers and machines that exported C is tried on."""

import platform
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.corpus import EXAMPLES
from tests.needs import need

STRICT = "-std=c11 -Wall -Wextra -Werror -pedantic"
SANITIZED = "-fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all"
BOARD = EXAMPLES / "c" / "cortex-m4"
_WASM = "clang --target=wasm32-wasi"
_NODE = (
    "node",
    "--no-warnings",
    "--experimental-wasi-unstable-preview1",
    EXAMPLES / "c/wasm/wasi.mjs",
)


class Target(NamedTuple):
    """`vectors` is the variant that it picks, and `feature` what this CPU must have for that."""

    command: str
    vectors: str
    runner: tuple = ()
    feature: str = ""
    needs: tuple = ()
    libraries: tuple = ()

    def compile(self, *arguments, cwd=None):
        compiler, *flags = self.command.split()
        for name in (compiler, *self.needs, *self.runner[:1]):
            need(name)
        if self.feature and (
            platform.machine() != "x86_64" or self.feature not in Path("/proc/cpuinfo").read_text()
        ):
            pytest.skip(f"needs a CPU with {self.feature}")
        done = run([compiler, *flags, *arguments], cwd)
        assert (done.returncode, done.stderr) == (0, ""), done.stderr[:3000]

    def run(self, folder, *flags):
        """Builds a program of all the C in a folder, and runs it there."""
        sources = sorted(folder.glob("*.c"))
        self.compile(*flags, *sources, *self.libraries, "-o", "program", "-lm", cwd=folder)
        return run([*self.runner, "./program"], folder)

    def output(self, folder, *flags):
        done = self.run(folder, *flags)
        assert done.returncode == 0, (done.stdout + done.stderr)[:3000]
        return done.stdout


def run(command, cwd=None):
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=600)


HERE = {
    f"{compiler}-{name}": Target(f"{compiler} {STRICT} {flags} {more}", vectors, feature=feature)
    for compiler in ("gcc", "clang")
    for vectors, flags, feature in [
        ("none", "-DGRAPHC_PLAIN", ""),
        ("sse2", "", "sse2"),
        ("avx2", "-mavx2 -mfma", "avx2"),
        ("avx512", "-march=skylake-avx512", "avx512vl"),
    ]
    for name, more in [(vectors, "-O2"), (f"{vectors}-sanitized", f"-O0 {SANITIZED}")]
}
ELSEWHERE = {
    "aarch64": Target(f"aarch64-linux-gnu-gcc {STRICT} -O2 -static", "neon", ("qemu-aarch64",)),
    "cortex-m4": Target(
        f"arm-none-eabi-gcc {STRICT} -Os -mcpu=cortex-m4 -mfloat-abi=hard",
        "none",
        ("qemu-system-arm", *"-M mps2-an386 -nographic -semihosting -kernel".split()),
        libraries=(
            *(BOARD / "start.c", "-T", BOARD / "board.ld", "-nostartfiles", "-Wl,--gc-sections"),
            "--specs=rdimon.specs",
        ),
    ),
    "wasm": Target(f"{_WASM} {STRICT} -O2", "none", _NODE, needs=("wasm-ld",)),
    "wasm-simd": Target(f"{_WASM} {STRICT} -O2 -msimd128", "sse2", _NODE, needs=("wasm-ld",)),
    # It has none of gcc's extensions for vectors, and does not claim to.
    "tcc": Target("tcc -Wall -Werror", "none"),
}
TARGETS = HERE | ELSEWHERE
PLAIN, VECTORS = HERE["gcc-none-sanitized"], HERE["gcc-sse2-sanitized"]
