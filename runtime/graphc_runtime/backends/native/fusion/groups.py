"""Finds stores that can be brought together, by moving the statements between them aside."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from graphc_runtime.backends.native.emit.builder import Builder, Stored
from graphc_runtime.backends.native.emit.statements import Statement
from graphc_runtime.backends.native.kernels.buffers import Buffer, Storage, memories_of
from graphc_runtime.backends.native.kernels.elements import outputs_of
from graphc_runtime.backends.native.kernels.values import Load

_MOST_LOOKED_AT = 48
_LONGEST_GAP = 12


class Group(ABC):
    """It begins with one store."""

    @abstractmethod
    def join(self, stored: Stored) -> bool:
        """Takes in a further one, if it can."""

    @property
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


def _touched_by(build: Builder, statement: Statement) -> _Touched | None:
    """None if it may do anything."""
    if stored := build.stores.get(statement):
        written = [place.buffer for place in places_written(stored)]
    elif statement.declares or statement in build.checks:
        written = [statement.declares]
    else:
        return None
    return _Touched(memories_of(statement.uses), memories_of(filter(None, written)))


class _Order(NamedTuple):
    before: list[Statement]
    members: list[Statement]
    after: list[Statement]


def _gathered(build: Builder, group: Group, statements: Iterator[Statement]) -> _Order:
    """A new order for the statements up to the last that joins. A check only ever moves up, since
    what follows it may rely on it."""
    order = found = _Order([], [], [])
    inside, behind, gap = _Touched(set(), set()), _Touched(set(), set()), 0
    for statement in statements:
        if not (own := _touched_by(build, statement)) or (gap := gap + 1) > _LONGEST_GAP:
            break
        stored, is_free = build.stores.get(statement), not own.conflicts(behind)
        if not order.members or (is_free and stored and group.join(stored)):
            order.members.append(statement)
            inside.add(own)
            found, gap = _Order(*map(list, order)), 0
        elif is_free and not own.conflicts(inside):
            order.before.append(statement)
        elif statement in build.checks:
            break
        else:
            order.after.append(statement)
            behind.add(own)
    return found


def regroup(build: Builder, groups_from: Callable[[Stored], Iterable[Group]]) -> None:
    """Rewrites the current block."""
    block = build.block
    if sum(statement in build.stores for statement in block.statements) < 2:
        return
    waiting, block.statements = deque(block.statements), []
    users, own = defaultdict[Buffer, set[Statement]](set), set(block.buffers)
    for statement in waiting:
        for memory in memories_of(statement.uses):
            users[memory].add(statement)
    while waiting:
        groups = groups_from(first) if (first := build.stores.get(waiting[0])) else ()
        tried = [(x, _gathered(build, x, islice(waiting, _MOST_LOOKED_AT))) for x in groups]
        if not (first and (gaining := [pair for pair in tried if pair[0].merit])):
            block.statements.append(waiting.popleft())
            continue
        group, (before, members, after) = max(gaining, key=lambda pair: pair[0].merit or ())
        for _ in (*before, *members, *after):
            waiting.popleft()
        waiting.extendleft(reversed(after))
        block.statements += before
        used = {buffer for statement in members for buffer in statement.uses}
        aliased = memories_of(buffer for buffer in used if buffer.targets)
        private = {x for x in (used & own) - aliased if not x.targets and users[x] <= {*members}}
        with build.as_for(first):
            group.write(build, private)
