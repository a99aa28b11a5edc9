"""Replaces runs of statements on small tensors by straight-line code. Their kernels would pass
everything through memory, in pieces that fit neither the vectors nor each other."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress

from graphc_runtime import thresholds
from graphc_runtime.backends.native.emit.statements import Block, Statement
from graphc_runtime.backends.native.kernels.amounts import likely, total
from graphc_runtime.backends.native.kernels.buffers import Buffer, memories_of
from graphc_runtime.backends.native.kernels.elements import Names
from graphc_runtime.backends.native.kernels.kernel import Machine
from graphc_runtime.backends.native.straight.code import Origin
from graphc_runtime.backends.native.straight.runs import Run
from graphc_runtime.backends.native.straight.tracing import Untraceable

_MOST_NODES = 30_000
# The cost of a kernel leaves out its calls, and its waits for memory.
_TOLERATED_GROWTH = 2


class Straightener:
    def __init__(self, machine: Machine, names: Names, fresh: Callable[[str], str]) -> None:
        self._machine, self._names, self._fresh = machine, names, fresh
        self._affordable = thresholds.MOST_STRAIGHT_COST
        """The time to compile grows faster than the length of a function."""

    def straighten(self, block: Block) -> None:
        for part in (part for statement in block.statements for part in statement.parts):
            if isinstance(part, Block):
                self.straighten(part)
        waiting, block.statements = deque(block.statements), []
        last_uses = {memory: x for x in waiting for memory in memories_of(x.uses) | x.uses}
        while waiting:
            run, taken = Run(self._machine, self._names), []
            with suppress(Untraceable):
                while waiting and self._affordable > 0 and len(run) < _MOST_NODES:
                    if (first := waiting[0]).steps is None:
                        break
                    run.add(first.steps, Origin(first.hint, first.comments))
                    taken.append(waiting.popleft())
            block.statements += self._replaced(taken, run, block, last_uses) or [waiting.popleft()]

    def _replaced(
        self, taken: list[Statement], run: Run, block: Block, last_uses: Mapping[Buffer, Statement]
    ) -> list[Statement]:
        if sum(any(buffer.size != 1 for buffer in x.uses) and not x.declares for x in taken) < 2:
            return taken
        declared, within = {x.declares for x in taken if x.declares}, set(taken)
        dead = {x for x in (*block.buffers, *declared) if last_uses.get(x) in within}
        code = run.code(lambda memory: bool(memory.name) and memory not in dead, declared)
        cost = total(statement.cost for statement in taken)
        if code.cost > _TOLERATED_GROWTH * likely(cost) or code.cost > self._affordable:
            # Trying takes time too.
            self._affordable -= code.cost // 4
            return taken
        self._affordable -= code.cost
        return [
            Statement([*code.lines(self._fresh)], code.uses, round(code.cycles), replaces=taken)
        ]
