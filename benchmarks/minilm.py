"""An imported MiniLM beside ONNX Runtime: `python -m benchmarks.minilm [BACKEND]...`."""

import sys
import time
from functools import partial

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download

import graphc
from benchmarks.timing import compare

ROUNDS = 15
BATCH, TOKENS = 8, 128
# Each side's threads spin for a while after their work, on the cores that the other then needs.
SECONDS_TO_SETTLE = 0.3


def main(backends: list[str]) -> None:
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    ids = np.random.default_rng(0).integers(30522, size=(BATCH, TOKENS))
    feeds = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    theirs = partial(onnxruntime.InferenceSession(path).run, None, feeds)
    program = graphc.load(path, {"batch_size": BATCH, "sequence_length": TOKENS})
    print(f"{'back end':<14}{'graphc':>10}{'ONNX Runtime':>16}{'ratio':>8}{'difference':>12}")
    for backend in backends:
        with program.session(backend) as session:
            ours = partial(session.run, feeds)
            difference = np.abs(ours()["last_hidden_state"] - theirs()[0]).max()
            assert difference <= 2e-4
            result = compare(ours, theirs, ROUNDS, partial(time.sleep, SECONDS_TO_SETTLE))
        print(
            f"{backend:<14}{result.ours * 1e3:>7.0f} ms{result.theirs * 1e3:>13.0f} ms"
            f"{result.ratio:>8.2f}{difference:>12.1e}"
        )


if __name__ == "__main__":
    main(sys.argv[1:] or ["numpy", "native"])
