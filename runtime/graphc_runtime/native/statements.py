"""The statements of a generated function, and the layout of its buffers in the arena."""

from __future__ import annotations

import bisect
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from graphc_runtime.native.buffers import Buffer, Storage, memories_of, stored_type
from graphc_runtime.native.lines import indented

ALIGNMENT = 64
# Buffers often have a power of two as their size, and would then compete for the same cache sets.
_STAGGER = 3 * ALIGNMENT


@dataclass(eq=False)
class Statement:
    """`uses` has the buffers of its inner blocks too."""

    parts: Sequence[str | Block]
    uses: set[Buffer]
    cost: int = 1
    overwritable: Collection[Buffer] = ()
    """What it reads only at the very position that it writes."""


@dataclass(eq=False)
class Block:
    depth: int
    repeats: bool = False
    statements: list[Statement] = field(default_factory=list)
    buffers: list[Buffer] = field(default_factory=list)
    """Those that it declares."""

    @property
    def uses(self) -> set[Buffer]:
        return set[Buffer]().union(*(statement.uses for statement in self.statements))

    @property
    def cost(self) -> int:
        return sum(statement.cost for statement in self.statements)

    def lifetimes(self) -> tuple[dict[Buffer, int], dict[Buffer, int]]:
        """The first and the last statement to use each piece of memory."""
        first: dict[Buffer, int] = {}
        last: dict[Buffer, int] = {}
        for number, statement in enumerate(self.statements):
            for memory in memories_of(statement.uses):
                first.setdefault(memory, number)
                last[memory] = number
        return first, last


class Layout:
    """The lines of a function's body. Buffers that are never live together share their place."""

    def __init__(self, body: Block) -> None:
        self.arena_bytes = 0
        self._offsets: dict[Buffer, int] = {}
        self._occupied: list[tuple[int, int]] = []
        self.lines = self._block(body)

    def _block(self, block: Block) -> list[str]:
        first, last = block.lifetimes()
        starting, ending = defaultdict(list), defaultdict(list)
        for buffer in block.buffers:
            if buffer.storage is Storage.ARENA and buffer in first:
                starting[first[buffer]].append(buffer)
                ending[last[buffer]].append(buffer)
        lines, places = [], {}
        for number, statement in enumerate(block.statements):
            places |= {buffer: self._occupy(buffer) for buffer in starting[number]}
            for part in statement.parts:
                lines += [part] if isinstance(part, str) else indented(self._block(part))
            for buffer in ending[number]:
                self._occupied.remove(places[buffer])
        used = block.uses
        used.update(target for buffer in list(used) for target in buffer.targets)
        declared = (buffer for buffer in block.buffers if buffer in used or buffer in first)
        return [*map(self._declaration, declared), *lines]

    def _occupy(self, buffer: Buffer) -> tuple[int, int]:
        size, start = -(-buffer.nbytes // ALIGNMENT) * ALIGNMENT + _STAGGER, 0
        for other_start, other_end in self._occupied:
            if start + size <= other_start:
                break
            start = other_end
        bisect.insort(self._occupied, (start, start + size))
        self._offsets[buffer], self.arena_bytes = start, max(self.arena_bytes, start + size)
        return start, start + size

    def _declaration(self, buffer: Buffer) -> str:
        kind, name = stored_type(buffer.dtype), buffer.name
        if buffer.storage is Storage.LOCAL:
            return (
                f"{kind} {name};"
                if buffer.is_variable
                else f"{kind} {name}[{max(1, buffer.size)}];"
            )
        if buffer.targets:
            return f"{kind} *const {name} = {buffer.targets[0].name};"
        return f"{kind} *const {name} = ({kind} *)(arena + {self._offsets[buffer]});"
