"""How many cores a process should keep busy."""

import math
import os
from collections.abc import Collection, Sequence
from fractions import Fraction
from pathlib import Path


def allowed_cores() -> Collection[int]:
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return range(os.cpu_count() or 1)


def share_of_cores(own: Collection[int], neighbours: Sequence[Collection[int]] = ()) -> int:
    """`neighbours` are the cores of the job's other processes on this machine. A core counts in
    equal parts for those that may use it, so binding processes to cores divides nothing twice."""
    share = sum(Fraction(1, 1 + sum(core in other for other in neighbours)) for core in own)
    return max(1, int(min(share, _cpu_quota() / (1 + len(neighbours)))))


def _cpu_quota() -> float:
    """A container often sees every core of its host, and may use the time of only a few."""
    try:
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
    except (OSError, ValueError):
        return math.inf
    return -(-quota // period)
