"""The peak memory of a whole `graphc run` of distilgpt2, beside its weights: `python -m
benchmarks.memory`."""

from pathlib import Path

import graphc
from benchmarks.processes import GRAPHC, run
from graphc.ir import TensorKind

SPEC = Path(__file__).parent.parent / "examples" / "distilgpt2.yaml"
PROMPT = "prompt=[818, 257, 14702, 4917, 11, 5519, 5071, 257, 27638, 286]"


def main() -> None:
    peak = run([GRAPHC, "run", str(SPEC), "-i", PROMPT])
    constants = graphc.load(SPEC).ir.main.tensors.of_kind(TensorKind.CONSTANT)
    weights = sum(tensor.info.nbytes for tensor in constants if tensor.id.startswith("w."))
    print(
        f"peak {peak / 2**20:.0f} MiB, weights {weights / 2**20:.0f} "
        f"MiB, ratio {peak / weights:.2f}"
    )


if __name__ == "__main__":
    main()
