"""Times several things that each have threads of their own, and may differ a thousandfold."""

import statistics
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

SECONDS_A_SAMPLE = 0.03
SECONDS_A_SIDE = 1.0
FEWEST_SAMPLES = 3
HOPELESS = 10
_SECONDS_A_LOOK = 0.01
_MOST_LOOKS = 50


class Side(NamedTuple):
    work: Callable[[], object]
    rough_seconds: float
    """What one call took, which decides how many to make."""


def settle() -> None:
    """Waits for this process to fall idle, since threads spin for a while after their work."""
    for _ in range(_MOST_LOOKS):
        before = time.process_time()
        time.sleep(_SECONDS_A_LOOK)
        if time.process_time() - before < _SECONDS_A_LOOK / 10:
            return


def sample(work: Callable[[], object]) -> float:
    """The seconds of a call, over enough calls that waking the threads counts for little."""
    settle()
    calls, started = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - started) < SECONDS_A_SAMPLE or not calls:
        work()
        calls += 1
    return elapsed / calls


def take_turns(sides: Mapping[str, Side], rounds: int) -> dict[str, float]:
    """The median seconds of a call of each. A slow side sits out the later rounds, and one that is
    also far behind is judged by the call that it has already made."""
    best = min(side.rough_seconds for side in sides.values())

    def samples_of(side: Side) -> int:
        affordable = int(SECONDS_A_SIDE / side.rough_seconds)
        if side.rough_seconds > HOPELESS * best:
            return min(affordable, FEWEST_SAMPLES)
        return max(affordable, FEWEST_SAMPLES)

    samples: dict[str, list[float]] = {name: [] for name in sides}
    for number in range(rounds):
        for name in reversed(sides) if number % 2 else sides:
            if number < samples_of(sides[name]):
                samples[name].append(sample(sides[name].work))
    return {name: statistics.median(samples[name] or [sides[name].rough_seconds]) for name in sides}
