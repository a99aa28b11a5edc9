"""Calls of the routines in c/linear/fourier.h, and the memory that they are given."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, cast

from graphc_runtime.backends.native.emit.builder import Builder
from graphc_runtime.backends.native.kernels.amounts import Amount, least, pieces
from graphc_runtime.backends.native.kernels.buffers import Buffer, Storage
from graphc_runtime.backends.native.kernels.kernel import Kernel
from graphc_runtime.backends.native.kernels.values import Load, Value, buffers_of
from graphc_schema.types import Dim, DType


def after(load: Load, count: Amount | Buffer, scale: Dim = 1) -> Load:
    return load._replace(shifts=(*load.shifts, (count, scale)))


class Row(NamedTuple):
    """As in C."""

    re: Load
    im: Load | None
    length: Dim | Amount
    step: int = 1

    @staticmethod
    def of(re: Value, im: Value | None = None) -> Row:
        return Row(re.load, im.load if im else None, re.shape[-1])

    @staticmethod
    def in_pairs(x: Value) -> Row:
        """Takes each two neighbours for a complex number."""
        return Row(x.load, after(x.load, 1), x.shape[-1] // 2, 2)

    @property
    def swapped(self) -> Row:
        return self._replace(re=cast(Load, self.im), im=self.re)

    def after(self, count: Amount | Buffer, scale: Dim = 1) -> Row:
        im = self.im and after(self.im, count, scale)
        return self._replace(re=after(self.re, count, scale), im=im)

    def later(self, number: Buffer) -> Row:
        """Of a tensor's rows."""
        return self.after(number, cast(Dim, self.length) * self.step)


class Calls:
    def __init__(self, build: Builder, dtype: DType) -> None:
        self._build, self._dtype = build, dtype
        self.lanes = build.machine.lanes(dtype.itemsize)

    def vectors(self, count: Amount) -> Amount:
        return pieces(count, self.lanes)

    def scratch(self, size: Amount, dtype: DType | None = None, condition: Amount = 1) -> Load:
        buffer = self._build.undeclared(dtype or self._dtype, size, Storage.ARENA, "scratch")
        buffer.condition = condition
        self._build.block.buffers.append(buffer)
        return Load(buffer, ())

    def new_row(self, length: Amount) -> Row:
        return Row(self.scratch(length), self.scratch(length), length)

    def before_loops(self, size: Amount, fill: Callable[[Load], None]) -> Load:
        """Scratch that is filled once for all trips, in the runs whose sizes lead here."""
        build = self._build
        loop = build.outermost_loop_around(Value.filled(0, self._dtype))
        depth = loop.depth if loop else len(build.blocks)
        is_needed = least(1, *(block.condition for block in build.blocks[depth:]))
        with build.inside(build.blocks[depth - 1]):
            table = self.scratch(size, condition=is_needed)
            build.branch(is_needed, partial(fill, table))
        return table

    def call(
        self, name: str, tasks: Amount | None, cost: Amount, *given: Row | Load | Amount | None
    ) -> None:
        """Without `tasks`, the routine takes no range of them."""
        fields = [x for each in given for x in (each if isinstance(each, Row) else [each])]
        loads = [field for field in fields if isinstance(field, Load)]
        kernel = Kernel(name, loads[0], self._build.names)
        kernel.tasks, kernel.cost = 1 if tasks is None else tasks, cost

        def spelled(x: Row | Load | Dim | Amount | None) -> str:
            if isinstance(x, Row):
                return f"(Row_{self._dtype}){{{', '.join(map(spelled, x))}}}"
            if isinstance(x, Load):
                return f"({x.dtype} *){kernel.pointer(x)}"
            return "0" if x is None else kernel.count(x)

        part = [] if tasks is None else ["0, 1" if tasks == 1 else "first, last"]
        kernel.lines.add(f"{name}_{self._dtype}({', '.join([*part, *map(spelled, given)])});")
        self._build.call(kernel, buffers_of(*(Value(load, ()) for load in loads)))
