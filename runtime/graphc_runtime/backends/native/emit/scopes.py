"""The values of the tensors that are still needed, which decide what may be overwritten."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from graphc_runtime.backends.native.kernels.amounts import likely
from graphc_runtime.backends.native.kernels.buffers import Buffer, Storage, memories_of
from graphc_runtime.backends.native.kernels.values import Value, buffers_of
from graphc_schema.ir.tensor import Tensor
from graphc_schema.types import Dim


@dataclass
class Journal:
    """Where a run saves what it overwrites in a variable of so many `elements`."""

    buffer: Buffer
    elements: Dim
    is_used: bool = False


class Scopes:
    """One mapping for each graph that is being written, outermost first."""

    def __init__(self, copy: Callable[[Value], Value]) -> None:
        self._copy = copy
        self._open: list[dict[Hashable, Value]] = []
        self.journals: dict[Buffer, Journal] = {}
        """For the variables that may be changed in place."""
        self.steps: set[Tensor] = set()
        """The tensors on the way to their new values, which alone may take their memory."""
        self._goal: Tensor | None = None

    def variable_in(self, buffer: Buffer | None) -> Buffer | None:
        memories = buffer.memories() if buffer and self.journals else ()
        return next((memory for memory in memories if memory in self.journals), None)

    @contextmanager
    def leading_to(self, tensor: Tensor) -> Iterator[None]:
        """Says which tensor any memory that is asked for will hold."""
        around, self._goal = self._goal, tensor
        yield
        self._goal = around

    def _may_change(self, buffer: Buffer) -> bool:
        return buffer.is_writable and (self._goal in self.steps or not self.variable_in(buffer))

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
        if buffer and self._may_change(buffer) and buffer.storage is not Storage.LOCAL:
            return None if any(self._holders(buffer, scope) for scope in self._open) else buffer
        return None

    def writable(self, x: Value, others: Sequence[Value]) -> tuple[Value, list[Value]]:
        """`x` in a buffer that may be changed, and `others` such that the change does not reach
        them. Small views of `x` are copied out of the way if that saves copying `x`."""
        buffer, (*outer, current) = x.whole_buffer, self._open
        if (
            buffer
            and self._may_change(buffer)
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
