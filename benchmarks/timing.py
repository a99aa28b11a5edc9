"""Times two things fairly on a machine whose speed drifts."""

import statistics
import time
from collections.abc import Callable
from typing import NamedTuple


class Comparison(NamedTuple):
    ours: float
    theirs: float
    ratio: float


def compare(
    ours: Callable[[], object],
    theirs: Callable[[], object],
    rounds: int,
    pause: Callable[[], object] = lambda: None,
) -> Comparison:
    """Takes turns, and gives the median seconds of each and the median ratio of a round."""
    pairs = []
    for number in range(rounds):
        seconds = {}
        for work in (ours, theirs) if number % 2 else (theirs, ours):
            pause()
            started = time.perf_counter()
            work()
            seconds[work] = time.perf_counter() - started
        pairs.append((seconds[ours], seconds[theirs]))
    return Comparison(
        statistics.median(first for first, _ in pairs),
        statistics.median(second for _, second in pairs),
        statistics.median(first / second for first, second in pairs),
    )
