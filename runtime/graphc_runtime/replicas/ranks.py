"""The processes that share a program's replicas."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import numpy as np

from graphc_runtime.backends.reports import Report, verdict
from graphc_runtime.timeouts import NEVER, Deadline
from graphc_schema.types import Array

_Result = TypeVar("_Result")

DISORDER = 0
"""The key of a rank that has failed, or whose own replicas are not at one place."""


class Ranks:
    """A process on its own. `MpiRanks` is one of several, which must all make the same calls."""

    index = 0
    size = 1

    def cores(self) -> int | None:
        """How many this process may use, if it shares its machine's with others."""
        return None

    @contextmanager
    def running(self, deadline: Deadline, replicas: int) -> Iterator[None]:
        """Around one run of that many replicas in this process."""
        yield

    @contextmanager
    def together(self, done: str, deadline: Deadline = NEVER) -> Iterator[None]:
        """If the block fails on any rank, it fails on all. `done` reads as "saved the state", and
        must be the same on all."""
        yield

    def on_first(self, done: str, work: Callable[[], _Result]) -> _Result:
        """Rank 0 does the work, and all get its result or its error."""
        return work()

    def meet(self, key: int, reports: Callable[[], Sequence[Report]]) -> None:
        """Returns if every rank has come with this key. Otherwise all raise one error."""
        if key == DISORDER:
            raise verdict(reports())

    @contextmanager
    def transferring(self) -> Iterator[None]:
        """Around `gather` and `exchange`, where a failure cannot be told at a meeting."""
        yield

    def raise_alarm(self) -> None:
        """Tells the others to come to the next meeting without finishing their work."""

    def is_alarmed(self) -> bool:
        return False

    def gather(self, rows: Sequence[Array]) -> Array:
        """The rows of all ranks, in order, along a new first axis."""
        return np.stack(rows)

    def exchange(self, parts: Array) -> Array:
        """Sends row `r` to rank `r`. Gives what each has sent here."""
        return parts


ALONE = Ranks()
