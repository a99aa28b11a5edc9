"""A C function that computes one tensor, and what it is called with."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from graphc_runtime.backends.native.kernels.amounts import Amount, times
from graphc_runtime.backends.native.kernels.buffers import computed_type, stored_type
from graphc_runtime.backends.native.kernels.elements import Names
from graphc_runtime.backends.native.kernels.lines import Lines, function_of, without_unused
from graphc_runtime.backends.native.kernels.values import Literal, Load
from graphc_schema.types import Dim


class Machine(NamedTuple):
    """One whose `vector_bytes` are 0 gets plain ISO C, which spares code and memory."""

    vector_bytes: int
    registers: int
    threads: int
    has_bf16_products: bool = False

    def lanes(self, itemsize: int) -> int:
        return max(1, self.vector_bytes // itemsize)


class Kernel(Names):
    """Its body handles the `tasks` from `first` up to `last`, if it has more than one. Nothing in
    it names a buffer or a size, so kernels that do the same are one function."""

    def __init__(self, hint: str, target: Load, caller: Names) -> None:
        super().__init__(self._count)
        self.hint, self._caller = hint, caller
        self.lines = Lines()
        self.tasks: Amount = 1
        self.cost: Amount = 0
        self.is_inlined = False
        self.takes_floats = False
        """Whether float literals are parameters, so that more kernels are the same."""
        self.parameters = [f"{stored_type(target.dtype)} *out"]
        self.arguments = [caller.pointer_to(target)]
        self._names = {self._key(target): "out"}

    @property
    def text(self) -> str:
        """Its definition, in which `@` stands for its name."""
        signature = ", ".join(["i64 first", "i64 last"] * (self.tasks != 1) + self.parameters)
        kind = "INLINE" if self.is_inlined else "KERNEL"
        return function_of(f"{kind} void @({signature})", without_unused(self.lines.texts))

    @staticmethod
    def _key(load: Load) -> Hashable:
        return load.buffer, load.offset, load.shifts

    def base(self, load: Load) -> str:
        if load.buffer and load.buffer.is_variable:
            if self._names.get(self._key(load)) == "out":
                return "(*out)"
            return self._parameter(self._key(load), f"{stored_type(load.dtype)} ", load.buffer.name)
        if load.buffer:
            return self.pointer(load)
        return self._parameter(self._key(load), "i64 ", self._caller.start_of(load))

    def element(self, place: Load) -> str:
        is_pointer = place.buffer and not place.buffer.is_variable
        return self.base(place) + "[0]" * bool(is_pointer)

    def pointer(self, load: Load) -> str:
        return self._parameter(
            self._key(load), f"const {stored_type(load.dtype)} *", self._caller.pointer_to(load)
        )

    def writes(self, place: Load) -> None:
        """For a further result, before anything reads it."""
        kind = f"{stored_type(place.dtype)} *"
        self._parameter(self._key(place), kind, self._caller.pointer_to(place), "out")

    def number(self, node: Literal) -> str:
        text = super().number(node)
        if self.takes_floats and node.dtype.is_float:
            return self._parameter(text, f"{computed_type(node.dtype)} ", text)
        return text

    def places_of_task(self, counts: Sequence[Amount]) -> list[str]:
        """The position of `task` along each of the axes that number the tasks."""
        return [
            "0" if n == 1 else f"task / {self.count(times(counts[at + 1 :]))} % {self.count(n)}"
            for at, n in enumerate(counts)
        ]

    def _count(self, count: Amount | Dim) -> str:
        text = self._caller.count(count)
        return text if isinstance(count, int) else self._parameter(text, "i64 ", text, "n")

    def _parameter(self, key: Hashable, kind: str, argument: str, stem: str = "in") -> str:
        if key not in self._names:
            self._names[key] = f"{stem}{len(self._names) - 1}"
            self.parameters.append(kind + self._names[key])
            self.arguments.append(argument)
        return self._names[key]
