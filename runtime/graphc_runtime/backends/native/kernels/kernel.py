"""A C function that computes one tensor, and what it is called with."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple, cast

from graphc_runtime.backends.native.kernels.buffers import Buffer, computed_type, stored_type
from graphc_runtime.backends.native.kernels.elements import linear
from graphc_runtime.backends.native.kernels.formulas import formula_for, literal
from graphc_runtime.backends.native.kernels.lines import Lines, function_of
from graphc_runtime.backends.native.kernels.values import Apply, Literal, Load


class Machine(NamedTuple):
    vector_bytes: int
    registers: int
    threads: int


# In simple instructions, as every cost here is. Below this, waking a thread gains nothing.
LEAST_SHARED_COST = 30_000


def start_of(load: Load) -> str:
    """The offset of a load's first element."""
    return linear([(variable.name, step) for variable, step in load.shifts], load.offset)


def pointer_to(load: Load) -> str:
    buffer = cast(Buffer, load.buffer)
    if buffer.is_variable:
        return f"&{buffer.name}"
    return buffer.name if start_of(load) == "0" else f"{buffer.name} + ({start_of(load)})"


class Kernel:
    """Its body handles the `tasks` from `first` up to `last`, if it has more than one. Nothing in
    it names a buffer, so kernels that do the same are one function."""

    def __init__(self, hint: str, target: Load) -> None:
        self.hint = hint
        self.lines = Lines()
        self.tasks = 1
        self.cost = 0
        self.is_inlined = False
        self.takes_floats = False
        """Whether float literals are parameters, so that more kernels are the same."""
        self.parameters = [f"{stored_type(target.dtype)} *out"]
        self.arguments = [pointer_to(target)]
        self._names = {self._key(target): "out"}

    @property
    def text(self) -> str:
        """Its definition, in which `@` stands for its name."""
        signature = ", ".join(["i64 first", "i64 last"] * (self.tasks > 1) + self.parameters)
        kind = "INLINE" if self.is_inlined else "KERNEL"
        return function_of(f"{kind} void @({signature})", self.lines.texts)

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
        return self._parameter(self._key(load), "i64 ", start_of(load))

    def pointer(self, load: Load) -> str:
        return self._parameter(
            self._key(load), f"const {stored_type(load.dtype)} *", pointer_to(load)
        )

    def number(self, node: Literal) -> str:
        text = literal(node.number, node.dtype)
        if self.takes_floats and node.dtype.is_float:
            return self._parameter(text, f"{computed_type(node.dtype)} ", text)
        return text

    def template(self, node: Apply) -> str:
        return formula_for(node).scalar

    def _parameter(self, key: Hashable, kind: str, argument: str) -> str:
        if key not in self._names:
            self._names[key] = f"in{len(self._names) - 1}"
            self.parameters.append(kind + self._names[key])
            self.arguments.append(argument)
        return self._names[key]


class InPlace:
    """Names for a formula that is written out where it is needed, and not in a kernel."""

    def number(self, node: Literal) -> str:
        return literal(node.number, node.dtype)

    def template(self, node: Apply) -> str:
        return formula_for(node).scalar

    def base(self, load: Load) -> str:
        if load.buffer is None:
            return f"(i64)({start_of(load)})"
        if load.buffer.is_variable or start_of(load) == "0":
            return load.buffer.name
        return f"({pointer_to(load)})"
