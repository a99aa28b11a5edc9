"""Gives several buffers their new values at once: a loop's carries, or the results of a branch or
of a function. Where it can, it has a value computed in its destination rather than copied there."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from graphc_runtime.backends.native.control.journaling import save_all
from graphc_runtime.backends.native.emit.builder import Builder, read_only_in_step
from graphc_runtime.backends.native.kernels.amounts import Amount, possibly, surely
from graphc_runtime.backends.native.kernels.buffers import Buffer, Storage, memories_of
from graphc_runtime.backends.native.kernels.values import Value, buffers_of
from graphc_schema.ir.tensor import Tensor

Swap: TypeAlias = Callable[[Buffer], Buffer | None]
"""Gives a buffer that will take a destination's place after this block, if that can be arranged."""


def assign(
    build: Builder, pairs: Iterable[tuple[Buffer, Value]], swap: Swap = lambda buffer: None
) -> None:
    pending = {
        target: value for target, value in pairs if value.size and value.whole_buffer is not target
    }
    reads = {target: memories_of(buffers_of(value)) for target, value in pending.items()}
    readers = Counter(memory for memories in reads.values() for memory in memories)
    placer = _Placer(build, swap)

    def is_ready(target: Buffer) -> bool:
        own = target.memories()
        if any(readers[memory] > (memory in reads[target]) for memory in own):
            return False
        return own & reads[target] <= read_only_in_step(pending[target])

    while pending:
        ready = [target for target in pending if is_ready(target)]
        for target in ready:
            placer.put(target, pending.pop(target))
            readers.subtract(reads[target])
        if not ready:
            destinations = memories_of(pending)
            blocked = next(target for target in pending if reads[target] & destinations)
            pending[blocked] = build.copy(pending[blocked], "next")
            readers.subtract(reads[blocked])
            reads[blocked] = set()


def either(
    build: Builder,
    condition: Amount,
    results: Sequence[Tensor],
    then: Callable[[], Sequence[Value]],
    otherwise: Callable[[], Sequence[Value]],
) -> Sequence[Value]:
    """Two ways to compute the same results, of which the sizes choose one."""
    if surely(condition) or not possibly(condition):
        return then() if surely(condition) else otherwise()
    values = [build.allocate_for(tensor) for tensor in results]
    targets = [value.buffer for value in values]
    build.branch(
        condition,
        lambda: assign(build, zip(targets, then(), strict=True)),
        lambda: assign(build, zip(targets, otherwise(), strict=True)),
    )
    return values


class _Placer:
    def __init__(self, build: Builder, swap: Swap) -> None:
        self._build, self._swap, self._block = build, swap, build.block
        self._first: dict[Buffer, int] = {}
        self._last: dict[Buffer, int] = {}
        self._known = 0

    def put(self, target: Buffer, value: Value) -> None:
        source = value.whole_buffer
        if variable := self._build.scopes.variable_in(target):
            save_all(self._build, variable)
        elif source and target.storage is not Storage.LOCAL and self._is_own(source):
            self._catch_up()
            if home := target if self._is_free_in_time(target, source) else self._swap(target):
                source.targets.append(home)
                return
        self._build.store(Value.of(target, value.shape), value)

    def _is_own(self, source: Buffer) -> bool:
        is_plain = source.storage is Storage.ARENA and not source.targets
        return is_plain and source.depth == self._block.depth

    def _catch_up(self) -> None:
        for number in range(self._known, len(self._block.statements)):
            for memory in memories_of(self._block.statements[number].uses):
                self._first.setdefault(memory, number)
                self._last[memory] = number
        self._known = len(self._block.statements)

    def _is_free_in_time(self, target: Buffer, source: Buffer) -> bool:
        born = self._first[source]
        overwritable = self._block.statements[born].overwritable
        return all(
            self._last.get(memory, -1) < born + (memory in overwritable)
            for memory in target.memories()
        )
