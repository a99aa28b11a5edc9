"""A decoder's step with a long cache, beside PyTorch: `python -m benchmarks.streaming`."""

import argparse
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

import graphc
from benchmarks.turns import Side, sample, take_turns
from graphc_runtime.backends.native.host.threads import thread_count

SPEC = Path(__file__).parent / "workloads" / "streaming.yaml"
ROWS, LAYERS, HEADS, DH, WIDTH = 8192, 4, 8, 32, 256
WINDOWS = (256, ROWS)
CHECKED_STEPS = 300
ROUNDS = 9
ROW = "{:<10}{:>12}{:>12}{:>8}"


class Peer:
    """It writes into its caches, and reads the same rows as the spec."""

    def __init__(self, window: int, weights: Any, keys: Any, values: Any, at: Any) -> None:
        self.window, self.at, self.weights = window, int(at), torch.from_numpy(weights)
        self.keys, self.values = (
            torch.from_numpy(x).transpose(1, 2).contiguous() for x in (keys, values)
        )

    @torch.inference_mode()
    def step(self, x: Any) -> Any:
        h, at = torch.from_numpy(x), self.at
        first = max(at + 1 - self.window, 0)
        seen = slice(first, first + self.window)
        mask = (torch.arange(first, seen.stop) <= at)[None]
        for w, keys, values in zip(self.weights, self.keys, self.values, strict=True):
            q, keys[:, at], values[:, at] = ((h @ w[n]).view(HEADS, DH) for n in range(3))
            mixed = torch.nn.functional.scaled_dot_product_attention(
                q[None, :, None], keys[None, :, seen], values[None, :, seen], mask
            )
            h = torch.tanh(h + mixed.reshape(WIDTH) @ w[3])
        self.at = (at + 1) % ROWS
        return h.numpy()


def measure(window: int, backend: str) -> list[str]:
    random = np.random.default_rng(0)
    weights = random.standard_normal((LAYERS, 4, WIDTH, WIDTH), np.float32) / np.float32(WIDTH**0.5)
    xs = random.standard_normal((CHECKED_STEPS * 256 // window, WIDTH), np.float32)
    with graphc.load(SPEC, {"window": window}).session(backend) as session:
        for name in "keys", "values":
            session.variables[name] = random.standard_normal((LAYERS, ROWS, HEADS, DH), np.float32)
        session.variables["at"] = ROWS // 2
        peer = Peer(window, weights, **session.variables)
        for x in xs:
            found = session.run({"x": x, "w": weights})["out"]
            np.testing.assert_allclose(found, peer.step(x), rtol=1e-3, atol=1e-4)
        cache = peer.keys.transpose(1, 2).numpy()
        np.testing.assert_allclose(session.variables["keys"], cache, rtol=1e-3, atol=1e-4)
        works = {
            "ours": partial(session.run, {"x": xs[0], "w": weights}),
            "theirs": partial(peer.step, xs[0]),
        }
        sides = {name: Side(work, sample(work)) for name, work in works.items()}
        ours, theirs = take_turns(sides, ROUNDS).values()
    return [f"{ours * 1e3:.3f}", f"{theirs * 1e3:.3f}", f"{ours / theirs:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description="Times a decoder's step beside PyTorch.")
    parser.add_argument("--backend", default="native")
    backend = parser.parse_args().backend
    torch.set_num_threads(thread_count(None))
    print(f"Times are in ms, with caches of {ROWS:,} rows.")
    print(ROW.format("rows read", backend, "PyTorch", "ratio"))
    for window in WINDOWS:
        print(ROW.format(f"{window:,}", *measure(window, backend)))


if __name__ == "__main__":
    main()
