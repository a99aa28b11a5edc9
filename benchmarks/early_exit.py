"""The gradient of a loop that stops after 10 of a possible 100,000 trips, beside that of a loop of
10: `python -m benchmarks.early_exit`."""

from functools import partial

import numpy as np

import graphc
from benchmarks.turns import Side, sample, take_turns

ROUNDS = 15
ROW = "{:<14}{:>8}{:>14}{:>14}{:>8}"


def gradient_of(width: int, **ending: object) -> graphc.Program:
    loop = {"index": "i", "carry": {"v": "x"}, "next": {"v": "tanh(v @ w)"}, **ending}
    inputs = {"x": f"f32[8, {width}]", "w": f"f32[{width}, {width}]", "_stop": "i64"}
    nodes = {"run": {"loop": loop}}
    outputs = {"d": "grad(sum(run.v), w)"}
    return graphc.compile({"graphc": 1, "inputs": inputs, "nodes": nodes, "outputs": outputs})


def main() -> None:
    print(ROW.format("back end", "width", "stops early", "10 trips", "ratio"))
    for backend in ("numpy", "native", "onnxruntime"):
        for width in (4, 64, 512):
            x, w = np.split(np.random.default_rng(0).normal(size=(8 + width, width)), [8])
            feeds = {"x": np.float32(x), "w": np.float32(w / width**0.5), "_stop": np.int64(10)}
            endings = {"early": {"times": 100_000, "while": "i < _stop"}, "ten": {"times": 10}}
            runs = {
                name: partial(gradient_of(width, **ending).session(backend).run, feeds)
                for name, ending in endings.items()
            }
            np.testing.assert_allclose(*(run()["d"] for run in runs.values()), 1e-3, 1e-4)
            seconds = take_turns({name: Side(x, sample(x)) for name, x in runs.items()}, ROUNDS)
            times = (f"{each * 1e6:,.0f} us" for each in seconds.values())
            print(ROW.format(backend, width, *times, f"{seconds['early'] / seconds['ten']:.2f}"))


if __name__ == "__main__":
    main()
