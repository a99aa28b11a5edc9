"""The variables between two runs, while only the device has their values.

A device can lose them at any time. So the host keeps their last copy and the feeds of each run
since, from which any device computes them again.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from graphc_runtime import thresholds
from graphc_schema.types import Array, FixedShape


class History(NamedTuple):
    """`nbytes` and `seconds` are what the `runs` take together."""

    weights: Mapping[str, Array]
    runs: tuple[Mapping[str, Array], ...] = ()
    nbytes: int = 0
    seconds: float = 0.0

    def after(self, feeds: Mapping[str, Array], seconds: float) -> History | None:
        """None if that is too much to keep, or to run again."""
        nbytes = self.nbytes + sum(array.nbytes for array in feeds.values())
        if (
            len(self.runs) >= thresholds.MOST_REPLAYED_RUNS
            or nbytes > thresholds.MOST_REPLAYED_BYTES
            or self.seconds + seconds > thresholds.MOST_REPLAYED_SECONDS
        ):
            return None
        copies = {id: array.copy() for id, array in feeds.items()}
        return History(self.weights, (*self.runs, copies), nbytes, self.seconds + seconds)


@dataclass(eq=False)
class Snapshot:
    """Its values never change, but once they have been read its history has no runs."""

    history: History


@dataclass(frozen=True, eq=False)
class OnDevice:
    """What a session holds in place of a variable's array."""

    id: str
    shape: FixedShape
    snapshot: Snapshot
    read: Callable[[Snapshot], object]

    def __array__(self, dtype: object = None, copy: bool | None = None) -> Array:
        if self.snapshot.history.runs:
            self.read(self.snapshot)
        array = self.snapshot.history.weights[self.id]
        return array.copy() if copy else array
