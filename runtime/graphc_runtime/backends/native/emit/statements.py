"""The statements of a generated function, and the layout of its buffers in the arena."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from graphc_runtime.backends.native.emit.arena import Arena
from graphc_runtime.backends.native.kernels.amounts import Amount, least, likely, total
from graphc_runtime.backends.native.kernels.buffers import Buffer, Storage, memories_of, stored_type
from graphc_runtime.backends.native.kernels.lines import INDENT
from graphc_runtime.backends.native.kernels.measures import Measures
from graphc_runtime.backends.native.straight.steps import Steps
from graphc_schema.ir.op import Op


class Comments(list[str]):
    ops: Sequence[Op] = ()
    """Those that they are on."""


@dataclass(eq=False)
class Statement:
    """`uses` has the buffers of its inner blocks too."""

    parts: Sequence[str | Block]
    uses: set[Buffer]
    cost: Amount = 1
    overwritable: Collection[Buffer] = ()
    """What it reads only at the very position that it writes."""
    comments: Sequence[str] = ()
    """One for each line of a spec that it is part of."""
    hint: str = ""
    steps: Steps | None = None
    """What it does, if straight-line code may take its place."""
    declares: Buffer | None = None
    replaces: Sequence[Statement] = ()
    """If it is straight-line code."""


@dataclass(eq=False)
class Block:
    depth: int
    repeats: bool = False
    condition: Amount = 1
    """It runs only if this holds of the sizes. If not, its buffers take no memory."""
    is_guarded: bool = False
    """Whether its shapes make sense only then."""
    statements: list[Statement] = field(default_factory=list)
    buffers: list[Buffer] = field(default_factory=list)
    """Those that it declares."""

    @property
    def uses(self) -> set[Buffer]:
        return set[Buffer]().union(*(statement.uses for statement in self.statements))

    @property
    def cost(self) -> Amount:
        return total(statement.cost for statement in self.statements)


class Layout:
    """The lines of a function's body. Buffers that are never live together share their place."""

    def __init__(
        self, body: Block, given: Mapping[Buffer, str], measures: Measures, arena: Arena
    ) -> None:
        """`given` declares the buffers that come from outside the function."""
        self._given, self._measures = given, measures
        self._arena = arena
        parts = self._block(body, 1, given)
        self._offsets, self.arena_bytes = self._arena.places()
        self.lines = [
            INDENT * depth + (part if isinstance(part, str) else self._declaration(part))
            for depth, part in parts
        ]

    def _block(
        self, block: Block, condition: Amount, given: Iterable[Buffer] = ()
    ) -> list[tuple[int, str | Buffer]]:
        """Each line or buffer to declare, with its indentation. Declaring a buffer at its first use
        keeps a long function quick to compile."""
        undeclared = {buffer: order for order, buffer in enumerate([*given, *block.buffers])}
        last = {m: statement for statement in block.statements for m in memories_of(statement.uses)}
        ending = defaultdict(list)
        parts: list[tuple[int, str | Buffer]] = []

        def declare(buffers: Iterable[Buffer]) -> None:
            for buffer in sorted(buffers, key=lambda b: (undeclared.get(b, -1), b.name)):
                declare(buffer.targets)
                if undeclared.pop(buffer, None) is not None:
                    if buffer.storage is Storage.ARENA and not buffer.targets:
                        self._arena.occupy(buffer, least(condition, buffer.condition))
                        ending[last[buffer]].append(buffer)
                    parts.append((0, self._given.get(buffer, buffer)))

        shown: Sequence[str] = ()
        for statement in block.statements:
            parts += [(0, comment) for comment in statement.comments if comment not in shown]
            shown = statement.comments or shown
            declare(statement.uses)
            for part in statement.parts:
                if isinstance(part, str):
                    parts.append((0, part))
                else:
                    inner = self._block(part, least(condition, part.condition))
                    parts += [(depth + 1, line) for depth, line in inner]
            for buffer in ending.pop(statement, ()):
                self._arena.release(buffer)
        return parts

    def _declaration(self, buffer: Buffer) -> str:
        kind, name = stored_type(buffer.dtype), buffer.name
        if buffer.is_variable:
            return f"{kind} {name} = 0;"
        if buffer.storage is Storage.LOCAL:
            return f"{kind} {name}[{max(1, likely(buffer.size))}];"
        if buffer.targets:
            return f"{kind} *const {name} = {buffer.targets[0].name};"
        offset = self._measures.entry(self._offsets[buffer])
        return f"{kind} *const {name} = ({kind} *)(arena + {offset});"
