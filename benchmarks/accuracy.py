"""The greatest errors of the native back end's vector functions: `python -m benchmarks.accuracy`.

f32 is measured on every STRIDE-th bit pattern against f64, and f64 on random samples against
long double. `CC` names the compiler.
"""

import argparse
import ctypes
import os
import re
import shlex
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from scipy.special import erf

from graphc_runtime.backends.native.emit import library
from graphc_runtime.backends.native.kernels.kernel import Machine

FLAGS = "-O2 -ffp-contract=off -fwrapv -fno-strict-aliasing -fno-math-errno -fno-trapping-math"
DTYPES = {"f32": np.float32, "f64": np.float64}
WIDER = {"f32": np.float64, "f64": np.longdouble}
NAMES = "exp expm1 log log1p tanh sin cos sqrt floor ceil round".split()
REFERENCES = {name: getattr(np, name) for name in NAMES} | {"erf": erf}
FUNCTIONS = [(name, dtype) for name in NAMES for dtype in DTYPES] + [("erf", "f32")]
UNFUSED = """
#define fma_vf32(x, y, z) ((x) * (y) + (z))
#define fma_vf64(x, y, z) ((x) * (y) + (z))
"""
LOOP = """
void map_{0}_{1}({1} *x, i64 count) {{
    for (i64 i = 0; i < count; i += LANES({1})) store_v{1}(x + i, {0}_v{1}(load_v{1}(x + i)));
}}
"""


def source(vector_bytes, fused):
    loops = [LOOP.format(*function) for function in FUNCTIONS]
    used = library.Library(Machine(vector_bytes, 16, 1)).needed_by(loops)
    if not fused:
        used = [UNFUSED, *(text for text in used if not re.search(r"INLINE \w+ fma_", text))]
    return "\n".join(
        [f"#define VECTOR_BYTES {vector_bytes}", library.c_text("basics.h"), *used, *loops]
    )


class Library:
    """The functions, compiled for one width. If `fused`, they use the CPU's multiply-add."""

    def __init__(self, folder, vector_bytes, fused=True, target=("-march=native",)):
        path = Path(folder) / f"functions_{vector_bytes}_{fused}.so"
        command = [*shlex.split(os.environ.get("CC") or "cc"), *FLAGS.split(), *target]
        command += ["-std=c11", "-Wno-psabi", "-shared", "-fPIC", "-xc", "-", "-o", path, "-lm"]
        subprocess.run(command, input=source(vector_bytes, fused), text=True, check=True)
        self.library = ctypes.CDLL(str(path))

    def __call__(self, name, dtype, x):
        y = np.zeros(len(x) + 16, DTYPES[dtype])  # with room for a last whole vector
        y[: len(x)] = x
        self.library[f"map_{name}_{dtype}"](ctypes.c_void_p(y.ctypes.data), ctypes.c_int64(len(x)))
        return y[: len(x)]


@np.errstate(all="ignore")
def reference(name, dtype, x):
    return REFERENCES[name](x.astype(WIDER[dtype]))


@np.errstate(all="ignore")
def ulps(got, exact):
    """Errors in units of the last place of `exact`. A wrong NaN or infinity is infinitely wrong."""
    info, rounded = np.finfo(got.dtype), exact.astype(got.dtype)
    finite = np.isfinite(got) & np.isfinite(rounded)
    errors = np.where((got == rounded) | (np.isnan(got) & np.isnan(rounded)), 0.0, np.inf)
    # Long double arithmetic on NaN is very slow, so the other lanes are left out.
    got, exact = got[finite], exact[finite]
    exponent = np.frexp(np.maximum(abs(exact), info.tiny))[1]
    errors[finite] = np.ldexp(abs(got - exact), info.nmant + 1 - exponent)
    return errors


def samples(dtype, count, seed=0):
    """`count` each of: any bits, two spreads of size, the range of exp, near 1, near k pi / 2."""
    rng, kind = np.random.default_rng(seed), DTYPES[dtype]
    sign, limit = rng.choice([-1, 1], count), 1.2 * np.log(np.finfo(kind).max)
    parts = [
        np.frombuffer(rng.bytes(count * kind().itemsize), kind),
        sign * 2 ** rng.uniform(-60, 22, count),
        sign * 2 ** rng.uniform(-7, 4, count),
        rng.uniform(-limit, limit, count),
        sign + rng.normal(size=count) * 2 ** rng.uniform(-30, 0, count),
        rng.integers(2**20, size=count) * np.arccos(np.longdouble(0)),
    ]
    return np.concatenate([part.astype(kind) for part in parts])


def batches(dtype, stride):
    if dtype == "f64":
        yield from (samples(dtype, 10_000, seed) for seed in range(max(1, 4000 // stride)))
        return
    step = stride << 16
    for start in range(0, 2**32, step):
        yield np.arange(start, min(start + step, 2**32), stride).astype("u4").view("f4")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the functions to measure (default: all)")
    parser.add_argument("--stride", type=int, default=101)
    parser.add_argument("--vector-bytes", type=int, choices=(16, 32, 64), default=32)
    options = parser.parse_args()
    if unknown := set(options.names) - set(REFERENCES):
        parser.error(f"no such function: {', '.join(sorted(unknown))}")
    if options.stride < 1:
        parser.error("the stride must be positive")
    with tempfile.TemporaryDirectory() as folder:
        libraries = [Library(folder, options.vector_bytes, fused) for fused in (True, False)]
    print("| Function | dtype | Greatest error (ulp) | Without FMA |\n|---|---|---|---|")
    for name, dtype in FUNCTIONS:
        if options.names and name not in options.names:
            continue
        worst = np.zeros(2)
        for x in batches(dtype, options.stride):
            exact = reference(name, dtype, x)
            worst = np.maximum(worst, [ulps(f(name, dtype, x), exact).max() for f in libraries])
        print(f"| {name} | {dtype} | {worst[0]:.2f} | {worst[1]:.2f} |", flush=True)


if __name__ == "__main__":
    main()
