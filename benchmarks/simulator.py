"""The simulator beside plain numpy: `python -m benchmarks.simulator [WORKLOAD]...`."""

import statistics
import sys
from functools import partial
from pathlib import Path

import numpy as np

import graphc
from benchmarks.by_hand import workloads
from benchmarks.timing import compare

ROUNDS = 21
SPECS = Path(__file__).parent / "workloads"


def main(chosen: list[str]) -> None:
    print(f"{'workload':<20}{'graphc':>12}{'numpy':>12}{'ratio':>8}")
    ratios = []
    for name, (by_hand, inputs) in workloads().items():
        if chosen and name not in chosen:
            continue
        with graphc.load(SPECS / f"{name}.yaml").session() as session:
            ours, theirs = partial(session.run, inputs), partial(by_hand, **inputs)
            np.testing.assert_allclose(ours()["out"], theirs(), rtol=1e-4, atol=1e-5)
            result = compare(ours, theirs, ROUNDS)
        ratios.append(result.ratio)
        print(
            f"{name:<20}{result.ours * 1e3:>9.1f} "
            f"ms{result.theirs * 1e3:>9.1f} ms{result.ratio:>8.2f}"
        )
    print(f"{'geometric mean':<44}{statistics.geometric_mean(ratios):>8.2f}")


if __name__ == "__main__":
    main(sys.argv[1:])
