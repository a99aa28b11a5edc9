"""The statements of a generated function, and the layout of its buffers in the arena."""

from __future__ import annotations

import bisect
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from graphc_runtime.backends.native.kernels.buffers import Buffer, Storage, memories_of, stored_type
from graphc_runtime.backends.native.kernels.lines import indented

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


class Layout:
    """The lines of a function's body. Buffers that are never live together share their place."""

    def __init__(self, body: Block, given: Mapping[Buffer, str]) -> None:
        """`given` declares the buffers that come from outside the function."""
        self.arena_bytes = 0
        self._given = given
        self._occupied: list[tuple[int, int]] = []
        self._places: dict[Buffer, tuple[int, int]] = {}
        self.lines = self._block(body, given)

    def _block(self, block: Block, given: Iterable[Buffer] = ()) -> list[str]:
        """Declaring a buffer at its first use keeps a long function quick to compile."""
        undeclared = {buffer: order for order, buffer in enumerate([*given, *block.buffers])}
        last = {m: statement for statement in block.statements for m in memories_of(statement.uses)}
        ending, lines = defaultdict(list), []

        def declare(buffers: Iterable[Buffer]) -> None:
            for buffer in sorted(buffers, key=lambda b: (undeclared.get(b, -1), b.name)):
                declare(buffer.targets)
                if undeclared.pop(buffer, None) is not None:
                    if buffer.storage is Storage.ARENA and not buffer.targets:
                        self._occupy(buffer)
                        ending[last[buffer]].append(buffer)
                    lines.append(self._given.get(buffer) or self._declaration(buffer))

        for statement in block.statements:
            declare(statement.uses)
            for part in statement.parts:
                lines += [part] if isinstance(part, str) else indented(self._block(part))
            for buffer in ending.pop(statement, ()):
                self._occupied.remove(self._places[buffer])
        return lines

    def _occupy(self, buffer: Buffer) -> None:
        size, start = -(-buffer.nbytes // ALIGNMENT) * ALIGNMENT + _STAGGER, 0
        for other_start, other_end in self._occupied:
            if start + size <= other_start:
                break
            start = other_end
        self._places[buffer] = start, start + size
        bisect.insort(self._occupied, self._places[buffer])
        self.arena_bytes = max(self.arena_bytes, start + size)

    def _declaration(self, buffer: Buffer) -> str:
        kind, name = stored_type(buffer.dtype), buffer.name
        if buffer.is_variable:
            return f"{kind} {name};"
        if buffer.storage is Storage.LOCAL:
            return f"{kind} {name}[{max(1, buffer.size)}];"
        if buffer.targets:
            return f"{kind} *const {name} = {buffer.targets[0].name};"
        return f"{kind} *const {name} = ({kind} *)(arena + {self._places[buffer][0]});"
