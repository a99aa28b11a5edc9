"""The translation unit: its functions, its constants, and the places that can fail."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from graphc_runtime import thresholds
from graphc_runtime.backends.native.emit.arena import ALIGNMENT
from graphc_runtime.backends.native.emit.statements import Block, Layout
from graphc_runtime.backends.native.kernels.amounts import Amount, least
from graphc_runtime.backends.native.kernels.buffers import Buffer, Storage, stored_type
from graphc_runtime.backends.native.kernels.elements import Names
from graphc_runtime.backends.native.kernels.formulas import literal
from graphc_runtime.backends.native.kernels.kernel import Machine
from graphc_runtime.backends.native.kernels.lines import function_of
from graphc_runtime.backends.native.kernels.measures import Measures
from graphc_runtime.backends.native.kernels.values import Load, Value
from graphc_schema.ir.op import Op
from graphc_schema.ops.definition import Requirement
from graphc_schema.types import Array, DType, FixedShape

ENTRY_POINT = "graphc_main"
FUEL = 4_000_000
"""The cost that a run may spend before it asks whether to stop."""

_NEEDED_FLAGS = "-fwrapv -fno-strict-aliasing -ffp-contract=off"
_LONGEST_HINT = 24
_SOURCES = Path(__file__).parents[1] / "c"


class Place(NamedTuple):
    """An op, and then the sites around it in its function."""

    ops: Sequence[Op]
    requirement: Requirement | None = None


def aligned_zeros(shape: FixedShape, dtype: np.dtype[Any]) -> Array:
    """An array that starts on a cache line."""
    nbytes = math.prod(shape) * dtype.itemsize
    memory = np.zeros(nbytes + ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % ALIGNMENT
    return memory[start : start + nbytes].view(dtype).reshape(shape)


def c_text(*names: str) -> str:
    return "\n".join((_SOURCES / name).read_text(encoding="utf-8") for name in names)


def must_stop(fuel: str, cost: object) -> str:
    """The C that spends fuel, and polls once that has run out."""
    return f"SELDOM(({fuel} -= {cost}) < 0) && ({fuel} = {FUEL}, run->poll(run))"


class Unit:
    def __init__(self, machine: Machine, sizes: Sequence[str]) -> None:
        self.machine, self.has_sizes = machine, bool(sizes)
        self.constants: list[Buffer] = []
        """Those that are too large to stand in the text. A run gets a table of their addresses,
        after that of its measures if it has sizes."""
        self.places: list[Place] = []
        self.numpy_ops: list[Op] = []
        self.packed: dict[Hashable, Value] = {}
        """The constants that have been laid out for matrix products."""
        self._definitions: list[str] = []
        self._functions: dict[str, str] = {}
        self._buffers: dict[Hashable, Buffer] = {}
        self._numbers = itertools.count(1)
        self.measures = Measures(sizes, self.name)
        self.names = Names(self.measures.local)

    @property
    def is_crowded(self) -> bool:
        """Whether the time to compile has come to matter more than the last bit of speed."""
        return len(self._definitions) > thresholds.MANY_DEFINITIONS

    def name(self, hint: str) -> str:
        """The number keeps it apart from C's words, and lower case from its macros."""
        words = "_".join(re.findall("[a-z0-9]+", hint.lower()))
        stem = words[-_LONGEST_HINT:].lstrip("0123456789_")
        return f"{stem or 't'}_{next(self._numbers)}"

    def define(self, hint: str, text: str) -> str:
        """Adds a definition in which `@` stands for its name, unless the same one is there."""
        if text not in self._functions:
            self._functions[text] = self.name(hint)
            self._definitions.append(text.replace("@", self._functions[text]))
        return self._functions[text]

    def place(self, place: Place) -> int:
        self.places.append(place)
        return len(self.places) - 1

    def constant(self, array: Array, dtype: DType, hint: str) -> Value:
        """Takes the array as it lies, so that a view of a weight is no copy of it."""
        if not array.size or not any(
            s for s, n in zip(array.strides, array.shape, strict=True) if n > 1
        ):
            return Value.filled(array.flat[0].item() if array.size else 0, dtype, array.shape)
        is_small = array.nbytes <= thresholds.LARGEST_LOCAL_BYTES
        if is_small or not array.flags.aligned:
            array = np.array(array, order="C")
        key = (dtype, array.tobytes() if is_small else array.ctypes.data)
        if key not in self._buffers:
            name = self._small_constant(array, dtype, hint) if is_small else self.name(hint)
            self._buffers[key] = Buffer(
                name, dtype, array.size, Storage.POINTER, 0, False, [], array
            )
            self.constants += [] if is_small else [self._buffers[key]]
        strides = (
            s // array.itemsize * (n > 1) for s, n in zip(array.strides, array.shape, strict=True)
        )
        return Value(Load(self._buffers[key], tuple(strides)), array.shape)

    def _small_constant(self, array: Array, dtype: DType, hint: str) -> str:
        if dtype.is_half:
            array, dtype = array.view(np.uint16), DType.U16
        items = ", ".join(literal(number, dtype) for number in array.reshape(-1).tolist())
        return self.define(hint, f"static const {stored_type(dtype)} @[] = {{{items}}};")

    def function_text(
        self,
        header: str,
        prologue: Sequence[str],
        body: Block,
        given: Mapping[Buffer, str] = {},
        *,
        is_entry: bool = False,
    ) -> tuple[str, Amount]:
        """A function that may fail, and the bytes that it needs of an arena. Its loops draw on a
        local, which can stay in a register. On the way out it charges the run for what it spent, so
        that many short calls poll as often as one long one."""
        constants = {
            b: f"const {stored_type(b.dtype)} *const {b.name} = run->constants[{number}];"
            for number, b in enumerate(self.constants, self.has_sizes)
        }
        layout = Layout(body, {**given, **constants}, self.measures)
        fuel = [f"i64 fuel = {FUEL};"] * any("fuel -=" in line for line in layout.lines)
        ending = "0"
        if not is_entry:
            spent = self.names.count(least(body.cost, FUEL)) + f" + {FUEL} - fuel" * bool(fuel)
            ending = must_stop("run->fuel", spent)
        lines = [*prologue, *fuel, *layout.lines, f"return {ending};"]
        lines = [*self.measures.declarations(lines), *lines]
        return function_of(header, lines), layout.arena_bytes

    def source(self, entry: str, arena_bytes: Amount) -> str:
        notes = [
            f"/* Generated by graphc. Compile with {_NEEDED_FLAGS}. */",
            *map(_numpy_note, self.numpy_ops),
            f"#define VECTOR_BYTES {self.machine.vector_bytes}",
        ]
        headers = c_text("vectors.h", "scalars.h", "functions.h", "random.h", "run.h")
        parts = ["\n".join(notes), headers, "/* The program. */", *self._definitions, entry]
        if self.has_sizes:
            parts.insert(2, c_text("sizes.h"))
            parts.append(self.measures.function_text(arena_bytes))
        return "\n\n".join(parts) + "\n"


def line_of(op: Op) -> int | None:
    """Its line in the spec, if that has several."""
    return op.span.line if op.span and op.span.end and len(op.span.source.line_starts) > 1 else None


def _numpy_note(op: Op) -> str:
    place = f" of line {line}" if (line := line_of(op)) else ""
    return f"/* numpy computes the {op.definition.name}{place}. */"
