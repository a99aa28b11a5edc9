"""Finds stores that can be brought together, by moving the statements between them aside."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable
from functools import cached_property
from itertools import islice
from typing import NamedTuple, cast

from graphc_runtime.backends.native.emit.builder import Builder, Stored
from graphc_runtime.backends.native.emit.statements import Statement
from graphc_runtime.backends.native.kernels.buffers import Buffer, Storage, memories_of
from graphc_runtime.backends.native.kernels.elements import outputs_of
from graphc_runtime.backends.native.kernels.values import Load

_MOST_LOOKED_AT = 1000


class Group(ABC):
    """It begins with one store."""

    @abstractmethod
    def join(self, stored: Stored) -> bool:
        """Takes in a further one, if it can."""

    @cached_property
    @abstractmethod
    def merit(self) -> tuple[int, ...] | None:
        """Of several groups, the greatest is best. None if it gains nothing."""

    @abstractmethod
    def write(self, build: Builder, private: Collection[Buffer]) -> None:
        """No other statement uses the `private` buffers."""


def home_of(buffer: Buffer) -> Buffer:
    """A value may have been put straight where it is wanted."""
    while buffer.storage is Storage.ARENA and buffer.targets:
        [buffer] = buffer.targets
    return buffer


def may_overlap(one: Buffer, other: Buffer) -> bool:
    """A carry and its spare take turns in the same two places, and are never in one at once."""

    def reaches(start: Buffer, end: Buffer) -> bool:
        return start is end or any(reaches(target, end) for target in start.targets)

    return reaches(home_of(one), home_of(other)) or reaches(home_of(other), home_of(one))


def places_written(stored: Stored) -> list[Load]:
    return [place for place, _ in outputs_of(stored.target.load, stored.source.node)]


class _Touched(NamedTuple):
    used: set[Buffer]
    written: set[Buffer]

    def conflicts(self, other: _Touched) -> bool:
        return bool(self.used & other.written or self.written & other.used)

    def add(self, other: _Touched) -> None:
        self.used.update(other.used)
        self.written.update(other.written)


class _Order(NamedTuple):
    before: list[Statement]
    members: list[Statement]
    after: list[Statement]


class _Regrouping:
    """Of the current block. It gets back each statement that is settled."""

    def __init__(self, build: Builder) -> None:
        self._build, self._own = build, set(build.block.buffers)
        self._waiting: deque[Statement] = deque()
        self._touched: dict[Statement, _Touched | None] = {}
        """For those that wait. None if one may do anything."""
        self._users = defaultdict[Buffer, set[Statement]](set)
        self._take_back(0)

    def _take_back(self, kept: int) -> None:
        build, statements = self._build, self._build.block.statements
        while len(statements) > kept:
            self._waiting.appendleft(statement := statements.pop())
            used, stored = memories_of(statement.uses), build.stores.get(statement)
            places = [x.buffer for x in places_written(stored)] if stored else [statement.declares]
            is_known = stored or statement.declares or statement in build.checks
            written = memories_of(filter(None, places))
            self._touched[statement] = _Touched(used, written) if is_known else None
            for memory in used:
                self._users[memory].add(statement)

    def _gathered(self, group: Group) -> _Order:
        """A new order for the statements up to the last that joins. A check only ever moves up,
        since what follows it may rely on it."""
        stores, order, counts = self._build.stores, _Order([], [], []), [0, 0, 0]
        inside, behind = _Touched(set(), set()), _Touched(set(), set())
        related, seen = {self._waiting[0]}, set()
        for statement in islice(self._waiting, _MOST_LOOKED_AT):
            if not (related and (own := self._touched[statement])):
                break
            is_free = not own.conflicts(behind)
            may_join = is_free and statement in related
            related.discard(statement)
            seen.add(statement)
            if not order.members or (may_join and group.join(stores[statement])):
                order.members.append(statement)
                counts = [*map(len, order)]
                for memory in (x for x in own.used - inside.used if x.size != 1):
                    users = self._users[memory] - seen
                    related.update(x for x in users if x in stores and x in self._touched)
                inside.add(own)
            elif is_free and not own.conflicts(inside):
                order.before.append(statement)
            elif statement in self._build.checks:
                break
            else:
                order.after.append(statement)
                behind.add(own)
        return _Order(*(part[:count] for part, count in zip(order, counts, strict=True)))

    def _private_to(self, members: Collection[Statement]) -> set[Buffer]:
        used = {buffer for statement in members for buffer in statement.uses}
        aliased = memories_of(buffer for buffer in used if buffer.targets)
        own = (x for x in (used & self._own) - aliased if not x.targets)
        return {buffer for buffer in own if self._users[buffer] <= {*members}}

    def run(self, groups_from: Callable[[Stored], Iterable[Group]]) -> None:
        build, settled = self._build, self._build.block.statements
        while self._waiting:
            first = build.stores.get(self._waiting[0])
            tried = [(x, self._gathered(x)) for x in (groups_from(first) if first else ())]
            if not (first and (gaining := [pair for pair in tried if pair[0].merit])):
                settled.append(self._waiting.popleft())
                del self._touched[settled[-1]]
                continue
            group, (before, members, after) = max(gaining, key=lambda pair: pair[0].merit or ())
            for _ in (*before, *members, *after):
                self._waiting.popleft()
            kept, private = len(settled), self._private_to(members)
            for member in members:
                for memory in cast(_Touched, self._touched.pop(member)).used:
                    self._users[memory].remove(member)
            with build.as_for(first):
                group.write(build, private)
            self._waiting.extendleft(reversed(after))
            self._take_back(kept)
            self._waiting.extendleft(reversed(before))


def regroup(build: Builder, groups_from: Callable[[Stored], Iterable[Group]]) -> None:
    """Rewrites the current block."""
    if sum(statement in build.stores for statement in build.block.statements) > 1:
        _Regrouping(build).run(groups_from)
