"""Fourier transforms beside SciPy's: `python -m benchmarks.fourier [TRANSFORM]...`.

Both sides have as many threads as the back end would take. SciPy shares only a batch among them.
"""

from functools import partial

import numpy as np
from scipy import fft

import graphc
from benchmarks.native import set_up, warm_up
from benchmarks.turns import take_turns
from graphc_runtime.backends.native.host.threads import thread_count
from graphc_schema.types import DType

ROW = "{:<8}{:<5}{:<24}{:>10}{:>10}{:>8}{:>8}{:>9}"
MOST_ERROR = 20
# The rows, the length, and whether both are sizes.
SHAPES = (
    (1, 1 << 20, False),
    (1, 1 << 20, True),
    (1, 1_000_000, False),
    (1, 3**12, False),
    (1, 1_000_003, False),
    (1, 1_000_003, True),
    (1, 4096, False),
    (1, 4096, True),
    (1000, 1024, False),
    (1000, 1024, True),
    (1000, 1009, False),
    (50_000, 16, False),
)
CALLS = {"fft": "fft(re, im)", "rfft": "rfft(re)", "irfft": "irfft(re, im, {n})"}


def program_for(name: str, dtype: DType, rows: int | str, n: int | str) -> graphc.Program:
    results = ["y"] if name == "irfft" else ["y", "y_im"]
    spec = {
        "graphc": 1,
        "sizes": [size for size in (rows, n) if isinstance(size, str)],
        "inputs": dict.fromkeys(
            ["re"] if name == "rfft" else ["re", "im"], f"{dtype}[{rows}, {n}]"
        ),
        "nodes": {", ".join(results): CALLS[name].format(n=n)},
        "outputs": results,
    }
    if name == "irfft":
        # The length of the signal is a size only if some input has it.
        half = f"{dtype}[{rows}, {n} // 2 + 1]"
        spec["inputs"] = {"re": half, "im": half, "like": f"{dtype}[0, {n}]"}
    return graphc.compile(spec)


def measure(
    name: str, dtype: DType, rows: int, n: int, is_open: bool, backend: str, rounds: int
) -> float:
    """Prints a row, and gives its ratio."""
    program = program_for(name, dtype, *(("rows", "n") if is_open else (rows, n)))
    shape = (2, rows, n // 2 + 1 if name == "irfft" else n)
    re, im = np.random.default_rng(0).normal(size=shape).astype(dtype.numpy)
    arrays = {"re": re, "im": im, "like": np.empty((0, n), dtype.numpy)}
    given = re if name == "rfft" else re + 1j * im
    peer = partial(getattr(fft, name), n=n, workers=thread_count(None))
    exact = peer(given.astype(np.result_type(given, np.longdouble)))
    with program.session(backend) as session:
        outputs, ours = warm_up(partial(session.run, {key: arrays[key] for key in program.inputs}))
        expected, theirs = warm_up(partial(peer, given))
        seconds = take_turns({"ours": ours, "theirs": theirs}, rounds)
    errors = [
        np.linalg.norm(found - exact) / np.linalg.norm(exact) / np.finfo(dtype.numpy).eps
        for found in (outputs["y"] + 1j * outputs.get("y_im", 0), expected)
    ]
    if not errors[0] <= MOST_ERROR:
        raise SystemExit(f"{name} of {dtype}[{rows}, {n}] is off by {errors[0]:.3g} units")
    ratio = seconds["ours"] / seconds["theirs"]
    figures = [f"{value * 1e3:.3f}" for value in seconds.values()]
    figures += [f"{value:.2f}" for value in (ratio, *errors)]
    print(ROW.format(name, dtype, f"{rows} x {n}{', open' * is_open}", *figures), flush=True)
    return ratio


def main() -> None:
    options = set_up("Times Fourier transforms beside SciPy's.", [*CALLS])
    print("Times are in ms. Errors are root mean squares, in units of the last place.")
    print(ROW.format("", "", "", options.backend, "SciPy", "ratio", "error", "SciPy's"))
    ratios = [
        measure(name, dtype, *shape, options.backend, options.rounds)
        for name in options.workloads or CALLS
        for dtype in (DType.F64, DType.F32)
        for shape in SHAPES
    ]
    print(ROW.format("worst", *[""] * 4, f"{max(ratios):.2f}", "", "").rstrip())


if __name__ == "__main__":
    main()
