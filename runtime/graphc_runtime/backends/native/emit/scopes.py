"""The values of the tensors that are still needed, which decide what may be overwritten."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from graphc_runtime.backends.native.kernels.amounts import likely
from graphc_runtime.backends.native.kernels.buffers import Buffer, Storage, memories_of
from graphc_runtime.backends.native.kernels.values import Value, buffers_of


class Scopes:
    """One mapping for each graph that is being written, outermost first."""

    def __init__(self, copy: Callable[[Value], Value]) -> None:
        self._copy = copy
        self._open: list[dict[Hashable, Value]] = []

    @contextmanager
    def opened(self, values: Iterable[Value] = ()) -> Iterator[dict[Hashable, Value]]:
        self._open.append(dict(enumerate(values)))
        yield self._open[-1]
        self._open.pop()

    def _holders(self, buffer: Buffer, scope: Mapping[Hashable, Value]) -> list[Hashable]:
        memories = buffer.memories()
        return [key for key, value in scope.items() if memories & memories_of(buffers_of(value))]

    def spare_buffer(self, value: Value) -> Buffer | None:
        """The buffer that holds just this value, if nothing else needs it."""
        buffer = value.whole_buffer
        if buffer and buffer.is_writable and buffer.storage is not Storage.LOCAL:
            return None if any(self._holders(buffer, scope) for scope in self._open) else buffer
        return None

    def writable(self, x: Value, others: Sequence[Value]) -> tuple[Value, list[Value]]:
        """`x` in a buffer that may be changed, and `others` such that the change does not reach
        them. Small views of `x` are copied out of the way if that saves copying `x`."""
        buffer, (*outer, current) = x.whole_buffer, self._open
        if (
            buffer
            and buffer.is_writable
            and not buffer.is_variable
            and not any(self._holders(buffer, scope) for scope in outer)
        ):
            rest: dict[Hashable, Value] = dict(enumerate(others))
            holders = [
                (scope, key) for scope in (current, rest) for key in self._holders(buffer, scope)
            ]
            if sum(likely(scope[key].size) for scope, key in holders) < likely(x.size):
                for scope, key in holders:
                    scope[key] = self._copy(scope[key])
                return x, list(rest.values())
        return self._copy(x), list(others)
