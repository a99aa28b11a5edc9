"""Where a function's buffers lie in its arena.

Each goes into the first gap that it fits at its likely size. That settles which buffers lie below
which, and a run gives each the lowest place that keeps this order. So no choice of sizes makes
two overlap, and no buffer that shrinks makes the arena grow.
"""

from __future__ import annotations

from collections import defaultdict

from graphc_runtime.backends.native.kernels.amounts import Amount, choose, likely, most, pieces
from graphc_runtime.backends.native.kernels.buffers import Buffer
from graphc_runtime.backends.native.kernels.capacities import Capacities
from graphc_runtime.backends.native.kernels.kernel import Machine
from graphc_runtime.backends.native.kernels.strips import CACHE_LINE

# Buffers often have a power of two as their size, and would then compete for the same cache sets.
_STAGGER = 3 * CACHE_LINE
_WIDEST_SCALAR = 8


def alignment_on(machine: Machine) -> int:
    return CACHE_LINE if machine.vector_bytes else _WIDEST_SCALAR


class Arena:
    def __init__(self, machine: Machine, capacities: Capacities) -> None:
        self._at_most = capacities.at_most
        self._alignment = alignment_on(machine)
        self._stagger = _STAGGER if machine.vector_bytes else 0
        self._live: list[Buffer] = []
        """From the lowest to the highest."""
        self._likely_places: dict[Buffer, tuple[int, int]] = {}
        self._sizes: dict[Buffer, Amount] = {}
        self._below: dict[Buffer, list[Buffer]] = defaultdict(list)

    def occupy(self, buffer: Buffer, condition: Amount) -> None:
        """In a run that does not meet the condition, it takes no room."""
        size = pieces(most(buffer.nbytes, 0), self._alignment) * self._alignment + self._stagger
        length, start, at = likely(size), 0, 0
        for other_start, other_end in map(self._likely_places.__getitem__, self._live):
            if start + length <= other_start:
                break
            start, at = other_end, at + 1
        self._below[buffer] += self._live[:at][-1:]
        for above in self._live[at : at + 1]:
            self._below[above].append(buffer)
        self._live.insert(at, buffer)
        self._likely_places[buffer] = start, start + length
        self._sizes[buffer] = self._at_most(choose(condition, size, 0))

    def release(self, buffer: Buffer) -> None:
        self._live.remove(buffer)

    def places(self) -> tuple[dict[Buffer, Amount], Amount]:
        """The offset of each buffer, and the bytes of the whole."""
        starts: dict[Buffer, Amount] = {}
        ends: dict[Buffer, Amount] = {}
        for buffer in sorted(self._likely_places, key=self._likely_places.__getitem__):
            starts[buffer] = most(0, *(ends[below] for below in self._below[buffer]))
            ends[buffer] = starts[buffer] + self._sizes[buffer]
        covered = {below for others in self._below.values() for below in others}
        return starts, most(0, *(end for buffer, end in ends.items() if buffer not in covered))
