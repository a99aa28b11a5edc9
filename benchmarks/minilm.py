"""An imported MiniLM beside ONNX Runtime: `python -m benchmarks.minilm [BACKEND]...`.

First it is built for one size. Then it is built once for all, and run at many on `native`.
"""

import argparse
import os
import statistics
import tempfile
import time
from functools import partial
from unittest import mock

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download

import graphc
from benchmarks.timing import compare
from graphc_runtime.backends.native.host.toolchain import Toolchain

ROUNDS = 15
BATCH, TOKENS = 8, 128
# Each side's threads spin for a while after their work, on the cores that the other then needs.
SECONDS_TO_SETTLE = 0.3
TOLERANCE = 2e-4
MOST_ROWS, MOST_TOKENS, SESSIONS = 8, 256, 5


def feeds_for(batch: int, tokens: int) -> dict[str, np.ndarray]:
    ids = np.random.default_rng(0).integers(30522, size=(batch, tokens))
    return {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}


def at_one_size(path: str, backends: list[str]) -> None:
    feeds = feeds_for(BATCH, TOKENS)
    theirs = partial(onnxruntime.InferenceSession(path).run, None, feeds)
    program = graphc.load(path, {"batch_size": BATCH, "sequence_length": TOKENS})
    print(f"{'back end':<14}{'graphc':>10}{'ONNX Runtime':>16}{'ratio':>8}{'difference':>12}")
    for backend in backends:
        with program.session(backend) as session:
            ours = partial(session.run, feeds)
            difference = np.abs(ours()["last_hidden_state"] - theirs()[0]).max()
            assert difference <= TOLERANCE
            result = compare(ours, theirs, ROUNDS, partial(time.sleep, SECONDS_TO_SETTLE))
        print(
            f"{backend:<14}{result.ours * 1e3:>7.0f} ms{result.theirs * 1e3:>13.0f} ms"
            f"{result.ratio:>8.2f}{difference:>12.1e}"
        )


def at_many_sizes(path: str, count: int) -> None:
    """The pairs come in no order, so some are larger than any before and need new memory. A
    first run cannot be repeated, so each time is the best of a few new sessions."""
    drawn = np.random.default_rng(0).choice(MOST_ROWS * MOST_TOKENS, count, replace=False)
    pairs = [(1 + int(x) // MOST_TOKENS, 1 + int(x) % MOST_TOKENS) for x in drawn]
    program, results, seconds = graphc.load(path), {}, np.zeros((SESSIONS, count, 2))
    with (
        tempfile.TemporaryDirectory() as empty_cache,
        mock.patch.dict(os.environ, GRAPHC_CACHE_DIR=empty_cache),
        mock.patch.object(Toolchain, "compile", autospec=True, side_effect=Toolchain.compile) as cc,
    ):
        for own in seconds:
            with program.session("native") as session:
                for pair, times in zip(pairs, own, strict=True):
                    feeds = feeds_for(*pair)
                    for run in range(2):
                        started = time.perf_counter()
                        results[pair] = session.run(feeds)["last_hidden_state"]
                        times[run] = time.perf_counter() - started
    ratios = [first / later for first, later in seconds.min(axis=0)]
    theirs = onnxruntime.InferenceSession(path)
    difference = max(
        np.abs(result - theirs.run(None, feeds_for(*pair))[0]).max()
        for pair, result in results.items()
    )
    assert difference <= TOLERANCE
    worst, (batch, tokens) = max(zip(ratios, pairs, strict=True))
    print(f"{count} pairs of batch and length, in each session on native")
    print(f"  C compiles                 {cc.call_count}")
    print(f"  difference                 {difference:.1e}")
    print(f"  first run to later, median {statistics.median(ratios):.2f}")
    print(f"  first run to later, worst  {worst:.2f}, at {batch} x {tokens}")


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("backends", nargs="*", default=["numpy", "native"])
    parser.add_argument("--pairs", type=int, default=50, help="how many sizes to run at")
    parser.add_argument("--only-pairs", action="store_true", help="leave out the first part")
    options = parser.parse_args()
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    if not options.only_pairs:
        at_one_size(path, options.backends)
    if "native" in options.backends:
        at_many_sizes(path, options.pairs)


if __name__ == "__main__":
    main()
