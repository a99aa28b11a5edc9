"""The translation unit: its functions, its constants, and the places that can fail."""

from __future__ import annotations

import itertools
import re
from collections.abc import Hashable, Mapping, Sequence
from functools import partial

import numpy as np

from graphc_runtime import thresholds
from graphc_runtime.backends.native.emit.arena import Arena
from graphc_runtime.backends.native.emit.hosts import Host, Place
from graphc_runtime.backends.native.emit.library import reached_from
from graphc_runtime.backends.native.emit.long.cutting import Cutter
from graphc_runtime.backends.native.emit.long.helper_calls import with_helpers_called
from graphc_runtime.backends.native.emit.statements import Block, Comments, Layout
from graphc_runtime.backends.native.emit.straightening import Straightener
from graphc_runtime.backends.native.kernels.amounts import Amount, Room, least
from graphc_runtime.backends.native.kernels.buffers import Buffer, Storage, stored_type
from graphc_runtime.backends.native.kernels.capacities import Capacities
from graphc_runtime.backends.native.kernels.elements import Names
from graphc_runtime.backends.native.kernels.formulas import literal
from graphc_runtime.backends.native.kernels.kernel import Machine
from graphc_runtime.backends.native.kernels.lines import function_of, without_unused
from graphc_runtime.backends.native.kernels.measures import Measures
from graphc_runtime.backends.native.kernels.values import Load, Value
from graphc_schema.ir.findings import first_findings
from graphc_schema.ir.module import Ir
from graphc_schema.ir.op import Op
from graphc_schema.types import Array, DType

ENTRY_POINT = "graphc_main"
FUEL = 4_000_000
"""The cost that a run may spend before it asks whether to stop."""

_LONGEST_HINT = 24
# Comments get their text last, since all else that is done to the code takes it for C.
COMMENT = re.compile(r"/\*#(\d+)\*/")


def must_stop(fuel: str, cost: object) -> str:
    """The C that spends fuel, and polls once that has run out."""
    return f"SELDOM(({fuel} -= {cost}) < 0) && ({fuel} = {FUEL}, should_stop(run))"


class Unit:
    def __init__(self, machine: Machine, ir: Ir, host: Host) -> None:
        self.found = [*first_findings(ir.graphs)]
        """The sizes that data decides."""
        self.rooms = host.rooms_for(ir.sizes, self.found)
        self.capacities = Capacities(ir.sizes, self.rooms)
        self.machine, self.has_sizes, self.host = machine, bool(ir.sizes.bounds or self.found), host
        self.constants: list[Buffer] = []
        """Those that are too large to stand in the text. A run gets a table of their addresses,
        after that of its measures if it has sizes."""
        self.packed: dict[Hashable, Value] = {}
        """The constants that have been laid out for matrix products."""
        self.subroutines: dict[Hashable, tuple[str, Amount, Amount]] = {}
        """The name of each, the bytes of its arena, and its cost."""
        self.in_place: list[str] = []
        """The variables that a run changes where they lie."""
        self.definitions: dict[str, str] = {}
        self._comments: dict[str, int] = {}
        self._functions: dict[str, str] = {}
        self._buffers: dict[Hashable, Buffer] = {}
        self._numbers = itertools.count(1)
        self.measures = Measures([*ir.sizes, *map(Room, self.rooms)], self.found, self.name)
        self.names = Names(self.measures.local)
        self._cutter = Cutter(self.define, self.name, self.measures.declarations)
        self._straightener = Straightener(machine, self.names, self.name)

    @property
    def is_crowded(self) -> bool:
        """Whether the time to compile has come to matter more than the last bit of speed."""
        return len(self.definitions) > thresholds.MANY_DEFINITIONS

    def name(self, hint: str) -> str:
        """The number keeps it apart from C's words, and lower case from its macros."""
        words = "_".join(re.findall("[a-z0-9]+", hint.lower()))
        stem = words[-_LONGEST_HINT:].lstrip("0123456789_")
        return f"{stem or 't'}_{next(self._numbers)}"

    def define(self, hint: str, text: str) -> str:
        """Adds a definition in which `@` stands for its name, unless the same one is there."""
        if text not in self._functions:
            name = self._functions[text] = self.name(hint)
            self.definitions[name] = text.replace("@", name)
        return self._functions[text]

    @property
    def places(self) -> Sequence[Place]:
        return self.host.places

    def comments_on(self, ops: Sequence[Op]) -> Comments:
        """For the lines that wrote them, each after those of the calls that reach it."""
        spans = (span for op in ops for span in (*op.call_sites[::-1], op.span))
        lines = (x for x in spans if x and x.end and len(x.source.line_starts) > 1)
        texts, known = dict.fromkeys(map(self.host.comment_on, lines)), self._comments
        comments = Comments(f"/*#{known.setdefault(text, len(known))}*/" for text in texts)
        comments.ops = ops
        return comments

    def constant(self, array: Array, dtype: DType, hint: str) -> Value:
        if not array.size or not any(
            s for s, n in zip(array.strides, array.shape, strict=True) if n > 1
        ):
            return Value.filled(array.flat[0].item() if array.size else 0, dtype, array.shape)
        is_small = array.nbytes <= thresholds.LARGEST_LOCAL_BYTES
        if is_small or not array.flags.aligned:
            array = np.array(array, order="C")
        array = self.host.laid_out(array)
        key = (
            dtype,
            array.tobytes() if is_small else (array.ctypes.data, array.shape, array.strides),
        )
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
        self._straightener.straighten(body)
        if header and self.host.timers:
            self.host.timers.add_to(body, is_entry=is_entry)
        layout = Layout(
            body, {**given, **constants}, self.measures, Arena(self.machine, self.capacities)
        )
        fuel = [f"i64 fuel = {FUEL};"] * any("fuel -=" in line for line in layout.lines)
        ending = "0"
        if self.host.polls and not is_entry:
            spent = self.names.count(least(body.cost, FUEL)) + f" + {FUEL} - fuel" * bool(fuel)
            ending = must_stop("run->fuel", spent)
        lines = without_unused([*prologue, *fuel, *layout.lines, f"return {ending};"])
        # Without a header, its caller goes on to edit it. An export is compiled once, to be fast.
        if header and not self.host.is_standalone:
            start = [*itertools.takewhile({*prologue, *fuel}.__contains__, lines)]
            rest = [*with_helpers_called(lines[len(start) : -1], self.machine, self.define)]
            lines = [
                *start,
                *self._cutter.body_of(header, start, rest, is_entry=is_entry),
                lines[-1],
            ]
        lines = [*self.measures.declarations(lines), *lines]
        return function_of(header, lines), layout.arena_bytes

    def code(self, entry: str, arena_bytes: Amount) -> list[str]:
        """All its definitions that are used, but for those of the library."""
        roots = [entry]
        if self.has_sizes:
            roots.append(self.measures.function_text(self.host.linkage, arena_bytes))
        comments = [f"/* {text} */" for text in self._comments]
        commented = partial(COMMENT.sub, lambda found: comments[int(found[1])])
        self.definitions = {name: commented(text) for name, text in self.definitions.items()}
        used = reached_from(roots, self.definitions)
        return [*self.measures.refreshing_functions(), *used, *map(commented, roots)]
